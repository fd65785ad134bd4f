"""Ridge fits at many strengths from one eigendecomposition."""

import numpy as np
import scipy.linalg

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.rows import Rows

from .factor import GRAM_ERROR
from .least_squares import first_guess
from .objective import check_loss
from .penalty import Strength
from .schedule import LARGEST_FACTOR
from .settings import VALUE_FLOOR, Fit, Settings, goal_for

# Sparse X with more features is quicker to iterate on.
SPARSE_FEATURES = 1000


def is_worth_a_spectrum(rows: Rows) -> bool:
    return rows.n_features < (SPARSE_FEATURES if rows.is_sparse else LARGEST_FACTOR)


class Spectrum:
    """Of the centred Gram matrix, in units that make the penalty the same on every column."""

    def __init__(self, rows: Rows, unit_l2: Strength, settings: Settings) -> None:
        data, self.goal = Centred(rows, settings.fit_intercept), goal_for(rows, 1, settings)
        data.use_float64()
        self.intercept, self.mean = first_guess(data), data.centre
        sums, gram = data.gradient_and_gram(
            "squared", np.zeros((1, rows.n_features)), self.intercept
        )
        check_sizes(gram.diagonal() / rows.total_weight)
        check_loss(sums.loss, "squared")
        hessian, slopes, self.first_loss = gram[:-1, :-1], sums.for_coef[0], sums.loss
        self.null_loss, self.roots = sums.loss, np.broadcast_to(np.sqrt(unit_l2), len(slopes))
        self.rounding = GRAM_ERROR[np.float64] * float((hessian.diagonal() / unit_l2).sum())
        if settings.fit_intercept:  # the centre is not the exact mean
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
