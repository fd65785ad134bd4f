"""The range of strengths that is worth a path, derived from the data."""

import math

import numpy as np

from ..data.columns import column_ranges, moments
from ..data.rows import Array, Rows
from ..data.training import Training
from ..problem.settings import Regularisation, Settings
from ..solvers.largest_strength import largest_strength
from .solving import loss_of

# With L1, the weakest penalty as a share of the strongest. Classes often gain from a weaker one.
SQUARED_EPS, LOGISTIC_EPS = 1e-3, 1e-4
# With more features than rows, a weaker one than this only interpolates them, and slowly.
WIDE_EPS = 1e-2
# An L2 grid runs from this many times the loss's total curvature, which leaves nearly nothing,
# down to this share of the largest column's, which changes nearly nothing.
STRONGEST_L2, WEAKEST_L2 = 10.0, 1e-5
# Beside L1, the L2 term must fall to this share of the curvature, whatever the unit of y.
WEAKEST_MIXED_L2 = 1e-2
# The columns' smallest unit is this quantile, so that a few odd ones among many do not count.
SMALL_UNIT_QUANTILE = 0.1
# An L1 grid has room for units within this ratio as it is, and is not stretched beyond the next.
ALIKE_UNITS, SMALLEST_UNIT = 0.1, 1e-12


def strength_ranges(
    all_settings: list[Settings], training: Training, eps: float | None
) -> list[tuple[float, float]]:
    """The strongest and the weakest for each of the settings, which differ only in `l1_ratio`."""
    rows, extents = training.rows, []
    penalty = all_settings[0].penalty
    has_l2 = any(each.penalty.l1_ratio < 1 for each in all_settings)
    curvatures = _curvatures(training, penalty) if has_l2 else np.ones(1)
    small_unit = _small_unit(rows, penalty) if eps is None else 1.0
    faintest = float(curvatures.max()) * small_unit**2
    for settings in all_settings:
        l1_ratio = settings.penalty.l1_ratio
        if l1_ratio == 0 or training.n_present == 1:  # no penalty changes a single class
            strongest, weakest = STRONGEST_L2 * float(curvatures.sum()), WEAKEST_L2 * faintest
        else:
            strongest = largest_strength(rows, loss_of(training), settings)
            weakest = strongest * (LOGISTIC_EPS if training.n_classes else SQUARED_EPS)
            weakest *= small_unit if small_unit < ALIKE_UNITS else 1
            if rows.n_features > rows.n_samples:
                weakest = strongest * WIDE_EPS
            if (excess := weakest * (1 - l1_ratio) / (WEAKEST_MIXED_L2 * faintest)) > 1:
                weakest /= 10.0 ** math.ceil(math.log10(excess))
        extents.append((strongest, weakest if eps is None else strongest * eps))
    return extents


def _curvatures(training: Training, penalty: Regularisation) -> Array:
    """Roughly the L2 strength that would halve each penalised coefficient, were it alone."""
    rows = training.rows
    variances = moments(rows, of_all_rows=True)[1]
    if penalty.standardize:
        is_level = False if penalty.is_level is None else penalty.is_level
        variances = np.where(is_level, variances, np.sign(variances))
    sizes = _over_penalty_factors(variances, penalty)
    return sizes * ((0.25 if training.n_classes else 2.0) * rows.total_weight * rows.weight_unit)


def _small_unit(rows: Rows, penalty: Regularisation) -> float:
    """The unit of the small columns over that of the largest.

    The largest sets the strongest penalty, and the small ones enter only that much further on.
    Ranges tell units better than deviations do, which would make rare columns look small.
    """
    ranges = np.ones(rows.n_features) if penalty.standardize else column_ranges(rows)
    units = _over_penalty_factors(ranges, penalty)
    small = np.quantile(units, SMALL_UNIT_QUANTILE, method="lower")
    return max(float(small / units.max()), SMALLEST_UNIT)


def _over_penalty_factors(sizes: Array, penalty: Regularisation) -> Array:
    """Of the penalised columns that vary; a single 1 if there are none."""
    factors = np.ones(len(sizes)) if penalty.factors is None else penalty.factors
    counts = (factors > 0) & (sizes > 0)
    return sizes[counts] / factors[counts] if counts.any() else np.ones(1)
