"""sum_j l1_j |theta_j| + l2_j theta_j^2 / 2, for theta within bounds."""

from copy import copy

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from fastreg.data.caching import cached_property
from fastreg.data.columns import deviations
from fastreg.data.rows import Array, Rows

from ._separable import linear_rise, penalty_gap, value_and_slopes
from ._vectors import multiply_add
from .settings import Regularisation


class Penalty:
    """Every array has an entry for each coordinate. The strengths are in the weights' unit."""

    def __init__(self, l1: Array, l2: Array, bounds: tuple[Array, Array] | None = None) -> None:
        self.l1, self.l2, self.bounds = l1, l2, bounds
        self.is_smooth = bounds is None and not l1.any()

    def times(self, strength: float) -> "Penalty":
        if not strength:
            return Penalty(0 * self.l1, 0 * self.l2, self.bounds)
        # What is known of the zeros stays true.
        twin = copy(self)
        vars(twin).pop("table", None)
        twin.l1 = self.l1 if self.is_smooth else strength * self.l1
        twin.l2 = self.l2 if self.is_pure_l1 else strength * self.l2
        twin.is_free = self.is_free
        return twin

    def on(self, indices: Array) -> "Penalty":
        bounds = self.bounds and (self.bounds[0][indices], self.bounds[1][indices])
        return Penalty(self.l1[indices], self.l2[indices], bounds)

    @cached_property
    def table(self) -> Array:
        """A row (l1, l2, lower, upper) for each coordinate, for compiled code."""
        table = np.empty((len(self.l2), 4))
        table[:, 0], table[:, 1] = self.l1, self.l2
        table[:, 2], table[:, 3] = self.bounds or (-np.inf, np.inf)
        return table

    @cached_property
    def is_unpenalised(self) -> Array:
        return np.asarray((self.l2 if self.is_smooth else self.l1 + self.l2) == 0)

    @cached_property
    def n_unpenalised(self) -> int:
        return int(np.count_nonzero(self.is_unpenalised))

    @cached_property
    def is_free(self) -> Array:
        """Where nothing holds a coordinate back, in either direction."""
        if self.bounds is None:
            return self.is_unpenalised
        return np.asarray(self.is_unpenalised & np.isinf(self.bounds).all(axis=0))

    @cached_property
    def is_pure_l1(self) -> bool:
        return not (self.is_smooth or self.l2.any())

    def clip(self, theta: Array) -> Array:
        return theta.clip(*self.bounds) if self.bounds else theta

    def value_and_slopes(
        self, theta: Array, gradient: Array, n_threads: int | None
    ) -> tuple[float, Array]:
        """The slopes are the shortest subgradient of the penalty plus a loss with this gradient."""
        if self.is_smooth:
            slopes, squares = multiply_add(self.l2, theta, gradient, theta, n_threads)
            return squares / 2, slopes
        return value_and_slopes(self.l1, self.l2, self.bounds, theta, gradient)

    def rise(self, start: Array, end: Array, gradient: Array) -> float:
        """From start to end, of the penalty plus a loss that has this gradient all the way."""
        if self.is_smooth:
            return float(ddot(daxpy(self.l2 * (start + end), gradient.copy(), a=0.5), end - start))
        return linear_rise(self.table, start, end, gradient)

    def smooth_range(self, theta: Array, heading: Array) -> tuple[Array, Array]:
        """The ends of the stretch on which each term is smooth. At 0, `heading` gives the side."""
        side = np.where(theta, theta, heading) * (self.l1 > 0)
        lower, upper = self.bounds or (-np.inf, np.inf)
        return (
            np.maximum(lower, np.where(side > 0, 0, -np.inf)),
            np.minimum(upper, np.where(side < 0, 0, np.inf)),
        )

    def is_active(self, theta: Array) -> Array:
        """Where the penalty is smooth around theta."""
        is_active: Array = (theta != 0) | (self.l1 == 0)
        for bound in self.bounds or ():
            is_active &= theta != bound
        return is_active

    def gap(self, theta: Array, slopes: Array, loss: float, floor: Array | None = None) -> float:
        """The penalty's part of the duality gap, from the slopes at the dual point. `floor` is a
        curvature that each coordinate is taken to have at least."""
        return penalty_gap(self.l1, self.l2, theta, slopes, loss, floor)


def penalty_scales(rows: Rows, given: Regularisation) -> Array:
    """What `standardize` multiplies each coefficient by."""
    scales = deviations(rows)
    return scales if given.is_level is None else np.where(given.is_level, 1.0, scales)


def unit_penalty(rows: Rows, n_outputs: int, given: Regularisation) -> Penalty:
    """For a strength of 1, on all the parameters."""
    shape = n_outputs, rows.n_features + 1

    def laid_out(of_coef: Array | float, of_intercept: float) -> Array:
        parameters = np.empty(shape)
        parameters[:, :-1], parameters[:, -1] = of_coef, of_intercept
        return parameters.ravel()

    scales = penalty_scales(rows, given) if given.standardize else 1.0
    factors = scales / rows.weight_unit * (1.0 if given.factors is None else given.factors)
    l1 = laid_out(given.l1_ratio * factors, 0) if given.l1_ratio else np.zeros(shape).ravel()
    l2 = laid_out((1 - given.l1_ratio) * factors * scales, 0)
    lower = -np.inf if given.lower is None else given.lower
    upper = np.inf if given.upper is None else given.upper
    if np.isfinite(lower).any() or np.isfinite(upper).any():
        return Penalty(l1, l2, (laid_out(lower, -np.inf), laid_out(upper, np.inf)))
    return Penalty(l1, l2)
