"""The first seeds of the random tests; `python -m tests.stress` runs them all."""

import pytest

from . import random_fits, random_kernels


@pytest.mark.parametrize("first", range(0, 2000, 200))
def test_random_kernel_calls(first):
    for seed in range(first, first + 200):
        random_kernels.check(seed)


@pytest.mark.parametrize("seed", range(60))
def test_random_fits(seed):
    random_fits.check(seed)
