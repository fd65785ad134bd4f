"""sigmoid, softmax and their logarithms, against SciPy."""

import platform

import numpy as np
import pandas as pd
import pytest
from kernel_oracle import TOLERANCE
from kernel_problems import each_dtype
from scipy import special

import fastreg

IN_SCIPY = {
    fastreg.sigmoid: special.expit,
    fastreg.log_sigmoid: special.log_expit,
    fastreg.softmax: special.softmax,
    fastreg.log_softmax: special.log_softmax,
}
each_sigmoid = pytest.mark.parametrize("function", [fastreg.sigmoid, fastreg.log_sigmoid])
each_softmax = pytest.mark.parametrize("function", [fastreg.softmax, fastreg.log_softmax])
each_activation = pytest.mark.parametrize("function", IN_SCIPY)

VIEWS = {
    "row-major": lambda x: x,
    "column-major": np.asfortranarray,
    "permuted": lambda x: np.moveaxis(x, 0, 1),
    "strided": lambda x: x[..., ::2],
    "reversed": np.flip,
    "broadcast": lambda x: np.broadcast_to(x[:1], x.shape),
    "byte-swapped": lambda x: x.astype(x.dtype.newbyteorder()),
    "misaligned": lambda x: np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
}


def normal(shape, dtype=np.float64):
    """Multiples of 2**-16, so that subtracting the maximum is exact in float32 too."""
    values = 3 * np.random.default_rng(0).standard_normal(shape)
    return (np.round(values * 2**16) / 2**16).astype(dtype)


def assert_matches_scipy(function, x, **keywords):
    result = function(x, **keywords)
    x = np.asarray(x)
    limits = np.finfo(np.float32 if x.dtype.char in "ef" else np.float64)
    with np.errstate(all="ignore"):
        expected = IN_SCIPY[function](x.astype(np.longdouble), **keywords).astype(limits.dtype)
    assert (result.shape, result.dtype) == (x.shape, limits.dtype)
    # SciPy's log_softmax rounds 1 + tiny before the log, which costs it an absolute error.
    floor = np.finfo(np.longdouble).eps if function is fastreg.log_softmax else 0
    atol = 4 * max(limits.smallest_subnormal, float(floor))
    if function in (fastreg.softmax, fastreg.log_softmax) and platform.machine() == "x86_64":
        # There these give 0 for subnormal results.
        expected = np.where(abs(expected) < limits.smallest_normal, 0, expected)
    np.testing.assert_allclose(result, expected, rtol=8 * limits.eps, atol=atol)


@each_sigmoid
@each_dtype
def test_sigmoid_values(isa, function, dtype):
    limits = np.finfo(dtype)
    edges = np.array(
        [0, limits.smallest_subnormal, 1e-20, 50, 800, 1e4, limits.max, np.inf, np.nan]
    )
    # The ranges cover subnormal results of both dtypes.
    values = [edges, -edges, np.linspace(-110, 110, 4001), np.linspace(-750, 750, 4001)]
    assert_matches_scipy(function, np.concatenate(values).astype(dtype))


@each_activation
@each_dtype
def test_lengths(isa, function, dtype):
    for length in [*range(1, 35), 63, 64, 65, 1023, 1024, 1025, 4097, 100_003]:
        assert_matches_scipy(function, normal(length, dtype))


@each_softmax
@each_dtype
@pytest.mark.parametrize("axis", [0, 1])
def test_long_and_short_axes(isa, function, dtype, axis):
    short = [(37, length) for length in (*range(1, 19), 31, 32, 33, 64, 65)]
    for shape in [*short, (1, 1), (20_001, 3), (3, 20_001), (130, 257)]:
        assert_matches_scipy(function, normal(shape, dtype), axis=axis)


@each_softmax
@each_dtype
@pytest.mark.parametrize(("shape", "axis"), [((1_000_000,), 0), ((100_000, 3), 0)])
def test_long_sums_of_equal_terms(isa, function, dtype, shape, axis):
    x = np.full(shape, -0.375, dtype)
    x[0] = 0
    log_total = np.log1p((shape[0] - 1) * np.exp(np.longdouble(-0.375)))
    expected = np.array([0, -0.375]) - log_total
    expected = np.exp(expected) if function is fastreg.softmax else expected
    actual = function(x, axis).reshape(shape[0], -1)[[0, -1], -1]
    np.testing.assert_allclose(actual, expected, rtol=TOLERANCE[x.dtype])


@each_softmax
@each_dtype
@pytest.mark.parametrize("view", VIEWS)
def test_every_axis_of_every_layout(function, dtype, view):
    x = VIEWS[view](normal((3, 5, 2, 19), dtype))
    for axis in [None, 0, 1, 2, 3, -1, -4, np.int64(1), (1,), (0, 1), (3, 1), (0, -2, 3), ()]:
        assert_matches_scipy(function, x, axis=axis)


@each_sigmoid
@each_dtype
@pytest.mark.parametrize("view", VIEWS)
def test_sigmoid_of_every_layout(function, dtype, view):
    assert_matches_scipy(function, VIEWS[view](normal((30, 5, 2, 19), dtype)))


@each_softmax
@each_dtype
@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize("order", "CF")
def test_softmax_special_values_stay_in_their_row(isa, function, dtype, width, order):
    largest = np.finfo(dtype).max
    rows = [
        [-1000, -1001, -999],
        [1e4, -1e4, 0],
        [0, -95, -720],
        [largest, -largest, largest],
        [0, -np.inf, 1],
        [np.nan, 0, 1],
        [1, 2, 3],
        [0, 1, np.nan],
        [-np.inf, -np.inf, -np.inf],
        [5, 5, 5],
    ]
    x = np.pad(np.array(rows, dtype), [(0, 0), (width - 3, 0)], constant_values=-np.inf)
    assert_matches_scipy(function, np.asarray(x, order=order), axis=1)


@each_softmax
def test_softmax_of_plus_infinity_is_not_finite(isa, function):
    assert not np.isfinite(function([0, np.inf, 1])).any()


@each_dtype
def test_log_probabilities_keep_both_tails(isa, dtype):
    expected = [-50, -np.exp(-50)]
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(fastreg.log_sigmoid(dtype([-50, 50])), expected, rtol=tolerance)
    np.testing.assert_allclose(fastreg.log_softmax(dtype([0, 50])), expected, rtol=tolerance)


@each_activation
def test_dtypes_and_containers(function):
    values = np.array([[0, 1, 3], [2, 1, 0]])
    for x in [
        *(values.astype(code) for code in "?bBhiqQefdg"),
        values.tolist(),
        pd.DataFrame(values),
    ]:
        assert_matches_scipy(function, x)


@each_activation
@pytest.mark.parametrize("x", [2, 0.5, np.float32(0.5), np.array(0.5)])
def test_a_scalar_gives_a_scalar(function, x):
    assert isinstance(function(x), np.floating)
    assert_matches_scipy(function, x)


@each_activation
@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty_arrays(function, shape):
    keywords = {"axis": -1} if "softmax" in function.__name__ else {}
    assert function(np.empty(shape), **keywords).shape == shape


@each_sigmoid
@each_dtype
@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[:5000], np.s_[5000:]),
        (np.s_[:], np.s_[:]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[:], np.s_[::-1]),
        (np.s_[:5000], np.s_[::2]),
        (np.s_[3:40], np.s_[50:87]),
    ],
    ids=["apart", "in place", "ahead", "behind", "reversed", "strided", "short"],
)
def test_out_may_overlap_and_nothing_else_is_written(isa, function, dtype, source, target):
    buffer = normal(10_000, dtype)
    expected = buffer.copy()
    expected[target] = function(buffer[source])
    out = buffer[target]
    assert function(buffer[source], out) is out
    np.testing.assert_array_equal(buffer, expected)


@each_sigmoid
def test_out_in_the_other_memory_order(function):
    x = normal((40, 40))
    expected = function(x)
    np.testing.assert_array_equal(function(x, out=np.empty_like(x, order="F")), expected)
    np.testing.assert_array_equal(function(x, out=x.T), expected)


@each_sigmoid
@pytest.mark.parametrize("out", [np.zeros(4), np.zeros(3, int), np.broadcast_to(0.0, 3), [0.0] * 3])
def test_unfit_out(function, out):
    with pytest.raises((TypeError, ValueError), match=r"\bout"):
        function(np.ones(3), out=out)


@each_activation
def test_unfit_arguments(function):
    for x in ([1j], ["1"], np.ma.masked_array([1.0, 2.0], mask=[True, False])):
        with pytest.raises(TypeError, match=r"\bx\b"):
            function(x)
    with pytest.raises(ValueError, match="n_threads"):
        function([1.0], n_threads=0)


@each_softmax
@pytest.mark.parametrize("axis", [2, -3, (0, 0), (0, 2)])
def test_unfit_axis(function, axis):
    with pytest.raises(ValueError, match="axis"):
        function(np.ones((2, 2)), axis)
