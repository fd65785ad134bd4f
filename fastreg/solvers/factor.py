"""Cholesky factors of a Hessian: plain ones, and ones that reveal which columns are collinear.

Columns are scaled to one size first, so that their units cannot change the rank. A Gram matrix
squares the condition number, so what it leaves in doubt is measured against X itself, as in the
corrected semi-normal equations. That has the accuracy of QR, for a pass or a few.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs, dtrtrs

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.rows import Array
from fastreg.problem.losses import SQUARED
from fastreg.problem.objective import Objective, objective_for
from fastreg.problem.penalty import Penalty

from .panels import pivoted_cholesky

# The rounding error of a Gram matrix summed in that dtype, as a share of its diagonal.
GRAM_ERROR = {np.float32: 1e-7, np.float64: 1e-14}
# Added to the diagonal, so that a factor exists whatever that error has done.
JITTER = {dtype: 10 * error for dtype, error in GRAM_ERROR.items()}
# A squared pivot below this share of its diagonal has too few digits for a solve to be trusted.
# A lower one would spare float32 some passes in float64, and cost more refinements.
RESOLVED_PIVOT = {np.float32: 1e-4, np.float64: 1e-10}
# That pivot tolerates SPARE_ROUNDING times the usual error of a Gram matrix. Where centring makes
# the error larger still, the pivot grows with it, by MOST_GROWTH at most.
SPARE_ROUNDING, MOST_GROWTH = 30, 1e3
# Pivots are usually larger than the least eigenvalue, which so counts this many times its size.
EIGENVALUE_PIVOT = 30
# A combination of unit columns that is shorter than this is rounding error.
COLLINEAR = 1e-12
# The rounding of a column grows with its mean, which so counts for this share of its size.
MEAN_SHARE = 1e-3
# A column counts as at most this many times the size of its typical values.
OUTLIER_RATIO = 1e8
MAX_REFINEMENTS = 5


def resolved_pivot(data: Centred) -> float:
    growth = min(max(data.cancellation / SPARE_ROUNDING, 1), MOST_GROWTH)
    return RESOLVED_PIVOT[data.dtype] * growth


def cholesky_solve(triangle: Array, rows: Array, lower: bool = False) -> Array:
    """For each row. With a single one, LAPACK's solver takes twice as long as BLAS's."""
    if len(rows) > 1:
        return np.asarray(dpotrs(triangle, rows.T, lower)[0].T)
    halfway = dtrsv(triangle, rows[0], lower=lower, trans=not lower)
    return np.asarray(dtrsv(triangle, halfway, lower=lower, trans=lower)[None])


def solve_upper(triangle: Array, columns: Array, transposed: bool = False) -> Array:
    """LAPACK itself: SciPy's checks cost more than a small solve. Either side may be empty."""
    return np.asarray(dtrtrs(triangle, columns, 0, transposed)[0]) if columns.size else columns


@lru_cache(maxsize=8)
def _patternless(size: int) -> Array:
    return np.asarray(np.sin(np.arange(size) ** 2 + 1.0))


class Cholesky:
    """Called on rows, it solves for each."""

    def __init__(self, lower: Array) -> None:
        self.lower = lower

    def __call__(self, rows: Array) -> Array:
        return cholesky_solve(self.lower, rows, lower=True)

    def inverse(self) -> Array:
        lower = np.tril(dpotri(self.lower, lower=True)[0])
        return np.asarray(lower + np.tril(lower, -1).T)


def cholesky(hessian: Array, jitter: float) -> tuple[Cholesky, float]:
    """The factor, and the least squared pivot as a share of its diagonal, which must be
    positive. The factor overwrites the matrix."""
    on_diagonal, first_jitter = hessian.diagonal().copy(), jitter
    while jitter < 1e6:
        on_diagonal *= 1 + jitter
        np.fill_diagonal(hessian, on_diagonal)
        factor, failed = dpotrf(hessian.T, 1, 0, 1)
        if not failed and (pivot := float((factor.diagonal() ** 2 / on_diagonal).min())) > 0:
            solve = Cholesky(factor)
            # Several moderate pivots can hide one flat direction, which inverse iteration shows.
            probe = np.sqrt(on_diagonal) * _patternless(len(hessian))
            flattest = solve(probe[None])[0]
            least = float(flattest @ probe / (flattest * flattest @ on_diagonal))
            # Jitter that had to be raised is all that the least pivots are made of.
            return solve, min(pivot, EIGENVALUE_PIVOT * least) * (jitter == first_jitter)
        jitter, untouched = 100 * jitter, np.tril(hessian, -1)
        hessian = untouched + untouched.T
    return Cholesky(np.diag(np.sqrt(on_diagonal))), 0.0


class Factor(NamedTuple):
    """Over the columns [X - centre, 1], or without the 1. With S = diag(scales),
    Hessian[order][:, order] = S triangle^T triangle S, and `triangle` has a row for each rank."""

    triangle: Array
    order: Array
    scales: Array
    error: float  # the share of a solve's result that may be wrong
    dtype: type[np.floating] = np.float64  # of the sums that it is made of

    @property
    def rank(self) -> int:
        return len(self.triangle)

    @property
    def size(self) -> int:
        return len(self.order)

    def solve(self, gradients: Array) -> Array:
        """One row each. Collinear columns stay at 0."""
        kept, scales = self.order[: self.rank], self.scales[: self.rank]
        steps = np.zeros(gradients.shape)
        if self.rank:
            scaled = gradients.take(kept, axis=1) / scales
            steps[:, : self.rank] = cholesky_solve(self.triangle[:, : self.rank], scaled) / scales
        return steps.take(self.order.argsort(), axis=1)

    def null_space(self, is_cleaned: bool = True) -> Array:
        """A row for each collinear column: a change of the parameters that no score feels."""
        shares = solve_upper(self.triangle[:, : self.rank], self.triangle[:, self.rank :]).T.copy()
        # In the user's units, rounding error in a small column would outweigh the rest.
        shares[np.abs(shares) < is_cleaned * min(self.error, 1e-6) / 10] = 0
        rows = np.empty((len(shares), len(self.order)))
        rows[:, self.order] = np.hstack((-shares, np.eye(len(shares)))) / self.scales
        rows *= self.scales[self.rank :, None]
        return rows

    def with_least_norm(self, rows: Array, n_features: int) -> Array:
        return rows if self.rank == self.size else shortest(rows, self.null_space, n_features)

    def condensed(self) -> Array:
        """Rows with the weighted Gram matrix of [X - centre, 1]; for a factor without penalty."""
        rows = np.empty(self.triangle.shape)
        rows[:, self.order] = self.triangle * self.scales / np.sqrt(2)
        return rows

    def singular_values(self, n_features: int) -> Array:
        """Of the exactly centred, weighted X."""
        rows = self.condensed()
        X, ones = rows[:, :n_features], rows[:, n_features:]
        if ones.size:
            X = X - ones @ (ones.T @ X) / (ones.T @ ones)
        values = np.zeros(n_features)
        rank = self.rank - ones.shape[1]
        values[:rank] = np.linalg.svd(X, compute_uv=False)[:rank] if rank else 0
        return values


def shortest(rows: Array, null_space: Callable[[bool], Array], n_features: int) -> Array:
    """The parameters with the same scores and the shortest coef."""
    basis, triangle = np.linalg.qr(null_space(True)[:, :n_features].T)
    amounts = solve_upper(triangle, (rows[:, :n_features] @ basis).T)
    # Errors in two columns that are nearly alike cancel, unless only one is cleaned away.
    return np.asarray(rows - amounts.T @ null_space(False))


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
    triangle, pivots, rank = pivoted_cholesky(scaled, smallest_pivot)
    squares = triangle.diagonal()[:rank] ** 2
    squares = squares[squares > smallest_pivot]  # LAPACK does not test the first
    error = GRAM_ERROR[dtype] / squares.min(initial=1)
    return Factor(
        np.tril(triangle[: len(squares)].T).T, pivots - 1, scales[pivots - 1], error, dtype
    )


def revealing(
    objective: Objective,
    columns: Array,
    hessian: Array,
    product: Callable[[Array], Array],
    squares: Array | None = None,
    curvature_share: float = 1.0,
) -> Factor:
    """Of a Hessian on coordinates in those `columns`. `product` multiplies by it, through X.
    A Schur complement has the rounding of the diagonal that it came from, `squares`.
    The columns' own rounding reaches the Hessian times the rows' `curvature_share`."""
    data = objective.data
    squares = np.maximum(hessian.diagonal() if squares is None else squares, 0)
    weight = 2 * data.total_weight * curvature_share
    means = np.append(MEAN_SHARE * data.centre, 0)[columns]
    sizes = np.sqrt(squares + weight * means**2)
    # It is the Gram matrix's own rounding that limits, unless a column is nearly all mean.
    least_pivot = resolved_pivot(data)
    lengths = np.sqrt(np.maximum(squares, sizes**2 * COLLINEAR**2 / least_pivot))
    factor = pivoted(hessian, least_pivot, lengths + (lengths == 0), data.dtype)
    if factor.rank == np.count_nonzero(sizes) or data.dtype is not np.float64:
        return factor
    # One row of huge values would make all columns look alike.
    caps = OUTLIER_RATIO * np.sqrt(weight) * np.append(data.typical_scales, 0)[columns]
    sizes = np.where(caps, np.minimum(sizes, caps), sizes)
    for _ in range(MAX_REFINEMENTS):
        factor, is_settled = _refined(factor, product, sizes)
        if is_settled:
            break
    return factor


def _refined(
    factor: Factor, product: Callable[[Array], Array], sizes: Array
) -> tuple[Factor, bool]:
    """Measure the directions that look null, and factorise their Schur complement."""
    triangle, order, scales, error, _ = factor
    rank = factor.rank
    directions = factor.null_space(is_cleaned=False) / scales[rank:, None]
    products = product(directions)
    kept, shares = triangle[:, :rank], triangle[:, rank:]
    residuals = (products[:, order[:rank]] / scales[:rank]).T
    overlap = solve_upper(kept, residuals, transposed=True)
    squares = directions @ products.T
    schur = (squares + squares.T) / 2 - overlap.T @ overlap
    # Each direction is measured against the rounding of the columns that it is made of, and the
    # short ones must wait for a round in which no longer one drowns them.
    roundings = np.linalg.norm(directions * sizes, axis=1) + 1e-100
    longest = np.sqrt((squares.diagonal() / roundings**2).max(initial=0))
    rest = pivoted(schur, max(COLLINEAR**2, COLLINEAR * longest / 10), roundings)
    later = np.concatenate((np.arange(rank), rank + rest.order))
    triangle = np.zeros((rank + rest.rank, len(order)), order="F")  # or each solve would copy it
    triangle[:rank, :rank], triangle[:rank, rank:] = kept, (shares + overlap)[:, rest.order]
    triangle[rank:, rank:] = rest.triangle * rest.scales
    least = np.abs(rest.triangle.diagonal()).min(initial=1)
    error = max(error, GRAM_ERROR[np.float64] / least)
    is_settled = rest.rank == len(schur) or longest <= 10 * COLLINEAR
    return Factor(triangle, order[later], scales[later], error), is_settled


def squares_hessian(data: Centred, l2: Array | float) -> tuple[Objective, Callable[[Array], Array]]:
    """Least squares with the strengths `l2` on X's columns, and its Hessian's product."""
    strengths = np.zeros(len(data.centre) + 1)
    strengths[:-1] = l2
    objective = objective_for(data, SQUARED, Penalty(np.zeros(len(strengths)), strengths))
    product = objective.hessian_product(np.zeros(objective.size))
    return objective, lambda rows: product(rows) + objective.penalty.l2 * rows


def factorise(data: Centred, l2: Array | float = 0.0, gram: Array | None = None) -> Factor:
    """Of the least-squares Hessian, with the strengths `l2` on X's columns."""
    n_features = len(data.centre)
    size = n_features + data.fit_intercept
    gram = data.squares_gram() if gram is None else gram
    hessian = gram[:size, :size]
    if data.dtype is np.float64:
        check_sizes(hessian.diagonal() / data.total_weight, data.samples)
    elif not np.isfinite(hessian.diagonal()).all():
        return factorise(data.in_float64(), l2)
    objective, product = squares_hessian(data, l2)
    gram.reshape(-1)[: -1 : n_features + 2] += l2
    factor = revealing(objective, np.arange(size), hessian, product)
    is_final = factor.rank == size or data.dtype is np.float64
    return factor if is_final else factorise(data.in_float64(), l2)
