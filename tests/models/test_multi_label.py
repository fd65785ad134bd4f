"""A multi-label fit is the fit of each of its tags."""

import pickle
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model, metrics
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier

import fastreg
from fastreg import LogisticRegression

rng = np.random.default_rng(0)
X = rng.normal(size=(240, 5))
Y = (rng.random((240, 4)) < expit(X @ rng.normal(size=(5, 4)) + [0, -2, 2, -3])).astype(int)
WEIGHT, OFFSET = rng.integers(0, 4, 240) / 2, rng.normal(size=(240, 4))
NAMES = ["news", "art", "sport", "chess"]


def assert_same_fit(model, other, atol=1e-7):
    assert_allclose(model.coef_, other.coef_, atol=atol)
    assert_allclose(model.intercept_, other.intercept_, atol=atol)


@pytest.mark.parametrize("class_weight", [None, "balanced", {1: 3.0}])
def test_it_equals_scikit_learns_one_against_the_rest(class_weight):
    plain = linear_model.LogisticRegression(
        class_weight=class_weight, solver="newton-cholesky", tol=1e-12
    )
    theirs = OneVsRestClassifier(plain).fit(X, Y)
    ours = LogisticRegression(class_weight=class_weight).fit(X, Y)
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-6)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-7)
    assert_allclose(ours.predict_log_proba(X), np.log(theirs.predict_proba(X)), atol=1e-6)
    assert ours.score(X, Y, WEIGHT) == pytest.approx(theirs.score(X, Y, WEIGHT))
    assert ours.n_iter_.shape == (4,)
    assert ours.converged_


@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1.0, "C": 0.2},
        {"l1_ratio": 0.5, "standardize": True, "class_weight": "balanced"},
        {"C": np.inf, "fit_intercept": False},
        {"C": np.inf, "firth": True, "class_weight": {0: 0.5}},
        {"C": 1e-200, "class_weight": {0: 1e200, 1: 3e200}},
        {"penalty_factor": [0, 1, 2, 1, 9], "upper_bounds": 0.3},
        {"lower_bounds": np.linspace(-1, 0.5, 20).reshape(4, 5)},
        {"class_weight": [{1: 2}, None, "balanced", {0: 0.1}]},
    ],
)
def test_each_tag_gets_its_own_fit(options, monkeypatch):
    monkeypatch.setattr("fastreg.fitting.tags.GROUP_CELLS", 1)
    monkeypatch.setattr("fastreg.fitting.tags.FEWEST_TAGS", 3)
    model = LogisticRegression(**options).fit(X, Y, WEIGHT, offset=OFFSET)
    proba = model.predict_proba(X, offset=OFFSET)
    for k in range(4):
        own = {name: it[k] if np.shape(it)[:1] == (4,) else it for name, it in options.items()}
        alone = LogisticRegression(**own).fit(X, Y[:, k], WEIGHT, offset=OFFSET[:, k])
        assert_allclose(model.coef_[k], alone.coef_[0], atol=1e-6)
        assert_allclose(proba[:, k], alone.predict_proba(X, offset=OFFSET[:, k])[:, 1], atol=1e-6)


@pytest.mark.parametrize(
    "form",
    [
        lambda Y: Y.astype(bool),
        lambda Y: np.asfortranarray(Y, np.float32),
        lambda Y: Y.astype(">i2"),
        np.ndarray.tolist,
        sparse.csr_matrix,
        sparse.csc_array,
        lambda Y: sparse.coo_array(Y.astype(bool)),
        lambda Y: pd.DataFrame(Y, columns=NAMES).astype({"art": bool, "chess": "Int8"}),
        lambda Y: pd.DataFrame(Y).astype(pd.SparseDtype(int, 0)),
        lambda Y: pl.DataFrame(Y.astype(bool)),
    ],
)
def test_every_form_of_y_gives_the_same_fit(form, monkeypatch):
    monkeypatch.setattr("fastreg.data.tags.HELD_SCORES", 1)
    monkeypatch.setattr("fastreg.data.tags.FEWEST_TAGS", 3)
    plain, given = LogisticRegression(class_weight="balanced").fit(X, Y, WEIGHT), form(Y)
    model = LogisticRegression(class_weight="balanced").fit(X, given, WEIGHT)
    model = pickle.loads(pickle.dumps(model))
    assert_same_fit(model, plain)
    predicted = model.predict(X)
    if sparse.issparse(given):
        assert sparse.isspmatrix(predicted) == sparse.isspmatrix(given)
        assert predicted.format == "csr"
    assert predicted.dtype == getattr(given, "dtype", predicted.dtype)
    assert_array_equal(sparse.csr_array(predicted != 0).toarray(), plain.decision_function(X) > 0)
    assert model.score(X, given) == model.score(X, Y) == metrics.accuracy_score(Y, plain.predict(X))


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_constant_tag_has_probability_0_or_1(form):
    tags = np.column_stack([np.zeros(240), Y[:, 0], np.ones(240), WEIGHT > 0])
    model = LogisticRegression(C=np.inf).fit(X, form(tags), WEIGHT, offset=OFFSET)
    proba = model.predict_proba(1e6 * X, offset=1e6 * OFFSET)
    assert_array_equal(proba[:, [0, 2, 3]], np.tile([0.0, 1.0, 1.0], (240, 1)))
    alone = LogisticRegression(C=np.inf).fit(X, Y[:, 0], WEIGHT, offset=OFFSET[:, 1])
    assert_allclose(model.coef_[1:2], alone.coef_)
    assert model.converged_
    assert np.isfinite(model.intercept_).all()


def test_x_is_checked_even_if_all_tags_are_constant():
    model = LogisticRegression().fit(X, np.zeros((240, 2), bool))
    assert not model.predict_proba(X).any()
    with pytest.raises(ValueError, match="X contains NaN"):
        model.fit(np.where(X > 2.5, np.nan, X), np.zeros((240, 2)))


def test_frames_are_matched_by_their_labels():
    frame = pd.DataFrame(X[:, :2], columns=["a", "b"]).assign(c=pd.Categorical(X[:, 2] > 0))
    tags, offset = pd.DataFrame(Y, columns=NAMES), pd.DataFrame(OFFSET, columns=NAMES)
    model = LogisticRegression().fit(frame, tags, offset=offset[NAMES[::-1]])
    one_hot = pd.get_dummies(frame).to_numpy(float)
    plain = LogisticRegression().fit(one_hot, Y, offset=OFFSET)
    assert_same_fit(model, plain)
    score = model.score(frame, tags[NAMES[::-1]], offset=offset[NAMES[::-1]])
    assert score == plain.score(one_hot, Y, offset=OFFSET)


def test_a_warm_start_goes_on_from_each_tags_fit():
    model = LogisticRegression(warm_start=True).fit(X, Y * [1, 0, 1, 1])
    cold = LogisticRegression().fit(X, Y)
    assert_same_fit(model.fit(X, Y), cold)
    assert model.n_iter_[1] == cold.n_iter_[1]
    assert (model.n_iter_ < cold.n_iter_)[[0, 2, 3]].all()
    classes = np.arange(240) % 4
    assert_same_fit(model.fit(X, classes), LogisticRegression().fit(X, classes))
    assert model.predict(X).shape == (240,)
    assert_same_fit(model.fit(X, Y[:, :2]), LogisticRegression().fit(X, Y[:, :2]))


def test_warnings_name_the_tags():
    tags = pd.DataFrame(Y, columns=NAMES).assign(art=(X[:, 3] > 0).astype(int))
    with pytest.warns(fastreg.SeparationWarning, match="classes of tag 'art' are separated by"):
        assert not LogisticRegression(C=np.inf).fit(X, tags).converged_
    with pytest.warns(ConvergenceWarning, match="did not converge for tags 0, 1, 2, 3:"):
        LogisticRegression(max_iter=1).fit(X, Y)


def test_a_column_is_one_target():
    with pytest.warns(DataConversionWarning):
        assert LogisticRegression().fit(X, Y[:, :1]).predict(X).shape == (240,)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (Y * [1, 1, 2, 1], {}, "holds 2 at row .*, column 2.*MultiOutputClassifier"),
        (sparse.csr_array(Y * [1, -1, 1, 1]), {}, "holds -1 at row .*, column 1"),
        (Y / 2, {}, "soft_labels=True"),
        (pd.DataFrame(Y * [1, np.nan, 1, 1], columns=NAMES), {}, "nan at row 0, column 'art'"),
        ([["a", "b"], ["c"]] * 120, {}, "MultiLabelBinarizer"),
        ([[1], [0, 2]] * 120, {}, "MultiLabelBinarizer"),
        (Y[:9], {}, "inconsistent numbers of samples"),
        (Y, {"class_weight": {3: 2.0}}, "keys 0 and 1"),
        (Y, {"class_weight": [None] * 3}, "each of the 4 tags"),
        (Y[:, 0], {"class_weight": [{1: 2}]}, "only for a multi-label y"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegression(**options).fit(X, y)


def test_what_takes_one_target_says_so():
    with pytest.raises(ValueError, match="GridSearchCV"):
        fastreg.LogisticRegressionCV().fit(X, Y)
    with pytest.raises(ValueError, match="one tag at a time"):
        fastreg.regularization_path(LogisticRegression(), X, Y)
    model = LogisticRegression(C=np.inf).fit(X, Y)
    with pytest.raises(ValueError, match="multi-label; fit one for each tag"):
        fastreg.summary(model, X, Y)
    with pytest.raises(ValueError, match=r"y has shape \(240,\)"):
        model.score(X, Y[:, 0])


def test_scikit_learns_tools_take_it():
    search = GridSearchCV(LogisticRegression(), {"C": [1e-4, 1]}, scoring="f1_micro", cv=2)
    assert search.fit(X, Y).best_params_ == {"C": 1}
    proba = cross_val_predict(LogisticRegression(), X, Y, cv=2, method="predict_proba")
    assert metrics.get_scorer("roc_auc")(search, X, Y) > metrics.roc_auc_score(Y, proba) > 0.7


def test_a_sparse_y_is_never_dense_as_a_whole():
    n_samples, n_tags = 20_000, 20_000
    tall = np.random.default_rng(1).normal(size=(n_samples, 1))
    rows = np.flatnonzero(tall[:, 0] + np.sin(np.arange(n_samples)) > 1)
    tags = sparse.coo_array((np.ones(len(rows)), (rows, rows % 2 * 7000)), (n_samples, n_tags))
    tracemalloc.start()
    model = LogisticRegression().fit(tall, tags, np.ones(n_samples))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_samples * n_tags / 40
    assert_array_equal(np.flatnonzero(model.coef_), [0, 7000])


@pytest.mark.parametrize("form", ["array", "sparse", "frame", "in memory"])
def test_on_dask(form):
    tags, chunks = (Y * [1, 1, 0, 1]).astype(np.int8), (100, -1)
    lazy_X, lazy_tags = da.from_array(X, chunks), da.from_array(tags, chunks)
    if form == "sparse":
        lazy_tags = lazy_tags.map_blocks(sparse.csr_array)
    elif form == "frame":
        lazy_X, lazy_tags = (dd.from_pandas(pd.DataFrame(each), 3) for each in (X, tags))
    elif form == "in memory":
        lazy_X, lazy_tags = lazy_X.persist(), sparse.csr_array(tags)
    model, plain = (LogisticRegression(class_weight="balanced") for _ in range(2))
    model.fit(lazy_X, lazy_tags, WEIGHT, offset=OFFSET)
    assert_same_fit(model, plain.fit(X, tags, WEIGHT, offset=OFFSET), 1e-6)
    predicted = model.predict(lazy_X, offset=OFFSET).compute()
    assert_array_equal(predicted, plain.predict(X, offset=OFFSET), strict=True)
    proba = model.predict_proba(lazy_X, offset=OFFSET).compute()
    assert_allclose(proba, plain.predict_proba(X, offset=OFFSET), atol=1e-6)
    assert not proba[:, 2].any()
    score = model.score(lazy_X, lazy_tags, offset=OFFSET)
    assert score == pytest.approx(plain.score(X, tags, offset=OFFSET))
