"""Least squares for groups of targets, each by a route of its own, in shared passes."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.costs import most_in_lockstep
from fastreg.data.lockstep import in_batches, in_lockstep
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.inputs.targets import squeezed
from fastreg.problem.settings import Fit, Model, Strength

from .descents import Problem

Route = Callable[[Problem, Sequence[Strength], Model | None, Centred], Iterator[Fit]]


def grouped_by(labels: Array) -> list[Array]:
    """The places of each distinct label."""
    return [np.flatnonzero(labels == each) for each in np.unique(labels)]


def fit_groups(
    route: Route,
    problem: Problem,
    data: Centred,
    strengths: Sequence[Strength],
    start: Model | None,
    groups: list[Array],
) -> Iterator[Fit]:
    """Each fit has all the targets, and reports the worst of its groups."""
    rows, data = problem.rows, data.keeping_grams()
    if isinstance(rows, Samples):  # here, while the targets have the caller's numbers
        rows.check_targets()
    coordinates = np.arange(len(problem.unit.l2)).reshape(rows.n_targets, -1)

    def fit_group(targets: Array, own: Rows, check: Callable[..., None] | None) -> list[Fit]:
        def on_step(n_iter: int, gap: float) -> None:
            for listener in filter(None, (check, problem.on_step)):
                listener(n_iter, gap)

        own_strengths = [_of_targets(each, targets) for each in strengths]
        unit = problem.unit.on(coordinates[targets].ravel())
        unit = unit if np.any(own_strengths[0]) else unit.times(0.0)
        part = problem._replace(rows=own, unit=unit, on_step=on_step if check else problem.on_step)
        own_start = start and (start[0][targets], start[1][targets])
        return list(route(part, own_strengths, own_start, data.keeping_grams(own)))

    paths = []
    size = most_in_lockstep(rows, 1) if len(groups) == rows.n_targets else 1
    for batch in in_batches(groups, size):
        jobs = [partial(fit_group, each) for each in batch]
        paths += in_lockstep(jobs, [rows.mapped(partial(_with_targets, each)) for each in batch])
    order = np.concatenate(groups).argsort()
    for fits in zip(*paths, strict=True):
        coefs, intercepts, n_iter, gaps, converged, *_ = zip(*fits, strict=True)
        model = np.vstack(coefs)[order], np.hstack(intercepts)[order]
        yield Fit(*model, max(n_iter), max(gaps), all(converged))


def _of_targets(strength: Strength, targets: Array) -> Strength:
    if not isinstance(strength, np.ndarray):
        return strength
    return strength[targets] if np.ptp(strength[targets]) else float(strength[targets[0]])


def _with_targets(targets: Array, part: Samples) -> Samples:
    y, offset = (
        each if each is None or each.ndim == 1 else squeezed(each[:, targets])
        for each in (part.y, part.offset)
    )
    return part.replacing(y=y, offset=offset)
