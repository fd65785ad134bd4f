"""Units, means, storage and redundancy of the columns leave the fit as it is."""

import numpy as np
import pytest
import scipy.sparse as sp
from fit_problems import (
    N_CLASSES,
    assert_same,
    assert_same_fit,
    draw_targets,
    each_classifier,
    each_dtype,
    each_kind,
    each_layout,
    make_model,
    outputs,
    plain_problem,
    word_counts,
)

import fastreg
from tests.oracle import assert_optimal

each_intercept = pytest.mark.parametrize("fit_intercept", [True, False])


@each_kind
@each_layout
@each_intercept
@pytest.mark.parametrize("units", [(1e5, 1, 1e-3), (1e-4,) * 3, (1e7, 1, 1), (1e100, 1, 1e-100)])
def test_units(kind, layout, fit_intercept, units):
    Z, y = plain_problem(kind)
    expected = make_model(kind, fit_intercept=fit_intercept).fit(Z, y)
    assert_optimal(expected, Z, y)
    model = make_model(kind, fit_intercept=fit_intercept).fit(layout(Z * units), y)
    assert_same(model.coef_ * units, expected.coef_)
    assert_same(outputs(model, layout(Z * units)), outputs(expected, Z))


@each_layout
def test_units_do_not_change_the_rank(layout):
    Z, _ = plain_problem("squared")
    X, y = layout(Z * (1e7, 1, 1)), Z @ (1, -1, 0.5)
    model = fastreg.LinearRegression().fit(X, y)
    assert model.rank_ == 3
    np.testing.assert_allclose(model.coef_, (1e-7, -1, 0.5), rtol=1e-12)
    assert model.score(X, y) == pytest.approx(1, abs=1e-15)


@each_kind
@each_layout
@each_dtype
def test_timestamp(kind, layout, dtype):
    Z, y = plain_problem(kind)
    X = (Z * (1000, 1, 1) + (1.7e9, 0, 0)).astype(dtype)
    Z = (X - np.array([1.7e9, 0, 0])) / (1000, 1, 1)
    model, expected = make_model(kind).fit(layout(X), y), make_model(kind).fit(Z, y)
    assert_optimal(model, X, y)
    tolerance = 1e-7 if dtype == np.float64 else 1e-5
    assert_same(model.coef_ * (1000, 1, 1), expected.coef_, tolerance)
    assert_same(outputs(model, layout(X)), outputs(expected, Z), tolerance)


@each_kind
@each_dtype
@each_intercept
def test_timestamp_beside_thousands_of_sparse_columns(kind, dtype, fit_intercept):
    rng = np.random.default_rng(0)
    words, time = word_counts(rng, 2000, 6000, 15), rng.standard_normal((2000, 1))
    y = draw_targets(rng, sp.hstack([words, 10 * time]), N_CLASSES[kind])
    X = sp.hstack([words, 1.7e9 + 1000 * time], format="csr", dtype=dtype)
    assert_optimal(make_model(kind, 1, fit_intercept=fit_intercept).fit(X, y), X, y)


@each_kind
@each_layout
@each_dtype
@pytest.mark.parametrize("l2", [0, 1])
def test_large_means_and_no_intercept(kind, layout, dtype, l2):
    Z, y = plain_problem(kind)
    X = layout(np.add(Z, (1e5, -3e4, 2e5)).astype(dtype))
    model = make_model(kind, l2, fit_intercept=False).fit(X, y)
    assert_optimal(model, X, y)
    assert not np.any(model.intercept_)


@each_kind
@each_layout
def test_column_of_ones_in_place_of_the_intercept(kind, layout):
    Z, y = plain_problem(kind)
    X = np.column_stack([Z * (1000, 1, 1) + (1.7e9, 0, 0), np.ones(len(Z))])
    model = make_model(kind, fit_intercept=False).fit(layout(X), y)
    assert_same(outputs(model, X), outputs(make_model(kind).fit(Z, y), Z))


@each_kind
@each_layout
@pytest.mark.parametrize("difference", [1e-3, 1e-6])
def test_signal_in_the_difference_of_two_columns(kind, layout, difference):
    Z, y = plain_problem(kind)
    X = Z.copy()
    X[:, 0] = Z[:, 1] + difference * Z[:, 0]
    model = make_model(kind).fit(layout(X), y)
    assert_same(outputs(model, X), outputs(make_model(kind).fit(Z, y), Z))


def with_int64_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def with_unsorted_duplicates(X):
    halves = sp.csr_array(np.hstack([X[:, ::-1] / 2, X / 2]))
    columns = np.r_[np.arange(X.shape[1])[::-1], np.arange(X.shape[1])]
    return sp.csr_array((halves.data, columns[halves.indices], halves.indptr), shape=X.shape)


FORMS = {
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "int16": lambda X: X.astype(np.int16),
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "csr": sp.csr_matrix,
    "csc": sp.csc_array,
    "coo": sp.coo_array,
    "csr of int8": lambda X: sp.csr_array(X.astype(np.int8)),
    "int64 indices": with_int64_indices,
    "unsorted duplicates": with_unsorted_duplicates,
}


@each_kind
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_one_answer_in_any_form(kind, form):
    Z, y = plain_problem(kind, n_features=5)
    X = np.maximum(np.round(5 * Z) + np.array([50, 0, 0, -5, -5]), 0)
    assert_same_fit(make_model(kind).fit(form(X), y), make_model(kind).fit(X, y))


@each_kind
@each_layout
@each_intercept
@pytest.mark.parametrize("n_samples", [1000, 40_000])
@pytest.mark.parametrize("factor", [1, -1e3, 2.0**20, 1e-6])
def test_repeated_column_gets_the_minimum_norm(kind, layout, fit_intercept, n_samples, factor):
    Z, y = plain_problem(kind, n_samples)
    X = np.column_stack([Z, factor * Z[:, 0]])
    model = make_model(kind, fit_intercept=fit_intercept).fit(layout(X), y)
    if kind == "squared":
        assert model.rank_ == 3
    merged = model.coef_ @ np.vstack([np.eye(3), (factor, 0, 0)])
    shares = np.array([1, 1 + factor**2, 1 + factor**2, factor]) / (1 + factor**2)
    assert_same(model.coef_, merged[..., [0, 1, 2, 0]] * shares)
    model.coef_ = merged  # Judged on Z, since Newton's method could fit the rounding errors in X.
    assert_optimal(model, Z, y)


@each_kind
@each_layout
@each_dtype
def test_all_levels_of_a_factor_and_an_intercept(kind, layout, dtype):
    Z, y = plain_problem(kind)
    levels = np.digitize(Z[:, :1], [-1, 0, 0.3]) == np.arange(4)
    X = np.column_stack([Z[:, 1:] * (1e4, 1), levels]).astype(dtype)
    model = make_model(kind).fit(layout(X), y)
    reduced = make_model(kind).fit(X[:, :-1].astype(np.float64), y)
    expected = np.pad(np.atleast_2d(reduced.coef_), [(0, 0), (0, 1)])
    expected[:, 2:] -= expected[:, 2:].mean(axis=1, keepdims=True)
    tolerance = 1e-7 if dtype == np.float64 else 1e-5
    assert_same(np.atleast_2d(model.coef_), expected, tolerance)
    assert_same(outputs(model, X), outputs(reduced, X[:, :-1]), tolerance)
    if kind == "squared":
        assert model.rank_ == 5


@each_layout
@each_intercept
@pytest.mark.parametrize("shape", [(10, 30), (50, 5000)])
def test_wide_least_squares_gets_the_minimum_norm(layout, fit_intercept, shape):
    Z, y = plain_problem("squared", *shape)
    X = (Z + 2) * np.geomspace(1e-2, 1e2, shape[1])
    model = fastreg.LinearRegression(fit_intercept=fit_intercept).fit(layout(X), y)
    centred = X - fit_intercept * X.mean(axis=0)
    assert_same(model.coef_, np.linalg.lstsq(centred, y, rcond=1e-11)[0])
    assert_same(model.predict(X), y)
    if isinstance(layout(X), np.ndarray):
        assert model.rank_ == shape[0] - fit_intercept


@each_kind
@each_layout
@pytest.mark.parametrize("l2", [0, 1])
def test_constant_columns_get_no_coefficient(kind, layout, l2):
    Z, y = plain_problem(kind)
    X = np.column_stack([Z, np.full((len(Z), 4), (0, 1, 0.1, 1.7e9 + 0.1))])
    keywords = {"sample_weight": np.linspace(0.1, 3, len(Z))}
    model = make_model(kind, l2).fit(layout(X), y, **keywords)
    expected = make_model(kind, l2).fit(Z, y, **keywords)
    assert_same(outputs(model, X), outputs(expected, Z))
    assert np.abs(model.coef_[..., 3:] * X[0, 3:]).max() < 1e-7


@each_kind
@each_layout
@pytest.mark.parametrize("value", [0, 0.1])
def test_only_constant_columns(kind, layout, value):
    _, y = plain_problem(kind)
    X = layout(np.full((len(y), 2), value))
    expected = y.mean() if kind == "squared" else np.bincount(y) / len(y)
    assert_same(outputs(make_model(kind).fit(X, y), X)[0], expected)


@each_classifier
@pytest.mark.parametrize("l2", [0, 1])
def test_extreme_scores(kind, l2):
    Z, y = plain_problem(kind)
    model = make_model(kind, l2).fit(Z, y)
    scores = np.array([50, -50, 800, -800, 1e4, -1e4])
    X = np.outer((scores - model.intercept_[0]) / model.coef_[0, 0], (1, 0, 0))
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1, rtol=1e-14)
    assert np.isfinite(model.predict_log_proba(X)).all()
    if kind == "binary":
        np.testing.assert_allclose(model.predict_log_proba(X)[:, 0], -np.logaddexp(0, scores))


@each_layout
@pytest.mark.parametrize("l2", [0, 1])
def test_softmax_parameters_sum_to_zero_over_classes(layout, l2):
    Z, y = plain_problem("softmax")
    model = make_model("softmax", l2).fit(layout(Z + 10), y)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)
    assert model.intercept_.sum() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("stored_as", [np.float32, np.float64])
@pytest.mark.parametrize("seed", range(8))
def test_a_total_that_was_rounded_to_float32_among_many_columns(seed, stored_as):
    """Its rounding is a column of its own, which may lie outside the exact block of a proof."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((2000, 90)) * np.geomspace(100, 1, 90)
    y = (X[:, :5] / X[:, :5].std(axis=0) + rng.gumbel(size=(len(X), 5))).argmax(axis=1)
    X = np.column_stack((X, X[:, -2:].sum(axis=1))).astype(np.float32).astype(stored_as)
    assert_optimal(fastreg.LogisticRegression(C=np.inf).fit(X, y), X, y)


@pytest.mark.parametrize("seed", range(6))
def test_a_total_of_a_large_and_a_tiny_column_among_many(seed):
    """The exact block of a proof takes the total and the large part, and leaves out the tiny."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((1500, 80))
    y = (X[:, :3] + rng.gumbel(size=(len(X), 3))).argmax(axis=1)
    X *= np.geomspace(1e-3, 1e4, 80)
    near_copy = X[:, 0] * rng.normal(1, 1e-5, len(X))
    X = np.column_stack((X, X[:, 0] + X[:, -1], near_copy))
    assert_optimal(fastreg.LogisticRegression(C=np.inf).fit(X, y), X, y)
