"""The function that a solver minimises: the summed loss plus the penalty, on centred columns."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import NamedTuple, Self

import numpy as np

from fastreg.data.caching import cached_property
from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.costs import PARAMETER_SECONDS, pass_seconds
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.inputs.slabs import slices

from .hessians import hessian
from .layout import columns_in_use, uncentred
from .losses import Loss
from .penalty import Penalty
from .settings import Model

# A product on several vectors takes no more outputs or parameters in one pass, for its memory.
OUTPUTS_AT_ONCE, CELLS_AT_ONCE = 64, 1 << 20


class Point(NamedTuple):
    theta: Array
    value: float  # infinite where the scores overflow
    slopes: Array  # the objective's shortest subgradient
    loss: float
    gradient: Array  # of the loss
    gradients: Array  # the same for all the parameters of the pass, in their layout


class DualStep(NamedTuple):
    """What moving the rows' residuals by their curvature times a step does: see dual_step.h."""

    change: Array  # of the loss's gradient
    cost: float
    is_feasible: bool


class Objective:
    """`theta` holds the parameters at `places`, or all of them. The others stay at 0.

    An objective never changes; its methods that name a variant return another.
    """

    subsampling = 1

    def __init__(
        self, data: Centred, loss: Loss, penalty: Penalty, places: Array | None = None
    ) -> None:
        self.data, self.rows, self.loss, self.places = data, data.samples, loss, places
        self.penalty, self.size = penalty, len(penalty.l2)
        self.shape = loss.n_outputs, len(data.centre) + 1

    def _variant(self, data: Centred, penalty: Penalty) -> Self:
        twin = object.__new__(type(self))  # several times as fast as a copy
        vars(twin).update(vars(self))
        twin.data, twin.rows, twin.penalty = data, data.samples, penalty
        return twin

    def under(self, penalty: Penalty) -> Self:
        return self._variant(self.data, penalty)

    def subsampled(self, subsampling: int) -> Self:
        data = self.data.subsampled(subsampling) if subsampling > 1 else self.data
        if data.samples is self.rows:
            return self
        twin = self._variant(data, self.penalty)
        twin.subsampling = subsampling
        return twin

    def in_float64(self) -> Self:
        data = self.data.in_float64()
        return self if data is self.data else self._variant(data, self.penalty)

    def restricted(self, indices: Array, may_copy: bool = True) -> "Objective":
        """On those coordinates, which ascend. Their columns are copied if they are few."""
        data, places = self.data, self.places_of(indices)
        outputs, columns = np.divmod(places, self.shape[1])
        used = columns_in_use(columns, len(data.centre))
        used = used if len(used) else np.zeros(1, np.intp)  # a pass needs a column
        share = data.value_shares[used].sum() if may_copy else np.inf
        # Where most columns are nearly empty, their coefficients cost more than their values.
        per_column = PARAMETER_SECONDS * self.shape[0] / pass_seconds(self.rows, self.shape[0])
        cost = (share + per_column * len(used)) / (1 + per_column * self.shape[1])
        # Fits in lockstep divide the room for copies among them; their shared passes cost less.
        room = self.rows.storage.copied_share(self.shape[0]) / self.rows.n_in_lockstep
        if min(share, 1.25 * cost) <= room:
            n_values = int(share * self.rows.n_values)
            if self.rows.in_memory(n_values):
                data = data.narrowed(used, n_values)
                places = outputs * (len(used) + 1) + np.searchsorted(used, columns)
        is_all = len(places) == self.shape[0] * (len(data.centre) + 1)
        return Objective(data, self.loss, self.penalty.on(indices), None if is_all else places)

    def places_of(self, indices: Array) -> Array:
        return indices if self.places is None else self.places[indices]

    def expand(self, theta: Array) -> Array:
        """All the parameters."""
        if self.places is None:
            return theta.reshape(self.shape)
        parameters = np.zeros(self.shape)
        parameters.ravel()[self.places] = theta
        return parameters

    def gather(self, parameters: Array) -> Array:
        return parameters.ravel() if self.places is None else parameters.take(self.places)

    def model(self, theta: Array) -> Model:
        """coef, and the intercepts that give the same scores on X itself."""
        return uncentred(self.expand(theta), self.data.centre)

    def theta(self, model: Model) -> Array:
        """Of the model, less its coefficients that are held at 0."""
        parameters = self.expand(self.gather(np.column_stack(model)))
        parameters[:, -1] += parameters[:, :-1] @ self.data.centre
        return self.gather(parameters)

    @cached_property
    def columns(self) -> Array:
        """Of each coordinate. That of an intercept comes after X's."""
        if self.places is None:
            return np.tile(np.arange(self.shape[1], dtype=np.int32), self.shape[0])
        return self.places % self.shape[1]

    @cached_property
    def is_intercept(self) -> Array:
        return np.asarray(self.columns == self.shape[1] - 1)

    @cached_property
    def spreads(self) -> Array:
        return self.by_coordinate(self.data.spreads, 1)

    def by_coordinate(self, of_columns: Array, of_intercept: float) -> Array:
        return np.append(of_columns, of_intercept).take(self.columns)

    def at(self, theta: Array) -> Point:
        parameters = self.expand(theta)
        sums = self.data.gradient(self.loss.name, parameters[:, :-1], parameters[:, -1])
        return self.point(theta, sums.loss, _laid_out(sums.for_coef, sums.for_intercept))

    def point(self, theta: Array, loss: float, gradients: Array) -> Point:
        """From a pass that has been made."""
        gradient = self.gather(gradients)
        penalty, slopes = self.penalty.value_and_slopes(theta, gradient, self.rows.n_threads)
        return Point(theta, loss + penalty, slopes, loss, gradient, gradients)

    def diagonals(self, theta: Array) -> Array:
        """Of the loss's Hessian, for all the parameters."""
        data, parameters = self.data, self.expand(theta)
        coef, intercept = parameters[:, :-1], parameters[:, -1]
        if data.saw_all_rows and (
            self.loss.is_quadratic or not (self.rows.has_offset or coef.any())
        ):
            each = self.loss.curvatures(intercept) * data.total_weight
            return np.outer(each, np.append(data.squares, 1))
        diagonals = _laid_out(*data.hessian_diagonal(self.loss.name, coef, intercept))
        if data.dtype is np.float64:
            check_sizes(diagonals.max(axis=0) / data.total_weight, self.rows)
        return diagonals

    def hessian(self, theta: Array, indices: Array | None = None) -> Array:
        """Of the loss, on those coordinates or on all."""
        places = self.places if indices is None else self.places_of(indices)
        return hessian(self.data, self.loss, self.expand(theta), places)

    def dual_step(self, step: Array, theta: Array, anchor: Array | None = None) -> DualStep:
        """With each row's curvature at `anchor`, or at theta. A subsample's rows move for all."""
        scale = self.data.scale
        stack = [scale * step, theta] if anchor is None else [scale * step, anchor, theta]
        parameters = np.concatenate([self.expand(each) for each in stack])
        summand = "dual_step" if anchor is None else "anchored_dual_step"
        sums = self.data.gradient(self.loss.name, parameters[:, :-1], parameters[:, -1], summand)
        change = self.gather(_laid_out(sums.for_coef, sums.for_intercept))
        return DualStep(change / scale, sums.loss / scale, not sums.weight)

    def hessian_product(self, theta: Array) -> Callable[[Array], Array]:
        """Multiplies each row of a matrix by the loss's Hessian."""
        data, loss, n_outputs = self.data, self.loss.name, self.loss.n_outputs
        if n_outputs == 1 and not self.loss.is_quadratic and self.rows.in_memory(0):
            # Weighted by curvature, the rows have that Hessian as least squares: no scores needed.
            weighted = partial(_weighted_by_curvature, loss, self.model(theta))
            data, loss = data.on(self.rows.mapped(weighted)), "squared"
        at_once = max(min(OUTPUTS_AT_ONCE // n_outputs, CELLS_AT_ONCE // prod(self.shape)), 1)

        def of_some(vectors: Array) -> Array:
            stack = np.array([*map(self.expand, vectors), self.expand(theta)])
            sums = data.gradient(loss, stack[..., :-1], stack[..., -1], "hessian_product")
            products = _laid_out(sums.for_coef, sums.for_intercept).reshape(len(vectors), -1)
            return products if self.places is None else products.take(self.places, axis=1)

        def product(vectors: Array) -> Array:
            if len(vectors) <= at_once:
                return of_some(vectors)
            return np.vstack([of_some(vectors[some]) for some in slices(len(vectors), at_once)])

        return product


def _laid_out(for_coef: Array, for_intercept: Array) -> Array:
    return np.concatenate((for_coef, for_intercept[:, None]), axis=1)


def _weighted_by_curvature(loss: str, model: Model, part: Samples) -> Samples:
    return part.replacing(weight=part.row_curvatures(loss, *model)[0] / 2)


def objective_for(
    data: Centred, loss: Loss, penalty: Penalty, is_held: Array | None = None
) -> Objective:
    """On all the parameters that the model has, less those that are held at 0."""
    whole = Objective(data, loss, penalty)
    if data.fit_intercept and is_held is None:
        return whole
    is_moving = ~whole.is_intercept | data.fit_intercept
    is_moving &= True if is_held is None else ~is_held.ravel()
    return whole.restricted(np.flatnonzero(is_moving), may_copy=False)
