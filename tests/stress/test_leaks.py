"""A few repeats of each call; `python -m tests.stress leaks` makes a million."""

import pytest

import fastreg

from . import leaks


@pytest.mark.parametrize("call", leaks.CALLS)
def test_calls_leak_nothing(call):
    leaks.assert_keeps_nothing(call, 300)


def test_a_leak_would_be_noticed():
    kept = []
    with pytest.raises(AssertionError, match="bytes were kept"):
        leaks.assert_keeps_nothing(lambda: kept.append(object()), 300)
    with pytest.raises(AssertionError, match="references changed"):
        leaks.assert_keeps_nothing(lambda: kept.append(fastreg.LossGrad), 300)
