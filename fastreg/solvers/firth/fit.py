"""Firth's logistic regression, also under linear constraints, which profile likelihoods need.

The steps are Newton's. Symmetric rank-one updates learn what the stand-in for the penalty's Hessian
lacks, which makes them converge superlinearly.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from fastreg.data.blas import one_blas_thread
from fastreg.data.costs import LARGEST_FACTOR
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.problem.losses import LOGISTIC
from fastreg.problem.settings import Fit, Model, Regularisation, Settings, goal_for, score_cells

from ..fit import fit_model
from .loss import SCORE_REACH, PenalisedLoss, Point
from .search import DISTINCT_VALUES, lower_starts

MAX_HALVINGS, MAX_APPROACH_STEPS = 30, 50
# A decrement below this share of the loss is not checked against the value, which may round more.
UNCHECKED_DECREMENT = 1e-11
# The search for other minima: its starts as multiples of the first minimum.
OTHER_STARTS = 0.0, 2.0, 4.0, 8.0
HIGH_LEVERAGE = 0.5


class Constraints(NamedTuple):
    """matrix @ theta = targets"""

    matrix: Array
    targets: Array


class Minimum(NamedTuple):
    """`theta` and `value` are one Newton step beyond the last point that was evaluated."""

    theta: Array
    value: float
    multipliers: Array  # the value's slope in each constraint's target
    point: Point
    n_iter: int
    decrement: float


def minimise(
    objective: PenalisedLoss,
    point: Point,
    is_done: Callable[[Minimum], bool],
    constraints: Constraints | None = None,
    anchor: Point | None = None,
) -> Minimum:
    """The first point need not meet the constraints. For `anchor`, see `PenalisedLoss.at`."""
    is_feasible, last_decrement, n_iter = constraints is None, np.inf, 0
    while True:
        step, multipliers, decrement = _newton_step(point, constraints)
        minimum = Minimum(
            point.theta + step, point.value - decrement, multipliers, point, n_iter, decrement
        )
        is_fine = is_feasible and decrement < UNCHECKED_DECREMENT * (point.loss + 1)
        if is_feasible and (is_done(minimum) or (is_fine and decrement >= last_decrement)):
            return minimum
        if not is_feasible and n_iter == MAX_APPROACH_STEPS:
            return minimum._replace(decrement=np.inf)
        length = 1.0 if is_fine else _longest_step(objective, point.theta, step)
        highest = point.value if is_feasible and not is_fine else np.inf
        for _ in range(MAX_HALVINGS):
            trial = objective.at(point.theta + length * step, anchor)
            if trial and trial.value < highest:
                break
            length /= 2
        else:
            return minimum._replace(
                theta=point.theta,
                value=point.value,
                decrement=decrement if is_feasible else np.inf,
            )
        last_decrement = decrement if is_feasible else np.inf
        is_feasible |= length == 1
        point, n_iter = trial._replace(correction=_rank_one_update(point, trial)), n_iter + 1


def may_have_other_minima(point: Point) -> bool:
    """A row of high leverage can make two: one that keeps its curvature, and one saturating it."""
    squared_leverages = np.trace(np.linalg.solve(point.information, point.penalty_hessian))
    return bool(squared_leverages >= HIGH_LEVERAGE**2)


def lowest(
    objective: PenalisedLoss,
    minimum: Minimum,
    is_done: Callable[[Minimum], bool],
    constraints: Constraints | None = None,
    guesses: Sequence[Array] = (),
    is_scaled: bool = True,
) -> Minimum:
    """That minimum, or a lower one from another start. `is_scaled` adds its multiples to the
    starts, each of which takes a whole fit."""
    point = minimum.point
    if not may_have_other_minima(point):
        return minimum
    fixed = constraints.matrix if constraints else np.zeros((0, len(point.theta)))
    scaled = [scale * point.theta for scale in OTHER_STARTS if is_scaled]
    starts = *scaled, *guesses, *lower_starts(objective, point, fixed)
    for start in filter(None, map(objective.at, starts)):
        other = minimise(objective, start, is_done, constraints)
        if other.decrement < DISTINCT_VALUES < minimum.value - other.value:
            minimum = other
    return minimum


def _longest_step(objective: PenalisedLoss, theta: Array, step: Array) -> float:
    """The share of the step that keeps every score within reach."""
    rows, basis = objective.data.samples, objective.whitened.basis
    if step @ step < SCORE_REACH**2 * rows.total_weight / rows.n_samples:
        return 1.0  # whitened rows are no longer than 1 / sqrt(weight)
    model, change = (objective.likelihood.model(basis @ each) for each in (theta, step))

    def largest(block: Samples) -> float:
        allowed = SCORE_REACH + np.abs(block.predict(*model, "scores"))
        moves = np.abs(block.predict(*change, "scores", with_offset=False))
        return float((moves / allowed).max())

    return 1 / max(1.0, rows.reduce(largest, max, score_cells(model)))


def _newton_step(point: Point, constraints: Constraints | None) -> tuple[Array, Array, float]:
    """The step, the constraints' multipliers, and the decrease that the step promises."""
    gradient = point.loss_gradient + point.penalty_gradient
    hessian = point.information + point.penalty_hessian
    try:
        factor = cho_factor(hessian + point.correction)
    except LinAlgError:  # the objective is not convex everywhere
        factor = cho_factor(hessian)
    step, multipliers, infeasibility = -cho_solve(factor, gradient), np.zeros(0), 0.0
    if constraints is not None:
        matrix, targets = constraints
        responses, violation = cho_solve(factor, matrix.T), targets - matrix @ point.theta
        multipliers = np.linalg.solve(matrix @ responses, violation - matrix @ step)
        step += responses @ multipliers
        infeasibility = multipliers @ violation
    return step, multipliers, -float(gradient @ step + infeasibility) / 2


def _rank_one_update(old: Point, new: Point) -> Array:
    """The correction that also explains the last change of the penalty's gradient."""
    step = new.theta - old.theta
    miss = new.penalty_gradient - old.penalty_gradient
    miss -= (new.penalty_hessian + old.penalty_hessian) @ step / 2 + old.correction @ step
    along = miss @ step
    # A correction larger than the Hessian itself comes from rounding, or from far away.
    hessian = new.information + new.penalty_hessian
    if not miss @ np.linalg.solve(hessian, miss) < 2 * abs(along):
        return old.correction / 2
    return np.asarray(old.correction + np.outer(miss, miss / along))


def fit_firth(rows: Rows, settings: Settings, start: Model | None = None) -> Fit:
    """For two classes. The settings' penalty is not used."""
    if rows.n_features >= LARGEST_FACTOR:
        raise ValueError(
            f"firth=True factorises a features x features matrix, so it takes fewer than "
            f"{LARGEST_FACTOR:,} features, but X has {rows.n_features:,}; use a finite C instead"
        )
    goal = goal_for(rows, 1, settings)

    def gap_of(minimum: Minimum) -> float:
        return 2 * max(minimum.decrement, 0.0) / minimum.point.loss

    def is_done(minimum: Minimum) -> bool:
        if settings.on_step:
            settings.on_step(minimum.n_iter, gap_of(minimum))
        return gap_of(minimum) <= goal.aim or minimum.n_iter >= goal.max_iter

    with one_blas_thread():  # which triangular solves of any size would wake
        plain_objective = PenalisedLoss(rows, settings.fit_intercept)
        guess = None
        if start is None:  # from 0, one outlier's leverage would hold its column's slope near 0
            plain = fit_model(
                rows, LOGISTIC, settings._replace(penalty=Regularisation(0.0), on_step=None)
            )
            start, guess = (plain[:2], None) if plain.converged else (None, plain[:2])
        objective, point = plain_objective.start_at(start) if start else (plain_objective, None)
        minimum = minimise(objective, point or objective.first_point(), is_done)
        if start and gap_of(minimum) > goal.tol and minimum.n_iter < goal.max_iter:
            objective = plain_objective  # the start was too saturated
            minimum = minimise(objective, objective.first_point(), is_done)
        if gap_of(minimum) <= goal.tol:
            guesses = [objective.theta(guess)] if guess else []
            minimum = lowest(objective, minimum, is_done, guesses=guesses)
        gap = gap_of(minimum)
        theta = minimum.theta if gap <= goal.tol else minimum.point.theta
        return Fit(*objective.model(theta), minimum.n_iter, gap, gap <= goal.tol)
