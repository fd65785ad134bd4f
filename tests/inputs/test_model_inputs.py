"""X in every container: one answer, no copy, feature names, and clear errors."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from model_problems import assert_same_fit, each_model, problem
from scipy import sparse

from fastreg import ElasticNetCV, LinearRegression, LogisticRegression
from fastreg.inputs.features import read_features

NAMES = ["a", "b", "c", "d"]

FORMS = {
    "column-major": np.asfortranarray,
    "list": np.ndarray.tolist,
    "int8": lambda X: X.astype(np.int8),
    "objects": lambda X: X.astype(object),
    "unmasked": np.ma.array,
    "csr": sparse.csr_array,
    "csc": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda X: pd.DataFrame(X).astype({0: bool, 1: int}),
    "pandas nullable": lambda X: pd.DataFrame(X).convert_dtypes(),
    "pandas sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "pandas sparse around 1": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 1)),
    "polars": pl.DataFrame,
    "polars mixed": lambda X: pl.DataFrame(X).cast({"column_0": pl.Boolean, "column_1": pl.Int8}),
}


@each_model
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_one_answer(Model, form):
    X, y = problem()
    X = np.column_stack([X[:, 0] > 0, np.round(X[:, 1:])])
    model, expected = Model().fit(FORMS[form](X), y), Model().fit(X, y)
    assert_same_fit(model, expected)
    np.testing.assert_allclose(model.predict(FORMS[form](X)), expected.predict(X), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16, bool])
def test_arrays_and_frames_of_one_block_are_not_copied(dtype, tmp_path):
    X = np.memmap(tmp_path / "X", dtype, "w+", shape=(8, 3))
    for given in (X, np.asarray(X)[::2], pd.DataFrame(X, copy=False)):
        assert np.shares_memory(read_features(given, None)[0], X)


@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_frames_of_separate_columns_are_not_widened(Frame):
    X = Frame({"a": np.ones(3, np.float32), "b": np.ones(3, np.float32), "c": np.ones(3, bool)})
    assert read_features(X, None)[0].dtype == np.float32


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_peak_memory_beside_a_narrow_float32_matrix(class_weight):
    X, y = problem(n_samples=1_000_000, n_features=10)
    X = X.astype(np.float32)
    tracemalloc.start()
    try:
        LogisticRegression(class_weight=class_weight).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 0.15 * X.nbytes


@each_model
@pytest.mark.parametrize("Frame", [pd.DataFrame, pl.DataFrame])
def test_feature_names(Model, Frame):
    X, y = problem()
    frame = Frame(dict(zip(NAMES, X.T, strict=True)))
    model = Model().fit(frame, y)
    np.testing.assert_array_equal(model.feature_names_in_, np.array(NAMES, object), strict=True)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[NAMES[::-1]])
    with pytest.warns(UserWarning, match="X does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)


@each_model
@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.array([[0, 1], [1, np.nan]]), ValueError, "X contains NaN at row 1, column 1"),
        (pd.DataFrame({"a": pd.array([1, None])}), ValueError, "X contains NaN at row 1"),
        (pl.DataFrame({"a": [True, None]}), ValueError, "X contains NaN at row 1"),
        ([[1], [None]], ValueError, "X contains NaN at row 1"),
        (np.ma.array(np.eye(2), mask=np.eye(2)), TypeError, "masked"),
        (pd.DataFrame({"a": ["x", "y"]}), ValueError, "text in column 'a'"),
        (pd.DataFrame({"a": [1, 2], 0: [1, 2]}), TypeError, "string names"),
        (np.ones(2), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "dim 3"),
        (sparse.csr_array((2, 0)), ValueError, "0 feature"),
        (sparse.coo_array(np.ones(2)), ValueError, "Reshape your data"),
    ],
)
def test_bad_features(Model, X, error, message):
    with pytest.raises(error, match=message):
        Model().fit(X, [0, 1])


@each_model
@pytest.mark.parametrize("Matrix", [sparse.csr_array, sparse.csc_array])
def test_corrupt_sparse_indices(Model, Matrix):
    X, y = problem()
    corrupt = Matrix(X)
    corrupt.indices[5] = 10**8
    with pytest.raises(ValueError, match="corrupt"):
        Model().fit(corrupt, y)
    with pytest.raises(ValueError, match="corrupt"):
        Model().fit(X, y).predict(corrupt)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, np.nan], "y contains NaN at row 1"),
        (pd.array([1, None]), "y contains NaN at row 1"),
        (np.ones((2, 0)), "y must have shape"),
        (np.ones((2, 1, 1)), "y must have shape"),
        ([1, 2, 3], "inconsistent numbers of samples"),
    ],
)
def test_bad_targets(y, message):
    with pytest.raises(ValueError, match=message):
        LinearRegression().fit(np.eye(2), y)


def test_float32_predictions_keep_their_digits_beside_a_large_mean():
    X, y = problem()
    X[:, 0] = 1.7e9 + 1000 * X[:, 0]
    X = X.astype(np.float32)
    model = LogisticRegression().fit(X, y)
    expected = X.astype(float) @ model.coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(X), expected, rtol=0, atol=1e-8)


@each_model
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_infinity_in_the_first_row_is_named(Model, fit_intercept):
    X, y = problem()
    X[0, 2] = np.inf
    with pytest.raises(ValueError, match="infinity at row 0, column 2"):
        Model(fit_intercept=fit_intercept).fit(X, y)


def test_a_column_whose_squares_overflow_raises_without_a_warning():
    X = np.random.default_rng(0).normal(size=(50, 3))
    X[:, 1] *= 1e200
    with pytest.raises(ValueError, match="column 1 of X is too large"):
        ElasticNetCV().fit(X, X[:, 0])
