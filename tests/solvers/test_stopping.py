"""The proved gap is never below the true one, whatever the point and the curvature behind it."""

import copy
import math

import numpy as np
import pytest
from scipy import sparse

import fastreg
from fastreg.data.centred import Centred
from fastreg.models.training import read_training
from fastreg.problem.losses import loss_for
from fastreg.problem.objective import objective_for
from fastreg.problem.penalty import unit_penalty
from fastreg.solvers.curvature.block import Block
from fastreg.solvers.curvature.newton import newton_step
from fastreg.solvers.curvature.proximal import Dense
from fastreg.solvers.curvature.quasi_newton import QuasiNewton
from fastreg.solvers.stopping import plain_correction, plain_subsampling, prove
from tests.oracle import assert_optimal
from tests.oracle.problem import Problem

N_FEATURES, SUBSAMPLING = 6, 3
FACTORS = np.array([0, 1, 1, 0.1, 5, 1])
# The strength for each row, and the other parameters.
PENALTIES = {
    "none": (0, {"l1_ratio": 0}),
    "l2": (1e-2, {"l1_ratio": 0}),
    "weak-l2": (1e-6, {"l1_ratio": 0}),
    "l2-factors": (1e-2, {"l1_ratio": 0, "penalty_factor": FACTORS}),
    "l1": (2e-2, {"l1_ratio": 1}),
    "l1-factors": (2e-2, {"l1_ratio": 1, "penalty_factor": FACTORS}),
    "elastic-net": (2e-2, {"l1_ratio": 0.5}),
    "bounds": (0, {"l1_ratio": 0, "lower_bounds": -0.1, "upper_bounds": 0.3}),
    "positive-l1": (1e-2, {"l1_ratio": 1, "lower_bounds": 0}),
}
# Of the point from the optimum, and of stale curvature from the point, in the scores' unit.
DISTANCES = [(1e-5, 0.5), (1e-4, 0.02), (1e-3, 0.3), (0.02, 0.1), (0.1, 0.02), (3, 0.5)]
ROUNDING = 1e-13


def draw_fit(rng, n_classes, penalty):
    """Correlated columns of unlike units and means, one of them rare."""
    n_samples = int(rng.integers(800, 2000))
    X = rng.normal(size=(n_samples, N_FEATURES)) + rng.choice([0, 5]) * rng.normal(
        size=(n_samples, 1)
    )
    X /= X.std(axis=0)
    X[:, -1] = rng.random(n_samples) < 0.04
    scores = X @ rng.normal(size=(N_FEATURES, max(n_classes, 1))) / 3
    scores += rng.gumbel(size=scores.shape)
    y = scores.argmax(axis=1) if n_classes else scores[:, 0]
    X[:, :-1] = (X[:, :-1] + rng.normal(size=N_FEATURES - 1)) * 10 ** rng.uniform(
        -1, 1, N_FEATURES - 1
    )
    data = {"X": sparse.csr_array(X) if rng.random() < 0.5 else X, "y": y}
    if rng.random() < 0.5:
        data["sample_weight"] = rng.integers(4, size=n_samples) / 2
        data["offset"] = rng.normal(size=scores.shape if n_classes > 2 else n_samples) / 2
    strength, parameters = PENALTIES[penalty]
    parameters = parameters | {"fit_intercept": rng.random() < 0.75}
    if n_classes:
        model = fastreg.LogisticRegression(
            C=1 / (strength * n_samples) if strength else np.inf, **parameters
        )
    else:
        model = fastreg.ElasticNet(strength, **parameters)
    assert_optimal(model.fit(**data), **data)
    return model, data


def solvers_objective(model, data):
    training = read_training(model, **data)
    rows, loss = training.rows, loss_for(training.n_classes)
    strength = model._strength(getattr(model, model._penalty_name), rows)
    penalty = unit_penalty(rows, loss.n_outputs, model._settings(strength, training).penalty)
    return objective_for(Centred(rows, model.fit_intercept), loss, penalty.times(strength))


def true_value(model, data, coef, intercept):
    moved = copy.copy(model)
    moved.coef_, moved.intercept_ = coef, intercept
    problem = Problem(moved, **data)
    return problem.at(problem.fitted).value


def nearby(rng, objective, theta, distance):
    """Some zeros and bounds are kept, as by a proximal step."""
    is_moved = objective.penalty.is_active(theta) | (rng.random(len(theta)) < rng.choice([0, 0.5]))
    step = is_moved * rng.normal(size=len(theta)) * distance / objective.spreads
    if objective.loss.has_free_shift and objective.penalty.is_smooth:
        # The driver keeps each column's classes summing to 0, and its proofs rely on that.
        parameters = objective.expand(step)
        step = objective.gather(parameters - parameters.mean(axis=0))
    return objective.at(objective.penalty.clip(theta + step))


def corrections(objective, point, stale):
    """All that the driver may ask to be proved."""
    is_free = objective.penalty.is_free
    subsampling = plain_subsampling(objective, 1e6, is_free)
    yield "plain", plain_correction(objective, point, 1, is_free)
    yield "plain, subsampled", plain_correction(objective, point, subsampling, is_free)
    if objective.penalty.is_smooth:
        is_corrected = is_free | (objective.columns % 3 == 0)
        yield "plain, with large columns", plain_correction(objective, point, 1, is_corrected)
    for n_heavy in objective.size, objective.size // 2, 0:
        allowed = 1e-9 * point.value
        if correction := newton_step(objective, point, n_heavy, allowed, 200).correction:
            yield f"Newton, {n_heavy} exact", correction
    for age, anchor in ("fresh", point), ("stale", stale):
        for subsampling in 1, SUBSAMPLING:
            if not objective.penalty.is_smooth:
                curvatures = {"whole": Dense(objective, anchor, subsampling)}
            else:
                blocks = {"whole": Block(objective, anchor.theta, objective.size, subsampling)}
                if subsampling == 1:
                    blocks["block"] = Block(objective, anchor.theta, objective.size // 2)
                curvatures = {
                    kind: QuasiNewton(objective, each, 4, None) for kind, each in blocks.items()
                }
            for kind, curvature in curvatures.items():
                proposal = curvature.propose(objective, point, 0)
                if curvature.expected_gap(objective, point, proposal) < math.inf:
                    name = f"{age}, {kind}, 1 in {subsampling}"
                    yield name, curvature.correction(objective, point, proposal, allowed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_a_proved_gap_is_at_least_the_true_one(n_classes, penalty, seed):
    rng = np.random.default_rng([n_classes, list(PENALTIES).index(penalty), seed])
    model, data = draw_fit(rng, n_classes, penalty)
    objective, fitted = (
        solvers_objective(model, data),
        (np.atleast_2d(model.coef_), model.intercept_),
    )
    assert objective.subsampled(SUBSAMPLING) is not objective
    optimum, least = objective.theta(fitted), true_value(model, data, *fitted)
    for distance, staleness in DISTANCES:
        point = nearby(rng, objective, optimum, distance)
        stale = nearby(rng, objective, point.theta, staleness)
        gap = 1 - least / true_value(model, data, *objective.model(point.theta))
        proved = {
            name: prove(objective, point, correction).gap / point.value
            for name, correction in corrections(objective, point, stale)
        }
        assert min(proved.values()) >= gap * (1 - 1e-9) - ROUNDING, (distance, gap, proved)
        if distance == 1e-4:  # an infinite bound would be true too
            assert min(proved.values()) <= 1.1 * gap + ROUNDING
            if n_classes < 3 or objective.penalty.is_smooth:  # else its factor may be singular
                assert proved["stale, whole, 1 in 1"] <= 2 * gap + ROUNDING
