"""L1 on small, sparse X with hundreds of coefficients in use, which coordinate descent fits."""

import numpy as np
import pytest
import scipy.sparse as sp
from penalty_problems import assert_same_fit, make_cv, make_model
from sklearn.exceptions import ConvergenceWarning

from fastreg import regularization_path
from fastreg.solvers.curvature.proximal import Sweeps
from fastreg.solvers.reductions.working_sets import WorkingSets
from tests.oracle import assert_optimal

N_SAMPLES, N_FEATURES = 2000, 1500
STRENGTHS = {"binary": 0.05, "squared": 0.008}
each_kind = pytest.mark.parametrize("kind", STRENGTHS)


@pytest.fixture
def outcomes(monkeypatch):
    """For each solve by sweeps, whether it went through."""
    seen, solve = [], WorkingSets.solve

    def watched(sets, *arguments):
        could_sweep, state = sets.may_sweep, solve(sets, *arguments)
        if state.guide.plan.kind is Sweeps or could_sweep != sets.may_sweep:
            seen.append(sets.may_sweep)
        return state

    monkeypatch.setattr(WorkingSets, "solve", watched)
    return seen


def words(kind):
    rng = np.random.default_rng(0)
    X = sp.random_array((N_SAMPLES, N_FEATURES), density=0.01, rng=rng, format="csr")
    y = X @ rng.normal(size=N_FEATURES) + rng.logistic(size=N_SAMPLES)
    return X, y > 1 if kind == "binary" else y + 100


def stored_twice(X):
    return sp.csr_array(((X.data / 2).repeat(2), X.indices.repeat(2), 2 * X.indptr), X.shape)


@each_kind
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"l1_ratio": 0.3},
        {"fit_intercept": False},
        {"lower_bounds": -0.2, "upper_bounds": 0.5},
        {"penalty_factor": np.linspace(0.5, 2, N_FEATURES)},
    ],
    ids=lambda parameters: next(iter(parameters), "plain"),
)
def test_optimal(outcomes, kind, parameters):
    X, y = words(kind)
    y = y - 100 if kind == "squared" and "fit_intercept" in parameters else y
    model = make_model(kind, strength=STRENGTHS[kind], **parameters).fit(X, y)
    assert outcomes == [True]
    assert_optimal(model, X, y)


@each_kind
@pytest.mark.parametrize(
    "form", [stored_twice, sp.csc_array, lambda X: X.astype("f4"), lambda X: X > 0.5]
)
def test_forms_of_X_with_weights_and_offsets(outcomes, kind, form):
    X, y = words(kind)
    given = {"sample_weight": np.arange(N_SAMPLES) % 3, "offset": np.sin(np.arange(N_SAMPLES))}
    model = make_model(kind, strength=STRENGTHS[kind], tol=1e-8).fit(form(X), y, **given)
    assert outcomes == [True]
    assert_optimal(model, form(X), y, **given)


@each_kind
def test_a_path_turns_to_sweeps(outcomes, kind):
    X, y = words(kind)
    path = regularization_path(make_model(kind), X, y, penalties=20, eps=0.1)
    assert len(outcomes) > 3
    assert all(outcomes)
    for index in (10, 18, 19):
        assert_optimal(path.model_at(index), X, y)


@each_kind
def test_working_sets_take_over_on_correlated_columns(outcomes, kind):
    X, y = words(kind)
    rng = np.random.default_rng(1)
    alike = rng.normal(size=(N_SAMPLES, 1)) + rng.normal(size=(N_SAMPLES, 6)) / 100
    alike[:, 0] += (y - y.mean()) / 100
    X = sp.hstack((X, 100 * alike), format="csr")
    model = make_model(kind, strength=STRENGTHS[kind]).fit(X, y)
    assert outcomes == [False]
    assert_optimal(model, X, y)


@each_kind
def test_max_iter_counts_their_steps(kind):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = make_model(kind, strength=STRENGTHS[kind], max_iter=1).fit(*words(kind))
    assert model.n_iter_ == 1


@each_kind
@pytest.mark.filterwarnings("ignore:.*grid")
def test_folds_have_the_same_bits_side_by_side(outcomes, kind):
    fits = [make_cv(kind, cv=3, eps=0.1, n_jobs=n).fit(*words(kind)) for n in (1, 2)]
    assert any(outcomes)
    assert_same_fit(*fits, 0)
    name = "mse_path_" if kind == "squared" else "scores_"
    np.testing.assert_equal(*(getattr(each, name) for each in fits))
