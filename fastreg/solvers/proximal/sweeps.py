"""Proximal Newton steps by coordinate descent, for L1 on small, sparse X with one output.

A sweep gains about as much as two or three low-rank steps, and needs no Python. It is serial, and
slow on strongly correlated columns, so it has only small X and gives up early.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.kernels._rearrange import transposed

from ..gap import SAFETY
from ..objective import Objective, Point
from ..penalty import Terms, is_on_all
from ..settings import Goal
from ._column_model import ColumnModel
from .backtracking import backtrack
from .optimality import Solution, hidden_gain
from .working_set import Iterate, WorkingSet

# Beyond this many values, threads and the cache favour passes over rows.
MOST_VALUES = 400_000
# Every step looks at every column, so most must hold values.
FEWEST_COLUMN_VALUES = 2
TIGHTEST_AIM = 1e-11
MAX_STEPS = 25
# The share of a step's decrease that its search may leave, for quadratic and for logistic loss.
ROUGHNESS = {True: 1e-4, False: 0.02}
# Rows are weighed anew once the objective has fallen by this share.
STALE_GAIN = 1e-4


def suits_sweeps(objective: Objective, terms: Terms, goal: Goal) -> bool:
    samples = objective.data.samples
    return (
        isinstance(samples, Samples)
        and samples.is_sparse
        and objective.n_outputs == 1
        and FEWEST_COLUMN_VALUES * samples.n_features <= samples.n_values <= MOST_VALUES
        and samples.n_samples <= samples.n_values
        and is_on_all(terms.l1)
        and goal.aim >= TIGHTEST_AIM
    )


class Sweeps:
    """A solve that starts where the last one ended goes on as the path came."""

    at: Iterate

    def __init__(self, everything: WorkingSet) -> None:
        self.working_set, self.objective = everything, everything.whole.objective
        data = self.objective.data
        assert isinstance(data.samples, Samples)
        self.samples = data.samples
        X: Any = self.samples.X
        columns = transposed(X.values, X.columns, X.indptr, X.shape[1])
        assert columns is not None  # a pass has checked the indices
        self.model = ColumnModel(*columns, self.samples.n_samples, data.centre, data.fit_intercept)
        self.ends: deque[Iterate] = deque(maxlen=2)
        self.gained = np.inf

    def solve(
        self, start: Point, terms: Terms, goal: Goal, on_step: Callable[[float], None]
    ) -> Solution | None:
        """None if it gives up. `on_step` gets the gap."""
        working_set, table = self.working_set, self.working_set.table(terms)
        if not (self.ends and self.ends[-1].point is start):
            self._restart(start)
        value, is_partial = self._extrapolate(table), False
        for _ in range(min(MAX_STEPS, goal.max_iter)):
            reference = max(value, goal.floor)
            allowed = goal.aim * reference
            if self.gained > STALE_GAIN:
                self._reweigh()
            target, decrement = self.model.minimise(
                table,
                *self.at[:2],
                allowed / (3 * SAFETY),
                reference,
                ROUGHNESS[working_set.is_quadratic],
            )
            gain = 2 * decrement + SAFETY * self.model.left
            if gain <= allowed and not is_partial:  # a partial step leaves no exact zeros
                hidden = hidden_gain(working_set, table, self.at, value, is_resolved=False)
                if hidden <= goal.hideable * reference:
                    self.ends.append(self.at)
                    return Solution(
                        working_set, table, self.at.values, reference, goal.aim, gain / reference
                    )
            step = backtrack(working_set, table, self.at, value, target)
            if step is None:
                break
            self.at, is_partial = step.end, step.length < 1
            value = self.at.penalised_value(table)
            if not working_set.is_quadratic:
                self.gained += step.decrease / reference
            on_step(min(gain / reference, 1))
            if not gain < np.inf:
                break
        return None

    def _restart(self, start: Point) -> None:
        self.at, self.gained = self.working_set.iterate_at(start), np.inf
        self.ends.clear()
        if self.objective.data.use_float64():
            self.at = self.working_set.evaluate(self.at.values)

    def _extrapolate(self, table: Array) -> float:
        """Move on by the last solve's change if that helps, and return the objective."""
        value = self.at.penalised_value(table)
        if len(self.ends) < 2:
            return value
        earlier, last = (end.values for end in self.ends)
        guess = 2 * last - earlier
        coef = guess[: self.objective.n_coef]
        coef *= coef * last[: len(coef)] > 0
        ahead = self.working_set.evaluate(guess.clip(table[:, 2], table[:, 3]))
        if not (lower := ahead.penalised_value(table)) < value:
            return value
        if not self.working_set.is_quadratic:
            self.gained += 1 - lower / value
        self.at = ahead
        return lower

    def _reweigh(self) -> None:
        model = self.objective.uncentred(self.at.point.theta)
        curvatures, sums = self.samples.row_curvatures(self.objective.loss, *model)
        self.model.reweigh(curvatures, sums.for_coef[0], sums.for_intercept[0])
        self.gained = 0.0
