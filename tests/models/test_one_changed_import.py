"""Code written for scikit-learn 1.9 or 1.10 runs as it is, whichever of them is installed."""

import copy
import inspect
import pickle

import numpy as np
import pytest
import sklearn
from model_problems import assert_same_fit, problem
from sklearn import linear_model
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import cross_validate
from sklearn.utils.metadata_routing import get_routing_for_object

import fastreg
from fastreg import LogisticRegression, LogisticRegressionCV

NAMES = [name for name in fastreg.__all__ if hasattr(linear_model, name)]
pytestmark = pytest.mark.filterwarnings("ignore:.*edge of the grid")


@pytest.mark.parametrize("name", NAMES)
def test_every_parameter_of_scikit_learn_is_taken(name):
    Ours, Theirs = getattr(fastreg, name), getattr(linear_model, name)
    for ours, theirs in (Ours, Theirs), (Ours.fit, Theirs.fit):
        given = inspect.signature(ours).parameters
        for i, each in enumerate(inspect.signature(theirs).parameters.values()):
            assert each.name in given or each.kind is each.VAR_KEYWORD
            assert each.kind is not each.POSITIONAL_OR_KEYWORD or list(given)[i] == each.name


@pytest.mark.parametrize("name", NAMES)
def test_the_parameters_of_a_scikit_learn_model_are_taken(name):
    X, y = np.arange(40.0).reshape(20, 2) % 7, np.arange(20) % 2
    model = getattr(fastreg, name)(**getattr(linear_model, name)().get_params())
    assert clone(model).fit(X, y).coef_.size == 2


@pytest.mark.parametrize(
    ("Model", "given"),
    [
        (LogisticRegression, dict.fromkeys(["C", "dual", "intercept_scaling"], "deprecated")),
        (LogisticRegressionCV, dict.fromkeys(["Cs", "use_legacy_attributes"], "deprecated")),
        (LogisticRegressionCV, dict.fromkeys(["l1_ratios", "scoring"], "warn")),
    ],
)
def test_placeholders_are_the_defaults(Model, given):
    assert Model(**given).get_params() == Model().get_params()


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV", "Ridge"])
def test_every_solver_name_is_taken(name):
    (names,) = getattr(linear_model, name)._parameter_constraints["solver"]
    (taken,) = getattr(fastreg, name)._parameter_constraints["solver"]
    assert names.options <= taken.options


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"alpha": 4}, {"C": 0.25}),
        ({"alpha": 4, "l1_ratio": 0.5, "solver": "newton-cd"}, {"C": 0.25, "l1_ratio": 0.5}),
        ({"alpha": 0, "l1_ratio": 1, "solver": "newton-cd-gram"}, {"C": np.inf}),
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": "l1", "C": 0.1}, {"l1_ratio": 1, "C": 0.1}),
        ({"penalty": "l2", "l1_ratio": None, "dual": True, "intercept_scaling": 9}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
    ],
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_spellings_of_a_penalty(given, meant, n_classes):
    X, y = problem(n_classes)
    model = LogisticRegression(**given).fit(X, y)
    assert_same_fit(model, LogisticRegression(**meant).fit(X, y))
    assert model.get_params().items() >= given.items()


@pytest.mark.skipif(not hasattr(linear_model.LogisticRegression(), "alpha"), reason="needs 1.10")
def test_alpha_is_scikit_learns():
    X, y = problem(3)
    shared, weight = {"alpha": 7.0, "l1_ratio": 0.4}, 1 + np.arange(len(y)) % 3
    theirs = linear_model.LogisticRegression(solver="newton-cd-gram", tol=1e-12, **shared)
    ours = LogisticRegression(**shared).fit(X, y, weight)
    np.testing.assert_allclose(ours.coef_, theirs.fit(X, y, weight).coef_, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"penalty": None, "C": 0.1}, {"C": np.inf}),
        ({"penalty": None, "alpha": 9}, {"C": np.inf}),
        ({"penalty": "l2", "l1_ratio": 1}, {}),
        ({"penalty": "l1", "l1_ratio": 0.5}, {"l1_ratio": 1}),
    ],
)
def test_penalty_overrules_the_rest_with_a_warning(given, meant):
    with pytest.warns(UserWarning, match="will ignore"):
        model = LogisticRegression(**given).fit(*problem())
    assert_same_fit(model, LogisticRegression(**meant).fit(*problem()))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(C=2, alpha=3), "not both"),
        (LogisticRegression(alpha=-1), "The 'alpha' parameter"),
        (LogisticRegression("none"), "The 'penalty' parameter"),
        (LogisticRegression("elasticnet", l1_ratio=None), "must be specified"),
        (LogisticRegression(alpha=2, firth=True), "got alpha=2"),
        (LogisticRegressionCV(Cs=[1, 2], alphas=3), "not both"),
        (LogisticRegressionCV(alphas=[1, -2]), "alphas must hold"),
        (LogisticRegressionCV(penalty=None), "The 'penalty' parameter"),
    ],
)
def test_contradictory_or_bad_penalties(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*problem())


@pytest.mark.parametrize("given", [{"alpha": 0}, {"penalty": None}])
@pytest.mark.parametrize("firth", [False, True])
def test_summary_of_a_model_without_a_penalty(given, firth):
    X, y = problem()
    found, expected = (
        fastreg.summary(LogisticRegression(firth=firth, **each).fit(X, y), X, y).to_frame()
        for each in (given, {"C": np.inf})
    )
    assert found.equals(expected)


def test_summary_names_the_penalty_as_it_was_given():
    with pytest.raises(ValueError, match=r"penalised \(alpha=2\)"):
        fastreg.summary(LogisticRegression(alpha=2).fit(*problem()), *problem())


def test_a_path_varies_c_whatever_the_spelling():
    X, y = problem()
    path = fastreg.regularization_path(LogisticRegression("l1", alpha=5), X, y, penalties=5)
    model = path.model_at(2)
    assert_same_fit(model, LogisticRegression(C=path.penalties[2], l1_ratio=1).fit(X, y))
    assert_same_fit(model, sklearn.clone(model).fit(X, y))
    with pytest.raises(ValueError, match="values of C"):
        fastreg.regularization_path(LogisticRegression(alpha=5), X, y, penalties=[1, 2])
    with pytest.raises(ValueError, match="no penalty to vary"):
        fastreg.regularization_path(LogisticRegression(None), X, y)


@pytest.mark.parametrize("alphas", [np.array([49, 3, 0.0]), 4])
def test_a_search_over_alphas(alphas):
    X, y = problem()
    search = LogisticRegressionCV(alphas=alphas, penalty="l1", scoring="roc_auc").fit(X, y)
    twin = LogisticRegressionCV(Cs=search.Cs_, l1_ratios=[1], scoring="roc_auc").fit(X, y)
    np.testing.assert_allclose(search.scores_, twin.scores_)
    np.testing.assert_allclose(search.alphas_, twin.alphas_)
    assert search.alphas_.tolist() == list(alphas) if np.ndim(alphas) else len(search.alphas_) == 4
    assert search.alpha_ in search.alphas_
    assert_same_fit(search, LogisticRegression(alpha=search.alpha_, l1_ratio=1).fit(X, y))


def test_without_a_refit_the_given_parameter_is_averaged():
    X, y = problem()
    search = LogisticRegressionCV(alphas=[30, 3, 0.3], refit=False).fit(X, y)
    best = search.alphas_[search.scores_[:, 0].argmax(axis=1)]
    assert len(set(best)) > 1
    assert (search.alpha_, search.C_) == pytest.approx((best.mean(), 1 / best.mean()))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_sparsified_model_works_as_before(n_classes):
    X, y = problem(n_classes)
    dense = LogisticRegression(alpha=0, warm_start=True).fit(X, y)
    model = pickle.loads(pickle.dumps(copy.deepcopy(dense).sparsify()))
    assert model.coef_.format == "csr"
    for twin in model, model.to_sklearn():
        np.testing.assert_allclose(twin.predict_proba(X), dense.predict_proba(X))
    assert fastreg.summary(model, X, y).to_frame().equals(fastreg.summary(dense, X, y).to_frame())
    np.testing.assert_array_equal(copy.copy(model).densify().coef_, dense.coef_, strict=True)
    assert model.fit(X, y).n_iter_[0] < dense.n_iter_[0]


def test_a_grid_of_only_the_strongest_penalty():
    X, y = problem()
    ours, theirs = (each.LassoCV(alphas=1, eps=1).fit(X, y) for each in (fastreg, linear_model))
    assert ours.alpha_ == pytest.approx(theirs.alpha_)


def test_feature_selection_knows_an_l1_penalty():
    selector = SelectFromModel(LogisticRegression(penalty="l1")).fit(*problem())
    assert selector.threshold_ == 1e-5


def test_ransac_needs_no_min_samples():
    X, y = problem()
    y = X @ [1, 2, 3, 4] + 50 * y * (np.arange(len(y)) % 5 == 0)
    ours, theirs = (
        linear_model.RANSACRegressor(library.LinearRegression(), random_state=0).fit(X, y)
        for library in (fastreg, linear_model)
    )
    np.testing.assert_array_equal(ours.inlier_mask_, theirs.inlier_mask_)
    np.testing.assert_allclose(ours.estimator_.coef_, [1, 2, 3, 4])


def test_score_warns_if_its_scorer_drops_the_weights():
    X, y = np.arange(40.0).reshape(20, 2) % 7, np.arange(20) % 2
    search = LogisticRegressionCV(Cs=[1, 10], scoring=lambda model, X, y: model.score(X, y))
    unweighted = search.fit(X, y).score(X, y)
    with pytest.warns(UserWarning, match="scores are unweighted"):
        assert search.score(X, y, sample_weight=np.arange(20)) == unweighted


def weight_requests(model):
    routing = get_routing_for_object(model)
    return routing.fit.requests["sample_weight"], routing.score.requests["sample_weight"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("request_", [{}, {"sample_weight": None}, {"sample_weight": False}])
def test_weights_are_routed_as_for_scikit_learns_models(name, request_):
    theirs, ours = linear_model.Ridge(), getattr(fastreg, name)()
    assert weight_requests(ours) == weight_requests(theirs)
    with sklearn.config_context(enable_metadata_routing=True):
        theirs.set_fit_request(**request_)
        ours.set_fit_request(offset="exposure", **request_)
    for twin in ours, sklearn.clone(ours), copy.deepcopy(ours), pickle.loads(pickle.dumps(ours)):
        assert weight_requests(twin) == weight_requests(theirs)


@pytest.mark.skipif(weight_requests(linear_model.Ridge())[0] is None, reason="needs 1.10")
def test_weights_reach_fit_and_score_unasked():
    X, y = problem()
    params = {"sample_weight": 1.0 + np.arange(len(y)) % 7}
    with sklearn.config_context(enable_metadata_routing=True):
        ours, theirs = (
            cross_validate(library.Ridge(30), X, y, params=params)["test_score"]
            for library in (fastreg, linear_model)
        )
    np.testing.assert_allclose(ours, theirs)
