"""Fits by descent, less the rows that are separated."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.problem.settings import Fit, Model

from .descents import Descents, Problem, is_resolved
from .reductions.least_norm import least_norm, with_settled_shifts
from .reductions.separation import Separation, SeparationWatch, by_counting

# Larger terms of a score leave it too few digits.
LARGEST_TERM = 1e9
# The mean loss that rows may keep, and still count as saturated.
SATURATED_LOSS = 1e-12


def iterative_fits(
    problem: Problem, data: Centred, strengths: Sequence[float], start: Model | None
) -> Iterator[tuple[Fit, Separation]]:
    """Each with what was set aside for it."""
    may_separate = problem.loss.can_separate and problem.has_free_columns
    nothing = Separation(problem, problem.rows)
    separation = counted = by_counting(nothing) if may_separate else nothing
    goal, descents, first = problem.goal, None, None
    for strength in strengths:
        n_iter, gap, value, model = 0, 0.0, 0.0, _no_model(problem)
        while separation.leaves_a_fit:
            rest = problem._replace(rows=separation.rest)
            if descents is None:
                data = rest.centred() if separation.directions else data
                descents = Descents(rest, data, start, len(strengths), separation.is_dead)
                first = first or descents
            watch = SeparationWatch(separation) if may_separate else None
            state = descents.solve(strength, goal.max_iter - n_iter, watch)
            n_iter += state.n_iter
            # At a start that saturates separated rows, their part in the proof is only rounding.
            is_proved = state.gap <= goal.tol and start is None
            if watch and not watch.direction and not (is_proved and is_resolved(state)):
                watch.look_at(state.objective, state.theta, state.guide.planner.spent, is_proved)
            if not (watch and watch.direction):
                model, gap, value = least_norm(rest, state), state.gap, state.point.value
                break
            separation = by_counting(separation.with_direction(watch.direction))
            descents, start = None, state.objective.model(state.theta)
        # Settled later, the shifts would spread one class's huge score over the others' digits.
        whole = separation.restored(with_settled_shifts(problem, model))
        if first and separation is not counted and not _is_sound(whole, model, separation, first):
            whole, excess = _descended_to(value, first, strength, goal.max_iter)
            whole, gap = counted.restored(with_settled_shifts(problem, whole)), gap + excess
        columns = separation.columns() if separation.directions else None
        coef, intercept = whole
        is_converged = gap <= goal.tol and columns is None
        yield (
            Fit(np.ascontiguousarray(coef), intercept, n_iter, gap, is_converged, columns),
            separation._replace(model=model),
        )


def _no_model(problem: Problem) -> Model:
    coef = problem.of_columns(problem.unit.clip(np.zeros(len(problem.unit.l2))))
    return coef, np.zeros(len(coef))


def _allowed(value: float, problem: Problem) -> float:
    return max(problem.goal.tol * value / 2, SATURATED_LOSS * problem.rows.total_weight)


def _is_sound(whole: Model, of_rest: Model, separation: Separation, first: Descents) -> bool:
    """Each direction must undo what the later ones did to its rows. After a few of them the way is
    so long that its rounding shows."""
    problem, rest = separation.problem, separation.rest
    if (np.abs(whole[0] - of_rest[0]) * first.objective.data.spreads).max() > LARGEST_TERM:
        return False
    least = rest.sum("gradient", problem.loss.name, *of_rest).loss if rest.total_weight else 0.0
    loss = problem.rows.sum("gradient", problem.loss.name, *whole).loss
    return abs(loss - least) <= _allowed(least, problem)


def _descended_to(
    value: float, descents: Descents, strength: float, max_iter: int
) -> tuple[Model, float]:
    """A descent with the separated rows comes as near to the rest's optimum, in more steps. Return
    its model, and by what share that falls short."""
    enough = value + _allowed(value, descents.problem)
    state = descents.solve(strength, max_iter, lambda status: status.point.value <= enough)
    excess = max(state.point.value - value, 0) / state.reference if value else 0.0
    return state.objective.model(state.theta), excess
