"""Firth's objective: loss - log det(X^T W X) / 2, with W the rows' curvature.

With leverages h, the penalty's gradient is X^T h (p - 1/2). Its Hessian would need third moments of
X, so X^T h p (1 - p) X stands in for it.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf
from scipy.special import expit

from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.derived import Derived
from fastreg.data.rows import Array, Rows, add_each
from fastreg.data.samples import Samples
from fastreg.problem.layout import centred, curved_grams, loss_and_gradient, uncentred
from fastreg.problem.settings import Model

from ..whitened import Whitened, projected, whitened_grams

# Information with a pivot below this share of its largest entry has lost too many digits.
SINGULAR_SHARE = 1e-9
# Where the penalty bends by less than this share of what the loss does, it counts as linear. That
# moves a constrained minimum's value by about the square of this share.
LINEAR_PENALTY = 1e-3
# A step may change a score by its own size plus this, since the curvature changes as exp(score).
SCORE_REACH = 4.0


class Point(NamedTuple):
    """In whitened coordinates, and the caller's weights."""

    theta: Array
    loss: float
    value: float
    loss_gradient: Array
    information: Array
    penalty_gradient: Array
    penalty_hessian: Array  # the stand-in
    correction: Array  # what the steps so far have added to it


class PenalisedLoss:
    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.data = Centred(rows, fit_intercept, rows_saturate=True).in_float64()
        check_not_tiny(rows, self.data.mean_square)
        self.whitened, self.unit = Whitened(self.data), rows.weight_unit

    def parameters(self, theta: Array) -> Array:
        """The centred ones."""
        return np.asarray(self.whitened.basis @ theta)[None]

    def theta(self, model: Model) -> Array:
        return np.asarray(self.whitened.coordinates @ centred(model, self.data)[0])

    def model(self, theta: Array) -> Model:
        """The one of least norm."""
        centre = self.data.centre
        shortest = self.whitened.factor.with_least_norm(self.parameters(theta), len(centre))
        return uncentred(shortest, centre)

    def start_at(self, model: Model) -> tuple[Self, Point | None]:
        """A saturated outlier sets a scale that hides its column's curvature. Then the point
        belongs to another objective, whose coordinates whiten the information."""

        def weighted_by_curvature(block: Samples) -> Samples:
            return block.replacing(weight=_curvature(block, model))

        if point := self.at(self.theta(model)):
            return self, point
        rows = self.data.samples
        curved = Derived(rows, weighted_by_curvature, rows.total_weight)
        row_weight = rows.total_weight / rows.n_samples
        if curved.column_sums("curved_X").weight < SINGULAR_SHARE * row_weight:
            return self, None  # every row is saturated
        other = copy(self)
        other.whitened = Whitened(self.data.on(curved))
        other.whitened.data = self.data
        if other.whitened.factor.rank == self.whitened.factor.rank:
            point = other.at(other.theta(model))
        return other if point else self, point

    def first_point(self) -> Point:
        """The least-squares fit of the labels, which also cancels what it can of the offset."""
        basis = self.whitened.basis
        _, gradient = loss_and_gradient(self.data, "squared", np.zeros((1, len(basis))))
        point = self.at(-gradient[0] @ basis)
        if point is None:
            raise ValueError(
                "firth=True needs rows whose probabilities do not round to 0 or 1, but the offset "
                "is too large for that; rescale it"
            )
        return point

    def at(self, theta: Array, anchor: Point | None = None) -> Point | None:
        """None where the value is infinite. The penalty's derivatives, which cost the most, are
        taken from `anchor` if they have barely changed since."""
        parameters = self.parameters(theta)
        loss, gradient = loss_and_gradient(self.data, "logistic", parameters)
        if not loss < np.inf:
            return None
        information = self.unit * self.whitened.grams("logistic", parameters)[0]
        triangle, failed = dpotrf(information)
        least = max(SINGULAR_SHARE * information.max(initial=0), 1e-200)
        if failed or not (triangle.diagonal() ** 2 > least).all():
            return None
        loss *= self.unit
        value = float(loss - np.log(triangle.diagonal()).sum() - self.whitened.log_volume)
        if anchor and _is_linear(anchor, theta, value - loss):
            penalty = anchor.penalty_gradient, anchor.penalty_hessian
        else:
            penalty = self._penalty_derivatives(parameters, triangle)
        slope = self.unit * gradient[0] @ self.whitened.basis
        return Point(theta, loss, value, slope, information, *penalty, np.zeros_like(information))

    def _penalty_derivatives(self, parameters: Array, triangle: Array) -> tuple[Array, Array]:
        basis, is_delicate, unit = self.whitened.basis, self.whitened.is_delicate, self.unit
        root = solve_triangular(triangle, basis.T, trans="T").T
        # `of_block` may travel to a worker, so it must not hold the rows.
        centre, data = self.data.centre, self.data.on(None)  # type: ignore[arg-type]
        model = uncentred(parameters, centre)

        def of_block(block: Samples) -> tuple[Array, Array]:
            spread = projected(block, centre, root)
            leverage = unit * _curvature(block, model) * np.einsum("ij,ij->i", spread, spread)
            halves = block.replacing(y=np.broadcast_to(0.5, block.n_samples), weight=leverage)
            gradient = loss_and_gradient(data.on(halves), "logistic", parameters)[1]
            if is_delicate:
                return gradient, whitened_grams(halves, "logistic", parameters, centre, basis)
            return gradient, curved_grams(data.on(halves), "logistic", parameters)

        (gradient,), (hessian,) = self.data.samples.reduce(
            of_block, add_each, len(basis), len(basis)
        )
        return gradient @ basis, hessian if is_delicate else basis.T @ hessian @ basis


def _curvature(block: Samples, model: Model) -> Array:
    scores, weight = block.predict(*model, "scores"), 1 if block.weight is None else block.weight
    return np.asarray(expit(scores) * expit(-scores) * weight)


def _is_linear(anchor: Point, theta: Array, penalty: float) -> bool:
    """The stand-in is far too flat where rows are saturated, so the value must agree too."""
    change = theta - anchor.theta
    allowed = LINEAR_PENALTY * (change @ anchor.information @ change)
    miss = penalty - (anchor.value - anchor.loss) - anchor.penalty_gradient @ change
    bend = anchor.penalty_hessian @ change
    size = bend @ np.linalg.solve(anchor.information, bend)
    return bool(size < LINEAR_PENALTY * allowed and 2 * abs(miss) < allowed)
