"""Logistic and softmax regression with an L2 penalty, or none."""

from typing import NamedTuple

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples

from .factor import factorise
from .least_squares import fit_least_squares
from .objective import Objective, Point, check_loss
from .penalty import Strength, is_absent, is_on_all
from .preconditioners import full
from .quasi_newton import Descent, Result, State
from .schedule import LARGEST_FACTOR, Schedule
from .separation import SeparationWatch, named_columns
from .settings import VALUE_FLOOR, Fit, Goal, Model, Penalty, Settings, goal_for
from .span import Span, at_hand_if_dense, on_span, orthogonalise, reduce_to_span

# The samples' span is used up to this many rows: finding it costs about n_samples / 30 passes.
SPAN_ROWS = 2000
# A first fit takes this many rows for each parameter, if they are a small part of all.
FIRST_FIT_ROWS, FIRST_FIT_THINNING = 200, 6
MOST_THINNING = 20  # a larger sample than it needs costs little, and its Hessian saves a pass
CURVATURE_ROWS_FACTOR = 4
FIRST_FIT_GOAL = Goal(1e-4, 1e-4, 12)
# A Hessian with a smaller pivot may have collinear columns.
COLLINEAR_PIVOT = 1e-9
# A descent that meets one pauses here at the latest, in case its columns need a rotation.
STEPS_BEFORE_RANK = 40
ROTATED_CELLS = 1 << 25  # of sparse X, which that makes dense


class Outcome(NamedTuple):
    fit: Fit
    separating_direction: Array | None


def fit_logistic(
    given: Rows | Centred,
    n_outputs: int,
    l2: Strength,
    settings: Settings,
    start: Model | None = None,
) -> Fit:
    rows = given.samples if isinstance(given, Centred) else given
    goal, is_free = goal_for(rows, n_outputs, settings), is_absent(l2)
    is_wide = rows.n_features > 2 * rows.n_samples and rows.n_samples <= SPAN_ROWS
    may_reduce = is_wide and (is_free or (start is None and is_on_all(l2)))
    wide = at_hand_if_dense(rows, is_free) if may_reduce else None
    data = wide or given
    if not isinstance(data, Centred):
        data = Centred(data, settings.fit_intercept, rows_saturate=True)
    if is_free:
        check_not_tiny(data.samples, data.mean_square)
    if wide:
        fit, direction = _fit_in_span(reduce_to_span(wide, data, l2), n_outputs, l2, goal, settings)
    else:
        fit, direction = _fit_centred(data, n_outputs, l2, goal, settings, start, may_rotate=True)
    if direction is None:
        return fit
    return fit._replace(converged=False, separating_columns=named_columns(data.samples, direction))


def _fit_in_span(
    span: Span, n_outputs: int, l2: Strength, goal: Goal, settings: Settings
) -> Outcome:
    data = Centred(span.samples, settings.fit_intercept, rows_saturate=True)
    l2 = on_span(l2)
    fit, direction = _fit_centred(data, n_outputs, l2, goal, settings, None, may_rotate=False)
    coef, intercept = span.expand(fit.coef, fit.intercept)
    direction = None if direction is None else span.to_features(direction)[:, :-1]
    return Outcome(fit._replace(coef=coef, intercept=intercept), direction)


def _fit_centred(
    data: Centred,
    n_outputs: int,
    l2: Strength,
    goal: Goal,
    settings: Settings,
    start: Model | None,
    may_rotate: bool,
) -> Outcome:
    samples, n_features = data.samples, data.samples.n_features
    objective = Objective(data, "logistic" if n_outputs == 1 else "softmax", n_outputs, l2)
    point, first_fit = _starting_point(objective, start)
    watch = SeparationWatch(objective) if is_absent(l2) else None

    def after_step(state: State) -> bool:
        if settings.on_step:
            settings.on_step(state.n_iter, state.gap)
        return watch is not None and watch(state)

    should_stop = after_step if watch or settings.on_step else None
    # Free columns beside penalised ones may separate the classes, and bring the objective to 0.
    if not (watch or objective.is_penalised):
        goal = goal._replace(floor=VALUE_FLOOR * samples.total_weight)
    descent = Descent(objective, point, goal, first_fit)
    result = descent.run(should_stop, pause_at=STEPS_BEFORE_RANK)
    factor = None
    may_be_collinear = result.preconditioner.smallest_pivot < COLLINEAR_PIVOT or (
        is_absent(l2) and (result.recipe.build is not full or start is not None)
    )
    if may_be_collinear and isinstance(l2, float) and n_features < LARGEST_FACTOR:
        data.use_float64()
        factor = factorise(data, 0.0)
        is_copyable = not samples.is_sparse or samples.n_samples * n_features <= ROTATED_CELLS
        if may_rotate and is_copyable and factor.is_ill_conditioned:
            return _fit_in_span(orthogonalise(data, factor), n_outputs, l2, goal, settings)
    if result.is_paused:
        result = descent.run(should_stop)
    if watch and watch.direction is None and not descent.is_polished():
        pivot = result.preconditioner.smallest_pivot
        if watch.look_back(descent.point, pivot) and descent.polish():
            polished = descent.run(should_stop)
            result = polished._replace(gap=min(polished.gap, result.gap))
    if watch and watch.direction is None and (watch.is_alert or result.gap > goal.tol):
        watch.try_saturated_rows(result.theta)

    theta = objective.with_least_norm(result.theta, factor) if factor else result.theta
    coef, intercept = objective.uncentred(theta)
    fit = Fit(coef, intercept, result.n_iter, result.gap, result.gap <= goal.tol)
    return Outcome(fit, watch.direction if watch else None)


def _starting_point(objective: Objective, start: Model | None) -> tuple[Point, Result | None]:
    """The caller's start or a fit on some rows, unless that is worse than guessing."""
    samples, zero = objective.data.samples, np.zeros(objective.size)
    guessing = samples.total_weight * np.log(max(objective.n_outputs, 2))
    first_fit = None if start else _fit_some_rows(objective, 3 * guessing)
    theta = _as_theta(objective, *start) if start else first_fit.theta if first_fit else None
    if theta is not None and np.isfinite(theta).all():
        point = objective.at(theta)
        if point.value < guessing:
            return point, first_fit
    point = objective.at(zero)
    check_loss(point.value, objective.loss)
    if samples.has_offset and point.value > 3 * guessing:
        # The offset saturates the scores, which leaves no curvature to go by: cancel it.
        settings = Settings(Penalty(0.0), objective.data.fit_intercept)
        fit = fit_least_squares(samples.mapped(_against_offset), objective.l2, settings)
        cancelled = objective.at(_as_theta(objective, fit.coef, fit.intercept))
        point = min(point, cancelled, key=lambda candidate: candidate.value)
    return point, None


def _against_offset(part: Samples) -> Samples:
    return part.replacing(y=-np.asarray(part.offset, np.float64), offset=None)


def _as_theta(objective: Objective, coef: Array, intercept: Array) -> Array:
    if objective.n_outputs > 1:
        coef = coef - coef.mean(axis=0)
    return objective.centred(coef, intercept)


def _fit_some_rows(objective: Objective, worst_start: float) -> Result | None:
    thinning = objective.data.samples.thinning_for(FIRST_FIT_ROWS * objective.size)
    if thinning < FIRST_FIT_THINNING:
        return None
    thinning = min(thinning, MOST_THINNING)
    thinned = Objective(objective.data, objective.loss, objective.n_outputs, objective.l2, thinning)
    start = thinned.at(np.zeros(objective.size))
    if not 0 < start.value < worst_start:
        return None
    descent = Descent(thinned, start, FIRST_FIT_GOAL)
    fit = descent.run(lambda state: state.decrement < FIRST_FIT_GOAL.aim * state.point.value)
    # The main descent inherits curvature taken here, and from more rows: it is worth a pass or two.
    thinned.thinning = max(thinning // CURVATURE_ROWS_FACTOR, 2)
    schedule = Schedule(thinned)
    return fit._replace(preconditioner=schedule.build(fit.theta), recipe=schedule.recipe)
