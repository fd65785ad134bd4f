"""Hands the smallest smooth problems to the compiled Newton's method."""

from collections.abc import Callable

import numpy as np

from fastreg.data.costs import gram_seconds
from fastreg.data.rows import Rows
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Fit, Goal, Model

from ._newton import Newton

# Up to here a Hessian at every step costs less than the Python around the descent's few.
NEWTON_SIZE, NEWTON_GRAM_SECONDS = 100, 1e-4


def is_tiny(rows: Rows, loss: Loss) -> bool:
    n_outputs = loss.n_outputs
    return (
        loss.is_one_model(rows)
        and n_outputs * (rows.n_features + 1) <= NEWTON_SIZE
        and (n_outputs * (n_outputs - 1) // 2 or 1) * gram_seconds(rows) <= NEWTON_GRAM_SECONDS
        and rows.density >= 1
        and bool(rows.in_memory(0))
    )


def fit_tiny(
    rows: Rows,
    loss: Loss,
    l2: float,
    fit_intercept: bool,
    goal: Goal,
    on_step: Callable[[int, float], object] | None,
    start: Model | None,
) -> Fit | None:
    """With the strength `l2` on every column. None if the answer is not proved."""
    row = rows.row()
    centre = row.x if fit_intercept else np.zeros(rows.n_features)
    coef, intercept = np.zeros((loss.n_outputs, rows.n_features)), np.zeros(loss.n_outputs)
    if fit_intercept:
        intercept = loss.first_intercept(row)
    if start and not loss.is_quadratic:
        coef[:], intercept[:] = start[0], start[1] + start[0] @ centre
    newton = Newton(rows, loss, l2, fit_intercept, centre, coef, intercept)
    if not (result := newton.run(goal, on_step)):
        return None
    intercept -= coef @ centre
    if loss.has_free_shift:
        intercept -= intercept.mean()
    return Fit(coef, intercept, *result, True)
