"""Hands L1 problems with few rows to the compiled proximal Newton method.

That solves several penalties on a pool of columns. One pass over X then checks all their dual
points against the other columns, and chooses the next pool, as in batch screening.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.costs import dense_pass_seconds
from fastreg.data.rows import Rows
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Fit, Model

from ..descents import Problem
from ._proximal import ProximalNewton
from .screen import Screen

# The most that a pass over the columns in use may cost. The driver copies fewer, and has threads.
LASSO_PASS_SECONDS = 6.4e-4
# Sparse X gets this share of that, since its columns are copied with their zeros.
SPARSE_SHARE = 0.3
# Tall X makes the driver's Hessian cheap, and for least squares it then needs no passes at all. So
# the rows beyond this many for each column may cost only so much; by whether the loss is quadratic.
TALL_ROWS, TALL_PASS_SECONDS = {False: 8, True: 2}, {False: 4.8e-5, True: 1.6e-5}
# A measured gap has too much rounding for a smaller tolerance.
SMALLEST_TOL = 1e-12


def has_few_rows(rows: Rows, loss: Loss) -> bool:
    n_used = min(rows.n_features, rows.n_samples)
    n_tall = rows.n_samples - TALL_ROWS[loss.is_quadratic] * n_used
    most = LASSO_PASS_SECONDS * (1 if rows.density >= 1 else SPARSE_SHARE)
    return (
        dense_pass_seconds(rows.n_samples * n_used) <= most
        and dense_pass_seconds(n_tall * n_used) <= TALL_PASS_SECONDS[loss.is_quadratic]
        and rows.n_targets == loss.n_outputs == 1
        and bool(rows.in_memory(0))
    )


def suits_lasso(problem: Problem) -> bool:
    return has_plain_l1(problem) and has_few_rows(problem.rows, problem.loss)


def has_plain_l1(problem: Problem) -> bool:
    """On every column, with no bounds but 0, and to a tolerance that the method can prove."""
    unit = problem.unit
    return (
        not unit.is_smooth
        and problem.goal.tol > SMALLEST_TOL
        and bool(unit.l1[:-1].all())
        and all((np.isinf(bound) | (bound == 0)).all() for bound in unit.bounds or ())
    )


def fit_lasso(
    problem: Problem, data: Centred, strengths: Sequence[float], start: Model | None
) -> Iterator[Fit]:
    """The fits for the first of the strengths, as far as they are proved."""
    screen, left, n_iter = Screen(problem, data), np.array(strengths), 0
    newton = ProximalNewton(screen.pool, problem.loss, *screen.beside_X, problem.goal)
    theta = np.zeros(len(screen.slopes))
    theta[-1] = problem.fit_intercept and problem.loss.first_intercept(screen.rows.row())[0]
    if start:
        theta = problem.unit.clip(np.append(start[0], start[1] + start[0] @ data.centre))
        theta[-1] *= problem.fit_intercept
        if np.count_nonzero(theta) > screen.most_working:
            return
        screen.include(np.flatnonzero(theta))
    newton.move_to(theta)
    while len(left):
        batch = left[: screen.n_in_reach(left)]
        thetas, duals, reports = newton.run(batch, n_iter)
        n_proved = screen.n_feasible(duals, batch)
        intercepts = thetas[:, -1] - thetas[:, :-1] @ data.centre
        for k, (n_steps, gap) in enumerate(reports[:n_proved].tolist()):
            if problem.on_step:
                problem.on_step(int(n_steps), gap)
            yield Fit(thetas[k : k + 1, :-1], intercepts[k : k + 1], int(n_steps), gap, True)
        left, n_iter = left[n_proved:], 0
        if n_proved < len(thetas):
            n_iter = int(reports[n_proved, 0])
            if problem.on_step:
                problem.on_step(n_iter, 1.0)  # all that is known of the gap
            if n_proved + 1 < len(batch):
                newton.move_to(thetas[n_proved])
        elif n_proved < len(batch):
            return
        if len(left):
            screen.renew(left)
