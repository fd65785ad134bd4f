"""Runs the solver along a grid, and holds the fits on only the columns that they use."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.costs import most_in_lockstep
from ..data.lockstep import in_lockstep, in_parallel
from ..data.rows import Rows
from ..data.training import Training
from ..inputs.numeric import Array
from ..kernels._runtime import get_num_threads
from ..problem.settings import Fit, Model, Settings
from ..solvers.fit import fit_path
from ..solvers.reductions.condensed import is_tall_least_squares
from ..solvers.reductions.working_sets import suits_sweeps
from ..solvers.tiny.lasso import has_few_rows
from .solving import fit_without_steps, loss_of, needs_solver

# With fewer values in X, a compiled path is mostly the Python around it, which holds the GIL.
FEWEST_THREADED_VALUES = 20_000
# More paths for each thread leave the threads less idle at the end, and take more memory.
PATHS_PER_THREAD = 5


class Trace(NamedTuple):
    """`coefs` is (n_penalties, n_outputs, len(columns)). `reports` are the fits, less `coef`."""

    columns: Array
    coefs: Array
    reports: list[Fit]
    n_features: int

    @property
    def intercepts(self) -> Array:
        return np.array([report.intercept for report in self.reports])

    def models(self) -> Model:
        """All the fits, stacked, on all the columns."""
        coefs = np.zeros((*self.coefs.shape[:2], self.n_features))
        coefs[:, :, self.columns] = self.coefs
        return coefs, self.intercepts

    def fit(self, index: int) -> Fit:
        coef = np.zeros((self.coefs.shape[1], self.n_features))
        coef[:, self.columns] = self.coefs[index]
        return self.reports[index]._replace(coef=coef)


def _threads_for_paths(training: Training, settings: Settings) -> int:
    """More than 1 if each path is probably serial, compiled work, which releases the GIL."""
    rows, loss = training.rows, loss_of(training)
    is_serial = has_few_rows(rows, loss) or suits_sweeps(rows, loss)
    is_serial &= not is_tall_least_squares(rows, loss)  # which leaves little besides Python
    if is_serial and settings.penalty.l1_ratio > 0 and rows.n_values >= FEWEST_THREADED_VALUES:
        return rows.n_threads or get_num_threads()
    return 1


def most_paths_at_once(training: Training, all_settings: Sequence[Settings]) -> int:
    """For `trace_paths`."""
    n_threads = min(_threads_for_paths(training, settings) for settings in all_settings)
    if n_threads > 1:
        # A fold has two weights for each row, and all of those may take no more room than X.
        affordable = training.rows.n_values // (2 * training.rows.n_samples)
        return min(PATHS_PER_THREAD * n_threads, max(affordable, 1))
    return most_in_lockstep(training.rows, training.n_fitted_outputs)


def trace_paths(
    trainings: Sequence[Training],
    all_settings: Sequence[Settings],
    all_strengths: Sequence[Array],
    on_fit: Callable[[], object],
) -> list[Trace]:
    """For several sets of weights on one X: in shared passes, or side by side."""

    def trace(k: int, rows: Rows, check: Callable[..., None] | None) -> Trace:
        training, settings = trainings[k]._replace(rows=rows), all_settings[k]
        return trace_path(training, settings._replace(on_step=check), all_strengths[k], on_fit)

    jobs = [partial(trace, k) for k in range(len(trainings))]
    all_rows = [each.rows for each in trainings]
    if (n_threads := _threads_for_paths(trainings[0], all_settings[0])) > 1 and len(jobs) > 1:
        return in_parallel(jobs, all_rows, n_threads)
    return in_lockstep(jobs, all_rows)


def trace_path(
    training: Training, settings: Settings, strengths: Array, on_fit: Callable[[], object]
) -> Trace:
    """One fit for each strength, in the order given."""
    rows = training.rows
    order = np.argsort(-strengths, kind="stable")
    is_used = np.zeros(rows.n_features, bool)
    pieces: list[tuple[Array, Array]] = []
    reports, no_coef = [], np.empty(0)

    def keep(fit: Fit) -> None:
        is_set = fit.coef != 0
        (used,) = (is_set.any(axis=0) if len(is_set) > 1 else is_set[0]).nonzero()
        is_used[used] = True
        pieces.append((used, fit.coef.take(used, axis=1)))
        reports.append(Fit(no_coef, *fit[1:]))
        on_fit()

    if needs_solver(training, settings):
        fit_path(rows, loss_of(training), settings, strengths[order], keep)
    else:
        for fit in [fit_without_steps(training, settings)] * len(order):
            keep(fit)
    columns, position = np.flatnonzero(is_used), is_used.cumsum() - 1
    coefs = np.zeros((len(order), training.n_fitted_outputs, len(columns)))
    for index in order[::-1].tolist():
        used, values = pieces.pop()
        coefs[index][:, position[used]] = values
    return Trace(columns, coefs, [reports[k] for k in order.argsort().tolist()], rows.n_features)
