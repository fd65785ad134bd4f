"""The solvers' threaded vector arithmetic, against NumPy."""

import numpy as np
import pytest

from fastreg.problem._vectors import centred_columns, dot, multiply_add

SIZES = [1, 7, 511, 513, 32_767, 32_768, 100_001, 4_300_000]


@pytest.mark.parametrize("size", SIZES)
def test_multiply_add_and_dot(size):
    factors, x, y, partner = np.random.default_rng(size).normal(size=(4, size))
    for factor in (factors, -1.5):
        out, product = multiply_add(factor, x, y, partner, 3)
        np.testing.assert_allclose(out, factor * x + y, rtol=0, atol=1e-14)
        assert product == pytest.approx((factor * x) @ partner, abs=1e-15 * size)
        assert product == multiply_add(factor, x, y, partner, 1)[1]
        assert np.array_equal(multiply_add(factor, x, None, None, None)[0], factor * x)
    assert dot(x, y, 1) == dot(x, y, 3) == pytest.approx(x @ y, abs=1e-15 * size)


@pytest.mark.parametrize("shape", [(2, 1), (3, 513), (20, 5001), (300, 200)])
def test_centred_columns(shape):
    factors, x = np.random.default_rng(0).normal(size=(2, *shape))
    shares = np.arange(shape[1]) % 2 / shape[0]
    for given, lines in (factors.ravel(), factors * x), (None, x):
        actual = centred_columns(given, x.ravel(), shares, 3).reshape(shape)
        np.testing.assert_allclose(actual, lines - shares * lines.sum(axis=0), rtol=0, atol=1e-14)
