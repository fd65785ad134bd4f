"""What the optimality conditions say that a quadratic model may have missed."""

import numpy as np

from fastreg.data.rows import Array

from ..outliers import typical_curvature
from ._separable import violations
from .working_set import Iterate, WorkingSet

# Along collinear columns only the L1 penalty has a slope, which a rough model takes for nearly
# spent. So a violation of over this share of the penalty counts as worth its whole coefficient.
FLAT_VIOLATION, CROWDED_FLAT_VIOLATION = 1e-2, 1e-3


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
