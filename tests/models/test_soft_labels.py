"""A row with soft labels counts as a row of each class, with that share of its weight."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.exceptions import DataConversionWarning
from sklearn.model_selection import KFold

import fastreg
from fastreg import LogisticRegression, LogisticRegressionCV
from tests.oracle import is_separated, judge

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


def make_data(n_classes, n_samples=120, n_features=4, seed=0):
    """Shares of three trials, so that some rows are hard and some lack a class."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_samples, n_features))
    proba = softmax(X @ rng.normal(size=(n_features, n_classes)) / np.sqrt(n_features), axis=1)
    offset = rng.normal(size=(n_samples, n_classes) if n_classes > 2 else n_samples) / 2
    return X, rng.multinomial(3, proba) / 3, rng.integers(0, 4, n_samples) / 2, offset


def repeated(X, shares, weight=None, offset=None):
    """The arguments of the same fit with hard labels."""
    rows, y = np.indices(shares.shape).reshape(2, -1)
    weight = shares.ravel() * (1 if weight is None else weight[rows])
    offset = None if offset is None else offset[rows]
    return {"X": X[rows], "y": y, "sample_weight": weight, "offset": offset}


def assert_same_fit(model, other, atol=1e-6):
    assert_allclose(model.coef_, other.coef_, atol=atol)
    assert_allclose(model.intercept_, other.intercept_, atol=atol)


def soft(**options):
    return LogisticRegression(soft_labels=True, **options)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"C": np.inf},
        {"C": 0.1, "l1_ratio": 1.0, "fit_intercept": False},
        {"l1_ratio": 0.5, "standardize": True, "class_weight": "balanced"},
        {"class_weight": {1: 4.0}, "penalty_factor": [0, 1, 1, 3], "upper_bounds": 0.2},
        {"class_weight": {0: 0.0}},
    ],
)
def test_it_equals_the_fit_on_repeated_rows(n_classes, options):
    X, shares, weight, offset = make_data(n_classes)
    model = soft(**options).fit(X, shares, weight, offset=offset)
    hard = LogisticRegression(**options).fit(**(data := repeated(X, shares, weight, offset)))
    model = pickle.loads(pickle.dumps(model))
    assert model.converged_
    assert_array_equal(model.classes_, hard.classes_)
    assert_allclose(*(it.predict_proba(X, offset=offset) for it in (model, hard)), atol=1e-6)
    assert model.score(X, shares, weight, offset=offset) == pytest.approx(hard.score(**data))
    assert model.score(**data) == pytest.approx(hard.score(**data))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", ["tall", "float32", "wide", "sparse", "sparse L1"])
def test_each_route_reaches_the_optimum(kind, n_classes):
    shape = (
        (20_000, 6) if kind in ("tall", "float32") else (60, 400) if kind == "wide" else (900, 90)
    )
    X, shares, *_ = make_data(n_classes, *shape)
    X = sparse.csr_array(X * (X > 1.3)) if "sparse" in kind else X
    X = X.astype(np.float32) if kind == "float32" else X
    model = soft(l1_ratio=float("L1" in kind)).fit(X, shares)
    assert judge(model, X, shares).upper <= (1e-6 if kind == "float32" else 1e-8)


def test_groups_are_fitted_as_closely_as_their_trials_would_be():
    X, shares, _, _ = make_data(2, 3000, 300)
    X, trials = sparse.csr_array(X * (X > 0.5)), np.full(3000, 1e6)
    model = soft().fit(X, shares, trials)
    summed_gap = judge(model, X, shares, trials, enough=(1e-12, 1e-12)).upper * trials.sum()
    assert np.sqrt(2 * summed_gap) < 0.1  # standard errors


def test_a_teacher_is_recovered():
    X, _, _, _ = make_data(3)
    teacher = np.random.default_rng(1).normal(size=(3, 4)) * 4  # some shares are below 1e-12
    teacher -= teacher.mean(axis=0)
    model = soft(C=np.inf).fit(X, softmax(X @ teacher.T, axis=1))
    assert_allclose(model.coef_, teacher, atol=1e-6)
    assert not soft(C=np.inf).fit(X, np.full(120, 0.5)).coef_.any()


def test_every_form_of_y_gives_the_same_fit():
    X, shares, _, _ = make_data(2)
    plain = soft().fit(X, shares)
    for y in (shares[:, 1], shares[:, 1].tolist(), pd.Series(shares[:, 1]), shares * 1.005):
        assert_same_fit(soft().fit(X, y), plain)
    with pytest.warns(DataConversionWarning):
        assert_same_fit(soft().fit(X, shares[:, 1:]), plain)
    X, shares, _, _ = make_data(3)
    assert_same_fit(soft().fit(X, shares.astype(np.float16)), soft().fit(X, shares), 1e-3)
    one_hot = np.eye(3, dtype=bool)[y := shares.argmax(axis=1)]
    for given in (one_hot, one_hot.astype(">i8"), sparse.csr_array(one_hot), pd.get_dummies(y)):
        assert_same_fit(soft().fit(X, given), LogisticRegression().fit(X, y))


def test_a_frames_columns_are_matched_by_label():
    X, shares, _, offset = make_data(3)
    frame, offsets = (pd.DataFrame(each, columns=["c", "a", "b"]) for each in (shares, offset))
    model = soft(C=np.inf).fit(X, frame, offset=offsets[["a", "b", "c"]])
    assert_same_fit(model, soft(C=np.inf).fit(X, shares, offset=offset))
    shuffled = frame[["b", "c", "a"]]
    assert model.score(X, shuffled, offset=offset) == model.score(X, shares, offset=offset)
    tables = [fastreg.summary(model, X, y, offset=offset) for y in (shuffled, shares)]
    assert_allclose(tables[0].std_err, tables[1].std_err)


@pytest.mark.parametrize("n_classes", [3, 4])
def test_a_class_without_a_share_has_probability_0(n_classes):
    X, shares, weight, _ = make_data(n_classes - 1)
    padded = np.insert(shares, 1, 0, axis=1)
    padded[weight == 0] = np.eye(n_classes)[1]
    proba = soft().fit(X, padded, weight).predict_proba(X)
    assert not proba[:, 1].any()
    assert_allclose(np.delete(proba, 1, 1), soft().fit(X, shares, weight).predict_proba(X))
    assert_array_equal(soft().fit(X, np.ones(120)).predict_proba(X)[:, 1], 1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", range(12))
def test_separation_is_that_of_the_repeated_rows(n_classes, seed):
    X, shares, _, _ = make_data(n_classes, seed=seed)
    X[:, 0] = np.where(shares[:, -1] > 0, 0, np.abs(X[:, 0]))  # it tells against the last class
    if seed % 2:  # which no single column then shows
        X[:, 0] += X[:, 1]
    if seed % 3 == 2:  # one row's small share ends that
        shares[np.flatnonzero(shares[:, -1] == 0)[0]] = np.append(
            np.full(n_classes - 1, 0.999 / (n_classes - 1)), 0.001
        )
        model = soft(C=np.inf).fit(X, shares)
        assert judge(model, X, shares).upper <= 1e-8
        return
    with pytest.warns(fastreg.SeparationWarning, match="columns? [01]"):
        model = soft(C=np.inf).fit(X, shares)
    with pytest.warns(fastreg.SeparationWarning):
        hard = LogisticRegression(C=np.inf).fit(**repeated(X, shares))
    assert is_separated(model, X, shares)
    assert_allclose(model.predict_proba(X), hard.predict_proba(X), atol=1e-6)


def test_label_smoothing_ends_separation():
    X = make_data(2)[0]
    y = np.where(X[:, 0] > 0, 0.95, 0.05)
    model = soft(C=np.inf).fit(X, y)
    assert judge(model, X, y).upper <= 1e-8


@pytest.mark.parametrize("n_samples", [6, 120])
def test_firth(n_samples):
    X, shares, _, _ = make_data(2, n_samples, 3)
    trials = np.full(n_samples, 3.0)
    hard = LogisticRegression(C=np.inf, firth=True).fit(**repeated(X, shares, trials))
    assert_same_fit(soft(C=np.inf, firth=True).fit(X, shares, trials), hard)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_paths_and_warm_starts(n_classes):
    X, shares, weight, _ = make_data(n_classes)
    path = fastreg.regularization_path(soft(l1_ratio=1.0), X, shares, weight, penalties=5)
    hard = fastreg.regularization_path(
        LogisticRegression(l1_ratio=1.0), **repeated(X, shares, weight), penalties=5
    )
    assert_allclose(path.penalties, hard.penalties)
    assert_allclose(path.coefs, hard.coefs, atol=1e-6)
    model = path.model_at(3).set_params(warm_start=True).fit(X, shares, weight)
    assert model.n_iter_[0] <= 1


@pytest.mark.filterwarnings("ignore:The training rows of 1 of the 3 folds lack class 3")
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
@pytest.mark.parametrize("scoring", [None, "neg_brier_score", "f1_macro"])
def test_a_search_equals_that_on_repeated_rows(n_classes, class_weight, scoring):
    X, shares, weight, offset = make_data(n_classes)
    if n_classes == 4:  # only the first fold holds the last class
        shares[40:, 0], shares[40:, 3] = shares[40:, 0] + shares[40:, 3], 0
    options = {"Cs": [0.01, 1], "class_weight": class_weight, "scoring": scoring}
    model = LogisticRegressionCV(soft_labels=True, cv=KFold(3), **options)
    model.fit(X, shares, weight, offset=offset)
    data = repeated(X, shares, weight, offset)
    hard = LogisticRegressionCV(cv=KFold(3), **options).fit(**data)
    assert_allclose(model.scores_, hard.scores_, rtol=1e-6)
    assert_same_fit(model, hard)
    assert model.score(X, shares, weight, offset=offset) == pytest.approx(hard.score(**data))


@pytest.mark.parametrize("groups", [None, np.arange(120) // 7])
def test_default_folds_go_by_the_likeliest_class(groups):
    X, shares, _, _ = make_data(3)
    y, search = shares.argmax(axis=1), LogisticRegressionCV(Cs=3, cv=3, soft_labels=True)
    hard = LogisticRegressionCV(Cs=3, cv=3).fit(X, y, groups=groups)
    assert_allclose(search.fit(X, np.eye(3)[y], groups=groups).scores_, hard.scores_, rtol=1e-6)
    assert np.isfinite(search.fit(X, shares[:, 0] / 9, groups=groups).scores_).all()


def test_a_callable_scorer_gets_the_shares():
    X, shares, _, _ = make_data(2)

    def scorer(model, X, y):
        return -np.abs(model.predict_proba(X)[:, 1] - y).mean()

    search = LogisticRegressionCV(Cs=[1], cv=KFold(2), scoring=scorer, soft_labels=True)
    expected = scorer(soft().fit(X[60:], shares[60:]), X[:60], shares[:60, 1])
    assert search.fit(X, shares[:, 1]).scores_[0, 0, 0] == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_frame", [False, True])
def test_on_dask(n_classes, is_frame):
    X, shares, weight, _ = make_data(n_classes)
    if n_classes == 4:
        shares[:, 0], shares[:, 2] = shares[:, 0] + shares[:, 2], 0
    y = shares if n_classes > 2 or is_frame else shares[:, 1]
    lazy = [
        dd.from_pandas(pd.DataFrame(each), 3) if is_frame else da.from_array(each, {0: 50})
        for each in (X, y)
    ]
    model, plain = soft(class_weight="balanced").fit(*lazy, weight), soft(class_weight="balanced")
    assert_same_fit(model, plain.fit(X, y, weight))
    assert model.score(*lazy, weight) == pytest.approx(plain.score(X, y, weight))
    model = soft(C=np.inf).fit(*lazy)
    tables = [fastreg.summary(model, *data, cov_type="HC0") for data in (lazy, (X, y))]
    assert_allclose(tables[0].std_err, tables[1].std_err)
    assert tables[0].deviance == pytest.approx(tables[1].deviance)


@pytest.mark.filterwarnings("ignore:The training rows of 1 of the 2 folds lack class 2")
@pytest.mark.parametrize(
    ("n_classes", "scoring"), [(2, "f1"), (3, None), (3, "f1_macro"), (3, "neg_brier_score")]
)
def test_a_search_on_dask(n_classes, scoring):
    X, shares, weight, _ = make_data(n_classes)
    if n_classes == 3:
        shares[40:, 0], shares[40:, 2] = shares[40:, 0] + shares[40:, 2], 0
    lazy = [da.from_array(each, {0: 70}) for each in (X, shares)]
    options = {"Cs": [0.01, 1], "cv": KFold(2), "scoring": scoring, "class_weight": "balanced"}
    model = LogisticRegressionCV(soft_labels=True, **options).fit(*lazy, weight)
    plain = LogisticRegressionCV(soft_labels=True, **options).fit(X, shares, weight)
    assert_allclose(model.scores_, plain.scores_, rtol=1e-6)
    assert model.score(*lazy, weight) == pytest.approx(plain.score(X, shares, weight))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0.5, 2, 0], r"in \[0, 1\], got 2.0 at row 1.*trials as sample_weight"),
        ([0.5, 0, np.nan], "y contains NaN at row 2"),
        (["a", "b", "a"], "With soft_labels=True, y is a share"),
        ([[0.5, 0.5], [0.5, 0.6], [1, 0]], "row 1 sums to 1.1"),
        ([[1, 0, 0], [-0.5, 1, 0.5], [1, 0, 0]], "got -0.5 at row 1, column 0"),
        ([[1, 0, 0], [0, np.inf, 0], [1, 0, 0]], "infinity at row 1, column 1"),
        (np.full((3, 2, 2), 0.5), r"has shape \(3, 2, 2\)"),
        ([0.5, 0.5], "inconsistent numbers of samples"),
    ],
)
def test_bad_shares_are_named(y, message):
    with pytest.raises(ValueError, match=message):
        soft().fit(np.eye(3), y)


def test_score_refuses_labels_of_other_classes():
    X, shares, _, _ = make_data(3)
    model = soft().fit(X, shares)
    for y in (shares[:, 0], shares.argmax(axis=1) + 1):
        with pytest.raises(ValueError, match="rows of 3 probabilities, or labels from classes_"):
            model.score(X, y)
    with pytest.raises(ValueError, match="shares of 2 classes, but the model has 3"):
        model.score(X, np.full((120, 2), 0.5))


@pytest.mark.parametrize("model", [LogisticRegression(), LogisticRegressionCV()])
def test_fractional_labels_name_the_option(model):
    X, shares, _, _ = make_data(3)
    for y in (shares, shares[:, 0]):
        with pytest.raises(ValueError, match="soft_labels=True"):
            model.fit(X, y)
