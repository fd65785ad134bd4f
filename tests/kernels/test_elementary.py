"""The vector exp and log1p are within 4 ulp of mpmath on their whole domains."""

from functools import cache

import mpmath
import numpy as np
from kernel_problems import each_dtype

from fastreg.kernels._activations import exp_nonpositive, log1p_nonnegative


def with_neighbours(points, dtype):
    points = np.asarray(points, dtype)
    return np.concatenate([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)])


def exp_arguments(dtype):
    """Down to where exp is 0, with the points at which range reduction changes its power of 2."""
    rng = np.random.default_rng(0)
    lowest = np.log(float(np.finfo(dtype).smallest_subnormal)) - 2
    seams = with_neighbours(np.arange(-np.log(2) / 2, lowest, -np.log(2) / 2), dtype)
    small = -np.geomspace(1e-30, 1, 1000)
    return np.concatenate([rng.uniform(lowest, 0, 5000), rng.uniform(-2, 0, 5000), seams, small])


def log1p_arguments(dtype):
    rng = np.random.default_rng(0)
    seams = with_neighbours(
        np.outer([1, 4 / 3, 2**0.5, 1.5], 2.0 ** np.arange(24)).ravel() - 1, dtype
    )
    small = np.geomspace(float(np.finfo(dtype).smallest_normal), 1, 3000)  # It meets none smaller.
    large = np.geomspace(1, 2**24, 3000).clip(max=2**24)
    return np.concatenate([rng.uniform(0, 3, 8000), seams[seams >= 0], small, large])


@cache
def exact_values(function, arguments, dtype):
    """The arguments, the rounded results, and what that rounding lost, in ulp."""
    x = arguments(dtype).astype(dtype)
    with mpmath.workdps(40):
        exact = [function(value) for value in x.tolist()]
        rounded = np.array([float(value) for value in exact]).astype(dtype)
        pairs = zip(exact, rounded.tolist(), np.spacing(rounded).tolist(), strict=True)
        return x, rounded, np.array([float((value - near) / ulp) for value, near, ulp in pairs])


def assert_within_4_ulp(kernel, *specification):
    x, rounded, lost = exact_values(*specification)
    result = kernel(x)
    assert result.dtype == x.dtype
    errors = abs((result - rounded) / np.spacing(rounded) - lost)
    assert errors.max() <= 4, f"{errors.max():.2f} ulp at {x[errors.argmax()]!r}"


@each_dtype
def test_exp(isa, dtype):
    assert_within_4_ulp(exp_nonpositive, mpmath.exp, exp_arguments, dtype)


@each_dtype
def test_log1p(isa, dtype):
    assert_within_4_ulp(log1p_nonnegative, mpmath.log1p, log1p_arguments, dtype)


@each_dtype
def test_exact_points(isa, dtype):
    x = np.array([0.0, -0.0, -800, -1e10, np.finfo(dtype).min, -np.inf], dtype)
    np.testing.assert_array_equal(exp_nonpositive(x), [1, 1, 0, 0, 0, 0])
    np.testing.assert_array_equal(log1p_nonnegative(np.zeros(1, dtype)), [0])
