"""Coordinates in which X's columns are orthonormal, without a copy of X.

There a Hessian is as well conditioned as its curvature, whatever the columns' units and
correlations, and collinear columns are gone.
"""

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.kernels._grams import softmax_hessian
from fastreg.problem.losses import Loss
from fastreg.problem.objective import Objective, objective_for
from fastreg.problem.penalty import Penalty

from .factor import GRAM_ERROR, Factor, factorise
from .panels import product, upper_inverse

# Up to this many multiply-adds, more digits cost nothing that a user would notice.
CHEAP_PRODUCTS = 1e8
# Where a Gram matrix would err by more, the rows are whitened before they are summed.
CHEAP_ERROR, TOLERATED_ERROR = 1e-12, 1e-8


def is_cheap(rows: Rows, n_grams: int = 1) -> bool:
    return n_grams * rows.n_samples * (rows.n_features + 1) ** 2 <= CHEAP_PRODUCTS


def unpenalised(data: Centred, loss: Loss) -> Objective:
    zeros = np.zeros(loss.n_outputs * (len(data.centre) + 1))
    return objective_for(data.in_float64(), loss, Penalty(zeros, zeros))


def roots_of(factor: Factor) -> tuple[Array, Array]:
    """R, with a row for each rank and R^T R = Hessian, and its right inverse."""
    rank, kept = factor.rank, factor.order[: factor.rank]
    inverse = np.zeros((len(factor.order), rank))
    inverse[kept] = upper_inverse(factor.triangle[:, :rank])
    inverse[kept] /= factor.scales[:rank, None]
    return np.sqrt(2) * factor.condensed(), inverse


def projected(block: Samples, centre: Array, basis: Array) -> Array:
    """[X - centre, 1] @ basis, or without the 1."""
    coef, intercept = basis[: len(centre)], basis[len(centre) :].sum(axis=0)
    return block.matrix.centred_product(centre, coef, intercept)


class Whitened:
    """`basis` takes whitened coordinates to centred ones, and `coordinates` back. In them the
    Hessian of the squared loss is the identity, on the objective's rows or on `reweighted`."""

    def __init__(self, objective: Objective, reweighted: Rows | None = None) -> None:
        self.objective, self.data = objective, objective.data
        self.factor = factorise(self.data.on(reweighted or objective.rows))
        self.coordinates, self.basis = roots_of(self.factor)
        pivots = np.abs(self.factor.triangle.diagonal())
        # Half of what whitening takes from the logarithm of a Hessian's determinant.
        self.log_volume = np.log(pivots * self.factor.scales[: len(pivots)]).sum()
        pivot = pivots.min(initial=1)
        error = GRAM_ERROR[np.float64] / pivot**2
        self.is_delicate = error > (CHEAP_ERROR if is_cheap(objective.rows) else TOLERATED_ERROR)
        self.error: float = error * pivot if self.is_delicate else error  # of `hessian`

    def hessian(self, theta: Array) -> Array:
        """The objective's, in whitened coordinates for each output."""
        objective, centre, basis = self.objective, self.data.centre, self.basis
        (size, rank), n_outputs, loss = basis.shape, objective.loss.n_outputs, objective.loss.name
        if not self.is_delicate:
            blocks = objective.hessian(theta).reshape(n_outputs, size, n_outputs, size)
            halfway = [product(basis.T, each.reshape(size, -1)) for each in blocks]
            whitened = product(np.reshape(halfway, (-1, size)), basis)
            return whitened.reshape(n_outputs * rank, n_outputs * rank)
        model, no_model = objective.model(theta), (np.zeros((n_outputs, rank)), np.zeros(n_outputs))

        def of_block(block: Samples) -> Array:
            """From a whitened copy, which squares no condition number."""
            scores = block.predict(*model, "scores")
            copy = block.replacing(X=projected(block, centre, basis), offset=scores)
            sums = copy.sum("pair_grams" if n_outputs > 1 else "gram", loss, *no_model)
            return sums.for_coef[:, :-1, :-1]

        grams: Array = objective.rows.reduce(of_block, np.add, size + n_outputs, size)
        return softmax_hessian(grams, n_outputs) if n_outputs > 1 else grams[0]
