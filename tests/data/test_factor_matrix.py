"""Factors' answers, against NumPy on the one-hot matrix."""

import numpy as np
import pytest
import scipy.sparse as sp
from factor_problems import make_frame
from numpy.testing import assert_allclose, assert_array_equal

from fastreg.data import structure
from fastreg.data.centred import Centred
from fastreg.data.columns import deviations, moments
from fastreg.data.derived import picked
from fastreg.data.matrix import matrix_of
from fastreg.data.samples import Samples
from fastreg.inputs.factored import Factored

N_ROWS = 1300
FRAMES = {
    "columns": (3, [4, 1, 30, 7], float, "columns"),
    "rows of float32": (10, [2, 3, 4, 5, 6, 7], np.float32, "C"),
    "factors alone": (0, [40, 3], float, "F"),
}


@pytest.fixture(params=FRAMES.values(), ids=FRAMES)
def pair(request):
    X, csr = make_frame(N_ROWS, *request.param)
    return matrix_of(X), csr.toarray()


def test_every_copy_holds_the_same_cells(pair):
    matrix, X = pair
    assert_array_equal(matrix.to_dense(), X)
    assert matrix.to_array().has_canonical_format
    assert_array_equal(sp.csc_array(matrix.by_columns(), X.shape).toarray(), X)
    joined = matrix.joined([matrix, matrix.rows(slice(5))])
    assert isinstance(joined.operand, Factored)
    assert_array_equal(joined.to_dense(), np.vstack((X, X[:5])))


def test_rows(pair):
    matrix, X = pair
    for i in 0, 7, N_ROWS - 1:
        assert_array_equal(matrix.row(i), X[i], strict=True)
    for rows in slice(5, 40), slice(3, None, 7), np.array([9, 7, 9, 0]):
        assert_array_equal(matrix.rows(rows).to_dense(), X[rows])
    marks = np.column_stack(matrix.rows(np.array([0, 1, 0])).row_marks())
    assert_array_equal(marks[0], marks[2])
    assert (marks[0] != marks[1]).any()


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9, 1])
def test_columns_share_the_codes(pair, share):
    (matrix, X), rng = pair, np.random.default_rng(0)
    codes = [factor.codes for factor in matrix.operand.factors]
    for _ in range(2):
        kept = np.flatnonzero(rng.random(X.shape[1]) < share)
        matrix, X = matrix.columns(kept), X[:, kept]
        assert_array_equal(matrix.to_dense(), X)
        assert all(any(f.codes is own for own in codes) for f in matrix.operand.factors)


def test_picked_columns_of_a_subsample_are_read_in_place():
    X, csr = make_frame(9000, 2, [5, 9])
    columns = np.arange(1, X.shape[1], 2)
    own, exact = (
        picked(Samples(each, np.zeros(len(X))).subsampled(3), columns, None) for each in (X, csr)
    )
    assert own.source.matrix.operand.factors[0].codes is X.factors[0].codes
    assert_allclose(own.column_sums("gram").for_coef, exact.column_sums("gram").for_coef, 0, 1e-10)


def test_tallies(pair):
    matrix, X = pair
    assert_array_equal(matrix.value_counts(), np.count_nonzero(X, axis=0))
    assert_array_equal(matrix.stored_columns(), X.any(axis=0))
    assert_array_equal(matrix.extremes(), np.c_[X.min(0), X.max(0)])
    y, weight, columns = np.arange(N_ROWS) % 200, np.arange(N_ROWS) % 3.0, np.arange(1, 35, 2)
    signs = structure.class_signs(Samples(matrix, y, weight, weight_unit=1), 200, columns)
    for k, own in enumerate(signs):
        cells = X[(y == k) & (weight > 0)][:, columns]
        assert_array_equal(own, (cells > 0).any(0) + 2 * (cells < 0).any(0))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("n_heavy", "n_light"), [(0, 5), (9, 0), (12, 20), (30, 7)])
def test_a_heavy_gram(pair, n_heavy, n_light):
    (matrix, X), rng = pair, np.random.default_rng(n_heavy)
    order = np.insert(rng.permutation(X.shape[1])[: n_heavy + n_light], n_heavy, X.shape[1])
    places = np.full(X.shape[1] + 1, -1, np.int32)
    places[order] = np.arange(len(order))
    curvatures, shifts = rng.random(N_ROWS), rng.normal(size=len(order)) * (order < X.shape[1])
    cells = np.c_[X, np.ones(N_ROWS)][:, order]
    cells -= shifts * (cells != 0)
    gram = matrix.heavy_gram(curvatures, shifts, places, n_heavy, None)
    assert_allclose(gram, cells.T * curvatures @ cells[:, : n_heavy + 1], rtol=0, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("mean", [0, 30, 1e5])
def test_numeric_columns_are_centred_as_dense_ones_are(dtype, mean):
    X, _ = make_frame(30_000, 2, [6, 9], dtype, "F")
    X.numeric[:] += mean
    data = Centred(Samples(X, np.zeros(len(X))), True, rows_saturate=True)
    cells = np.c_[matrix_of(X).to_dense(float) - data.centre, np.ones(len(X))]
    (gram,), _ = data.grams("squared", np.zeros((1, X.shape[1])), np.zeros(1))
    assert data.dtype is dtype
    assert_allclose(gram, 2 * cells.T @ cells, rtol=0, atol=30 * np.finfo(dtype).eps * len(X))


def test_an_outlier_in_the_first_row_costs_the_deviations_no_digits():
    X, _ = make_frame(100_000, 1, [3], order="F")
    X.numeric[0], weight = 1e6, np.r_[1e-12, np.ones(len(X) - 1)]
    exact = np.sqrt(np.cov(matrix_of(X).to_dense(float).T, aweights=weight, ddof=0).diagonal())
    assert_allclose(deviations(Samples(X, weight, weight)), exact, rtol=1e-12)


def test_a_large_mean_costs_no_digits():
    X, csr = make_frame(N_ROWS, 1, [1, 40], order="C", has_gaps=False)
    (column,), dense = X.numeric_columns(), csr.toarray()
    X.numeric[:] += 1.7e9
    dense[:, column] = X.numeric[:, 0] - 1.7e9
    mean, variance, _ = moments(Samples(X, np.zeros(N_ROWS), weight_unit=1))
    assert_allclose(variance, dense.var(axis=0), rtol=1e-12)
    centre, coef = dense.mean(axis=0), np.ones((X.shape[1], 2))
    centre[column] = mean[column] - 1.7e9
    product = matrix_of(X).centred_product(mean, coef, np.ones(2))
    assert_allclose(product, (dense - centre) @ coef + 1, rtol=0, atol=1e-12)
