"""Recognises data on which an unpenalised logistic fit has no optimum.

Such data has a direction along which no row's margin falls and some rise. The solver's own steps
turn towards it, so they are tested, and only once the fit behaves as a separated one does.
"""

from functools import partial
from operator import add

import numpy as np
import scipy.sparse

from fastreg.data.caching import cached_property
from fastreg.data.columns import column_scales
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples

from .factor import factorise
from .objective import Objective, Point
from .quasi_newton import State
from .schedule import LARGEST_FACTOR
from .settings import Model, score_cells

# A margin may fall by this share of the direction's typical size, and count as unchanged.
TOLERANCE = 1e-10
# A row beyond this margin has no say in the loss, nor therefore in Newton's direction.
SATURATED_MARGIN = 25.0
# In rows' worth of loss: slow progress by less than this is the mark of an exponential tail.
SUSPICIOUS_DECREMENT = 1e-4
# Columns are named if their part in the direction is at least this share of the largest.
NAMED_SHARE = 1e-3
# Without Newton's direction, the steps after which single columns are examined.
PATIENCE = 64
# A column is strong if a typical change of it moves a score by this much.
STRONG = 5.0
TAIL_STEP, LOST_CURVATURE = 0.005, 1e-6
# A direction with no more than this many rows' curvature may be one that few rows separate.
FLAT_ROWS = 100
# Most directions fail on this many rows, which spares them a pass.
TRIAL_ROWS = 1024


class SeparationWatch:
    """Call it after each step. Once it returns True, `direction` separates, one row an output."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.samples = objective, objective.data.samples
        self.row_weight = self.samples.total_weight / self.samples.n_samples
        self.direction: Array | None = None
        self.is_alert = False

    def __call__(self, state: State) -> bool:
        theta = state.point.theta
        if state.point.value < self.row_weight * np.log(2):
            self._try(theta, None, is_strict=True)
        if self.direction is None and (state.is_slow or self.is_alert):
            if state.is_newton and state.decrement < SUSPICIOUS_DECREMENT * self.row_weight:
                self._try(state.direction, theta, is_strict=False)
            elif state.n_iter == PATIENCE:
                self._try_columns(state.point)
        return self.direction is not None

    def look_back(self, point: Point, smallest_pivot: float) -> bool:
        """A few rows can run off unseen, so look at a finished fit's rare, strong and nearly
        collinear columns. True if Newton's steps should go on, to show whether those separate."""
        scales = self.objective.data.typical_scales
        is_strong = bool((np.abs(self.objective.split(point.theta)[0]) * scales > STRONG).any())
        is_flat = smallest_pivot * self.samples.n_samples < FLAT_ROWS
        has_tail = (is_strong or not scales.all()) and self._try_columns(point)
        self.is_alert = self.direction is None and (is_strong or is_flat or has_tail)
        return self.is_alert

    def _try_columns(self, point: Point) -> bool:
        """Whether some coefficient is in an exponential tail, where its own Newton step stays a
        fair part of it, until its curvature is gone. If so, single columns are tested."""
        objective = self.objective
        coef, intercept = objective.split(point.theta)
        slopes, _ = objective.split(point.gradient)
        curvature, _ = objective.data.hessian_diagonal(objective.loss, coef, intercept)
        moving = np.abs(curvature * coef * coef)
        is_lost = (moving < LOST_CURVATURE * self.row_weight) & (coef != 0)
        has_tail = bool((is_lost | (-slopes * coef > TAIL_STEP * moving)).any())
        if has_tail:
            self.direction = _separating_columns(self.samples, self.objective.n_outputs)
        return has_tail

    def try_saturated_rows(self, theta: Array) -> None:
        """Rows that ran too far leave no trace in the derivatives. What moves them alone is the
        part of theta that the other rows do not feel."""
        objective, data = self.objective, self.objective.data
        model = objective.uncentred(theta)
        row_cells = score_cells(model)

        def weigh_felt(part: Samples) -> Samples:
            return part.replacing(weight=part.where(partial(_is_felt, model=model), row_cells))

        def count(block: Samples) -> Array:
            return np.bincount(_is_felt(block, model), minlength=2)

        is_mixed = self.samples.reduce(count, add, row_cells).all()
        if is_mixed and self.samples.n_features < LARGEST_FACTOR:
            data.use_float64()
            factor = factorise(data.on(self.samples.mapped(weigh_felt)), 0.0)
            self._try(theta - objective.with_least_norm(theta, factor), None, is_strict=False)

    @cached_property
    def _scales(self) -> Array:
        return column_scales(self.samples)

    def _try(self, candidate: Array, theta: Array | None, is_strict: bool) -> None:
        """Margins that are saturated at `theta`, if it is given, may fall."""
        coef, _ = direction = self.objective.uncentred(candidate)
        slack = 0.0
        if not is_strict:
            errors = TOLERANCE * self._scales + 1e-15 * np.abs(self.objective.data.centre)
            slack = (np.abs(coef) @ errors).max()
        model = None if theta is None else self.objective.uncentred(theta)
        count = partial(_count_changes, direction, model, slack)
        is_tall = self.samples.n_samples > 4 * TRIAL_ROWS
        if not coef.any() or (is_tall and count(self.samples.spread_rows(TRIAL_ROWS))[0]):
            return
        n_falling, n_rising = self.samples.reduce(count, add, score_cells(direction))
        if n_rising and not n_falling:
            self.direction = coef


def _margins(block: Samples, model: Model, with_offset: bool = True) -> Array:
    """Of each row's own class over each other class; its own place holds NaN."""
    scores, y = block.predict(*model, "scores", with_offset), block.y.astype(np.intp)
    if scores.ndim == 1:
        return np.where(y, scores, -scores)[:, None]
    own = np.arange(len(y)), y
    differences: Array = scores[own][:, None] - scores
    differences[own] = np.nan
    return differences


def _is_felt(block: Samples, model: Model) -> Array:
    return np.asarray((_margins(block, model) < SATURATED_MARGIN).any(axis=1))


def _count_changes(direction: Model, model: Model | None, slack: float, block: Samples) -> Array:
    """The margins that fall, unless the model saturates them, and those that rise."""
    changes = _margins(block, direction, with_offset=False)
    falls = changes <= -slack
    if model is not None and falls.any():
        falls &= _margins(block, model) < SATURATED_MARGIN
    return np.array([np.count_nonzero(falls), np.count_nonzero(changes > 1e4 * slack)])


def named_columns(samples: Rows, direction: Array) -> tuple[int, ...]:
    """The columns that take part in a separating direction, by their part."""
    parts = np.abs(direction).max(axis=0) * column_scales(samples)
    is_named = parts >= NAMED_SHARE * parts.max()
    # A column that ran off early no longer shows in the direction.
    if (alone := _separating_columns(samples, len(direction))) is not None:
        is_named |= alone.any(axis=0)
    order = np.argsort(-parts, kind="stable")
    return tuple(order[is_named[order]].tolist())


def _separating_columns(samples: Rows, n_outputs: int) -> Array | None:
    """A direction made of the columns whose sign alone tells some class from the others."""
    n_classes = max(n_outputs, 2)

    def count_signs(block: Samples) -> Array:
        places = block.y.astype(np.intp), np.arange(block.n_samples)
        shape = n_classes, block.n_samples
        members = scipy.sparse.csr_array((np.ones(block.n_samples), places), shape)
        counts = (members @ cells for cells in (block.matrix > 0, block.matrix < 0))
        return np.array([each.toarray() if block.is_sparse else each for each in counts])

    row_values = samples.n_values // samples.n_samples
    # A sparse block should hold as many values as its counts have cells.
    n_rows = n_classes * samples.n_features // (row_values + 1) + 1
    positive, negative = samples.reduce(count_signs, add, row_values, n_rows)
    rises = (negative == 0) & (positive == positive.sum(axis=0))
    falls = (positive == 0) & (negative == negative.sum(axis=0))
    direction: Array = rises.astype(float) - falls
    direction = direction[1:] if n_outputs == 1 else direction
    return direction if direction.any() else None
