"""Where a path begins."""

import math

import numpy as np

from fastreg.data.blas import serial_blas
from fastreg.data.centred import Centred
from fastreg.data.rows import Rows
from fastreg.problem.losses import Loss
from fastreg.problem.objective import objective_for
from fastreg.problem.penalty import Penalty, unit_penalty
from fastreg.problem.settings import POLISHED_GAP, Goal, Settings

from .fit import ignoring_overflow
from .reductions.rare_columns import without_rare_columns
from .reductions.screening import downhill_slopes
from .start import descend, null_point

# No L2 penalty gives zeros, so its grid starts where this share of L1 would.
SMALLEST_L1_RATIO = 1e-3
# The first penalty is this much stronger than needed, which rounding cannot undo.
MARGIN = 1 + 1e-9
# A smaller slope, as a share of the most that its column could have, is rounding error.
NOISY_SLOPE = 1e-12
NULL_GOAL = Goal(POLISHED_GAP, math.inf, 100)


def largest_strength(rows: Rows, loss: Loss, settings: Settings) -> float:
    """The least strength that holds every penalised coefficient at 0, or at its nearest bound."""
    if narrowed := without_rare_columns(rows, loss.n_outputs, settings):
        rows, settings = narrowed.rows, narrowed.settings
    given = settings.penalty._replace(l1_ratio=max(settings.penalty.l1_ratio, SMALLEST_L1_RATIO))
    with serial_blas(rows, loss.n_outputs), ignoring_overflow():
        data = Centred(rows, settings.fit_intercept, loss.can_separate).in_float64()
        objective = objective_for(data, loss, unit_penalty(rows, loss.n_outputs, given))
        unit, zeros = objective.penalty, np.zeros(objective.size)
        theta, is_penalised = unit.clip(zeros).copy(), unit.l1 > 0
        moving = np.flatnonzero(~is_penalised | (theta != 0))
        null_loss = 0.0
        if len(moving):
            bounds = None
            if unit.bounds:
                lower, upper = np.where(is_penalised, theta, unit.bounds)
                bounds = lower, upper
            held = objective.under(Penalty(zeros, zeros, bounds)).restricted(moving)
            held, null = null_point(held)
            theta[moving], null_loss = descend(held, null, NULL_GOAL).theta, null.loss
        point = objective.at(theta)
        slopes = downhill_slopes(objective, point)
        most = objective.spreads * math.sqrt(max(null_loss, point.loss) * rows.total_weight)
        counts = is_penalised & (slopes > NOISY_SLOPE * most)
        needed = np.divide(slopes, unit.l1, out=zeros, where=counts)
    return float(needed.max()) * MARGIN or 1.0
