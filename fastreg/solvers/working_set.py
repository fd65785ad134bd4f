"""Chooses the coefficients that may move, and narrows the passes to their columns."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array

from .objective import Objective, Point
from .penalty import Terms

# A coefficient at 0 is a candidate if its slope is within this share of making it move.
NEARLY = 0.3
FEWEST_CANDIDATES, DENSE_CANDIDATES = 32, 256
# Columns are copied if they hold at most this share of X's values, dense or sparse.
COPIED_SHARE = {False: 0.25, True: 0.5}
# Beyond this share of the columns, a Hessian on all of them is cheaper than picking.
PICKED_SHARE = 0.6


class View(NamedTuple):
    """The loss on some or all columns, and where a working set lies in its parameters."""

    objective: Objective
    places: Array

    def theta(self, values: Array) -> Array:
        theta = np.zeros(self.objective.size)
        theta[self.places] = values
        return theta


class WorkingSet:
    def __init__(self, whole: Objective, coef_places: Array) -> None:
        """`coef_places` ascend. The intercepts are always in."""
        self.coef_places = coef_places
        self.outputs, self.features = np.divmod(coef_places, whole.n_features)
        self.n_intercepts = whole.n_outputs * whole.data.fit_intercept
        self.whole = self.passes = View(whole, self._with_intercepts(whole, coef_places))
        self.size = len(self.whole.places)
        self.is_everything = len(coef_places) == whole.n_coef
        samples = whole.data.samples
        self.columns = (
            self.features if whole.n_outputs == 1 else np.flatnonzero(np.bincount(self.features))
        )
        self.value_share = len(self.columns) / whole.n_features
        if samples.is_sparse and not self.is_everything:
            self.value_share = whole.data.value_shares[self.columns].sum()
        n_values = int(self.value_share * samples.n_values)
        if self.value_share <= COPIED_SHARE[samples.is_sparse] and samples.in_memory(n_values):
            self.passes = self._narrowed(n_values)

    def _with_intercepts(self, objective: Objective, places: Array) -> Array:
        return np.concatenate((places, objective.n_coef + np.arange(self.n_intercepts)))

    def _narrowed(self, n_copied: int | None) -> View:
        whole = self.whole.objective
        data = whole.data.narrowed(self.columns, n_copied)
        objective = Objective(data, whole.loss, whole.n_outputs, 0.0)
        places = self.outputs * len(self.columns) + np.searchsorted(self.columns, self.features)
        return View(objective, self._with_intercepts(objective, places))

    @property
    def picks_columns(self) -> bool:
        return len(self.columns) <= PICKED_SHARE * self.whole.objective.n_features

    @cached_property
    def curved(self) -> View:
        """For Hessians, which cost far more than picking their columns anew."""
        if self.passes is self.whole and self.picks_columns:
            return self._narrowed(None)
        return self.passes

    @cached_property
    def spreads(self) -> Array:
        """Of each coordinate's column."""
        of_features = self.whole.objective.data.spreads[self.features]
        return np.concatenate((of_features, np.ones(self.n_intercepts)))

    @cached_property
    def typical_squares(self) -> Array:
        """Of each coefficient's column; infinite for a column too rare to have a typical value."""
        objective, places = self.passes
        scales = objective.data.typical_scales[places[: len(self.features)] % objective.n_features]
        return np.where(scales, scales * scales, np.inf)

    def use_float64(self) -> bool:
        views = self.passes, self.whole, self.curved if "curved" in vars(self) else self.whole
        return any([view.objective.data.use_float64() for view in views])  # noqa: C419  (all switch)

    def table(self, terms: Terms) -> Array:
        """A row (l1, l2, lower, upper) for each coordinate."""
        table = np.empty((self.size, 4))
        table[:] = absent = 0, 0, -np.inf, np.inf
        for column, part, default in zip(table[: len(self.features)].T, terms, absent, strict=True):
            if isinstance(part, np.ndarray):
                column[:] = (
                    part[self.features] if part.ndim == 1 else part.ravel()[self.coef_places]
                )
            else:
                column[:] = default if part is None else part
        return table


def pulls(objective: Objective, point: Point, terms: Terms) -> Array:
    """How steeply the loss falls as each coefficient leaves 0 in a direction that it may take."""
    slopes = objective.split(point.gradient)[0]
    if terms.lower is None and terms.upper is None:
        return np.asarray(np.abs(slopes))
    coef = objective.split(point.theta)[0]
    up = -slopes if terms.upper is None else np.where(coef < terms.upper, -slopes, -np.inf)
    down = slopes if terms.lower is None else np.where(coef > terms.lower, slopes, -np.inf)
    return np.asarray(np.maximum(up, down))


def outside_gain(objective: Objective, point: Point, terms: Terms, inside: WorkingSet) -> float:
    """Roughly what the coefficients outside have to gain; 0 only if all are optimal."""
    if inside.is_everything:
        return 0.0
    excess = (pulls(objective, point, terms) - terms.l1).ravel()
    excess[inside.coef_places] = 0
    if not excess.max() > 0:
        return 0.0
    places = np.flatnonzero(excess > 0)
    scaled = excess[places] / objective.data.spreads[places % objective.n_features]
    weight = objective.data.samples.total_weight
    curvature = 2 * weight if objective.loss == "squared" else point.value / 3 / objective.n_outputs
    return max(float(scaled @ scaled) / (2 * curvature + 1e-300), 1e-300)


def choose(objective: Objective, point: Point, terms: Terms, kept: Array | None) -> WorkingSet:
    """The coefficients that are not 0, those `kept`, and the likeliest of the others."""
    samples, pull = objective.data.samples, pulls(objective, point, terms)
    is_in = point.theta[: objective.n_coef] != 0
    if kept is not None:
        is_in[kept] = True
    n_inside = int(np.count_nonzero(is_in))
    places = np.flatnonzero((pull > (1 - NEARLY) * terms.l1).ravel() & ~is_in)
    columns = places % objective.n_features
    excess = pull.ravel()[places] - (terms.l1 if isinstance(terms.l1, float) else terms.l1[columns])
    scores = excess / objective.data.spreads[columns]
    # A Hessian grows with the square of the set, but a sparse pass hardly at all.
    at_once = samples.n_samples // 4
    at_once = at_once * objective.n_outputs if samples.is_sparse else min(at_once, DENSE_CANDIDATES)
    wanted = int(1.5 * np.count_nonzero(excess > 0)) + n_inside // 4
    count = FEWEST_CANDIDATES + min(wanted, max(n_inside, at_once))
    if count < len(places):
        places = places[np.argpartition(-scores, count)[:count]]
    is_in[places] = True
    is_in[0] |= not (n_inside or len(places))  # a pass needs a column
    return WorkingSet(objective, np.flatnonzero(is_in))
