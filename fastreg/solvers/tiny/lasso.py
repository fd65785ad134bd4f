"""Hands L1 problems with few rows to the compiled proximal Newton method.

That solves several penalties on a pool of columns. One pass over X then checks all their dual
points against the other columns, and chooses the next pool, as in batch screening.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.costs import dense_pass_seconds
from fastreg.problem.settings import Fit, Model

from ..descents import Problem
from ._proximal import ProximalNewton
from .screen import Screen

# While a pass over the columns in use costs no more, the driver's Python outweighs its threads.
LASSO_PASS_SECONDS = 1.6e-4
# On tall least squares, the driver's steps take no pass at all.
TALL_SQUARES_SHARE = 0.25
# A measured gap has too much rounding for a smaller tolerance.
SMALLEST_TOL = 1e-12


def suits_lasso(problem: Problem) -> bool:
    rows, unit = problem.rows, problem.unit
    n_used = rows.n_features if rows.density < 1 else min(rows.n_features, rows.n_samples)
    is_tall_squares = problem.loss.is_quadratic and rows.n_features < rows.n_samples
    most = LASSO_PASS_SECONDS * (TALL_SQUARES_SHARE if is_tall_squares else 1)
    return (
        not unit.is_smooth
        and dense_pass_seconds(rows.n_samples * n_used) <= most
        and rows.n_targets == problem.loss.n_outputs == 1
        and problem.goal.tol > SMALLEST_TOL
        and bool(unit.l1[:-1].all())
        and all((np.isinf(bound) | (bound == 0)).all() for bound in unit.bounds or ())
        and bool(rows.in_memory(0))
    )


def fit_lasso(
    problem: Problem, data: Centred, strengths: Sequence[float], start: Model | None
) -> Iterator[Fit]:
    """The fits for the first of the strengths, as far as they are proved."""
    screen, left, n_iter = Screen(problem, data), np.array(strengths), 0
    given = problem.loss, *screen.beside_X, problem.goal, problem.on_step
    newton = ProximalNewton(screen.pool, *given)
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
            if n_proved + 1 < len(batch):
                newton.move_to(thetas[n_proved])
        elif n_proved < len(batch):
            return
        if len(left):
            screen.renew(left)
