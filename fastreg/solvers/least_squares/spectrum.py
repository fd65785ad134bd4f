"""Ridge fits at many strengths from one eigendecomposition."""

import numpy as np
import scipy.linalg

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.costs import LARGEST_FACTOR
from fastreg.problem.losses import check_loss
from fastreg.problem.settings import VALUE_FLOOR, Fit

from ..descents import Problem
from ..factor import GRAM_ERROR
from .direct import first_guess

# An eigendecomposition costs about as much as this many Cholesky factors.
FEWEST_STRENGTHS = 8
# X with more features is quicker to iterate on, unless it has a value in every cell.
FEW_FEATURES = 1000


def is_worth_a_spectrum(problem: Problem, n_strengths: int) -> bool:
    rows = problem.rows
    is_narrow = rows.n_features < (FEW_FEATURES if rows.density < 1 else LARGEST_FACTOR)
    return n_strengths >= FEWEST_STRENGTHS and is_narrow and not problem.has_free_columns


class Spectrum:
    """Of the centred Gram matrix, in units that make the penalty the same on every column."""

    def __init__(self, problem: Problem, data: Centred) -> None:
        rows, data, self.goal = problem.rows, data.in_float64(), problem.goal
        unit_l2 = problem.unit.l2[:-1]
        self.intercept, self.mean = first_guess(problem), data.centre
        sums, gram = data.gradient_and_gram(
            "squared", np.zeros((1, rows.n_features)), self.intercept
        )
        check_sizes(gram.diagonal() / rows.total_weight)
        check_loss(sums.loss, problem.loss)
        hessian, slopes, self.first_loss = gram[:-1, :-1], sums.for_coef[0], sums.loss
        self.null_loss, self.roots = sums.loss, np.sqrt(unit_l2)
        self.rounding = GRAM_ERROR[np.float64] * float((hessian.diagonal() / unit_l2).sum())
        if problem.fit_intercept:  # the centre is not the exact mean
            rest, shift = gram[-1, :-1] / gram[-1, -1], sums.for_intercept[0]
            hessian, slopes = hessian - np.outer(gram[-1, :-1], rest), slopes - shift * rest
            self.intercept, self.mean = self.intercept - shift / gram[-1, -1], data.centre + rest
            self.null_loss -= shift**2 / gram[-1, -1] / 2
        scaled = hessian / self.roots / self.roots[:, None]
        self.values, self.vectors = scipy.linalg.eigh(scaled, driver="evd", overwrite_a=True)
        self.slopes = (slopes / self.roots) @ self.vectors

    def fit(self, strength: float) -> Fit | None:
        """None if rounding would show, as it does under a weak penalty in unlike units."""
        curvatures = np.maximum(self.values, 0) + strength
        if not curvatures[0] > self.rounding:
            return None
        steps = -self.slopes / curvatures
        value = self.null_loss + self.slopes @ steps / 2
        error = self.first_loss * (self.rounding / curvatures[0]) ** 2
        if not (value > VALUE_FLOOR * self.first_loss and error <= self.goal.aim * value):
            return None
        coef = (self.vectors @ steps / self.roots)[None]
        return Fit(coef, self.intercept - coef @ self.mean, 1, float(error / value), True)
