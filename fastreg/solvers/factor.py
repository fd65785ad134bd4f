"""A triangular factor of the least-squares Hessian that reveals which columns are collinear.

Columns are scaled to one size first, so that their units cannot change the rank.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrs, dpstrf

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.rows import Array
from fastreg.data.samples import Samples

from .penalty import Strength

# Squared pivots below these are beyond what a Gram matrix summed in that dtype resolves.
GRAM_PIVOT = {np.float32: 1e-3, np.float64: 1e-10}
GRAM_ERROR = {np.float32: 1e-6, np.float64: 1e-14}
# A combination of unit columns that is shorter than this is rounding error.
COLLINEAR = 1e-12
# The rounding of a column grows with its mean, which so counts for this share of its size.
MEAN_SHARE = 1e-3
# A column counts as at most this many times the size of its typical values.
OUTLIER_RATIO = 1e8


def cholesky_solve(triangle: Array, rows: Array, lower: bool = False) -> Array:
    """For each row. With a single one, LAPACK's solver takes twice as long as BLAS's."""
    if len(rows) > 1:
        return np.asarray(dpotrs(triangle, rows.T, lower)[0].T)
    halfway = dtrsv(triangle, rows[0], lower=lower, trans=not lower)
    return np.asarray(dtrsv(triangle, halfway, lower=lower, trans=lower)[None])


class Factor(NamedTuple):
    """Over the columns [X - centre, 1], or without the 1. With S = diag(scales),
    Hessian[order][:, order] = S triangle^T triangle S, and `triangle` has a row for each rank."""

    triangle: Array
    order: Array
    scales: Array
    error: float  # the share of a solve's result that may be wrong

    @property
    def rank(self) -> int:
        return len(self.triangle)

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether the independent columns alone are more than a Gram matrix resolves."""
        return bool((self.triangle.diagonal() ** 2 < GRAM_PIVOT[np.float64]).any())

    def solve(self, gradients: Array) -> Array:
        """One row each. Collinear columns stay at 0."""
        kept, scales = self.order[: self.rank], self.scales[: self.rank]
        steps = np.zeros(gradients.shape)
        if self.rank:
            scaled = gradients[:, kept] / scales
            steps[:, kept] = cholesky_solve(self.triangle[:, : self.rank], scaled) / scales
        return steps

    def null_space(self) -> Array:
        """A row for each collinear column: a change of the parameters that no score feels."""
        kept, dropped = np.hsplit(self.triangle, [self.rank])
        shares = scipy.linalg.solve_triangular(kept, dropped).T if self.rank else dropped.T
        # In the user's units, rounding error in a small column would outweigh the rest.
        shares[np.abs(shares) < min(self.error, 1e-6) / 10] = 0
        rows = np.empty((len(shares), len(self.order)))
        rows[:, self.order] = np.hstack((-shares, np.eye(len(shares)))) / self.scales
        rows *= self.scales[self.rank :, None]
        return rows

    def with_least_norm(self, rows: Array, n_features: int) -> Array:
        """The parameters with the same scores and the shortest coef."""
        if self.rank == len(self.order):
            return rows
        null = self.null_space()
        basis, triangle = np.linalg.qr(null[:, :n_features].T)
        amounts = scipy.linalg.solve_triangular(triangle, (rows[:, :n_features] @ basis).T)
        shortest: Array = rows - amounts.T @ null
        return shortest

    def condensed(self) -> Array:
        """Rows with the weighted Gram matrix of [X - centre, 1]; for a factor without penalty."""
        rows = np.empty(self.triangle.shape)
        rows[:, self.order] = self.triangle * self.scales / np.sqrt(2)
        return rows

    def singular_values(self, n_features: int) -> Array:
        """Of the exactly centred, weighted X."""
        X, ones = np.hsplit(self.condensed(), [n_features])
        if ones.size:
            X = X - ones @ (ones.T @ X) / (ones.T @ ones)
        values = np.zeros(n_features)
        rank = self.rank - ones.shape[1]
        values[:rank] = np.linalg.svd(X, compute_uv=False)[:rank] if rank else 0
        return values


def pivoted(
    hessian: Array,
    smallest_pivot: float = 0.0,
    scales: Array | float = 1.0,
    dtype: type[np.floating] = np.float64,
) -> Factor:
    """Cholesky's factor, less the directions whose scaled curvature is below `smallest_pivot`."""
    scales = np.full(len(hessian), scales)
    scaled = hessian / scales
    scaled /= scales[:, None]
    # Transposes keep the matrix in LAPACK's order, which spares it a copy here and in each solve.
    triangle, pivots, rank, _ = dpstrf(scaled.T, smallest_pivot, overwrite_a=True)
    squares = triangle.diagonal()[:rank] ** 2
    squares = squares[squares > smallest_pivot]  # LAPACK does not test the first
    error = GRAM_ERROR[dtype] / squares.min(initial=1)
    return Factor(np.tril(triangle[: len(squares)].T).T, pivots - 1, scales[pivots - 1], error)


def factorise(data: Centred, l2: Strength, gram: Array | None = None) -> Factor:
    """By Cholesky if the Gram matrix has the digits for it, and otherwise by QR."""
    n_features = data.samples.n_features
    size = n_features + data.fit_intercept
    if gram is None:
        gram = data.grams("squared", np.zeros((1, n_features)), np.zeros(1))[0][0]
    hessian = gram[:size, :size]
    squares = np.maximum(hessian.diagonal(), 0)
    if not np.isfinite(squares).all() and data.use_float64():
        return factorise(data, l2)
    check_sizes(squares / data.samples.total_weight)
    squares[:n_features] += l2
    hessian[np.diag_indices(size)] = squares
    squares[:n_features] += gram[-1, -1] * (MEAN_SHARE * data.centre) ** 2
    scales = np.sqrt(squares + (squares == 0))

    # Here every column has length 1, since it is the Gram matrix's own rounding that limits.
    lengths = np.sqrt(hessian.diagonal() + (hessian.diagonal() == 0))
    factor = pivoted(hessian, GRAM_PIVOT[data.dtype], lengths, data.dtype)
    kept = factor.order[: factor.rank]
    is_clear = (factor.triangle.diagonal() * lengths[kept] > COLLINEAR * scales[kept]).all()
    if factor.rank == size and is_clear:
        return factor
    if data.use_float64():
        return factorise(data, l2)
    # One row of huge values would make all columns look alike.
    typical = data.typical_scales * np.sqrt(gram[-1, -1])
    caps = np.where(data.typical_scales > 0, OUTLIER_RATIO * typical, np.inf)
    scales[:n_features] = np.minimum(scales[:n_features], caps)
    if is_clear and _is_null(data, factor.null_space(), scales, l2):
        return factor
    return _factorise_by_qr(data, l2, scales)


def _is_null(data: Centred, rows: Array, scales: Array, l2: Strength) -> bool:
    """Whether X itself confirms what its Gram matrix cannot tell from a near miss."""
    samples, n_features = data.samples, data.samples.n_features
    rows = rows / np.linalg.norm(rows * scales, axis=1, keepdims=True)
    coef = np.ascontiguousarray(rows[:, :n_features])
    intercept = rows[:, -1] if data.fit_intercept else np.zeros(len(rows))

    def against_zero(part: Samples) -> Samples:
        return part.replacing(y=np.broadcast_to(0.0, (part.n_samples, len(rows))), offset=None)

    sums = data.on(samples.mapped(against_zero)).gradient("squared", coef, intercept.copy())
    return bool(2 * sums.loss + np.vdot(l2 * coef, coef) < len(rows) * COLLINEAR**2)


def _triangle_of(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _factorise_by_qr(data: Centred, l2: Strength, scales: Array) -> Factor:
    """Block by block, so that X is never copied whole."""
    n_features, size, centre = data.samples.n_features, len(scales), data.centre

    def weighted(block: Samples) -> Array:
        rows = np.ones((block.n_samples, size))
        rows[:, :n_features] = block.dense() - centre
        rows *= np.sqrt(2.0 if block.weight is None else 2.0 * block.weight[:, None].astype(float))
        return _triangle_of(rows)

    def merged(first: Array, second: Array) -> Array:
        return _triangle_of(np.vstack((first, second)))

    penalty_rows = np.eye(n_features, size) * np.reshape(np.sqrt(l2), (-1, 1))
    triangle = merged(penalty_rows, data.samples.reduce(weighted, merged, size, 8 * size))
    triangle, order = scipy.linalg.qr(triangle / scales, mode="r", pivoting=True)
    sizes = np.abs(triangle.diagonal())
    rank = int(np.count_nonzero(sizes > COLLINEAR))
    error = GRAM_ERROR[np.float64] / sizes[rank - 1] if rank else 0.0
    return Factor(triangle[:rank], order, scales[order], error)
