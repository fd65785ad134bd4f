"""Multi-label fits: a logistic regression for each tag, on the same X."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..data.rows import Array, Rows
from ..data.samples import Samples
from ..data.training import Training
from ..inputs.slabs import slices
from ..inputs.tags import dense_tags
from ..inputs.weights import row_weights
from ..problem.losses import LOGISTIC
from ..problem.settings import Fit, Model, Settings
from ..solvers.many import Member, fit_many
from .solving import for_outputs, solve

# Tags are made dense in groups of this many cells, or of this many tags if that is more.
GROUP_CELLS, FEWEST_TAGS = 1 << 26, 32


class TagFits(NamedTuple):
    """`reports` are the tags' fits, less `coef`."""

    coef: Array
    reports: list[Fit]


def fit_tags(
    training: Training,
    settings: Settings,
    start: Model | None,
    firth: bool,
    on_fit: Callable[[], object],
) -> TagFits:
    """A tag that is never or always set gets zeros, as a single class does."""
    rows, tags, no_coef = training.rows, training.tags, np.empty(0)
    assert tags is not None
    coef = np.zeros((rows.n_targets, rows.n_features))
    reports = [Fit(no_coef, np.zeros(1), 0, 0.0, True)] * len(coef)
    varying = np.flatnonzero(tags.is_present.all(axis=1))
    for _ in range(len(coef) - len(varying)):
        on_fit()
    if not len(varying):  # no fit will check X
        rows.mapped(partial(_one_tag, 0, None)).sum(
            "gradient", LOGISTIC.name, coef[:1], np.zeros(1)
        )
    size = max(GROUP_CELLS // rows.n_samples, FEWEST_TAGS)
    for group in (varying[some] for some in slices(len(varying), size)):
        fits = fit_indicators(
            rows.mapped(partial(_some_tags, group)),
            for_outputs(settings, group),
            None if tags.class_weights is None else tags.class_weights[group],
            start and (start[0][group], start[1][group]),
            firth,
        )
        for tag, fit in zip(group, fits, strict=True):
            coef[tag], reports[tag] = fit.coef[0], fit._replace(coef=no_coef)
            on_fit()
    return TagFits(coef, reports)


def fit_indicators(
    rows: Rows, settings: Settings, class_weights: Array | None, start: Model | None, firth: bool
) -> Iterator[Fit]:
    """The fit of each column of `rows.y`, a dense uint8 indicator of shape (n_samples, n_tags).

    Both classes of every tag have weight. `class_weights`, (n_tags, 2), are for the rows without
    and with each tag. Offsets, the start and any 2-D bounds have an output for each tag.
    """

    def member(tag: int) -> Member:
        own, line = None if class_weights is None else class_weights[tag], slice(tag, tag + 1)
        own_start = start and (start[0][line], start[1][line])
        return Member(
            rows.mapped(partial(_one_tag, tag, own)), for_outputs(settings, line), own_start
        )

    members = map(member, range(rows.n_targets))
    if settings.max_iter and not firth:
        return fit_many(rows, LOGISTIC, members, rows.n_targets)
    return (
        solve(Training(each.rows, None, None, None, np.arange(2), None, 1), *each[1:], firth)
        for each in members
    )


def _some_tags(tags: Array, part: Samples) -> Samples:
    columns: Any = slice(tags[0], tags[-1] + 1) if tags[-1] - tags[0] < len(tags) else tags
    offset = None if part.offset is None else part.offset[:, columns]
    return part.replacing(y=dense_tags(part.y, columns), offset=offset)


def _one_tag(tag: int, class_weights: Array | None, part: Samples) -> Samples:
    y = np.ascontiguousarray(dense_tags(part.y, slice(tag, tag + 1))[:, 0])
    offset = None if part.offset is None else np.ascontiguousarray(part.offset[:, tag])
    if class_weights is None:
        return part.replacing(y=y, offset=offset)
    unit = float(class_weights.max())  # so that the weights stay within the range of float32
    weight = row_weights(class_weights / unit, y, part.weight, part.is_float32)
    return part.replacing(y=y, offset=offset, weight=weight, weight_unit=part.weight_unit * unit)
