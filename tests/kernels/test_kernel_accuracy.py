"""The values of the loss kernels: against the reference, and within the promised error."""

import itertools

import mpmath
import numpy as np
import pytest
from kernel_problems import (
    DTYPES,
    LAYOUTS,
    Problem,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    with_value,
)
from scipy import sparse

import fastreg
from fastreg.reference import vectorized

TEN_MILLION = 10_000_000


@each_loss
@pytest.mark.parametrize("scale", [1, 30])
@pytest.mark.parametrize("soft", [False, True])
def test_oracle_against_mpmath(loss, scale, soft):
    problem = make_problem(loss, 1, 4, soft=soft)
    problem = problem.but(w=scale * problem.w)
    y = problem.y[0].tolist()

    def sample_loss(*z):
        if loss == "squared":
            return (z[0] - y) ** 2
        if loss == "logistic":
            return y * mpmath.log1p(mpmath.exp(-z[0])) + (1 - y) * mpmath.log1p(mpmath.exp(z[0]))
        labels = y if soft else [k == y for k in range(len(z))]
        return mpmath.log(sum(map(mpmath.exp, z))) * mpmath.fsum(labels) - mpmath.fdot(labels, z)

    with mpmath.workdps(200):
        rows = zip(np.atleast_2d(problem.w), np.atleast_1d(problem.b), strict=True)
        scores = [mpmath.fdot(problem.X[0], w) + b for w, b in rows]
        value = float(sample_loss(*scores))
        orders = np.eye(len(scores), dtype=int).tolist()
        db = [float(mpmath.diff(sample_loss, scores, order)) for order in orders]
    for actual, exact in zip([value, np.outer(db, problem.X), db], problem.exact, strict=True):
        exact._replace(allowed=exact.allowed / 100).check(actual, "the oracle")


@each_loss
@each_dtype
@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("soft", [False, True])
def test_against_the_reference(isa, loss, dtype, reduction, soft):
    full = make_problem(loss, 301, 21, dtype, soft=soft, full=True).but(reduction=reduction)
    for weights, offset in itertools.product([None, full.sample_weight], [None, full.offset]):
        problem = full.but(sample_weight=weights, offset=offset)
        in_float64 = {name: getattr(problem, name).astype(np.float64) for name in "Xywb"}
        expected = problem.run(vectorized, **in_float64)
        for convert in LAYOUTS.values():
            result = problem.run(X=convert(problem.X))
            for actual, wanted, exact in zip(result, expected, problem.exact, strict=True):
                exact._replace(value=np.reshape(wanted, exact.value.shape)).check(actual, loss)


@pytest.fixture(
    scope="module",
    params=itertools.product(["random", "constant"], LAYOUTS, DTYPES),
    ids=lambda case: f"{case[0]}-{case[1]}-{case[2].__name__}",
)
def long_matrix(request):
    """Some rows, and 10 million rows that repeat them: both have the same mean.

    One repeated row makes every addition round the same way, which is a sum's worst case.
    """
    kind, layout, dtype = request.param
    period = 3125 if kind == "random" else 1
    rows = np.random.default_rng(0).uniform(0.1, 1, (period, 2)).astype(dtype)
    return rows, repeat_rows(rows, TEN_MILLION // period, layout)


def repeat_rows(X, times, layout):
    """Stack copies of a matrix whose rows have equally many non-zeros."""
    if layout != "csr":
        return np.tile(X, (times, 1)) if layout == "rows" else np.tile(X.T, times).T
    X = sparse.csr_array(X)
    indptr = np.arange(0, X.nnz * times + 1, X.indptr[1], dtype=X.indices.dtype)
    arrays = np.tile(X.data, times), np.tile(X.indices, times), indptr
    return sparse.csr_array(arrays, shape=(X.shape[0] * times, X.shape[1]))


def repeat_labels(y, n_samples):
    return np.tile(y.astype(np.int8) if y.dtype.kind == "i" else y, n_samples // len(y))


@each_loss
def test_ten_million_samples(isa, long_matrix, loss):
    rows, X = long_matrix
    problem = make_problem(loss, *rows.shape, rows.dtype).but(X=rows)
    problem.check(X=X, y=repeat_labels(problem.y, TEN_MILLION))


@each_loss
@each_dtype
@each_layout
def test_constant_columns_of_many_values(isa, loss, dtype, layout):
    # Which constant rounds worst depends on the length of a chain of additions, so try many.
    row = np.random.default_rng(0).uniform(1, 2, (1, 150)).astype(dtype)
    problem = make_problem(loss, *row.shape, dtype)
    problem = problem.but(X=row, w=0 * problem.w)
    X = repeat_rows(row, 20_000, layout)
    problem.check(X=X, y=repeat_labels(problem.y, X.shape[0]))


@each_dtype
@pytest.mark.parametrize("soft", [False, True])
def test_a_thousand_equal_class_scores(isa, dtype, soft):
    y = np.full((1, 1000), 1e-3, dtype) if soft else np.zeros(1)
    for score in np.linspace(-9, -0.1, 10):
        W = with_value(np.full((1000, 1), score, dtype), 0, 0)
        Problem("softmax", np.ones((1, 1), dtype), y, W, None).check()


@each_dtype
def test_ten_million_equal_weights(isa, dtype):
    problem = make_problem("logistic", 1, 1, dtype).but(X=np.full((1, 1), 0.7, dtype))
    X, y, weights = (np.full(TEN_MILLION, value, dtype) for value in (0.7, problem.y[0], 0.1))
    problem.check(X=X[:, None], y=y, sample_weight=weights)


@pytest.fixture(scope="module", params=DTYPES)
def wide_matrix(request):
    """Like `long_matrix`: one dense column, and in each row one of very many rare columns."""
    period, n_features = 125, 300_000
    rare = np.random.default_rng(0).integers(1, n_features, period)
    indices = np.column_stack([np.zeros_like(rare), rare]).ravel().astype(np.int32)
    data = np.full(2 * period, 0.7, request.param)
    indptr = np.arange(0, 2 * period + 1, 2, dtype=np.int32)
    rows = sparse.csr_array((data, indices, indptr), shape=(period, n_features))
    return rows, repeat_rows(rows, 2_000_000 // period, "csr")


@each_loss
def test_very_wide_csr_with_one_dense_column(isa, wide_matrix, loss):
    rows, X = wide_matrix
    problem = make_problem(loss, 1, rows.shape[1], rows.dtype, n_classes=2)
    problem = problem.but(X=rows, y=np.ones(rows.shape[0], np.int8))
    problem.check(X=X, y=repeat_labels(problem.y, X.shape[0]))


@each_loss
@each_dtype
@each_layout
def test_long_scores_whose_terms_share_a_sign(isa, loss, dtype, layout):
    problem = make_problem(loss, 20, 5000, dtype)
    problem = problem.but(X=abs(problem.X), w=abs(problem.w) / 20)
    problem.check(X=LAYOUTS[layout](problem.X))


@each_dtype
@each_layout
def test_long_scores_of_equal_terms(isa, dtype, layout):
    X, w = np.full((20, 5000), 0.7, dtype), np.full(5000, 0.1, dtype)
    Problem("squared", X, np.zeros(20), w, 0.0).check(X=LAYOUTS[layout](X))


def at_scores(loss, scores, y, dtype):
    """A problem whose scores are exactly those given."""
    scores = np.array(scores, dtype)
    if loss == "softmax":
        return Problem(loss, scores, np.array(y), np.eye(scores.shape[1], dtype=dtype), None)
    return Problem(loss, scores[:, None], np.array(y), np.ones(1, dtype), 0.0)


@each_dtype
@each_layout
@pytest.mark.parametrize("n_samples", [1, 1000])
@pytest.mark.parametrize(
    ("loss", "scores", "y"),
    [
        ("logistic", 40, 1),
        ("logistic", -40, 0),
        ("softmax", [0, 40], 1),
        ("softmax", [40, 0], [1, 0]),
    ],
)
def test_tiny_losses_keep_their_digits(isa, loss, scores, y, n_samples, dtype, layout):
    problem = at_scores(loss, [scores] * n_samples, [y] * n_samples, dtype)
    result = problem.run(X=LAYOUTS[layout](problem.X))
    tolerance = 1e-13 if dtype is np.float64 else 1e-6
    np.testing.assert_allclose(result.loss, 4.248354255291589e-18, rtol=tolerance)
    np.testing.assert_allclose(abs(result.db), 4.248354255291589e-18, rtol=tolerance)


@each_dtype
@pytest.mark.parametrize("score", [0, 1e-20, 1, 9, 17, 37, 50, 87, 104, 708, 746, 800, 1e4, 1e30])
def test_extreme_scores(isa, score, dtype):
    for signed, y in itertools.product([score, -score], [0, 1, 0.25]):
        at_scores("logistic", [signed] * 70, [y] * 70, dtype).check()
        at_scores("softmax", [[signed, 0, -1]] * 70, [[y, 1 - y, 0]] * 70, dtype).check()
    for y in range(3):
        at_scores("softmax", [[score, 0, -score]], [y], dtype).check()


@pytest.mark.parametrize("score", [1, 9, 17, 87])
def test_equal_losses_in_the_longest_chain_of_every_lane(isa, score):
    n_samples = 32 * 16
    for y in (0, 0.25):
        scores, rows = [[score, 0, -1]] * n_samples, [[y, 1 - y, 0]] * n_samples
        at_scores("softmax", scores, rows, np.float32).check()


@each_dtype
@pytest.mark.parametrize("scores", [[-1000, -1001, -999], [1000, 1000, 999], [5, 5, 5]])
def test_class_scores_far_from_zero_or_tied(isa, scores, dtype):
    at_scores("softmax", [scores] * 3, [0, 1, 2], dtype).check()


@each_dtype
@pytest.mark.parametrize("smoothing", [1e-2, 1e-5, 1e-12])
def test_smoothed_labels_keep_the_digits_of_a_tiny_gradient(isa, dtype, smoothing):
    y = np.array([[smoothing, 1 - 3 * smoothing, 2 * smoothing]], dtype)
    at_scores("softmax", [[0, 60, 1]], y, dtype).check()


def test_soft_rows_that_sum_to_nearly_one_get_their_exact_gradient(isa):
    problem = make_problem("softmax", soft=True)
    problem.but(y=problem.y * 0.9995).check()


@each_loss
@each_layout
@pytest.mark.parametrize(
    ("dtype", "huge"), [(np.float64, 1e200), (np.float64, 1.7e308), (np.float32, 3e38)]
)
def test_rows_of_weight_zero_are_dropped(isa, loss, layout, dtype, huge):
    problem = make_problem(loss, 300, 5, dtype, full=True)
    dropped = problem.sample_weight == 0
    changes = {"X": LAYOUTS[layout](with_value(problem.X, dropped, huge))}
    changes["offset"] = with_value(problem.offset, dropped, -huge)
    if loss == "squared":
        changes["y"] = with_value(problem.y, dropped, huge)
    problem.rows(~dropped).check(problem.run(**changes))


@pytest.mark.parametrize("loss", ["logistic", "softmax"])
def test_weight_zero_on_a_whole_class_and_on_whole_chunks(isa, loss):
    problem = make_problem(loss, 50_000, 3)
    kept = (problem.y != 0) & (np.arange(50_000) > 49_000)
    problem.rows(kept).check(problem.run(sample_weight=kept))


@each_loss
@each_dtype
@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e-42, 1e39, 1e300, 5e307])
def test_weights_of_any_magnitude(isa, loss, dtype, scale):
    weights = np.arange(70) % 4
    problem = make_problem(loss, dtype=dtype).but(sample_weight=weights)
    problem.check(sample_weight=weights * scale)


@each_loss
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_summed_loss_scales_with_the_weights(isa, loss, scale):
    problem = make_problem(loss, full=True)
    problem.but(sample_weight=problem.sample_weight * scale, reduction="sum").check()


@each_loss
@each_layout
def test_float32_overflow_on_the_way_is_redone_in_float64(isa, loss, layout):
    problem = make_problem(loss, dtype=np.float32)
    X, w = problem.X.copy(), problem.w.copy()
    X[:, :2], w[..., :2] = 2.0**100, [2.0**30, -(2.0**30)]  # The two products cancel exactly.
    X[:, 2:] = 0
    result = problem.run(X=LAYOUTS[layout](X), w=w, b=np.zeros_like(problem.b))
    assert result.dw.dtype == np.float32
    problem.but(X=X, w=np.zeros_like(w), b=np.zeros_like(problem.b)).check(result)


def test_float32_loss_may_exceed_float32(isa):
    at_scores("squared", [1] * 70, [-1e30] * 70, np.float32).check()


@each_dtype
@each_loss
def test_very_long_sparse_rows_of_equal_terms(isa, loss, dtype):
    X, w = np.full((2, 300_000), 0.1, dtype), np.full(300_000, 1e-5, dtype)
    w, b = (np.outer([1, 0.5], w).astype(dtype), np.zeros(2)) if loss == "softmax" else (w, 0.0)
    Problem(loss, X, np.zeros(2), w, b).check(X=LAYOUTS["csr"](X))


@pytest.mark.parametrize("scale", [1e-8, 1e-16, 1e-20])
def test_small_weights_do_not_flush_a_tiny_loss(scale):
    ones = np.ones(100, np.float32)
    result = fastreg.logistic_loss_grad(
        ones[:, None], ones, 60 * ones[:1], sample_weight=scale * ones
    )
    assert result.loss == pytest.approx(np.exp(-60), rel=1e-6, abs=0)


def test_a_mean_that_fits_although_its_sum_does_not():
    result = fastreg.squared_loss_grad(np.ones((1000, 1)), np.full(1000, 1e153), [0.0])
    assert result.loss == pytest.approx(1e306, rel=1e-13)
