"""Coordinates in which X's columns are orthonormal, without a copy of X.

There a Hessian is as well conditioned as its curvature, whatever the columns' units and
correlations, and collinear columns are gone.
"""

import numpy as np
import scipy.linalg

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.problem.layout import curved_grams, uncentred

from .factor import GRAM_ERROR, Factor, factorise

# Up to this many multiply-adds, more digits cost nothing that a user would notice.
CHEAP_PRODUCTS = 1e8
# Where a Gram matrix would err by more, the rows are whitened before they are summed.
CHEAP_ERROR, TOLERATED_ERROR = 1e-12, 1e-8


def is_cheap(rows: Rows, n_grams: int = 1) -> bool:
    return n_grams * rows.n_samples * (rows.n_features + 1) ** 2 <= CHEAP_PRODUCTS


def roots_of(factor: Factor) -> tuple[Array, Array]:
    """R, with a row for each rank and R^T R = Hessian, and its right inverse."""
    rank, kept = factor.rank, factor.order[: factor.rank]
    inverse = np.zeros((len(factor.order), rank))
    inverse[kept] = scipy.linalg.solve_triangular(factor.triangle[:, :rank], np.eye(rank))
    inverse[kept] /= factor.scales[:rank, None]
    return np.sqrt(2) * factor.condensed(), inverse


def projected(block: Samples, centre: Array, basis: Array) -> Array:
    """[X - centre, 1] @ basis, or without the 1."""
    coef, intercept = basis[: len(centre)], basis[len(centre) :].sum(axis=0)
    return block.matrix.centred_product(centre, coef, intercept)


class Whitened:
    """`basis` takes whitened coordinates to centred ones, and `coordinates` back. In them the
    Hessian of the squared loss is the identity."""

    def __init__(self, data: Centred) -> None:
        data = data.in_float64()
        self.data, self.factor = data, factorise(data, 0.0)
        self.coordinates, self.basis = roots_of(self.factor)
        pivots = np.abs(self.factor.triangle.diagonal())
        # Half of what whitening takes from the logarithm of a Hessian's determinant.
        self.log_volume = np.log(pivots * self.factor.scales[: len(pivots)]).sum()
        pivot = pivots.min(initial=1)
        error = GRAM_ERROR[np.float64] / pivot**2
        self.is_delicate = error > (CHEAP_ERROR if is_cheap(data.samples) else TOLERATED_ERROR)
        self.error: float = error * pivot if self.is_delicate else error  # of `grams`

    def grams(self, loss: str, parameters: Array, rows: Rows | None = None) -> Array:
        """`curved_grams`, in whitened coordinates. Other `rows` must have the same X."""
        data = self.data.on(rows or self.data.samples)
        centre, basis = data.centre, self.basis
        if not self.is_delicate:
            return np.asarray(basis.T @ curved_grams(data, loss, parameters) @ basis)

        def of_block(block: Samples) -> Array:
            return whitened_grams(block, loss, parameters, centre, basis)

        return data.samples.reduce(of_block, np.add, len(basis) + len(parameters), len(basis))


def whitened_grams(
    block: Samples, loss: str, parameters: Array, centre: Array, basis: Array
) -> Array:
    """From a whitened copy of the block, which squares no condition number."""
    scores, n_outputs = block.predict(*uncentred(parameters, centre), "scores"), len(parameters)
    copy = block.replacing(X=projected(block, centre, basis), offset=scores)
    no_model = np.zeros((n_outputs, copy.n_features)), np.zeros(n_outputs)
    sums = copy.sum("pair_grams" if n_outputs > 1 else "gram", loss, *no_model)
    return sums.for_coef[:, :-1, :-1]
