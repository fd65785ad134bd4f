"""The location and size of X's columns."""

import numpy as np

from fastreg.inputs.messages import ColumnError, column_title

from .rows import Array, Rows

MOMENT_ROWS = 4096
# Wide X has too few rows to subsample by runs, so single rows are taken.
MOMENT_CELLS, FEWEST_MOMENT_ROWS = 1 << 20, 64
# A sparse column whose mean is this many times its spread is shifted as it is read.
SPARSE_TOLERATED_MEAN = 100.0
# Columns of a size beyond these, or their inverses, have squares that the dtype cannot sum.
LARGEST_SQUARES = {np.float32: 1e20, np.float64: 1e290}
SCALE_CELLS = 1 << 17
# A value is near the mean if their squared distance is this share of the variance.
NEAR_SHARE = 0.05
FEW_ROWS, MANY_COLUMNS = 4, 1000


def moments(samples: Rows, of_all_rows: bool = False) -> tuple[Array, Array, Array | None]:
    """Each column's mean and variance, by default of some rows unless X is sparse, and the origin
    that they were summed about. About one of its own values, a constant column gives 0."""
    if not samples.storage.skips_zeros:
        origin = samples.row().x
        some = samples.subsampled(1 if of_all_rows else samples.subsampling_for(MOMENT_ROWS))
        if not of_all_rows and some is samples and samples.n_values > 4 * MOMENT_CELLS:
            some = samples.spread_rows(max(MOMENT_CELLS // samples.n_features, FEWEST_MOMENT_ROWS))
        return (*_moments_about(some, origin), origin)
    if of_all_rows:  # the squares of duplicates do not add up, which only a rough answer can bear
        samples.merge_duplicates()
    is_known, known = np.zeros(samples.n_features, bool), None
    if (full := samples.storage.full_columns) is not None:
        is_known[full] = True
        known = samples.row().x * is_known
    mean, variance = _moments_about(samples, known)
    is_offset = mean**2 > SPARSE_TOLERATED_MEAN**2 * variance
    if not (is_offset & ~is_known).any():
        return mean, variance, known
    # Only stored values are shifted, which is right if the column has one in every row.
    origin = samples.row().x * (is_offset | is_known)
    shifted_mean, shifted_variance = _moments_about(samples, origin)
    is_full = np.abs(shifted_mean - mean) <= 1e-12 * np.abs(mean)
    if not is_full.all() and samples.merge_duplicates():
        return moments(samples)
    return (
        np.where(is_full, shifted_mean, mean),
        np.where(is_full, shifted_variance, variance),
        origin * is_full,
    )


def _moments_about(samples: Rows, origin: Array | None) -> tuple[Array, Array]:
    _, _, firsts, totals = samples.column_sums("curved_X", origin)
    mean = firsts[0] / totals[0]
    variance = samples.column_sums("curved_squares", origin).for_coef[0] / totals[0]
    with np.errstate(over="ignore"):  # the check reports it
        check_sizes(variance if origin is None else variance + origin * origin, samples)
    variance -= mean * mean
    if origin is not None:
        mean += origin
    return mean, np.maximum(variance, 0, out=variance)


def resistant_centre(samples: Rows, mean: Array, variance: Array) -> Array:
    """The mean, or an actual value if that is near it, which it is when a few rows make the
    variance. Those rows' mean would round the other rows' digits away."""
    centre = mean.copy()
    if samples.storage.skips_zeros:
        # Many rare columns together lean on the intercept, and need their means.
        share = FEW_ROWS / samples.n_samples if samples.n_features > MANY_COLUMNS else NEAR_SHARE
        centre[mean * mean < share * variance] = 0
    if (full := samples.storage.full_columns) is not None:
        own, reach = mean[full], NEAR_SHARE * variance[full]
        for values in (samples.row(from_middle=True).x[full], samples.row().x[full]):
            own = np.where((values - mean[full]) ** 2 < reach, values, own)
        centre[full] = own
    return centre


def _size_error(samples: Rows | None, column: int, fault: str) -> ColumnError:
    if samples and samples.source_columns is not None:
        column = int(samples.source_columns[column])
    return ColumnError(f"{column_title(column)} of X is {fault}; rescale it", "X", column)


def check_sizes(mean_squares: Array, samples: Rows | None = None) -> None:
    """An intercept's entry, after those of the columns, is passed over."""
    mean_squares = mean_squares[: samples and samples.n_features]
    if not mean_squares.max(initial=0) < LARGEST_SQUARES[np.float64]:
        column = int(np.argmin(mean_squares < LARGEST_SQUARES[np.float64]))
        raise _size_error(samples, column, "too large: its squares overflow")


def check_not_tiny(samples: Rows, mean_squares: Array) -> None:
    """Without a penalty a column counts however small it is, so its squares must not underflow."""
    suspects = np.flatnonzero(mean_squares < 1 / LARGEST_SQUARES[np.float64])
    if len(suspects):
        sizes = abs(samples.spread_rows(MOMENT_ROWS).matrix.columns(suspects).to_array()).sum(0)
        if len(tiny := suspects[(sizes > 0) & (sizes < 1e-140)]):
            raise _size_error(samples, int(tiny[0]), "too small: its squares underflow")


def typical_scales(samples: Rows, n_rows: int, about_median: bool = True) -> Array:
    """How far a column's values lie from its median, or from 0, when they differ from it. An
    outlier does not change that. It is 0 for a rare column: one where few rows looked at differ."""
    row_values = samples.row_values + 1
    some = samples.spread_rows(min(n_rows, max(8, SCALE_CELLS // row_values)))
    scales = np.zeros(some.n_features)
    common = np.flatnonzero(some.matrix.value_counts() >= FEW_ROWS)
    for part in np.array_split(common, len(common) * some.n_samples // SCALE_CELLS + 1):
        scales[part] = _typical_scales_of(some.matrix.columns(part).to_dense(float), about_median)
    return scales


def _typical_scales_of(X: Array, about_median: bool) -> Array:
    origin = np.sort(X, axis=0)[len(X) // 2] if about_median else 0
    distances = np.sort(np.abs(X - origin), axis=0)
    n_differing = np.count_nonzero(distances, axis=0)
    medians = distances[len(X) - 1 - n_differing // 2, np.arange(X.shape[1])]
    return np.where(n_differing >= FEW_ROWS, medians, 0)


def column_scales(samples: Rows) -> Array:
    """Typical scales, and for a column too rare to have one, its length."""
    scales = typical_scales(samples, 1024)
    if scales.all():
        return scales
    origin = None if samples.storage.skips_zeros else samples.row().x
    squares = samples.column_sums("curved_squares", origin).for_coef[0]
    return np.where(scales, scales, np.sqrt(squares * samples.n_samples / samples.total_weight / 2))


def deviations(samples: Rows) -> Array:
    """Each column's standard deviation, and 1 for a constant one."""
    mean, variance, origin = moments(samples, of_all_rows=True)
    full = samples.storage.full_columns
    if full is not None and ((mean - origin) ** 2 > 1e4 * variance)[full].any():
        assert origin is not None
        origin[full] = mean[full]  # it was an outlier, and cost the variance its digits
        variance = np.where(variance, _moments_about(samples, origin)[1], 0)
    # As for scikit-learn's scaler, a spread within the rounding of the mean is none.
    is_constant = variance <= (4 * np.finfo(float).eps * mean) ** 2
    return np.where(is_constant, 1, np.sqrt(variance))


def column_ranges(samples: Rows) -> Array:
    """Each column's greatest value less its least."""
    samples.merge_duplicates()
    row_values = samples.row_values + 1
    fewest_rows = samples.n_features // row_values  # a block's result has a row for each column
    ends = samples.reduce(lambda block: block.matrix.extremes(), _widest, row_values, fewest_rows)
    return np.asarray(ends[:, 1] - ends[:, 0])


def _widest(first: Array, second: Array) -> Array:
    return np.where((True, False), np.minimum(first, second), np.maximum(first, second))
