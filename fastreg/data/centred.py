"""Rows whose columns are centred, without a copy of X.

The centre need not be the exact mean. It changes the route to the optimum, and only the intercept
has to be put back. It is subtracted as X is read where that is needed for the digits, and
otherwise from the sums.
"""

from collections.abc import Sequence
from copy import copy
from typing import Self

import numpy as np

from .caching import cached_property
from .columns import LARGEST_SQUARES, moments, resistant_centre, typical_scales
from .derived import picked
from .rows import Array, Rows, Sums
from .samples import Samples
from .shared_passes import sum_for_members

# Centring after a product, not before, multiplies its rounding error by mean / spread.
TOLERATED_MEANS = {np.float32: 4.0, np.float64: 1000.0}
# Smaller problems cost too little for float32, or for centring afterwards, to save anything.
SMALL_VALUES = 1 << 16
# A squared mean below this share of the variance hardly changes the Hessian's diagonal.
NEGLIGIBLE_MEAN = 0.2
TYPICAL_ROWS, COUNTED_ROWS = 64, 512
FIRST_ORDER = {"gradient", "hessian_product", "dual_step", "anchored_dual_step"}
FIRST_ORDER |= {"gradient_of_residuals", "gradient_by_output"}


class Centred:
    """Sums over the rows of [X - centre, 1], in float32 where X is and that is safe."""

    def __init__(self, samples: Rows, fit_intercept: bool, rows_saturate: bool = False) -> None:
        """Where `rows_saturate`, as in a logistic loss, outliers must not set the centre."""
        self.samples, self.fit_intercept = samples, fit_intercept
        self.scale = 1.0  # of the sums, so that those of a subsample stand for all rows
        self.kept_grams: dict[type, tuple[Array, Array]] | None = None
        mean, self.variance, shift = moments(samples)
        self.mean_square = self.variance + mean * mean
        self.dtype: type[np.floating] = np.float64
        self.centre = mean if fit_intercept else np.zeros(samples.n_features)
        if fit_intercept and rows_saturate:
            self.centre = resistant_centre(samples, mean, self.variance)
        # What is subtracted on reading, for second derivatives and for the gradient.
        shift = shift if fit_intercept else None
        self._read = self._read_curved = shift if samples.storage.skips_zeros else self.centre
        if samples.n_values > SMALL_VALUES:
            self._choose_arithmetic(mean)
        if shift is not None and (full := samples.storage.full_columns) is not None:
            shift[full] = self.centre[full]
        if self._read is not None and samples.shared_centres is not None:
            self._share_centre(self._read, samples.shared_centres)

    def _share_centre(self, own: Array, others: list[Array]) -> None:
        """Passes can be made together only if they subtract the same, and a near centre serves."""
        for other in others:
            if other.shape == own.shape and ((other - own) ** 2 <= self.variance).all():
                if self.samples.storage.full_columns is not None or np.array_equal(other, own):
                    self._read = other.astype(self.dtype).astype(float)  # as the passes round it
                return
        others.append(own)

    def _choose_arithmetic(self, mean: Array) -> None:
        def is_large(dtype: type[np.floating]) -> Array:
            return np.asarray(mean**2 > TOLERATED_MEANS[dtype] ** 2 * self.variance)

        full = self.samples.storage.full_columns
        if self.samples.is_float32:
            sizes, loses_digits = self.mean_square[self.mean_square > 0], is_large(np.float32)
            if self.fit_intercept and full is not None:
                loses_digits[full] = False
            in_range = (np.abs(np.log(sizes)) < np.log(LARGEST_SQUARES[np.float32])).all()
            if in_range and not loses_digits.any():
                self.dtype = np.float32
                self.centre[:] = self.centre.astype(np.float32)
        if full is not None and not (self.fit_intercept and is_large(self.dtype).any()):
            self._read = None

    def on(self, samples: Rows) -> Self:
        """For other labels or weights on the same X."""
        twin = copy(self)
        twin.samples, twin.kept_grams = samples, None
        return twin

    def keeping_grams(self, samples: Rows | None = None) -> Self:
        """For least squares, whose one Hessian is then summed once. Any `samples` are the same
        rows with other targets."""
        twin = self.on(samples or self.samples)
        twin.kept_grams = {} if self.kept_grams is None else self.kept_grams
        return twin

    def subsampled(self, subsampling: int) -> Self:
        twin = self.on(self.samples.subsampled(subsampling))
        twin.scale *= self.samples.total_weight / twin.samples.total_weight
        twin.kept_grams = self.kept_grams if twin.samples is self.samples else None
        return twin

    def narrowed(self, columns: Array, n_copied: int | None, samples: Rows | None = None) -> Self:
        """On some columns: see `picked`. Or on `samples`, which hold just those."""
        twin = self.on(samples or picked(self.samples, columns, n_copied))
        for name in vars(self).keys() & vars(type(self)).keys():  # the cached properties
            del vars(twin)[name]
        twin.variance, twin.mean_square = self.variance[columns], self.mean_square[columns]
        twin.centre = self.centre[columns]
        twin._read, twin._read_curved = (
            twin.centre if read is self.centre else None if read is None else read[columns]
            for read in (self._read, self._read_curved)
        )
        return twin

    def in_float64(self) -> Self:
        if self.dtype is np.float64:
            return self
        twin = copy(self)
        twin.dtype = np.float64
        return twin

    @property
    def total_weight(self) -> float:
        return self.scale * self.samples.total_weight

    @property
    def squares(self) -> Array:
        """Each column's mean square about its centre, in the rows looked at."""
        return self.variance if self.fit_intercept else self.mean_square

    @property
    def shifts(self) -> Array:
        """What second derivatives subtract from stored values as they read them."""
        return np.zeros(len(self.centre)) if self._read_curved is None else self._read_curved

    @cached_property
    def cancellation(self) -> float:
        """How many times the rounding of a Gram matrix grows where it is centred afterwards."""
        if not self.fit_intercept or self._read_curved is self.centre:
            return 1.0
        ratios = (self.centre - self.shifts) ** 2 / np.where(self.variance, self.variance, np.inf)
        return 1 + float(ratios.max(initial=0))

    @property
    def saw_all_rows(self) -> bool:
        return self.samples.storage.skips_zeros

    @cached_property
    def typical_scales(self) -> Array:
        return typical_scales(self.samples, TYPICAL_ROWS, self.fit_intercept)

    @cached_property
    def spreads(self) -> Array:
        """Each column's size about its centre; 1 where the rows looked at show none."""
        return np.where(self.squares, np.sqrt(self.squares), 1)

    @cached_property
    def value_shares(self) -> Array:
        """Roughly each column's share of X's stored values."""
        counts = np.ones(len(self.centre))
        if self.samples.storage.skips_zeros:
            counts = self.samples.spread_rows(COUNTED_ROWS).matrix.value_counts()
        return np.asarray(counts / max(counts.sum(), 1))

    @cached_property
    def value_sizes(self) -> Array:
        """Roughly how large each column's values are where they are not 0."""
        if not self.samples.storage.skips_zeros:
            return self.spreads
        counts = np.maximum(self.value_shares * self.samples.n_values, 1)
        by_count = np.sqrt(self.mean_square * self.samples.n_samples / counts)
        return np.asarray(np.minimum(by_count, self.sizes_by_mean))

    @property
    def sizes_by_mean(self) -> Array:
        """The same, which is exact for a column whose values are 0 or one other number."""
        return np.asarray(self.mean_square / (np.sqrt(self.mean_square - self.variance) + 1e-300))

    def _as_read(
        self, summand: str, coef: Array, intercept: Array
    ) -> tuple[Array, Array, Array | None, Array | None]:
        """The model and the centre for a pass, and the part of the centre that its sums hold."""
        read = self._read if summand in FIRST_ORDER else self._read_curved
        rest = None
        if self.fit_intercept and read is not self.centre:
            rest = self.centre if read is None else self.centre - read
        if self.dtype is np.float32:
            coef, read = coef.astype(np.float32), None if read is None else read.astype(np.float32)
        if rest is not None:
            intercept = intercept - coef @ rest
        return coef, intercept, read, rest

    def _sum(
        self, summand: str, loss: str, coef: Array, intercept: Array
    ) -> tuple[Sums, Array | None]:
        """Return sums that stand for all rows, and the part of the centre that they still hold."""
        coef, intercept, read, rest = self._as_read(summand, coef, intercept)
        sums = self.samples.sum(summand, loss, coef, intercept, read)
        if self.dtype is np.float64 and self.scale == 1:
            return sums, rest
        scale = np.float64(self.scale)  # which also widens float32
        for_coef, for_intercept = scale * sums.for_coef, scale * sums.for_intercept
        return Sums(self.scale * sums.loss, sums.weight, for_coef, for_intercept), rest

    def gradient(self, loss: str, coef: Array, intercept: Array, summand: str = "gradient") -> Sums:
        """Or another of the `FIRST_ORDER` sums."""
        sums, rest = self._sum(summand, loss, coef, intercept)
        is_finite = summand == "gradient_by_output" or sums.loss < np.inf
        if rest is not None and is_finite and sums.for_intercept.any():
            for row, total in zip(sums.for_coef, sums.for_intercept, strict=True):
                row -= total * rest
        return sums

    def for_models(
        self, members: Sequence[Samples], summand: str, loss: str, parameters: Array
    ) -> tuple[Array, Array]:
        """`gradient` for these rows under each member's labels and weights, at its parameters.
        Return the losses and the flat sums, which are NaN if the pass met trouble."""
        coef, intercept, read, rest = self._as_read(
            summand, parameters[..., :-1], parameters[..., -1]
        )
        if not (found := sum_for_members(members, summand, loss, coef, intercept, read)):
            return np.full(len(members), np.nan), np.full(parameters[:, 0].shape, np.nan)
        sums = np.concatenate([found[2], found[3][..., None]], axis=-1, dtype=np.float64)
        if rest is not None:
            sums[..., :-1] -= sums[..., -1:] * rest
        units = np.array([each.weight_unit for each in members]) / self.samples.weight_unit
        return units * found[0], units[:, None] * sums.reshape(len(members), -1)

    def total_curvatures(self, loss: str, coef: Array, intercept: Array) -> Array:
        return self._sum("curved_X", loss, coef, intercept)[0].for_intercept

    def hessian_diagonal(self, loss: str, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """For coef, and for the intercepts."""
        (_, _, squares, totals), rest = self._sum("curved_squares", loss, coef, intercept)
        if rest is not None:
            firsts = totals[:, None] * rest
            if (rest * rest > NEGLIGIBLE_MEAN * self.variance).any():  # or it is worth no pass
                firsts = self._sum("curved_X", loss, coef, intercept)[0].for_coef
            else:
                squares = np.maximum(squares, 2 * firsts * rest, out=squares)
            squares += rest * (totals[:, None] * rest - 2 * firsts)
        return np.maximum(squares, 0, out=squares), totals

    def grams(
        self, loss: str, coef: Array, intercept: Array, by_pairs: bool = False
    ) -> tuple[Array, Array]:
        """Gram matrices weighted by curvature, and each output's total curvature."""
        if self.kept_grams and (kept := self.kept_grams.get(self.dtype)):
            return kept[0].copy(), kept[1]
        summand = "pair_grams" if by_pairs else "gram"
        (_, _, grams, totals), rest = self._sum(summand, loss, coef, intercept)
        centre_grams(grams, rest)
        if self.kept_grams is not None:
            self.kept_grams[self.dtype] = grams.copy(), totals
        return grams, totals

    def squares_gram(self) -> Array:
        """The Hessian of the squared error, which no model changes."""
        grams, _ = self.grams("squared", np.zeros((1, len(self.centre))), np.zeros(1))
        return np.asarray(grams[0])

    def gradient_and_gram(self, loss: str, coef: Array, intercept: Array) -> tuple[Sums, Array]:
        """In one pass, for one output and in float64."""
        sums, rest = self._sum("gram_and_gradient", loss, coef, intercept)
        grams, for_coef = sums.for_coef[:, :-1], sums.for_coef[:, -1, :-1]
        centre_grams(grams, rest)
        if rest is not None:
            for_coef -= sums.for_intercept * rest
        return sums._replace(for_coef=for_coef), grams[0]


def centre_grams(grams: Array, rest: Array | None) -> None:
    if rest is not None:
        grams[:, :-1] -= rest[:, None] * grams[:, -1:]
        grams[:, :, :-1] -= grams[:, :, -1:] * rest
