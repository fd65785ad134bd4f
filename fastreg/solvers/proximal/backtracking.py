"""Goes back from a model's minimum until the objective falls."""

import math
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array

from ..line_search import MAX_TRIALS, VALUE_NOISE
from ._separable import linear_rise, penalty_value
from .working_set import Iterate, WorkingSet

# Of the decrease that the slopes promise.
SUFFICIENT = 0.01


class Step(NamedTuple):
    end: Iterate
    length: float
    decrease: float
    n_passes: int


def backtrack(
    working_set: WorkingSet, table: Array, start: Iterate, value: float, target: Array
) -> Step | None:
    """None if rounding hides any descent."""
    promised = -linear_rise(table, start.values, target, start.gradient)
    if not 0 < promised < math.inf:
        return None
    length, values = 1.0, target
    for n_passes in range(1, MAX_TRIALS + 1):
        end = working_set.evaluate(values)
        decrease = value - end.point.value - penalty_value(table, values)
        if abs(decrease) <= VALUE_NOISE[working_set.dtype] * value:
            decrease = -linear_rise(
                table, start.values, values, (start.gradient + end.gradient) / 2
            )
        if decrease > SUFFICIENT * length * promised:
            return Step(end, length, decrease, n_passes)
        # To a parabola's minimum. Far past it the loss is linear: shrink ever faster.
        share = length * promised / (2 * (length * promised - decrease))
        length *= min(max(share, 0.2 / n_passes**2), 0.5 / n_passes) if share > 0 else 1e-3
        values = np.clip(start.values + length * (target - start.values), *table[:, 2:].T)
    return None
