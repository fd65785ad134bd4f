"""Hands the smallest L2 problems to the compiled Newton's method."""

import numpy as np

from fastreg.data.costs import gram_seconds
from fastreg.data.rows import Rows
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Fit, Model, Settings, goal_for

from ._newton import Newton

# Up to here a Hessian at every step costs less than the Python around the descent's few.
NEWTON_SIZE, NEWTON_GRAM_SECONDS = 100, 4e-5


def fit_if_tiny(rows: Rows, loss: Loss, settings: Settings, start: Model | None) -> Fit | None:
    """None if the problem is not one of them, or its answer is not proved."""
    n_outputs = loss.n_outputs
    n_grams, size = n_outputs * (n_outputs - 1) // 2 or 1, n_outputs * (rows.n_features + 1)
    if not (
        settings.penalty.is_plain_l2
        and rows.n_targets == 1
        and size <= min(NEWTON_SIZE, rows.n_samples)
        and n_grams * gram_seconds(rows) <= NEWTON_GRAM_SECONDS
        and rows.density >= 1
        and rows.in_memory(0)
    ):
        return None
    row = rows.row()
    centre = row.x if settings.fit_intercept else np.zeros(rows.n_features)
    coef, intercept = np.zeros((n_outputs, rows.n_features)), np.zeros(n_outputs)
    if settings.fit_intercept:
        intercept = loss.first_intercept(row)
    if start and not loss.is_quadratic:
        coef[:], intercept[:] = start[0], start[1] + start[0] @ centre
    l2 = float(settings.penalty.strength) / rows.weight_unit
    newton = Newton(rows, loss, l2, settings.fit_intercept, centre, coef, intercept)
    if not (result := newton.run(goal_for(rows, n_outputs, settings), settings.on_step)):
        return None
    intercept -= coef @ centre
    if loss.has_free_shift:
        intercept -= intercept.mean()
    return Fit(coef, intercept, *result, True)
