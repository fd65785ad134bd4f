"""Finds the rows on which a fit has no optimum, and sets them aside.

Rows are separated if unpenalised coefficients have a direction along which their margins rise and
no margin falls. Far along it they cost nothing, so the rest is fitted without them. Directions of
single columns are found by counting. Any other shows itself as rows that a descent saturates: the
part of the model that the other rows do not feel is then tested.
"""

from functools import partial
from operator import methodcaller
from typing import NamedTuple

import numpy as np

from fastreg.data.columns import column_scales
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.data.structure import NEGATIVE, POSITIVE, class_signs
from fastreg.problem.losses import Loss
from fastreg.problem.objective import Objective
from fastreg.problem.settings import Model, score_cells

from ..descents import Problem
from ..driver import Status
from .projection import felt_part
from .rivals import FAINT, Direction, Rivals

# A row beyond the first margin is a candidate: one that is left out can hide many others, whereas
# one too many costs a projection. A separated row ends at the second, with a loss of 1e-13.
CANDIDATE_MARGIN, SEPARATED_MARGIN = 6.0, 30.0
# A separated row with less would have enough curvature to keep a proof from holding.
HIDDEN_MARGIN = 15.0
# In a tail, candidates are sought this many of Newton's steps ahead, each worth a margin of 1.
STEPS_AHEAD = 10
# A descent is also examined after this many steps, and at each doubling.
PATIENCE = 64
# Each count that finds more makes the coefficients of the earlier ones larger.
MAX_COUNTS = 6
MAX_PROJECTIONS = 8
# An outlier can spoil a projection. A margin then falls by more than this, or by more than this
# share of the terms of a typical score.
TOLERATED_FALL = 1e-4
# Columns are named if their part in a direction is at least this share of the largest.
NAMED_SHARE = 1e-3
# Most columns show every sign in every class within this many cells, which spares them a pass.
TRIAL_CELLS = 1 << 15


class Separation(NamedTuple):
    """What has been set aside. Later directions hold only without the rows of earlier ones."""

    problem: Problem
    rest: Rows
    directions: tuple[Direction, ...] = ()
    is_dead: Array | None = None  # parameters that no row of the rest feels
    model: Model | None = None  # of the rest, once it is fitted

    @property
    def rivals(self) -> Rivals:
        return Rivals(self.problem.loss, self.directions)

    @property
    def leaves_a_fit(self) -> bool:
        """Whether any rows are left, and any parameters for them."""
        is_fixed = self.is_dead is not None and self.is_dead[:, :-1].all()
        return bool(self.rest.total_weight and (self.problem.fit_intercept or not is_fixed))

    def with_direction(self, direction: Direction) -> "Separation":
        more = self._replace(directions=(*self.directions, direction))
        return more._replace(rest=more.rivals.left_in(self.problem.rows))

    def restored(self, model: Model) -> Model:
        """A model of the rest, taken far enough along each direction to saturate its rows."""
        for direction in reversed(self.directions):
            of_block = partial(_length_to_saturate, self.problem.loss, model, direction)
            length = self.problem.rows.reduce(of_block, max, score_cells(model))
            model = model[0] + length * direction.model[0], model[1] + length * direction.model[1]
        return model

    def columns(self) -> tuple[int, ...]:
        named: dict[int, None] = {}
        for (coef, _), least_rise in self.directions:
            found = (
                named_columns(self.problem.rows, coef)
                if least_rise
                else np.flatnonzero(coef.any(axis=0))
            )
            named |= dict.fromkeys(map(int, found))
        return tuple(named)


def named_columns(rows: Rows, coef: Array) -> tuple[int, ...]:
    """The columns that take part in a separating direction, by their part."""
    parts = (np.ptp(coef, axis=0) if len(coef) > 1 else np.abs(coef[0])) * column_scales(rows)
    order = np.argsort(-parts, kind="stable")
    return tuple(order[parts[order] > NAMED_SHARE * parts.max()].tolist())


def by_counting(separation: Separation) -> Separation:
    """Sets aside the rows of columns whose sign alone tells some class from the others. That can
    leave more such columns."""
    problem = separation.problem
    n_classes, n_features = problem.loss.n_classes, problem.rows.n_features
    is_open = problem.of_columns(problem.unit.is_free).copy()
    # Dense X that is no taller than wide is separated completely, which needs no rounds.
    is_tall = problem.rows.density < 1 or problem.rows.n_samples > n_features
    for _ in range(MAX_COUNTS if n_classes and is_tall else 0):
        if not (rest := separation.rest).total_weight:
            break
        if separation.is_dead is not None:
            is_open &= ~separation.is_dead[:, :-1]
        some = rest.spread_rows(max(TRIAL_CELLS * rest.n_samples // (rest.n_values + 1), 32))
        columns = np.flatnonzero(is_open.any(axis=0))
        for rows in some, rest:
            if len(columns):
                may_rise, may_fall = _one_sided(class_signs(rows, n_classes, columns), len(is_open))
                is_kept = ((may_rise | may_fall) & is_open[:, columns]).any(axis=0)
                signs, columns = (1.0 * may_rise - may_fall)[:, is_kept], columns[is_kept]
        coef = np.zeros(is_open.shape)
        if len(columns):
            coef[:, columns] = signs * is_open[:, columns]
        if not coef.any():
            break
        is_dead = np.pad(coef != 0, ((0, 0), (0, 1)))
        is_dead |= False if separation.is_dead is None else separation.is_dead
        coef /= np.where(sizes := column_scales(problem.rows), sizes, 1)
        separation = separation.with_direction(Direction((coef, np.zeros(len(coef))), 0.0))
        separation = separation._replace(is_dead=is_dead)
    return separation


def _one_sided(signs: Array, n_outputs: int) -> tuple[Array, Array]:
    """Whether each coefficient can rise, and whether it can fall, with no margin falling."""
    is_positive, is_negative = signs & POSITIVE > 0, signs & NEGATIVE > 0
    may_rise = ~is_negative & (is_positive.sum(axis=0) == is_positive)
    may_fall = ~is_positive & (is_negative.sum(axis=0) == is_negative)
    return may_rise[-n_outputs:], may_fall[-n_outputs:]


class SeparationWatch:
    """Halts a descent once it has found a `direction`."""

    def __init__(self, separation: Separation) -> None:
        self.separation, self.patience = separation, PATIENCE
        self.direction: Direction | None = None
        self.seen = np.empty(0)
        self.least_loss = np.log(2) * separation.rest.total_weight / separation.rest.n_samples

    def __call__(self, status: Status) -> bool:
        objective, theta = status.whole or status.objective, status.point.theta
        if status.point.loss < self.least_loss:
            self.direction = _of_all_rows(self.separation, objective, status.spread(theta))
            self.least_loss = status.point.loss / 10
        if not self.direction and (status.is_in_tail or status.n_iter >= self.patience):
            self.patience = max(self.patience, 2 * status.n_iter)
            if status.is_in_tail:
                ahead = theta + STEPS_AHEAD * status.proposal.step
                rise = status.objective.at(ahead).value - status.point.value
                # More than the model's, and the step has run into rows that were saturated.
                theta = ahead if rise <= STEPS_AHEAD**2 * status.proposal.decrement else theta
            self.look_at(objective, status.spread(theta), status.guide.planner.spent)
        return self.direction is not None

    def look_at(
        self, objective: Objective, theta: Array, spent: float, is_proved: bool = False
    ) -> None:
        if not np.array_equal(theta, self.seen):
            margin = HIDDEN_MARGIN if is_proved else CANDIDATE_MARGIN
            self.direction = _of_saturated_rows(self.separation, objective, theta, margin, spent)
        self.seen = theta


def _may_run_off(objective: Objective, theta: Array) -> Array:
    penalty = objective.penalty
    return np.asarray(penalty.is_unpenalised & penalty.is_active(penalty.clip(theta)))


def _blocked(objective: Objective, direction: Array) -> Array:
    """Where the direction would pass a bound. A free shift is first used to avoid that."""
    if objective.penalty.bounds is None:
        return np.zeros(objective.size, bool)
    lower, upper = (objective.expand(np.isfinite(bound)) > 0 for bound in objective.penalty.bounds)
    parameters = objective.expand(direction)
    if objective.loss.has_free_shift:
        is_loose = (objective.expand(objective.penalty.is_unpenalised) > 0).all(axis=0)
        shifts = np.where(upper.any(axis=0), parameters.max(axis=0), parameters.min(axis=0))
        parameters -= shifts * (is_loose & (lower.any(axis=0) != upper.any(axis=0)))
        direction[:] = objective.gather(parameters)
    return objective.gather((parameters > 0) & upper | (parameters < 0) & lower)


def _of_all_rows(separation: Separation, objective: Objective, theta: Array) -> Direction | None:
    """The model itself, if it has every row on the right side."""
    theta = theta * _may_run_off(objective, theta)
    theta[_blocked(objective, theta)] = 0
    model = objective.model(theta)
    least = separation.rivals.least_rise(separation.problem.rows, model)
    if not 0 < least < np.inf:
        return None
    return Direction((model[0] / least, model[1] / least), 0.5)


def _of_saturated_rows(
    separation: Separation, objective: Objective, theta: Array, margin: float, spent: float
) -> Direction | None:
    """Candidates whose margins do not rise join the other rows, and the test is repeated."""
    rows, may_move = _without_offset(separation.problem.rows), _may_run_off(objective, theta)
    rivals = separation.rivals._replace(tests=(Direction(objective.model(theta), margin),))
    for _ in range(MAX_PROJECTIONS):
        if not may_move.any() or rivals.least_rise(rows, rivals.tests[0].model) == np.inf:
            return None
        felt, direction = rivals.left_in(rows), theta * may_move
        if felt.total_weight:
            metric = rivals.left_in(rows, FAINT)
            direction -= felt_part(objective, felt, metric, may_move, direction, spent)
        if not direction.any():
            return None
        if rivals.least_rise(rows, model := objective.model(direction)) <= 1:
            rivals = rivals._replace(tests=(*rivals.tests, Direction(model, 1.0)))
            continue
        # What no row at all feels would only blur the columns' names.
        rest = separation.rivals.left_in(rows)
        direction = felt_part(objective, rest, rest, may_move, direction, spent)
        if not (is_blocked := _blocked(objective, direction)).any():
            least = separation.rivals.least_rise(rows, model := objective.model(direction))
            size = float((np.abs(model[0]) @ column_scales(rows)).max())
            return Direction(model, 0.5) if least >= -TOLERATED_FALL * min(size, 1) else None
        may_move &= ~is_blocked
    return None


def _without_offset(rows: Rows) -> Rows:
    return rows.mapped(methodcaller("replacing", offset=None)) if rows.has_offset else rows


def _length_to_saturate(loss: Loss, model: Model, direction: Direction, block: Samples) -> float:
    rises = loss.margins(block, direction.model, False)
    is_out = rises > direction.least_rise
    shortfalls = SEPARATED_MARGIN - loss.margins(block, model)[is_out]
    return float((shortfalls / rises[is_out]).max(initial=0))
