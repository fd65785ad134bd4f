"""Recognises data on which an unpenalised logistic fit has no optimum.

Such data has a direction along which no row's margin falls and some rise. The solver's own steps
turn towards it, so they are tested, and only once the fit behaves as a separated one does.
"""

from functools import cached_property

import numpy as np
import scipy.sparse

from fastreg.data.columns import column_scales
from fastreg.data.samples import Array, Samples

from .objective import Objective, Point
from .preconditioners import diagonal
from .quasi_newton import State

# A margin may fall by this share of the direction's typical size, and count as unchanged.
TOLERANCE = 1e-6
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
TAIL_STEP = 0.005


class SeparationWatch:
    """Call it after each step. Once it returns True, `direction` separates, one row an output."""

    def __init__(self, objective: Objective) -> None:
        self.objective, self.samples = objective, objective.data.samples
        self.row_weight = self.samples.total_weight / self.samples.n_samples
        self.direction: Array | None = None

    def __call__(self, state: State) -> bool:
        theta = state.point.theta
        if state.point.value < self.row_weight * np.log(2):
            self._try(theta, theta, is_strict=True)
        if self.direction is None and state.is_slow:
            if state.is_newton and state.decrement < SUSPICIOUS_DECREMENT * self.row_weight:
                self._try(state.direction, theta, is_strict=False)
            elif state.n_iter == PATIENCE:
                self._try_columns(state.point)
        return self.direction is not None

    def look_back(self, point: Point) -> bool:
        """A few rows can run off unseen, so look at a finished fit's rare and strong columns.
        True if Newton's steps should go on, to show whether those separate together."""
        scales = self.objective.data.typical_scales
        is_strong = bool((np.abs(self.objective.split(point.theta)[0]) * scales > STRONG).any())
        if is_strong or not scales.all():
            self._try_columns(point)
        return is_strong and self.direction is None

    def _try_columns(self, point: Point) -> None:
        """In an exponential tail, a coefficient's own Newton step stays a fair part of it."""
        step = diagonal(self.objective, point.theta).solve(point.gradient)
        step, coef = self.objective.split(step)[0], self.objective.split(point.theta)[0]
        if ((np.abs(step) > TAIL_STEP * np.abs(coef)) & (step * coef < 0)).any():
            self.direction = _separating_columns(self.samples, self.objective.n_outputs)

    @cached_property
    def _scales(self) -> Array:
        return column_scales(self.samples)

    def _margins(self, block: Samples, theta: Array, with_offset: bool) -> Array:
        """Of each row's own class over each other class; its own place holds NaN."""
        coef, intercept = self.objective.split(theta)
        intercept = intercept - coef @ self.objective.data.centre
        scores, y = block.predict(coef, intercept, "scores", with_offset), block.y.astype(np.intp)
        if scores.ndim == 1:
            return np.where(y, scores, -scores)
        own = np.arange(len(y)), y
        margins: Array = scores[own][:, None] - scores
        margins[own] = np.nan
        return margins

    def _try(self, candidate: Array, theta: Array, is_strict: bool) -> None:
        coef, _ = self.objective.split(candidate)
        slack = 0.0 if is_strict else TOLERANCE * (np.abs(coef) @ self._scales).max()
        some_rise = False
        for block in self.samples.blocks(
            self.objective.n_outputs + self.objective.n_features // 16
        ):
            changes = self._margins(block, candidate, with_offset=False)
            falls = changes <= -slack
            if falls.any() and (
                is_strict or (self._margins(block, theta, True)[falls] < SATURATED_MARGIN).any()
            ):
                return
            some_rise |= bool((changes > 100 * slack).any())
        if some_rise and coef.any():
            self.direction = coef


def named_columns(samples: Samples, direction: Array) -> tuple[int, ...]:
    """The columns that take part in a separating direction, by their part."""
    parts = np.abs(direction).max(axis=0) * column_scales(samples)
    is_named = parts >= NAMED_SHARE * parts.max()
    # A column that ran off early no longer shows in the direction.
    if (alone := _separating_columns(samples, len(direction))) is not None:
        is_named |= alone.any(axis=0)
    order = np.argsort(-parts, kind="stable")
    return tuple(order[is_named[order]].tolist())


def _separating_columns(samples: Samples, n_outputs: int) -> Array | None:
    """A direction made of the columns whose sign alone tells some class from the others."""
    n_classes = max(n_outputs, 2)
    counts = np.zeros((2, n_classes, samples.n_features))
    for block in samples.blocks(samples.n_values // samples.n_samples, 4096):
        places = block.y.astype(np.intp), np.arange(block.n_samples)
        shape = n_classes, block.n_samples
        members = scipy.sparse.csr_array((np.ones(block.n_samples), places), shape)
        for count, cells in zip(counts, (block.matrix > 0, block.matrix < 0), strict=True):
            count += (members @ scipy.sparse.csr_array(cells)).toarray()
    positive, negative = counts
    rises = (negative == 0) & (positive == positive.sum(axis=0))
    falls = (positive == 0) & (negative == negative.sum(axis=0))
    direction: Array = rises.astype(float) - falls
    direction = direction[1:] if n_outputs == 1 else direction
    return direction if direction.any() else None
