"""What a quadratic model may have missed, and what rounding may have left."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array

from ..outliers import typical_curvature
from ._separable import tiny_to_zero, violations
from .working_set import Iterate, WorkingSet

# Along collinear columns only the L1 penalty has a slope, which a rough model takes for nearly
# spent. So a violation of over this share of the penalty counts as worth its whole coefficient.
FLAT_VIOLATION, CROWDED_FLAT_VIOLATION = 1e-2, 1e-3
# Coefficients that change the objective by less than this share of the aim are exactly 0.
IDLE_SHARE = 1e-4


class Solution(NamedTuple):
    """`aim` and `gap` are shares of `reference`."""

    working_set: WorkingSet
    table: Array
    values: Array
    reference: float
    aim: float
    gap: float


def hidden_gain(
    working_set: WorkingSet, table: Array, at: Iterate, value: float, is_resolved: bool
) -> float:
    """A model `is_resolved` if it knows the flat directions."""
    hidden, n_coef = 0.0, len(working_set.features)
    slopes = np.abs(violations(table, at.values, at.gradient)[:n_coef])
    l1, l2 = table[:n_coef, 0], table[:n_coef, 1]
    share = FLAT_VIOLATION if working_set.crowding < 1 else CROWDED_FLAT_VIOLATION
    if not is_resolved and len(flat := np.flatnonzero(slopes * (l1 > 0) > share * l1)):
        reach = np.minimum(np.abs(at.values[flat]), slopes[flat] / (2 * l2[flat] + 1e-300))
        hidden = float(slopes[flat] @ reach)
    if not working_set.is_quadratic:
        typical = typical_curvature(working_set.whole.objective, value, working_set.typical_scales)
        # A rare column's is unknown, so once its slope is over its L1 penalty only L2 bounds it.
        typical[np.isinf(typical) & (slopes > l1) & (l1 + l2 > 0)] = 1e-300
        hidden = max(hidden, min(float((slopes * slopes / (typical + 2 * l2)).max()), value))
    return hidden


def without_idle(solution: Solution) -> Array:
    """Rounding decides whether a coefficient at the very penalty where it enters is 0."""
    working_set, table, values, reference, aim, _ = solution
    allowed = min(aim, 1e-8) * reference
    weight = working_set.whole.objective.data.samples.total_weight
    zeroed = tiny_to_zero(
        table, values, working_set.spreads, math.sqrt(IDLE_SHARE * allowed / weight)
    )
    if zeroed is values:
        return values
    before, after = (  # the spreads may have missed an outlier
        working_set.evaluate(each).penalised_value(table) for each in (values, zeroed)
    )
    return zeroed if after <= before + max(allowed / 10, 1e-14 * before) else values
