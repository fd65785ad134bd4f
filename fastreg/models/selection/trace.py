"""Runs the solver along a grid, and holds the fits on only the columns that they use."""

from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from fastreg.solvers.path import fit_path
from fastreg.solvers.settings import Fit, Settings

from ..inputs import Array
from ..training import Training


class Trace(NamedTuple):
    """`coefs` is (n_penalties, n_outputs, len(columns)). `reports` are the fits, less `coef`."""

    columns: Array
    coefs: Array
    reports: list[Fit]
    n_features: int

    @property
    def intercepts(self) -> Array:
        return np.array([report.intercept for report in self.reports])

    def fit(self, index: int) -> Fit:
        coef = np.zeros((self.coefs.shape[1], self.n_features))
        coef[:, self.columns] = self.coefs[index]
        return self.reports[index]._replace(coef=coef)


def trace_path(
    model: Any,
    training: Training,
    settings: Settings,
    penalties: Array,
    on_fit: Callable[[], object],
) -> Trace:
    """One fit for each value of C or alpha, in the order given."""
    rows = training.rows
    with np.errstate(over="ignore"):
        strengths = model._strength(penalties, rows)
    if not np.isfinite(strengths).all():
        raise ValueError(f"A value of {model._penalty_name} overflows float64: {penalties}")
    order = np.argsort(-strengths, kind="stable")
    is_used = np.zeros(rows.n_features, bool)
    pieces, reports, no_coef = {}, {}, np.empty(0)
    with closing(fit_path(rows, training.n_classes, settings, strengths[order])) as fits:
        for index, fit in zip(order.tolist(), fits, strict=True):
            used = np.flatnonzero(fit.coef.any(axis=0))
            is_used[used] = True
            pieces[index], reports[index] = (used, fit.coef[:, used]), fit._replace(coef=no_coef)
            on_fit()
    columns, position = np.flatnonzero(is_used), is_used.cumsum() - 1
    coefs = np.zeros((len(order), training.n_outputs, len(columns)))
    while pieces:
        index, (used, values) = pieces.popitem()
        coefs[index][:, position[used]] = values
    return Trace(columns, coefs, [reports[index] for index in range(len(order))], rows.n_features)
