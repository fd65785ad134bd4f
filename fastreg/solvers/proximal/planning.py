"""Which quadratic model of the loss a working set gets, and when it gets a new one.

As for preconditioners, costs are seconds on a nominal machine, so that a fit is reproducible.
"""

from typing import NamedTuple

import numpy as np

from ..schedule import (
    CALL_SECONDS,
    LARGEST_FACTOR,
    ROUGH_SAVING,
    ROWS_PER_PARAMETER,
    SERIAL_MULTIPLY_ADD_SECONDS,
    SETTLING_STEPS,
    cholesky_seconds,
    gram_seconds,
    pass_seconds,
)
from .working_set import WorkingSet

# The steps that the low-rank model is expected to need, on dense and on sparse X.
ROUGH_STEPS = {False: 100, True: 25}
DENSE_MODEL_STEPS = 5
# A Hessian is thinned until it costs this many steps. That of least squares is needed only once.
HESSIAN_STEPS, CONSTANT_HESSIAN_STEPS = 2, 12
CELL_SECONDS = 2e-9  # in NumPy
ROUGH_COORDINATE_SECONDS = 5e-8
# Until the objective has fallen by this share, the Hessian's diagonal is much the same.
STALE_GAIN = 3e-3


class Plan(NamedTuple):
    thinning: int  # of the dense model's Hessian; 0 for the low-rank model
    build_seconds: float
    step_seconds: float

    @property
    def is_dense(self) -> bool:
        return self.thinning > 0


class Effort(NamedTuple):
    seconds: float = 0.0
    rough_steps: float = 0.0  # the most that the low-rank model has needed in one solve

    def times(self, factor: float) -> "Effort":
        return Effort(factor * self.seconds, factor * self.rough_steps)


class Planner:
    """For a working set that may serve `n_solves` penalties."""

    def __init__(self, working_set: WorkingSet, n_solves: int) -> None:
        self.working_set, self.n_solves = working_set, n_solves
        passes, size = working_set.passes.objective, working_set.size
        self._item_size = np.dtype(working_set.dtype).itemsize
        self._pass = CALL_SECONDS + 2 * passes.size * CELL_SECONDS
        self._pass += pass_seconds(passes.data.samples, passes.n_outputs, self._item_size)
        rough_step = self._pass + 4 * CALL_SECONDS + size * ROUGH_COORDINATE_SECONDS
        self._rough = Plan(0, 2 * self._pass, rough_step)
        self._dense_step = self._pass + size**2 * CELL_SECONDS + cholesky_seconds(size // 2)
        self.from_grams, self._fixed, self._hessian = self._hessian_costs()

    def _hessian_costs(self) -> tuple[bool, float, float]:
        """Whether Gram matrices are the cheaper way, and the seconds that thinning leaves and cuts.
        For softmax they cover every class of a column, where the set may hold few."""
        working_set, whole, size = (
            self.working_set,
            self.working_set.whole.objective,
            self.working_set.size,
        )
        samples, n_outputs = whole.data.samples, whole.n_outputs
        share, n_columns = 1.0, whole.n_features
        if working_set.picks_columns:
            share, n_columns = working_set.value_share, len(working_set.columns)
        side, n_grams = n_outputs * (n_columns + 1), max(1, n_outputs * (n_outputs - 1) // 2)
        grams = gram_seconds(samples, self._item_size, share) * n_grams + self._pass / 2
        fixed = CALL_SECONDS + (size**2 + (n_outputs > 1) * side**2) * CELL_SECONDS
        row = size**2 / 4 * SERIAL_MULTIPLY_ADD_SECONDS + (3 * size + 2 * n_columns) * CELL_SECONDS
        if n_outputs == 1 or (side <= LARGEST_FACTOR and grams + fixed < samples.n_samples * row):
            return True, fixed, grams
        return False, 10 * CALL_SECONDS + 4 * size**2 * CELL_SECONDS, samples.n_samples * row

    def _dense_within(self, seconds: float) -> Plan:
        """The least thinned Hessian that costs no more, or else the most thinned."""
        samples, thinning = self.working_set.whole.objective.data.samples, 1
        most = samples.thinning_for(ROWS_PER_PARAMETER * self.working_set.size)
        while self._hessian / thinning > seconds and thinning < most:
            thinning = min(2 * thinning, most)
        if self._hessian * (1 - 1 / thinning) < 2 * self._pass:  # thinning takes a pass itself
            thinning = 1
        seconds = self._fixed + self._hessian / thinning + (thinning > 1) * self._pass
        return Plan(thinning, seconds, self._dense_step)

    def plan(self, effort: Effort) -> Plan:
        """The best model for a solve that has taken this much."""
        working_set, n_solves = self.working_set, self.n_solves
        steps = CONSTANT_HESSIAN_STEPS + 2 * n_solves if working_set.is_quadratic else HESSIAN_STEPS
        dense = self._dense_within(steps * self._dense_step)
        if working_set.is_quadratic and working_set.is_everything:
            seconds = dense.build_seconds / n_solves + dense.step_seconds
        else:  # each new working set needs a new Hessian
            builds = 0.5 if n_solves > 1 and working_set.is_everything else 3
            seconds = builds * dense.build_seconds + DENSE_MODEL_STEPS * dense.step_seconds
        is_sparse = working_set.whole.objective.data.samples.is_sparse
        rough_steps = ROUGH_STEPS[is_sparse] * (1 + 4 * working_set.crowding**2)
        is_cheaper = seconds <= max(rough_steps, effort.rough_steps) * self._rough.step_seconds
        if not is_cheaper or working_set.size > LARGEST_FACTOR:
            return self._rough
        return self._dense_within(max(steps * self._dense_step, effort.seconds / 2))

    def renewal(
        self, current: Plan, effort: Effort, age: float, gained: float, steps_to_go: float
    ) -> Plan | None:
        """A new model, if it pays. The current one has served `age` seconds, in which the
        objective has fallen by the share `gained`."""
        plan, to_go = self.plan(effort), steps_to_go * current.step_seconds
        if plan.is_dense:
            is_due = age >= plan.build_seconds / 2
            return plan if is_due and to_go > plan.build_seconds + 2 * plan.step_seconds else None
        is_stale = gained > STALE_GAIN and not (current.is_dense or self.working_set.is_quadratic)
        is_due = is_stale and age > max(SETTLING_STEPS * plan.step_seconds, effort.seconds / 3)
        return plan if is_due and ROUGH_SAVING * to_go > plan.build_seconds else None
