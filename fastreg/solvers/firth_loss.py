"""Firth's objective: loss - log det(X^T W X) / 2, with W the rows' curvature.

With leverages h, the penalty's gradient is X^T h (p - 1/2). Its Hessian would need third moments of
X, so X^T h p (1 - p) X stands in for it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpotrf
from scipy.special import expit

from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.derived import Derived
from fastreg.data.rows import Array, Rows, add_each
from fastreg.data.samples import Samples

from .settings import Model
from .whitened import (
    Whitened,
    centred_rows,
    curved_grams,
    loss_and_gradient,
    projected,
    uncentred,
    whitened_grams,
)

# Information with a pivot below this share of its largest entry has lost too many digits.
SINGULAR_SHARE = 1e-9
# Where the penalty bends by less than this share of what the loss does, it counts as linear. That
# moves a constrained minimum's value by about the square of this share.
LINEAR_PENALTY = 1e-3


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
        self.data = Centred(rows, fit_intercept, rows_saturate=True)
        check_not_tiny(rows, self.data.mean_square)
        self.whitened, self.unit = Whitened(self.data), rows.weight_unit

    def centred(self, theta: Array) -> Array:
        return np.asarray(self.whitened.basis @ theta)[None]

    def model(self, theta: Array) -> Model:
        """The one of least norm."""
        centre = self.data.centre
        return uncentred(
            self.whitened.factor.with_least_norm(self.centred(theta), len(centre)), centre
        )

    def start_at(self, model: Model) -> Point | None:
        """A saturated outlier sets a scale that hides its column's curvature. Then the coordinates
        change to ones that whiten the information, which makes earlier points void."""

        def weighted_by_curvature(block: Samples) -> Samples:
            return block.replacing(weight=_curvature(block, model))

        plain, rows = self.whitened, self.data.samples
        centred = centred_rows(model, self.data)[0]
        if point := self.at(plain.coordinates @ centred):
            return point
        curved = Derived(rows, weighted_by_curvature, rows.total_weight)
        if (
            curved.column_sums("curved_X").weight
            < SINGULAR_SHARE * rows.total_weight / rows.n_samples
        ):
            return None  # every row is saturated
        self.whitened = Whitened(self.data.on(curved))
        self.whitened.data = self.data
        if self.whitened.factor.rank == plain.factor.rank:
            point = self.at(self.whitened.coordinates @ centred)
        if point is None:
            self.whitened = plain
        return point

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
        rows = self.centred(theta)
        loss, gradient = loss_and_gradient(self.data, "logistic", rows)
        if not loss < np.inf:
            return None
        information = self.unit * self.whitened.grams("logistic", rows)[0]
        triangle, failed = dpotrf(information)
        least = max(SINGULAR_SHARE * information.max(initial=0), 1e-200)
        if failed or not (triangle.diagonal() ** 2 > least).all():
            return None
        if anchor and _is_linear(anchor, theta):
            penalty = anchor.penalty_gradient, anchor.penalty_hessian
        else:
            penalty = self._penalty_derivatives(rows, triangle)
        loss *= self.unit
        value = float(loss - np.log(triangle.diagonal()).sum() - self.whitened.log_volume)
        slope = self.unit * gradient[0] @ self.whitened.basis
        return Point(theta, loss, value, slope, information, *penalty, np.zeros_like(information))

    def _penalty_derivatives(self, rows: Array, triangle: Array) -> tuple[Array, Array]:
        basis, is_delicate, unit = self.whitened.basis, self.whitened.is_delicate, self.unit
        root = solve_triangular(triangle, basis.T, trans="T").T
        centre, data = self.data.centre, self.data.on(None)  # type: ignore[arg-type]
        model = uncentred(rows, centre)

        def of_block(block: Samples) -> tuple[Array, Array]:
            spread = projected(block, centre, root)
            leverage = unit * _curvature(block, model) * np.einsum("ij,ij->i", spread, spread)
            halves = block.replacing(y=np.broadcast_to(0.5, block.n_samples), weight=leverage)
            gradient = loss_and_gradient(data.on(halves), "logistic", rows)[1]
            if is_delicate:
                return gradient, whitened_grams(halves, "logistic", rows, centre, basis)
            return gradient, curved_grams(data.on(halves), "logistic", rows)

        (gradient,), (hessian,) = self.data.samples.reduce(
            of_block, add_each, len(basis), len(basis)
        )
        return gradient @ basis, hessian if is_delicate else basis.T @ hessian @ basis


def _curvature(block: Samples, model: Model) -> Array:
    scores = block.predict(*model, "scores")
    return np.asarray(
        expit(scores) * expit(-scores) * (1 if block.weight is None else block.weight)
    )


def _is_linear(anchor: Point, theta: Array) -> bool:
    change = theta - anchor.theta
    bend = anchor.penalty_hessian @ change
    size = bend @ np.linalg.solve(anchor.information, bend)
    return bool(size < LINEAR_PENALTY**2 * (change @ anchor.information @ change))
