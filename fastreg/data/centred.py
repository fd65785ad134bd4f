"""Samples whose columns are centred, without a copy of X.

The centre need not be the exact mean. It changes the route to the optimum, and only the intercept
has to be put back.
"""

from copy import copy
from typing import Self

import numpy as np
import scipy.sparse

from .samples import Array, Samples, Sums

MOMENT_ROWS = 4096
# Centring after a product, not before, loses this many times the rounding error in mean / spread.
TOLERATED_MEANS = {np.float32: 4.0, np.float64: 1000.0}
SPARSE_TOLERATED_MEAN = 100.0  # lower, since its Gram matrix is centred afterwards too
# Columns of a size beyond these have squares that the dtype cannot sum.
LARGEST_SQUARES = {np.float32: 1e20, np.float64: 1e290}
# Smaller problems cost too little for float32, or for centring afterwards, to save anything.
SMALL_VALUES = 1 << 16


class Centred:
    """Sums over the rows of [X - centre, 1], in float32 where X is and that is safe."""

    def __init__(self, samples: Samples, fit_intercept: bool) -> None:
        self.samples, self.fit_intercept = samples, fit_intercept
        self.shift: Array | float = 0.0  # taken off X itself, where sparse X needs it
        mean, self.variance = _moments(samples)
        if fit_intercept and samples.is_sparse:
            is_offset = mean**2 > SPARSE_TOLERATED_MEAN**2 * self.variance
            if is_offset.any():
                self.samples, self.shift = _shift_columns(samples, is_offset)
                mean, self.variance = _moments(self.samples)
        self.centre = mean if fit_intercept else np.zeros(samples.n_features)
        self.mean_square = self.variance + mean * mean
        self.dtype: type[np.floating] = np.float64
        self.centres_on_load = fit_intercept and not samples.is_sparse
        self._centre_as_read: Array | None = self.centre
        if samples.n_values > SMALL_VALUES:
            self._choose_arithmetic(mean)

    def _choose_arithmetic(self, mean: Array) -> None:
        def has_large_means(dtype: type[np.floating]) -> bool:
            return bool((mean**2 > TOLERATED_MEANS[dtype] ** 2 * self.variance).any())

        sizes = self.mean_square[self.mean_square > 0]
        if (
            self.samples.dtype.kind == "f"
            and self.samples.dtype.itemsize <= 4
            and (np.abs(np.log(sizes)) < np.log(LARGEST_SQUARES[np.float32])).all()
            and (self.centres_on_load or not has_large_means(np.float32))
        ):
            self.dtype = np.float32
            self._centre_as_read = self.centre.astype(np.float32)
            self.centre = self._centre_as_read.astype(np.float64)
        self.centres_on_load = self.centres_on_load and has_large_means(self.dtype)

    def on(self, samples: Samples) -> Self:
        """For other targets on the same X."""
        twin = copy(self)
        twin.samples = samples
        return twin

    def use_float64(self) -> bool:
        """Switch to float64 arithmetic; False if it is in use already."""
        was_float32 = self.dtype is np.float32
        self.dtype, self._centre_as_read = np.float64, self.centre
        return was_float32

    def user_intercept(self, coef: Array, intercept: Array) -> Array:
        """The intercept that gives the same scores on the caller's X."""
        result: Array = intercept - coef @ (self.centre + self.shift)
        return result

    def _sum(
        self, summand: str, loss: str, coef: Array, intercept: Array, thinning: int, on_load: bool
    ) -> Sums:
        """A thinned sum is scaled up to stand for all rows."""
        if self.dtype is np.float32:
            coef = coef.astype(np.float32)
        if not on_load:
            intercept = intercept - coef @ self.centre
        centre = self._centre_as_read if on_load else None
        sums = self.samples.sum(summand, loss, coef, intercept, centre, thinning)
        if self.dtype is np.float64 and thinning == 1:
            return sums
        factor = np.float64(self.samples.total_weight / sums.weight if sums.weight else 0)
        factor = factor if thinning > 1 else np.float64(1)
        return Sums(
            float(factor) * sums.loss,
            sums.weight,
            factor * sums.for_coef,
            factor * sums.for_intercept,
        )

    def gradient(self, loss: str, coef: Array, intercept: Array, thinning: int = 1) -> Sums:
        sums = self._sum("gradient", loss, coef, intercept, thinning, self.centres_on_load)
        if self.fit_intercept and not self.centres_on_load and sums.loss < np.inf:
            for row, total in zip(sums.for_coef, sums.for_intercept, strict=True):
                row -= total * self.centre
        return sums

    def hessian_diagonal(self, loss: str, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """For coef, and for the intercepts."""
        is_dense = not self.samples.is_sparse
        _, _, squares, totals = self._sum("curved_squares", loss, coef, intercept, 1, is_dense)
        if self.fit_intercept and not is_dense:
            firsts = self._sum("curved_X", loss, coef, intercept, 1, False).for_coef
            squares += self.centre * (totals[:, None] * self.centre - 2 * firsts)
        return np.maximum(squares, 0, out=squares), totals

    def grams(
        self, loss: str, coef: Array, intercept: Array, thinning: int = 1, by_pairs: bool = False
    ) -> tuple[Array, Array]:
        """Gram matrices weighted by curvature, and each output's total curvature."""
        is_dense, summand = not self.samples.is_sparse, "pair_grams" if by_pairs else "gram"
        _, _, grams, totals = self._sum(summand, loss, coef, intercept, thinning, is_dense)
        if self.fit_intercept and not is_dense:
            grams[:, :-1] -= self.centre[:, None] * grams[:, -1:]
            grams[:, :, :-1] -= grams[:, :, -1:] * self.centre
        return grams, totals


def _moments(samples: Samples) -> tuple[Array, Array]:
    """Each column's mean and variance: of some rows, unless X is sparse."""
    origin, thinning = None, 1
    if not samples.is_sparse:  # about one of its values, a constant column gives exactly 0
        origin = samples.matrix[samples.first_weighted_row].astype(np.float64)
        thinning = samples.thinning_for(MOMENT_ROWS)
    no_model = np.zeros((1, samples.n_features)), np.zeros(1)
    firsts = samples.sum("curved_X", "squared", *no_model, origin, thinning)
    if firsts.weight * thinning < samples.total_weight / 8:
        thinning = 1
        firsts = samples.sum("curved_X", "squared", *no_model, origin)
    squares = samples.sum("curved_squares", "squared", *no_model, origin, thinning).for_coef[0]
    total = firsts.for_intercept[0]
    mean, variance = firsts.for_coef[0] / total, squares / total
    check_sizes(variance)
    variance -= mean * mean
    if origin is not None:
        mean += origin
        check_sizes(mean * mean)
    return mean, np.maximum(variance, 0, out=variance)


def check_not_tiny(samples: Samples, mean_squares: Array) -> None:
    """Without a penalty a column counts however small it is, so its squares must not underflow."""
    suspects = np.flatnonzero(mean_squares < 1 / LARGEST_SQUARES[np.float64])
    if len(suspects):
        sizes = abs(samples.spread_rows(MOMENT_ROWS).matrix[:, suspects]).sum(axis=0)
        for column in suspects[(sizes > 0) & (sizes < 1e-140)]:
            raise ValueError(
                f"column {column} of X is too small: its squares underflow; rescale it"
            )


def check_sizes(mean_squares: Array) -> None:
    if not mean_squares.max(initial=0) < LARGEST_SQUARES[np.float64]:
        column = np.argmin(mean_squares < LARGEST_SQUARES[np.float64])
        raise ValueError(f"column {column} of X is too large: its squares overflow; rescale it")


def _shift_columns(samples: Samples, chosen: Array) -> tuple[Samples, Array]:
    """Subtract one of their values from sparse columns that are full and nearly constant."""
    row = samples.first_weighted_row
    shift = samples.matrix[row : row + 1].toarray()[0].astype(np.float64) * chosen
    ones = scipy.sparse.csr_array(np.ones((samples.n_samples, 1)))
    return samples.replacing(X=samples.matrix - ones @ scipy.sparse.csr_array(shift[None])), shift
