"""Each storage's answers, and the tallies over them, against NumPy on the dense array."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from fastreg.data import structure
from fastreg.data.centred import Centred
from fastreg.data.derived import picked
from fastreg.data.heavy_gram import HeavyGram
from fastreg.data.matrix import matrix_of
from fastreg.data.samples import Samples
from fastreg.inputs._compressed import Csr
from fastreg.inputs.frames import Columns
from fastreg.kernels._tallies import gram_columns, signs_by_class

N_ROWS, N_COLUMNS, EMPTY = 300, 9, 4


def in_halves(X):
    """Each cell twice, with the columns descending and 64-bit indices."""
    X = sp.csr_array(X[:, ::-1])
    columns = (X.shape[1] - 1 - X.indices).repeat(2).astype(np.int64)
    return Csr(X.data.repeat(2) / 2, columns, 2 * X.indptr.astype(np.int64), X.shape)


FORMS = {
    "C": np.ascontiguousarray,
    "F, float32": lambda X: np.asfortranarray(X, np.float32),
    "columns": lambda X: Columns([x.astype("fd"[j % 2]) for j, x in enumerate(X.T)]),
    "CSR": sp.csr_array,
    "CSC, int8": lambda X: sp.csc_array(X.astype(np.int8)),
    "CSR with duplicates": in_halves,
}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def form(request):
    return request.param


@pytest.fixture
def X():
    """With an empty row, an empty column and columns of one sign."""
    rng = np.random.default_rng(0)
    X = rng.integers(-9, 10, (N_ROWS, N_COLUMNS)) * (rng.random((N_ROWS, N_COLUMNS)) < 0.3)
    X[:, 1], X[:, 2], X[:, EMPTY], X[7] = abs(X[:, 1]), -abs(X[:, 2]), 0, 0
    return X.astype(float)


def samples_of(X, y=None, weight=None, offset=None):
    """With a unit of weight, small X keeps its storage."""
    return Samples(X, np.zeros(N_ROWS) if y is None else y, weight, offset, weight_unit=1.0)


def signs_of(X, y, n_classes):
    return [
        structure.POSITIVE * (X[y == k] > 0).any(0) + structure.NEGATIVE * (X[y == k] < 0).any(0)
        for k in range(n_classes)
    ]


def test_every_copy_holds_the_same_cells(X, form):
    matrix = matrix_of(form(X))
    assert_array_equal(matrix.to_dense(), X)
    assert_array_equal(sp.csr_array(matrix.stored(), X.shape, copy=True).toarray(), X)
    assert_array_equal(sp.csc_array(matrix.by_columns(), X.shape).toarray(), X)
    assert_array_equal(matrix.joined([matrix] * 2).to_dense(), np.vstack((X, X)))
    assert matrix.n_values == matrix.value_counts().sum() == len(matrix.stored()[0])


def test_rows_and_columns(X, form):
    matrix = matrix_of(form(X))
    for i in 0, 7, N_ROWS - 1:
        assert_array_equal(matrix.row(i), X[i], strict=True)
    for rows in slice(5, 40), slice(3, None, 7), np.array([9, 7, 9, 0]):
        assert_array_equal(matrix.rows(rows).to_dense(), X[rows])
    columns = np.array([0, EMPTY, 8])
    assert_array_equal(matrix.columns(columns).to_dense(), X[:, columns])


def test_only_columns_that_store_nothing_are_left_out(X, form):
    matrix = matrix_of(form(X))
    used = np.flatnonzero(matrix.stored_columns())
    assert_array_equal(used, np.delete(np.arange(N_COLUMNS), [EMPTY] * matrix.storage.skips_zeros))
    assert_array_equal(matrix.renumbered(used).to_dense(), X[:, used])


def test_duplicates_are_merged_in_a_copy(X, form):
    matrix = matrix_of(form(X))
    merged = matrix.without_duplicates()
    assert (merged is not matrix) == (form is in_halves)
    assert merged.without_duplicates() is merged
    assert_array_equal(merged.extremes(), np.c_[X.min(0), X.max(0)])
    assert_array_equal(matrix.to_dense(), X)


def test_centred_product(X, form):
    rng = np.random.default_rng(1)
    centre, coef, intercept = (rng.normal(size=each) for each in (N_COLUMNS, (N_COLUMNS, 2), 2))
    product = matrix_of(form(X)).centred_product(centre, coef, intercept)
    assert_allclose(product, (X - centre) @ coef + intercept, rtol=0, atol=1e-13)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize(("heavy", "light"), [([5, 0], [8, 1, EMPTY]), ([], [1]), ([1], [])])
def test_tallies(X, index, heavy, light):
    values, columns, indptr, _ = in_halves(X)
    stored = values, columns.astype(index), indptr
    curvatures, places = np.arange(N_ROWS) % 5.0, np.full(N_COLUMNS, -1, np.int32)
    places[heavy], places[light] = np.arange(len(heavy)), len(heavy) + 1 + np.arange(len(light))
    shifts, with_ones = np.zeros(len(heavy + light) + 1), np.c_[X[:, heavy], np.ones(N_ROWS)]
    gram = gram_columns(*stored, curvatures, shifts, places, len(heavy), len(light))
    assert_array_equal(gram, np.c_[with_ones, X[:, light]].T * curvatures @ with_ones)
    y = np.arange(N_ROWS) % 100
    assert_array_equal(signs_by_class(*stored, y, 101, N_COLUMNS), signs_of(X, y, 101))


def test_class_signs_pass_over_rows_without_weight(X, form, monkeypatch):
    monkeypatch.setattr("fastreg.data.samples.BLOCK_CELLS", 200)
    y, weight, columns = np.arange(N_ROWS) % 40, np.arange(N_ROWS) % 3.0, np.array([1, 2, 4, 7])
    signs = structure.class_signs(samples_of(form(X), y, weight), 40, columns)
    assert_array_equal(signs, signs_of(X[weight > 0][:, columns], y[weight > 0], 40))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("mean", [0, 100])
def test_a_heavy_gram_is_part_of_the_hessian(X, form, fit_intercept, mean, monkeypatch):
    monkeypatch.setattr("fastreg.data.samples.BLOCK_CELLS", 64)
    monkeypatch.setattr("fastreg.data.heavy_gram.BLOCK_ROWS", 64)
    rng, X = np.random.default_rng(2), X + mean * (np.arange(N_COLUMNS) == 5)
    coef, offset = rng.normal(size=(1, N_COLUMNS)) / (9 + mean), rng.normal(size=N_ROWS)
    weight, heavy, light = np.arange(N_ROWS) % 3.0, np.array([0, 5]), np.array([1, 4, 8])
    data = Centred(samples_of(form(X), weight=weight, offset=offset), fit_intercept)
    gram = HeavyGram(data, "logistic", (coef, np.array([0.5])), heavy, light)
    proba, X = expit(X @ coef[0] + 0.5 + offset), X - data.centre
    block = np.c_[X[:, heavy], np.ones((N_ROWS, int(fit_intercept)))]
    curved = block.T * weight * proba * (1 - proba)
    of_heavy, of_light = rng.normal(size=len(curved)), rng.normal(size=3)
    assert_allclose(gram.square, curved @ block, rtol=1e-11)
    assert_allclose(gram.light_times(of_heavy), of_heavy @ curved @ X[:, light], 1e-10, 1e-10)
    assert_allclose(gram.heavy_times(of_light), curved @ X[:, light] @ of_light, 1e-10, 1e-10)


def test_as_dense_makes_no_more_cells_than_allowed(X, form):
    rows = samples_of(form(X))
    assert structure.as_dense(rows, X.size - 1) is (None if rows.storage.skips_zeros else rows)
    dense = structure.as_dense(rows, X.size)
    assert dense.density == 1
    assert_array_equal(dense.matrix.to_array(), X)
    assert structure.as_dense(picked(rows, np.arange(3), None), X.size) is None
