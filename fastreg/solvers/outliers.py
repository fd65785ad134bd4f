"""Guards logistic fits against outliers, whose curvature can dwarf the other rows' and then vanish
a few steps on. Until it does, it hides what those rows have yet to gain."""

import numpy as np

from fastreg.data.rows import Array

from .objective import Objective, Point

# A column without outliers seldom has this many times the curvature of its typical values.
HEAVY_TAILS = 30
# Outliers that still hide a gap at this decrement are huge, and so tiny a step saturates them.
LEAPING_DECREMENT, LEAP = 1e-13, 1e-9


def typical_curvature(
    objective: Objective, value: float, scales: Array, of_rare: float = np.inf
) -> Array:
    """The most that columns would have, were all their values typical."""
    weight = min(value, objective.data.samples.total_weight)
    return np.where(scales, HEAVY_TAILS * weight * scales**2, of_rare)


def gains_behind_outliers(objective: Objective, point: Point, with_rare: bool = False) -> Array:
    """What each coefficient would gain at the typical curvature. A rare column's is unknown, so
    `with_rare` gives it the penalty's."""
    of_rare = 0 if with_rare and objective.is_penalised else np.inf
    typical = typical_curvature(objective, point.value, objective.data.typical_scales, of_rare)
    gains: Array = objective.split(point.gradient)[0] ** 2 / (typical + 2 * objective.l2)
    return gains


def leap(objective: Objective, point: Point, least_gain: float) -> Point | None:
    """Saturate outliers by a step that typical rows barely feel: Newton's takes too many."""
    is_hidden = gains_behind_outliers(objective, point) > least_gain
    step = np.zeros(objective.size)
    coef, slopes = objective.split(step)[0], objective.split(point.gradient)[0]
    np.divide(-LEAP * np.sign(slopes), objective.data.typical_scales, out=coef, where=is_hidden)
    if objective.n_outputs > 1:
        coef -= coef.mean(axis=0)
    landing = objective.at(point.theta + step)
    return landing if step.any() and landing.value <= point.value * (1 + LEAP) else None
