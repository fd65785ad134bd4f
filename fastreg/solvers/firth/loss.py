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
from fastreg.problem.losses import LOGISTIC, SQUARED
from fastreg.problem.settings import Model

from ..factor import RESOLVED_PIVOT
from ..whitened import Whitened, projected, unpenalised

# Where the penalty has less than this share of the loss's curvature, it counts as linear. That
# moves a constrained minimum's value by about the square of this share.
LINEAR_PENALTY = 1e-3
# A step may change a score by its own size plus this, since the curvature changes as exp(score).
SCORE_REACH = 4.0
# The share of the loss that shorter coefficients may change by their rounding.
SAME_LOSS = 1e-8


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
        self.likelihood = unpenalised(Centred(rows, fit_intercept, rows_saturate=True), LOGISTIC)
        self.data, self.unit = self.likelihood.data, rows.weight_unit
        check_not_tiny(rows, self.data.mean_square)
        self.whitened = Whitened(self.likelihood)

    def theta(self, model: Model) -> Array:
        return np.asarray(self.whitened.coordinates @ self.likelihood.theta(model))

    def model(self, theta: Array) -> Model:
        """The one of least norm, unless its columns cancel so badly that its scores differ."""
        factor, centred = self.whitened.factor, self.whitened.basis @ theta
        if factor.rank < factor.size:
            shortest = factor.with_least_norm(centred[None], len(self.data.centre))[0]
            before, after = (self.likelihood.at(each).loss for each in (centred, shortest))
            centred = shortest if abs(after - before) <= SAME_LOSS * before else centred
        return self.likelihood.model(centred)

    def start_at(self, model: Model) -> tuple[Self, Point | None]:
        """A saturated outlier sets a scale that hides its column's curvature. Then the point
        belongs to another objective, whose coordinates whiten the information."""

        def weighted_by_curvature(block: Samples) -> Samples:
            return block.replacing(weight=block.row_curvatures("logistic", *model)[0])

        if point := self.at(self.theta(model)):
            return self, point
        rows = self.data.samples
        curved = Derived(rows, weighted_by_curvature, rows.total_weight)
        row_weight = rows.total_weight / rows.n_samples
        if curved.column_sums("curved_X").weight < RESOLVED_PIVOT[np.float64] * row_weight:
            return self, None  # every row is saturated
        other = copy(self)
        other.whitened = Whitened(self.likelihood, curved)
        if other.whitened.factor.rank == self.whitened.factor.rank:
            point = other.at(other.theta(model))
        return other if point else self, point

    def first_point(self) -> Point:
        """The least-squares fit of the labels, which also cancels what it can of the offset."""
        basis = self.whitened.basis
        gradient = unpenalised(self.data, SQUARED).at(np.zeros(len(basis))).gradient
        point = self.at(-gradient @ basis)
        if point is None:
            raise ValueError(
                "firth=True needs rows whose probabilities do not round to 0 or 1, but the offset "
                "is too large for that; rescale it"
            )
        return point

    def at(self, theta: Array, anchor: Point | None = None) -> Point | None:
        """None where the value is infinite. The penalty's derivatives, which cost the most, are
        taken from `anchor` if they have barely changed since."""
        plain = self.likelihood.at(self.whitened.basis @ theta)
        if not (loss := self.unit * plain.loss) < np.inf:
            return None
        information = self.unit * self.whitened.hessian(plain.theta)
        triangle, failed = dpotrf(information)
        least = max(RESOLVED_PIVOT[np.float64] * information.max(initial=0), 1e-200)
        if failed or not (triangle.diagonal() ** 2 > least).all():
            return None
        value = float(loss - np.log(triangle.diagonal()).sum() - self.whitened.log_volume)
        if anchor and _is_linear(anchor, theta, value - loss):
            penalty = anchor.penalty_gradient, anchor.penalty_hessian
        else:
            penalty = self._penalty_derivatives(plain.theta, triangle)
        slope = self.unit * plain.gradient @ self.whitened.basis
        return Point(theta, loss, value, slope, information, *penalty, np.zeros_like(information))

    def _penalty_derivatives(self, parameters: Array, triangle: Array) -> tuple[Array, Array]:
        basis, is_delicate, unit = self.whitened.basis, self.whitened.is_delicate, self.unit
        root = solve_triangular(triangle, basis.T, trans="T").T
        # `of_block` may travel to a worker, so it must not hold the rows.
        centre, data = self.data.centre, self.data.on(None)  # type: ignore[arg-type]
        model, laid_out = self.likelihood.model(parameters), self.likelihood.expand(parameters)

        def of_block(block: Samples) -> tuple[Array, Array]:
            spread, scores = projected(block, centre, root), block.predict(*model, "scores")
            variance = expit(scores) * expit(-scores)
            leverage = unit * variance * np.einsum("ij,ij->i", spread, spread)
            leverage *= 1 if block.weight is None else block.weight
            gradient = leverage * np.tanh(scores / 2) @ spread / 2
            if is_delicate:
                return gradient, (spread.T * (leverage * variance)) @ spread
            weighted = data.on(block.replacing(weight=leverage))
            return gradient, weighted.grams("logistic", laid_out[:, :-1], laid_out[:, -1])[0][0]

        size, back = len(basis), triangle if is_delicate else basis
        gradient, hessian = self.data.samples.reduce(of_block, add_each, size, size)
        return gradient @ triangle, back.T @ hessian[: len(back), : len(back)] @ back


def _is_linear(anchor: Point, theta: Array, penalty: float) -> bool:
    """The stand-in is far too flat where rows are saturated, so the value must agree too."""
    change = theta - anchor.theta
    allowed = LINEAR_PENALTY * (change @ anchor.information @ change)
    miss = penalty - (anchor.value - anchor.loss) - anchor.penalty_gradient @ change
    drift = anchor.penalty_hessian @ change
    size = drift @ np.linalg.solve(anchor.information, drift)
    return bool(size < LINEAR_PENALTY * allowed and 2 * abs(miss) < allowed)
