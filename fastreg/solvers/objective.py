"""The function that a solver minimises: summed loss plus the L2 penalty, on centred columns."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import daxpy, ddot

from fastreg.data.centred import Centred
from fastreg.data.rows import Array

from .factor import Factor
from .penalty import Strength, is_absent, is_on_all


class Point(NamedTuple):
    """`theta` is coef, flattened, and then the intercepts. The gradient has the same form."""

    theta: Array
    value: float
    gradient: Array


def check_loss(value: float, loss: str) -> None:
    if not value < np.inf:
        what = (
            "squared error overflows: y or X"
            if loss == "squared"
            else "loss overflows: X or the offset"
        )
        raise ValueError(f"the {what} is too large; rescale it")


class Objective:
    def __init__(
        self, data: Centred, loss: str, n_outputs: int, l2: Strength, thinning: int = 1
    ) -> None:
        self.data, self.loss, self.n_outputs, self.l2 = data, loss, n_outputs, l2
        self.is_penalised, self.thinning = is_on_all(l2), thinning
        self.keeps_to_span = False
        self.n_features = data.samples.n_features
        self.n_coef = n_outputs * self.n_features
        self.size = self.n_coef + n_outputs

    def split(self, theta: Array) -> tuple[Array, Array]:
        return theta[: self.n_coef].reshape(self.n_outputs, self.n_features), theta[self.n_coef :]

    def uncentred(self, theta: Array) -> tuple[Array, Array]:
        """coef, and the intercepts that give the same scores on X itself."""
        coef, intercept = self.split(theta)
        return coef, intercept - coef @ self.data.centre

    def centred(self, coef: Array, intercept: Array) -> Array:
        intercept = (intercept + coef @ self.data.centre) * self.data.fit_intercept
        return np.concatenate((coef.ravel(), intercept))

    def with_least_norm(self, theta: Array, factor: Factor) -> Array:
        rows, size = self.as_rows(theta), len(factor.order)
        rows[:, :size] = factor.with_least_norm(rows[:, :size], self.n_features)
        return self.from_rows(rows)

    def as_rows(self, theta: Array) -> Array:
        """One row for each output, with its intercept last."""
        return np.column_stack(self.split(theta))

    @staticmethod
    def from_rows(rows: Array) -> Array:
        return np.concatenate((rows[:, :-1].ravel(), rows[:, -1]))

    def at(self, theta: Array) -> Point:
        """The value is infinite where the scores overflow."""
        coef, intercept = self.split(theta)
        value, _, for_coef, for_intercept = self.data.gradient(
            self.loss, coef, intercept, self.thinning
        )
        if value == np.inf and self.data.use_float64():
            return self.at(theta)
        if not self.data.fit_intercept:
            for_intercept[:] = 0
        gradient = np.concatenate((for_coef.ravel(), for_intercept))
        if not is_absent(self.l2):
            # One strength for all needs no temporary, whose fresh pages can cost half a pass.
            l2, pull = (
                (self.l2, theta) if isinstance(self.l2, float) else (1.0, (self.l2 * coef).ravel())
            )
            value += l2 / 2 * ddot(pull, theta, self.n_coef)
            daxpy(pull, gradient, self.n_coef, l2)
        return Point(theta, value, gradient)

    def gap_bound(self, point: Point) -> float:
        """What the penalty's convexity alone proves of the gap in coef."""
        if not self.is_penalised:
            return np.inf
        if isinstance(self.l2, float):
            return float(ddot(point.gradient, point.gradient, self.n_coef) / (2 * self.l2))
        return float((self.split(point.gradient)[0] ** 2 / self.l2).sum() / 2)
