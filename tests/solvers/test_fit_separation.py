"""Without a penalty, separated classes get a warning that names the columns; others get none."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from fit_problems import (
    N_CLASSES,
    each_classifier,
    each_dtype,
    each_layout,
    make_model,
    plain_problem,
    word_counts,
)
from sklearn.datasets import load_breast_cancer, load_iris

import fastreg
from tests.oracle import assert_optimal

each_height = pytest.mark.parametrize("n_samples", [2000, 50_000])


def separated_fit(X, y, fit_intercept=True, **fit_arguments):
    """The model, and the text of its only warning."""
    model = make_model("binary", fit_intercept=fit_intercept)
    with pytest.warns(fastreg.SeparationWarning, match=r"\bC\b") as caught:
        model.fit(X, y, **fit_arguments)
    (warning,) = caught
    assert np.max(model.n_iter_) < 200
    assert np.isfinite(model.coef_).all()
    assert np.isfinite(model.intercept_).all()
    return model, str(warning.message)


def named_columns(X, y, **keywords):
    listing = re.search(r"columns? ([\d, ]+)", separated_fit(X, y, **keywords)[1])
    return [int(number) for number in re.findall(r"\d+", listing[1])]


@pytest.mark.parametrize("seed", range(4))
def test_a_warm_start_finds_the_separation_again(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((300, 2)), rng.integers(0, 2, 300)
    bump = (np.arange(300) < 8) * (2 * y - 1) * 10 ** rng.uniform(-3, 1, 300)
    X = np.column_stack((X, X[:, 0] + bump))
    model = fastreg.LogisticRegression(C=np.inf, warm_start=True)
    for _ in range(2):
        with pytest.warns(fastreg.SeparationWarning):
            model.fit(X, y)


@pytest.mark.parametrize("seed", range(8))
def test_an_outlier_beside_a_separated_level_separates_nothing_more(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.standard_normal((300, 3)), rng.integers(0, 4, 300)
    X[:, 2], X[4, 0] = (np.arange(300) % 9 == 0) & (y != 3), 1e13
    with pytest.warns(fastreg.SeparationWarning, match=r"column 2\b"):
        fastreg.LogisticRegression(C=np.inf).fit(X, y)


def test_four_points():
    X, y = pd.DataFrame({"dose": [-2, -1, 1, 2]}), [0, 0, 1, 1]
    model, message = separated_fit(X, y)
    assert "dose" in message
    assert model.predict(X).tolist() == y


def test_one_group_holds_only_events():
    X, y = np.repeat([0, 1], [20, 5])[:, None], np.repeat([0, 1], [10, 15])
    assert named_columns(X, y) == [0]
    model, _ = separated_fit(X, y)
    np.testing.assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.5, 1], atol=1e-3)


def test_iris():
    assert "petal" in separated_fit(*load_iris(return_X_y=True, as_frame=True))[1]


def test_breast_cancer_is_separated_by_a_narrow_margin():
    assert named_columns(*load_breast_cancer(return_X_y=True))


def test_endometrial_cancer(data_dir):
    frame = pd.read_csv(data_dir / "small/endometrial.csv")
    message = separated_fit(frame.drop(columns="HG"), frame["HG"])[1]
    assert re.findall(r"\b(?:NV|PI|EH)\b", message) == ["NV"]


@each_classifier
@each_layout
@each_height
def test_complete_separation_by_one_column(kind, layout, n_samples):
    X, y = plain_problem(kind, n_samples, 8)
    X[:, 5] = 1e-3 * (y + 0.3 * np.tanh(X[:, 5]))
    X[:, 2] *= 1e4
    assert named_columns(layout(X), y)[0] == 5


@each_layout
@each_height
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_complete_separation_by_two_columns_and_no_margin(layout, n_samples, fit_intercept):
    X, _ = plain_problem("binary", n_samples, 8)
    y = X[:, 1] > X[:, 6]
    assert set(named_columns(layout(X), y, fit_intercept=fit_intercept)[:2]) == {1, 6}


@each_classifier
@each_layout
@each_dtype
@each_height
def test_quasi_complete_separation_by_rare_columns(kind, layout, dtype, n_samples):
    X, y = plain_problem(kind, n_samples, 8)
    X[:, [3, 4, 6]] = 0
    X[np.flatnonzero(y == 1)[:3], 3] = 1e4
    X[np.flatnonzero(y == 0)[-5:], 6] = 1e-3
    for label in range(N_CLASSES[kind]):  # As rare, but seen in every class.
        X[np.flatnonzero(y == label)[10 : 11 + label], 4] = 1
    assert set(named_columns(layout(X.astype(dtype)), y)) == {3, 6}


@each_layout
def test_quasi_complete_separation_with_ties_on_a_timestamp(layout):
    X, y = plain_problem("binary", n_features=4)
    days = np.round(2 * X[:, 2])
    y = np.where(days == 0, y, days > 0)
    X[:, 2] = 1.7e9 + 86_400 * days
    assert named_columns(layout(X), y) == [2]


@each_layout
@each_height
def test_one_class_never_occurs_in_a_group(layout, n_samples):
    X, y = plain_problem("softmax", n_samples, 5)
    X[:, 4] = (X[:, 4] > 1) & (y != 2)
    assert named_columns(layout(X), y) == [4]


def test_separation_among_many_parameters():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((10_000, 60)), rng.integers(25, size=10_000)
    X[:, 41] = (y == 7) & (X[:, 41] > 1)
    assert named_columns(X, y) == [41]


@each_classifier
@each_layout
@pytest.mark.parametrize("n_features", [60, 3000])
def test_more_features_than_samples(kind, layout, n_features):
    X, y = plain_problem(kind, 40, n_features)
    model, message = separated_fit(layout(X), y)
    assert len(message) < 1000
    np.testing.assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_rare_words(n_classes):
    rng = np.random.default_rng(0)
    X, y = word_counts(rng, 1500, 20_000, 20), rng.integers(n_classes, size=1500)
    assert all(X[:, [column]].nnz for column in named_columns(X, y))


def test_one_separating_column_among_thousands():
    y = np.tile([0, 1, 1], 3000)
    y[3 * 1234] = 1
    X = sp.csr_array((np.ones(9000), (np.arange(9000), np.arange(9000) // 3)))
    assert named_columns(X, y, fit_intercept=False) == [1234]


def test_rows_of_no_weight_do_not_hide_separation():
    X, y = np.array([[-2.0], [-1], [1], [2], [3]]), [0, 0, 1, 1, 0]
    assert named_columns(X, y, sample_weight=[1, 1, 1, 1, 0]) == [0]
    assert_optimal(make_model("binary").fit(X, y), X, y)


# Every warning is an error in these tests, so a fit that returns has raised no false alarm.


@each_classifier
@each_layout
@pytest.mark.parametrize("C", [1, 1e4, 1e8])
def test_a_penalty_is_the_remedy(kind, layout, C):
    X, y = plain_problem(kind)
    X[:, 0] = y + 0.3 * np.tanh(X[:, 0])
    assert_optimal(fastreg.LogisticRegression(C=C).fit(layout(X), y), X, y)


@each_classifier
@each_layout
@each_dtype
@pytest.mark.parametrize(("n_samples", "noise"), [(2000, 0.02), (50_000, 0.001)])
def test_strong_but_finite_effect(kind, layout, dtype, n_samples, noise):
    X, _ = plain_problem(kind, n_samples)
    blurred = X[:, 0] + noise * np.random.default_rng(1).logistic(size=n_samples)
    y = np.digitize(blurred, [-0.5, 0.5][: N_CLASSES[kind] - 1])
    X = layout(X.astype(dtype))
    model = make_model(kind).fit(X, y)
    assert_optimal(model, X, y)
    assert np.abs(model.coef_).max() > 0.5 / noise


@each_layout
def test_one_swapped_pair_keeps_the_optimum_finite(layout):
    X, y = layout(np.arange(1000.0)[:, None]), np.arange(1000) >= 500
    y[[499, 500]] = True, False
    assert_optimal(make_model("binary").fit(X, y), X, y)


@each_layout
def test_one_exception_in_a_large_group(layout):
    X, y = plain_problem("binary", 50_000)
    X[:, 1] = (y == 1) & (X[:, 1] > 0)
    X[np.flatnonzero(y == 0)[777], 1] = 1
    assert_optimal(make_model("binary").fit(layout(X), y), X, y)


@each_classifier
@each_layout
@each_height
@pytest.mark.parametrize("size", [1e4, 1e9])
@pytest.mark.parametrize("agrees", [True, False])
def test_huge_outlier(kind, layout, n_samples, size, agrees):
    X, y = plain_problem(kind, n_samples)
    slopes = make_model(kind).fit(X, y).coef_[:, 0]
    likeliest = int(slopes[0] > 0) if kind == "binary" else slopes.argmax()
    X[7, 0], y[7] = size, (likeliest + (not agrees)) % N_CLASSES[kind]
    model = make_model(kind).fit(layout(X), y)
    assert_optimal(model, X, y)
    if agrees:  # The outlier then costs nothing, though near 0 its curvature hides the other rows.
        np.testing.assert_allclose(model.coef_[:, 0], slopes, atol=0.02)
