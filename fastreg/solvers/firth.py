"""Firth's logistic regression: minimises loss - log det(X^T W X) / 2, with W the rows' curvature.

With leverages h, the penalty's gradient is X^T h (p - 1/2). Its Hessian would need third moments of
X, so X^T h p (1 - p) X stands in for it, and symmetric rank-one updates learn the rest.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, solve_triangular
from scipy.linalg.lapack import dpotrf
from scipy.special import expit

from fastreg.data.blas import serial_blas
from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.rows import Array, Rows, add_each
from fastreg.data.samples import Samples

from .schedule import LARGEST_FACTOR
from .settings import Fit, Model, Settings, goal_for
from .whitened import (
    Whitened,
    centred_rows,
    curved_grams,
    loss_and_gradient,
    projected,
    uncentred,
    whitened_grams,
)

# A step may change a score by its own size plus this, since the curvature changes as exp(score).
SCORE_REACH = 4.0
MAX_HALVINGS = 30
# A decrement below this share of the loss is not checked against the value, which may round more.
UNCHECKED_DECREMENT = 1e-11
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


class Minimum(NamedTuple):
    """`theta` and `value` are one Newton step beyond the last point that was evaluated."""

    theta: Array
    value: float
    multipliers: Array  # the value's slope in each constraint's target
    point: Point
    n_iter: int
    decrement: float


class PenalisedLoss:
    def __init__(self, rows: Rows, fit_intercept: bool) -> None:
        self.data = Centred(rows, fit_intercept, rows_saturate=True)
        check_not_tiny(rows, self.data.mean_square)
        self.whitened = Whitened(self.data)
        factor, self.unit = self.whitened.factor, rows.weight_unit
        lengths = np.abs(factor.triangle.diagonal()) * factor.scales[: factor.rank]
        self._log_volume = np.log(lengths).sum()  # what whitening took from the determinant

    def centred(self, theta: Array) -> Array:
        return np.asarray(self.whitened.basis @ theta)[None]

    def model(self, theta: Array) -> Model:
        """The one of least norm."""
        centre = self.data.centre
        return uncentred(
            self.whitened.factor.with_least_norm(self.centred(theta), len(centre)), centre
        )

    def at_model(self, model: Model) -> Point | None:
        return self.at(self.whitened.coordinates @ centred_rows(model, self.data)[0])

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
        if failed or not triangle.diagonal().min(initial=1) > 1e-100:
            return None
        if anchor and _is_linear(anchor, theta):
            penalty = anchor.penalty_gradient, anchor.penalty_hessian
        else:
            penalty = self._penalty_derivatives(rows, triangle)
        loss *= self.unit
        value = float(loss - np.log(triangle.diagonal()).sum() - self._log_volume)
        slope = self.unit * gradient[0] @ self.whitened.basis
        return Point(theta, loss, value, slope, information, *penalty, np.zeros_like(information))

    def _penalty_derivatives(self, rows: Array, triangle: Array) -> tuple[Array, Array]:
        basis, is_delicate, unit = self.whitened.basis, self.whitened.is_delicate, self.unit
        root = solve_triangular(triangle, basis.T, trans="T").T
        centre, data = self.data.centre, self.data.on(None)  # type: ignore[arg-type]

        def of_block(block: Samples) -> tuple[Array, Array]:
            scores, spread = (
                block.predict(*uncentred(rows, centre), "scores"),
                projected(block, centre, root),
            )
            leverage = np.einsum("ij,ij->i", spread, spread) * expit(scores) * expit(-scores) * unit
            if block.weight is not None:
                leverage *= block.weight
            halves = block.replacing(y=np.broadcast_to(0.5, len(scores)), weight=leverage)
            gradient = loss_and_gradient(data.on(halves), "logistic", rows)[1]
            if is_delicate:
                return gradient, whitened_grams(halves, "logistic", rows, centre, basis)
            return gradient, curved_grams(data.on(halves), "logistic", rows)

        (gradient,), (hessian,) = self.data.samples.reduce(
            of_block, add_each, len(basis), len(basis)
        )
        return gradient @ basis, hessian if is_delicate else basis.T @ hessian @ basis

    def minimise(
        self,
        point: Point,
        is_done: Callable[[Minimum], bool],
        constraints: Array | None = None,
        targets: Array | None = None,
        anchor: Point | None = None,
    ) -> Minimum:
        """Subject to constraints @ theta = targets, which the first point need not meet."""
        is_feasible, last_decrement, n_iter = constraints is None, np.inf, 0
        while True:
            step, multipliers, decrement = _newton_step(point, constraints, targets)
            minimum = Minimum(
                point.theta + step, point.value - decrement, multipliers, point, n_iter, decrement
            )
            is_fine = is_feasible and decrement < UNCHECKED_DECREMENT * (point.loss + 1)
            if is_feasible and (is_done(minimum) or (is_fine and decrement >= last_decrement)):
                return minimum
            length = 1.0 if is_fine else self._reach(point.theta, step)
            highest = point.value if is_feasible and not is_fine else np.inf
            for _ in range(MAX_HALVINGS):
                trial = self.at(point.theta + length * step, anchor)
                if trial and trial.value < highest:
                    break
                length /= 2
            else:
                return minimum._replace(
                    theta=point.theta,
                    value=point.value,
                    decrement=decrement if is_feasible else np.inf,
                )
            last_decrement = decrement if is_feasible else np.inf
            is_feasible |= length == 1
            point, n_iter = trial._replace(correction=_learned(point, trial)), n_iter + 1

    def _reach(self, theta: Array, step: Array) -> float:
        """The share of the step that keeps every score within reach."""
        rows, centre = self.data.samples, self.data.centre
        if step @ step < SCORE_REACH**2 * rows.total_weight / rows.n_samples:
            return 1.0  # whitened rows are no longer than 1 / sqrt(weight)
        model, change = (uncentred(self.centred(each), centre) for each in (theta, step))

        def largest(block: Samples) -> float:
            allowed = SCORE_REACH + np.abs(block.predict(*model, "scores"))
            return float((np.abs(block.predict(*change, "scores", False)) / allowed).max())

        return 1 / max(1.0, rows.reduce(largest, max, 2 + rows.n_features // 16))


def _is_linear(anchor: Point, theta: Array) -> bool:
    change = theta - anchor.theta
    bend = anchor.penalty_hessian @ change
    size = bend @ np.linalg.solve(anchor.information, bend)
    return bool(size < LINEAR_PENALTY**2 * (change @ anchor.information @ change))


def _newton_step(
    point: Point, constraints: Array | None, targets: Array | None
) -> tuple[Array, Array, float]:
    """The step, the constraints' multipliers, and the decrease that the step promises."""
    gradient = point.loss_gradient + point.penalty_gradient
    hessian = point.information + point.penalty_hessian
    try:
        factor = cho_factor(hessian + point.correction)
    except LinAlgError:  # the objective is not convex everywhere
        factor = cho_factor(hessian)
    step, multipliers, pull = -cho_solve(factor, gradient), np.zeros(0), 0.0
    if constraints is not None:
        responses = cho_solve(factor, constraints.T)
        lacking = targets - constraints @ point.theta
        multipliers = np.linalg.solve(constraints @ responses, lacking - constraints @ step)
        step += responses @ multipliers
        pull = multipliers @ lacking
    return step, multipliers, -float(gradient @ step + pull) / 2


def _learned(old: Point, new: Point) -> Array:
    """The correction that also explains the last change of the penalty's gradient."""
    step = new.theta - old.theta
    miss = new.penalty_gradient - old.penalty_gradient
    miss -= (new.penalty_hessian + old.penalty_hessian) @ step / 2 + old.correction @ step
    along = miss @ step
    # A correction larger than the Hessian itself comes from rounding, or from far away.
    hessian = new.information + new.penalty_hessian
    if not miss @ np.linalg.solve(hessian, miss) < 2 * abs(along):
        return old.correction / 2
    return np.asarray(old.correction + np.outer(miss, miss / along))


def fit_firth(rows: Rows, settings: Settings, start: Model | None = None) -> Fit:
    """For two classes. The settings' penalty is not used."""
    if rows.n_features >= LARGEST_FACTOR:
        raise ValueError(
            f"firth=True factorises a features x features matrix, so it takes fewer than "
            f"{LARGEST_FACTOR:,} features, but X has {rows.n_features:,}; use a finite C instead"
        )
    goal = goal_for(rows, 1, settings)

    def gap_of(minimum: Minimum) -> float:
        return 2 * max(minimum.decrement, 0.0) / minimum.point.loss

    def is_done(minimum: Minimum) -> bool:
        if settings.on_step:
            settings.on_step(minimum.n_iter, gap_of(minimum))
        return gap_of(minimum) <= goal.aim or minimum.n_iter >= goal.max_iter

    with serial_blas(rows, 1):
        objective = PenalisedLoss(rows, settings.fit_intercept)
        point = (start and objective.at_model(start)) or objective.first_point()
        minimum = objective.minimise(point, is_done)
        gap = gap_of(minimum)
        theta = minimum.theta if gap <= goal.tol else minimum.point.theta
        return Fit(*objective.model(theta), minimum.n_iter, gap, gap <= goal.tol)
