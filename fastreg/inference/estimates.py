"""What tests and predictions need of a fit: its parameters, their covariance in factors, and the
directions that the data leaves open.

A combination of the parameters is estimable if it is orthogonal to every flat direction.
"""

from typing import NamedTuple

import numpy as np

from ..data.rows import Array
from ..solvers.factor import RESOLVED_PIVOT, pivoted

# A row that leaves the span of the training rows by less than this share of a typical row's
# terms does so only by rounding.
ESTIMABLE_SHARE = 1e-6


class Estimates(NamedTuple):
    """Arrays have an axis for the free outputs, and then one for the columns [X - centre, 1], whose
    last entry is 0 without an intercept. The covariance is root @ meat @ root.T."""

    parameters: Array  # uncentred, and finite: along flat directions they are arbitrary
    centre: Array
    root: Array  # with a last axis for the rank
    meat: Array | None  # None for the identity
    flat: Array  # with a last axis for the directions
    spreads: Array  # of the columns
    is_fitted_exactly: Array  # uncentred

    @property
    def tolerances(self) -> Array:
        """For each output and flat direction, the product with a row that still counts as 0."""
        return np.asarray(ESTIMABLE_SHARE * self.spreads @ np.abs(self.flat))

    def uncentred(self, centred: Array) -> Array:
        """For `root` or `flat`."""
        moved = centred.copy()
        moved[:, -1] -= self.centre @ centred[:, :-1]
        return moved


def from_table(coef: Array, covariance: Array, is_lacking: Array) -> Estimates:
    """For a summary that kept only those. Each term is a column, whether or not an intercept."""
    n_free, n_terms = np.atleast_2d(coef).shape
    is_known, size = ~is_lacking.ravel(), coef.size
    known = np.nan_to_num(covariance[np.ix_(is_known, is_known)])
    scales = np.sqrt(known.diagonal())
    factor = pivoted(known, RESOLVED_PIVOT[np.float64] ** 1.5, np.where(scales, scales, 1))
    root = np.zeros((size, factor.rank))
    root[is_known] = np.sqrt(2) * factor.condensed().T

    def laid_out(array: Array) -> Array:
        array = array.reshape(n_free, n_terms, *array.shape[1:])
        return np.concatenate((array, np.zeros_like(array[:, :1])), axis=1)

    return Estimates(
        laid_out(np.nan_to_num(coef.ravel())),
        np.zeros(n_terms),
        laid_out(root),
        None,
        laid_out(np.zeros((size, 0))),
        np.ones(n_terms + 1),
        laid_out(~is_known),
    )
