"""Fits by descent, less the rows that are separated."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.problem.settings import Fit, Model

from .descents import Descents, Problem, is_resolved
from .reductions.least_norm import least_norm, with_settled_shifts
from .reductions.separation import Separation, SeparationWatch, by_counting


def iterative_fits(
    problem: Problem, data: Centred, strengths: Sequence[float], start: Model | None
) -> Iterator[tuple[Fit, Separation]]:
    """Each with what was set aside for it."""
    may_separate = problem.loss.can_separate and problem.has_free_columns
    separation = Separation(problem, problem.rows)
    separation = by_counting(separation) if may_separate else separation
    goal, descents = problem.goal, None
    for strength in strengths:
        n_iter, gap, model = 0, 0.0, _no_model(problem)
        while separation.rest.total_weight:
            rest = problem._replace(rows=separation.rest)
            if descents is None:
                data = rest.centred() if separation.directions else data
                descents = Descents(rest, data, start, len(strengths), separation.is_dead)
            watch = SeparationWatch(separation) if may_separate else None
            state = descents.solve(strength, goal.max_iter - n_iter, watch)
            n_iter += state.n_iter
            # At a start that saturates separated rows, their part in the proof is only rounding.
            is_proved = state.gap <= goal.tol and start is None
            if watch and not watch.direction and not (is_proved and is_resolved(state)):
                watch.look_at(state.objective, state.theta, state.guide.planner.spent, is_proved)
            if not (watch and watch.direction):
                model, gap = least_norm(rest, state), state.gap
                break
            separation = by_counting(separation.with_direction(watch.direction))
            descents, start = None, state.objective.model(state.theta)
        columns = separation.columns() if separation.directions else None
        coef, intercept = with_settled_shifts(problem, separation.restored(model))
        is_converged = gap <= goal.tol and columns is None
        yield (
            Fit(np.ascontiguousarray(coef), intercept, n_iter, gap, is_converged, columns),
            separation._replace(model=model),
        )


def _no_model(problem: Problem) -> Model:
    coef = problem.of_columns(problem.unit.clip(np.zeros(len(problem.unit.l2))))
    return coef, np.zeros(len(coef))
