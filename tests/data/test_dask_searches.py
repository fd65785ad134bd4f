"""Cross-validation on Dask equals that in memory."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from large_problems import frame_of, make_problem, of_blocks, split
from scipy.sparse import csr_array
from sklearn import model_selection as splitters
from sklearn.base import clone

from fastreg import ElasticNetCV, LassoCV, LogisticRegressionCV, RidgeCV
from fastreg.fitting import dealing
from fastreg.models.selection import summed_scores
from fastreg.models.selection.splits import split_rows
from fastreg.models.training import read_training

LENGTHS = (0, 70, 1, 0, 129, 100, 0)
RNG = np.random.default_rng(0)
WEIGHT = RNG.uniform(0.2, 3, 300) * (RNG.random(300) > 0.2) * (np.arange(300) > 70)
GROUPS = RNG.integers(17, size=300)
LOGISTIC = LogisticRegressionCV(Cs=[0.01, 1], cv=3, tol=1e-14)
SQUARED = ElasticNetCV(alphas=[0.3, 0.01], cv=3, tol=1e-14)

pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


@pytest.fixture(autouse=True)
def without_threads():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazy(array):
    return split(array, LENGTHS)


def halved(array):
    return split(array, (120, 180))


def assert_same_search(model, X, y, on_dask=lazy, **more):
    ours = clone(model).fit(on_dask(X), on_dask(y), **{k: on_dask(v) for k, v in more.items()})
    expected = clone(model).fit(X, y, **more)
    for name in ("scores_", "best_score_", "alpha_", "alphas_", "C_", "Cs_", "coef_", "intercept_"):
        if hasattr(expected, name):
            found, wanted = getattr(ours, name), getattr(expected, name)
            np.testing.assert_allclose(found, wanted, 1e-5, 1e-6, err_msg=name, strict=True)
    return ours, expected


def held_out_by(cv, X, y, weight=None, groups=None, model=LOGISTIC):
    """Each row's fold."""
    training = read_training(model, X, y, weight, groups=groups)
    rows = next(iter(split_rows(cv, training, X, y, groups).pairs)).rows
    return np.concatenate(rows.reduce_parts(lambda part: [part.groups], list.__add__))


@pytest.mark.filterwarnings("ignore:The least populated class")
@pytest.mark.parametrize("seed", range(5))
def test_folds_are_scikit_learn_s_on_the_rows_with_weight(seed):
    rng = np.random.default_rng(seed)
    X, n_folds = np.ones((300, 1)), int(rng.integers(2, 10))
    y = rng.choice(["d", "a", "c", "b"], 300, p=[0.6, 0.3, 0.09, 0.01])
    # No two groups have one size, since older versions order such ties by the CPU's sort.
    groups = np.zeros(300, int)
    kept = np.sort(rng.choice(300, 210, replace=False))
    groups[kept] = rng.permutation(rng.permutation(20).repeat(np.arange(1, 21)))
    weight = np.isin(np.arange(300), kept) * 1.0
    for Splitter, model, targets, given in [
        (splitters.KFold, SQUARED, X[:, 0], None),
        (splitters.StratifiedKFold, LOGISTIC, y, None),
        (splitters.GroupKFold, SQUARED, X[:, 0], groups),
        (splitters.StratifiedGroupKFold, LOGISTIC, y, groups),
    ]:
        folds = held_out_by(n_folds, lazy(X), lazy(targets), lazy(weight), given, model)[kept]
        pairs = Splitter(n_folds).split(kept, y[kept], None if given is None else given[kept])
        for k, (_, test) in enumerate(pairs):
            np.testing.assert_array_equal(np.flatnonzero(folds == k), test)


@pytest.mark.parametrize(
    ("model", "n_classes", "more"),
    [
        (clone(LOGISTIC).set_params(Cs=3, rule="1se"), 2, {}),
        (clone(LOGISTIC).set_params(l1_ratios=[0, 1], refit=False), 2, {"groups": GROUPS}),
        (clone(LOGISTIC).set_params(class_weight="balanced"), 3, {"sample_weight": WEIGHT}),
        (
            clone(LOGISTIC).set_params(class_weight={0: 3, 1: 0}),
            3,
            {"offset": RNG.random((300, 3))},
        ),
        (clone(LOGISTIC).set_params(standardize=True), 2, {"sample_weight": 1e-9 * WEIGHT}),
        (SQUARED, 0, {"sample_weight": WEIGHT, "offset": WEIGHT, "groups": GROUPS.astype(str)}),
        (LassoCV(alphas=4, cv=4, tol=1e-14), 0, {}),
        (RidgeCV(cv=3), 0, {"sample_weight": WEIGHT, "groups": GROUPS}),
        (RidgeCV([0.1, 30, 1e12]), 0, {"sample_weight": 1e9 * WEIGHT, "offset": WEIGHT}),
        (RidgeCV(fit_intercept=False), 0, {}),
    ],
)
def test_a_search_equals_that_in_memory(model, n_classes, more):
    assert_same_search(model, *make_problem(300, 4, n_classes), **more)


@pytest.mark.parametrize("options", [{"cv": 3}, {"alpha_per_target": True}])
def test_ridge_with_several_targets(options):
    X, y = make_problem(300, 4, 0)
    assert_same_search(RidgeCV([0.1, 10, 1e3], **options), X, np.c_[y + 1e6, RNG.random(300)])


@pytest.mark.parametrize("model", [LOGISTIC, RidgeCV()])
def test_sparse_blocks(model):
    X, y = make_problem(300, 4)
    assert_same_search(model, csr_array(X * (X > 0)), y)


@pytest.mark.parametrize("scoring", [None, "f1_macro", "neg_brier_score"])
def test_a_fold_that_lacks_a_class(scoring):
    X, y = make_problem(300, 4, 3)
    y = np.where(np.arange(300) == 70, 0, y + 1)
    model = clone(LOGISTIC).set_params(scoring=scoring, class_weight="balanced")
    with pytest.warns(UserWarning, match="1 of the 3 folds lack class 0") as caught:
        assert_same_search(model, X, y, offset=RNG.random((300, 4)))
    assert sum("lack class" in str(each.message) for each in caught) == 2


@pytest.mark.parametrize(
    "cv", ["KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"], ids=str
)
def test_splitters_that_do_not_shuffle_split_every_row(cv):
    groups = RNG.permutation(np.arange(24).repeat(np.arange(1, 25)))
    more = {"groups": groups} if "Group" in cv else {}
    model = clone(LOGISTIC).set_params(cv=getattr(splitters, cv)(3))
    assert_same_search(model, *make_problem(300, 2), sample_weight=WEIGHT, **more)


@pytest.mark.parametrize("scoring", summed_scores.OF_CONFUSION + summed_scores.CLASS_MEANS)
def test_scores_of_classes(scoring):
    X, y = make_problem(300, 3, 3 if scoring.endswith(("macro", "weighted")) else 2)
    y, model = np.array(["b", "c", "a"])[y], clone(LOGISTIC).set_params(scoring=scoring, cv=2)
    model.set_params(Cs=[0.002, 1], class_weight="balanced")
    ours, _ = assert_same_search(model, X, y, halved, sample_weight=WEIGHT)
    assert ours.score(lazy(X), lazy(y), lazy(WEIGHT)) == pytest.approx(ours.score(X, y, WEIGHT))


@pytest.mark.parametrize("scoring", summed_scores.TARGET_MEANS + summed_scores.OF_ERRORS)
def test_scores_of_targets(scoring):
    X, y = make_problem(300, 3, 0)
    y, model = y + 20, clone(SQUARED).set_params(scoring=scoring, cv=2)
    ours, _ = assert_same_search(model, X, y, halved, sample_weight=WEIGHT, offset=WEIGHT)
    score = ours.score(lazy(X), lazy(y), offset=lazy(WEIGHT))
    assert score == pytest.approx(ours.score(X, y, offset=WEIGHT))


@pytest.mark.parametrize("kind", [list, pd.Series, pd.DataFrame, pd.Categorical])
def test_groups_in_memory(kind):
    X, y = make_problem(300, 2, 0)
    ours = clone(SQUARED).fit(lazy(X), y, groups=kind(GROUPS.tolist()))
    expected = clone(SQUARED).fit(X, lazy(y), groups=lazy(GROUPS))
    np.testing.assert_allclose(ours.scores_, expected.scores_)


@pytest.mark.parametrize("dtypes", [(int, float, object), (str, object, str), ("M8[D]",) * 3])
@pytest.mark.parametrize("limit", [50, 1000])
def test_groups_stay_whole_in_any_number_and_dtype(monkeypatch, dtypes, limit):
    monkeypatch.setattr(dealing, "MOST_GATHERED_GROUPS", limit)
    labels, X = (1024 * np.arange(600)).astype(dtypes[0]), da.ones((1800, 1), chunks=600)
    groups = of_blocks([labels.astype(each) for each in dtypes])
    folds = held_out_by(4, X, X[:, 0], None, groups, SQUARED).reshape(3, -1)
    assert (folds == folds[0]).all()
    np.testing.assert_allclose(np.bincount(folds[0]), 150, atol=35 if limit < 600 else 0)


def test_rows_that_change_places_are_refused_unless_groups_hold_them():
    X, y = make_problem(300, 2, 0)
    table, rng = frame_of(X, y=y, shop=GROUPS), np.random.default_rng(0)
    frame = dd.from_pandas(table, 2).map_partitions(
        lambda part: part.sample(frac=1, random_state=rng)
    )
    features = ["x0", "x1"]
    with pytest.raises(ValueError, match="would change folds"):
        clone(SQUARED).fit(frame[features], frame.y)
    ours = clone(SQUARED).fit(frame[features], frame.y, groups=frame.shop)
    np.testing.assert_allclose(ours.scores_, clone(SQUARED).fit(X, y, groups=GROUPS).scores_)


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (LogisticRegressionCV(scoring="roc_auc"), TypeError, "would collect the rows"),
        (LassoCV(scoring=lambda *_: 0), TypeError, "would collect the rows"),
        (LassoCV(cv=splitters.KFold(shuffle=True)), TypeError, "KFold that shuffles"),
        (LassoCV(cv=splitters.TimeSeriesSplit()), TypeError, "it is a TimeSeriesSplit"),
        (RidgeCV(cv=[([0], [1])]), TypeError, "it is a list"),
        (RidgeCV(cv=splitters.GroupKFold()), ValueError, "needs groups"),
        (RidgeCV(cv=splitters.StratifiedKFold()), ValueError, "needs classes"),
        (RidgeCV(store_cv_results=True), TypeError, "a value for each row"),
        (RidgeCV(scoring="r2"), TypeError, "a value for each row"),
    ],
)
def test_what_needs_the_rows_is_refused_before_any_read(model, error, message):
    X, y = make_problem(300, 2)
    unread = da.from_array(X).map_blocks(lambda _: pytest.fail("X was read"), meta=X[:0])
    with pytest.raises(error, match=message):
        model.fit(unread, y)


def test_bad_input():
    X, y = make_problem(300, 2, 0)
    is_bad = np.arange(300) == 75
    with pytest.raises(ValueError, match="partition 4: groups has a missing value at row 4"):
        clone(SQUARED).fit(lazy(X), y, groups=lazy(np.where(is_bad, np.nan, GROUPS)))
    with pytest.raises(ValueError, match="number of groups: 2"):
        clone(SQUARED).fit(lazy(X), y, groups=GROUPS % 2)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        clone(SQUARED).fit(lazy(X), y, groups=GROUPS[1:])
    with pytest.raises(ValueError, match="n_samples=2"):
        clone(SQUARED).fit(lazy(X), y, np.arange(300) < 2)
    with pytest.raises(ValueError, match="has 2 columns"):
        clone(SQUARED).fit(lazy(X), lazy(X))
    for model in (SQUARED, RidgeCV()):
        with pytest.raises(ValueError, match="partition 4: y contains NaN at row 4"):
            clone(model).fit(lazy(X), lazy(np.where(is_bad, np.nan, y)))
    with pytest.raises(ValueError, match="decides its own prediction"):
        RidgeCV().fit(lazy(np.c_[X, 1e6 * is_bad]), y)
