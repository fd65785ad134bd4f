"""Fits many models of one loss on one X, in shared passes. Each ends on its own proof."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, cast

from fastreg.data.blas import serial_blas
from fastreg.data.costs import most_in_lockstep
from fastreg.data.lockstep import in_batches, in_lockstep
from fastreg.data.rows import Rows
from fastreg.data.samples import Samples
from fastreg.problem.losses import Loss
from fastreg.problem.penalty import unit_penalty
from fastreg.problem.settings import Fit, Model, Settings, goal_for

from .descents import Problem
from .fit import fit_model, ignoring_overflow
from .shared_curvature import SharedCurvature, is_worth_a_basis
from .tiny.fit import is_tiny

# More models than this make a pass no cheaper for each.
MOST_SHARING = 256


class Member(NamedTuple):
    """One of the models. Its rows have labels and weights of their own."""

    rows: Rows
    settings: Settings
    start: Model | None = None


def fit_many(rows: Rows, loss: Loss, members: Iterable[Member], n_models: int) -> Iterator[Fit]:
    """`rows` are those that the members' rows were made from. What shared curvature leaves
    unproved, the driver finishes."""
    shared = None
    for k, batch in enumerate(in_batches(members, MOST_SHARING)):
        with serial_blas(rows, n_models), ignoring_overflow():
            shared = shared if k else _shared_curvature(rows, loss, batch[0], n_models)
            parts = [cast(Samples, each.rows) for each in batch]
            fits = shared.fit(parts, [each.start for each in batch]) if shared else None
        if fits is None:
            yield from _fit_each(rows, loss, batch)
            continue
        left = [_going_on(*pair) for pair in zip(batch, fits, strict=True) if not pair[1].converged]
        finished = _fit_each(rows, loss, left)
        for fit in fits:
            last = None if fit.converged else next(finished)
            yield last._replace(n_iter=fit.n_iter + last.n_iter) if last else fit


def _shared_curvature(
    rows: Rows, loss: Loss, first: Member, n_models: int
) -> SharedCurvature | None:
    settings, penalty = first.settings, first.settings.penalty
    if not (isinstance(rows, Samples) and isinstance(first.rows, Samples)):
        return None
    # Under `standardize`, other weights mean another penalty.
    is_common = not penalty.standardize or first.rows.weight is rows.weight
    is_common &= penalty.lower is None and penalty.upper is None and not rows.has_offset
    if not is_common or loss.n_outputs > 1 or is_tiny(first.rows, loss):
        return None
    unit = unit_penalty(rows, 1, penalty).times(penalty.strength)
    problem = Problem(rows, loss, unit, settings.fit_intercept, goal_for(rows, n_models, settings))
    return SharedCurvature(problem) if is_worth_a_basis(problem, n_models) else None


def _going_on(member: Member, fit: Fit) -> Member:
    settings = member.settings._replace(max_iter=member.settings.max_iter - fit.n_iter)
    return Member(member.rows, settings, (fit.coef, fit.intercept))


def _fit_each(rows: Rows, loss: Loss, members: Iterable[Member]) -> Iterator[Fit]:
    for batch in in_batches(members, most_in_lockstep(rows, loss.n_outputs)):
        jobs = [partial(_fit_one, loss, each) for each in batch]
        yield from in_lockstep(jobs, [each.rows for each in batch])


def _fit_one(loss: Loss, member: Member, rows: Rows, check: Callable[..., None] | None) -> Fit:
    return fit_model(rows, loss, member.settings._replace(on_step=check), member.start)
