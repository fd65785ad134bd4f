"""The coefficients that may move, and passes narrowed to their columns."""

from typing import NamedTuple

import numpy as np

from fastreg.data.caching import cached_property
from fastreg.data.rows import Array

from ..objective import Objective, Point
from ..penalty import Terms
from ._separable import penalty_value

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


class Iterate(NamedTuple):
    """A working set's values, the loss's gradient in them, and the pass that gave it."""

    values: Array
    gradient: Array
    point: Point

    def penalised_value(self, table: Array) -> float:
        return self.point.value + penalty_value(table, self.values)


class WorkingSet:
    def __init__(self, whole: Objective, coef_places: Array) -> None:
        """`coef_places` ascend. The intercepts are always in."""
        self.coef_places = coef_places
        self.outputs, self.features = np.divmod(coef_places, whole.n_features)
        self.n_intercepts = whole.n_outputs * whole.data.fit_intercept
        self.whole = self.passes = View(whole, self._with_intercepts(whole, coef_places))
        self.size = len(self.whole.places)
        self.is_everything = len(coef_places) == whole.n_coef
        self.is_quadratic, samples = whole.loss == "squared", whole.data.samples
        # With as many coefficients as rows, some directions are flat.
        self.crowding = min(self.size / samples.n_samples, 1)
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
    def typical_scales(self) -> Array:
        """Of each coefficient's column."""
        objective, places = self.passes
        return objective.data.typical_scales.take(
            places[: len(self.features)] % objective.n_features
        )

    @property
    def dtype(self) -> type[np.floating]:
        return self.passes.objective.data.dtype

    def evaluate(self, values: Array) -> Iterate:
        point = self.passes.objective.at(self.passes.theta(values))
        return Iterate(values, point.gradient[self.passes.places], point)

    def iterate_at(self, whole: Point) -> Iterate:
        """From a pass over all coefficients that has been made."""
        places = self.whole.places
        return Iterate(whole.theta[places], whole.gradient[places], whole)

    def whole_point(self, at: Iterate) -> Point:
        """With the slopes of all coefficients, which takes a pass if its own was narrow."""
        objective = self.whole.objective
        is_whole = len(at.point.theta) == objective.size
        return at.point if is_whole else objective.at(self.whole.theta(at.values))

    def places_in(self, other: "WorkingSet") -> Array:
        """Where each coordinate lies in the other set, or -1."""
        places = np.full(self.whole.objective.size, -1, np.int32)
        places[other.whole.places] = np.arange(other.size)
        return places.take(self.whole.places)

    def use_float64(self) -> bool:
        views = self.passes, self.whole, self.curved if "curved" in vars(self) else self.whole
        return any([view.objective.data.use_float64() for view in views])  # noqa: C419  (all switch)

    @cached_property
    def _no_terms(self) -> Array:
        return np.full((self.size, 4), (0, 0, -np.inf, np.inf))

    def table(self, terms: Terms) -> Array:
        """A row (l1, l2, lower, upper) for each coordinate."""
        table, n_coef = self._no_terms.copy(), len(self.features)
        for k, each in enumerate(terms):
            if isinstance(each, np.ndarray):
                table[:n_coef, k] = each.take(self.features if each.ndim == 1 else self.coef_places)
            elif each:
                table[:n_coef, k] = each
        return table
