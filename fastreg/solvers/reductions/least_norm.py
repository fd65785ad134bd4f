"""Where the optimum is not unique, picks the one whose coefficients have the least norm."""

import math
from itertools import islice

import numpy as np

from fastreg.problem.layout import uncentred
from fastreg.problem.settings import VALUE_FLOOR, Goal, Model

from ..absorbed import cheapest_factor, is_factor_affordable
from ..curvature.conjugate_gradients import conjugate_gradients
from ..descents import Problem, is_resolved
from ..driver import State
from ..start import null_point

# Unpreconditioned steps may take this many for each step of the fit, and these besides.
PLAIN_STEPS_RATIO, PLAIN_STEPS = 20, 1500
# They take about this many times the root of the ratio of the columns' curvatures.
STEPS_PER_ROOT = 3


def least_norm(problem: Problem, state: State) -> Model:
    """Collinear free columns share their effect."""
    objective = state.objective
    if not problem.has_free_columns or is_resolved(state):
        return objective.model(state.theta)
    data, parameters = objective.data, objective.expand(state.theta).copy()
    if not len(columns := np.flatnonzero(problem.of_columns(problem.unit.is_free).all(axis=0))):
        return objective.model(state.theta)
    free = data if len(columns) == len(data.centre) else data.narrowed(columns, None)
    if not is_factor_affordable(free.samples):
        is_plain = objective.loss.is_quadratic and objective.penalty.is_free.all()
        return (is_plain and _by_plain_steps(state, problem.goal)) or objective.model(state.theta)
    own = np.append(columns, [-1] * data.fit_intercept).astype(np.intp)
    factor = cheapest_factor(free.in_float64())
    parameters[:, own] = factor.with_least_norm(parameters[:, own], len(columns))
    # Large shares of columns that cancel only to their rounding can cost more than tol allows.
    shortest, goal = uncentred(parameters, data.centre), problem.goal
    before, after = (objective.at(each).value for each in (state.theta, objective.theta(shortest)))
    is_as_good = after <= before + goal.tol * max(before, goal.floor) / 2
    return shortest if is_as_good else objective.model(state.theta)


def _by_plain_steps(state: State, goal: Goal) -> Model | None:
    """Without a preconditioner, conjugate gradients never leave the rows' span. None if they
    would take too long."""
    objective, n_steps = state.objective, PLAIN_STEPS_RATIO * state.n_iter + PLAIN_STEPS
    squares = objective.data.squares[objective.data.squares > 0]
    if (
        state.gap > goal.tol
        or STEPS_PER_ROOT * math.sqrt(squares.max() / np.median(squares)) > n_steps
    ):
        return None
    objective, null = null_point(objective)
    product = objective.hessian_product(null.theta)
    weights = np.where(objective.is_intercept, np.median(squares), 1)
    reference = max(state.point.value, VALUE_FLOOR * null.value)
    enough = state.point.value + (goal.tol - state.gap) * reference / 2
    iterates = conjugate_gradients(lambda v: product(v[None])[0], weights.__mul__, null.slopes)
    for step, _, _, gain in islice(iterates, n_steps):
        # The tracked gain has too few digits for a nearly exact fit.
        is_due = null.value - gain <= enough + 1e-14 * null.value
        if is_due and objective.at(null.theta + step).value <= enough:
            return objective.model(null.theta + step)
    return None


def with_settled_shifts(problem: Problem, model: Model) -> Model:
    """Adding the same to every class changes no probability, so only a penalty can settle it."""
    (coef, intercept), unit = model, problem.unit
    if not problem.loss.has_free_shift:
        return model
    is_loose = (np.count_nonzero(coef, axis=0) >= len(coef) - 1) & (unit.l2[: coef.shape[1]] == 0)
    for bound in unit.bounds or ():
        is_loose &= np.isinf(problem.of_columns(bound)).all(axis=0)
    if len(columns := np.flatnonzero(is_loose | problem.of_columns(unit.is_free).all(axis=0))):
        # Under L1 any median is optimal, and an even number of classes has many.
        own, coef = coef[:, columns], coef.copy()
        medians = np.sort(own, axis=0)[(len(coef) - 1) // 2]
        coef[:, columns] -= np.where(unit.l1[columns], medians, own.mean(axis=0))
    return coef, intercept - intercept.mean()
