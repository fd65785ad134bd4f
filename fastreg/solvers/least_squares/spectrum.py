"""Ridge fits at many strengths from one eigendecomposition."""

import numpy as np
import scipy.linalg

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.costs import LARGEST_FACTOR
from fastreg.problem.losses import check_loss
from fastreg.problem.settings import VALUE_FLOOR, Fit, Strength

from ..descents import Problem
from ..factor import GRAM_ERROR
from ..panels import product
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
        unit_l2 = problem.unit.l2[: rows.n_features]
        self.intercept, self.mean = first_guess(problem), data.centre
        zeros = np.zeros((rows.n_targets, rows.n_features))
        if rows.n_targets == 1:
            sums, gram = data.gradient_and_gram("squared", zeros, self.intercept)
        else:
            sums = data.gradient("squared", zeros, self.intercept, "gradient_by_output")
            gram = data.squares_gram()
        check_sizes(gram.diagonal() / rows.total_weight)
        check_loss(np.sum(sums.loss), problem.loss)
        hessian, slopes, self.first_loss = gram[:-1, :-1], sums.for_coef, np.ravel(sums.loss)
        self.null_loss, self.roots = self.first_loss, np.sqrt(unit_l2)
        self.rounding = GRAM_ERROR[np.float64] * float((hessian.diagonal() / unit_l2).sum())
        if problem.fit_intercept:  # the centre is not the exact mean
            rest, shift = gram[-1, :-1] / gram[-1, -1], sums.for_intercept
            hessian = hessian - np.outer(gram[-1, :-1], rest)
            slopes = slopes - np.outer(shift, rest)
            self.intercept, self.mean = self.intercept - shift / gram[-1, -1], data.centre + rest
            self.null_loss = self.first_loss - shift**2 / gram[-1, -1] / 2
        scaled = hessian / self.roots / self.roots[:, None]
        values, self.vectors = scipy.linalg.eigh(scaled, driver="evd", overwrite_a=True)
        self.values, self.slopes = np.maximum(values, 0), product(slopes / self.roots, self.vectors)

    def fit(self, strength: Strength) -> Fit | None:
        """None if rounding would show, as it does under a weak penalty in unlike units."""
        curvatures = np.add.outer(strength, self.values)
        steps = -self.slopes / curvatures
        values = self.null_loss + np.vecdot(self.slopes, steps) / 2
        errors = self.first_loss * (self.rounding / curvatures[..., 0]) ** 2
        is_resolved = (values >= VALUE_FLOOR * self.first_loss) & (errors <= self.goal.aim * values)
        if not (is_resolved & (curvatures[..., 0] > self.rounding)).all():
            return None
        coef = product(steps, self.vectors.T) / self.roots
        gap = float((errors / np.maximum(values, self.goal.floor)).max())
        return Fit(coef, self.intercept - coef @ self.mean, 1, gap, True)
