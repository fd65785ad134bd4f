"""Which quadratic model of the loss a working set gets, and when it gets a new one.

As for preconditioners, a model may cost only a share of the work done so far, in nominal seconds.
"""

from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array

from ._dense_model import DenseModel
from .hessians import JITTER, cover_missed_rows, diagonal_rows, softmax_hessian_on, whole_hessian
from .low_rank_model import LowRankModel
from .schedule import (
    CALL_SECONDS,
    LARGEST_FACTOR,
    ROWS_PER_PARAMETER,
    SERIAL_MULTIPLY_ADD_SECONDS,
    cholesky_seconds,
    gram_seconds,
    pass_seconds,
)
from .working_set import View, WorkingSet

# The steps that the diagonal model needs at least, on dense and on sparse X.
ROUGH_STEPS = {False: 100, True: 25}
DENSE_MODEL_STEPS = 5
# A Hessian is thinned until it costs this many steps. That of least squares is needed only once.
HESSIAN_STEPS, CONSTANT_HESSIAN_STEPS = 2, 12
CELL_SECONDS = 2e-9  # in NumPy
# No coordinate's curvature counts as less than this share of what its column could give it.
LEAST_CURVATURE = 1e-30
# A rare column whose rows are all wrong has no curvature. Its step may move their scores this far.
LONGEST_MOVE = 2.0


class Plan(NamedTuple):
    thinning: int  # 0 for the diagonal model
    build_seconds: float
    step_seconds: float


class Effort(NamedTuple):
    seconds: float = 0.0
    rough_steps: float = 0.0  # the most that the diagonal model has needed in one solve

    def times(self, factor: float) -> "Effort":
        return Effort(factor * self.seconds, factor * self.rough_steps)


class Curvature:
    def __init__(self, working_set: WorkingSet, n_solves: int) -> None:
        self.working_set, self.n_solves = working_set, n_solves
        whole, size = working_set.whole.objective, working_set.size
        samples, n_outputs = whole.data.samples, whole.n_outputs
        self.is_constant = whole.loss == "squared"
        # With as many coefficients as rows, some directions are flat.
        self.crowding = min(size / samples.n_samples, 1)
        item_size = 4 if whole.data.dtype is np.float32 else 8
        passes = working_set.passes.objective
        self._pass = pass_seconds(passes.data.samples, n_outputs, item_size) + passes.size * 4e-9
        self._pass += CALL_SECONDS
        self.rough = Plan(0, 2 * self._pass, self._pass + 4 * CALL_SECONDS + size * 5e-8)
        self._dense_step = self._pass + size**2 * CELL_SECONDS + cholesky_seconds(size // 2)

        share, n_columns = 1.0, whole.n_features
        if working_set.picks_columns:
            share, n_columns = working_set.value_share, len(working_set.columns)
        side = n_outputs * (n_columns + 1)
        n_grams = max(1, n_outputs * (n_outputs - 1) // 2)
        gram = gram_seconds(samples, item_size, share) * n_grams + self._pass / 2
        fixed = CALL_SECONDS + size**2 * CELL_SECONDS + (n_outputs > 1) * side**2 * CELL_SECONDS
        by_rows = samples.n_samples * (
            size**2 / 4 * SERIAL_MULTIPLY_ADD_SECONDS + (3 * size + 2 * n_columns) * CELL_SECONDS
        )
        self._is_whole = n_outputs == 1 or (side <= LARGEST_FACTOR and gram + fixed < by_rows)
        self._hessian = gram if self._is_whole else by_rows
        self._fixed = fixed if self._is_whole else 10 * CALL_SECONDS + size**2 * 4 * CELL_SECONDS
        self._most_thinning = samples.thinning_for(ROWS_PER_PARAMETER * size)

    def dense_within(self, seconds: float) -> Plan:
        """The least thinned Hessian that costs no more, or else the most thinned."""
        thinning = 1
        while self._hessian / thinning > seconds and thinning < self._most_thinning:
            thinning = min(2 * thinning, self._most_thinning)
        if self._hessian * (1 - 1 / thinning) < 2 * self._pass:  # thinning takes a pass itself
            thinning = 1
        seconds = self._fixed + self._hessian / thinning + (thinning > 1) * self._pass
        return Plan(thinning, seconds, self._dense_step)

    def plan(self, effort: Effort) -> Plan:
        """The best model for a solve that has taken this much."""
        steps = CONSTANT_HESSIAN_STEPS + 2 * self.n_solves if self.is_constant else HESSIAN_STEPS
        dense = self.dense_within(max(steps * self._dense_step, effort.seconds / 2))
        is_sparse = self.working_set.whole.objective.data.samples.is_sparse
        rough_steps = ROUGH_STEPS[is_sparse] * (1 + 4 * self.crowding**2)
        if self.is_constant and self.working_set.is_everything:
            seconds = dense.build_seconds / self.n_solves + dense.step_seconds
        else:  # a new working set needs a new Hessian
            builds = 3 if self.n_solves == 1 or not self.working_set.is_everything else 0.5
            seconds = builds * dense.build_seconds + DENSE_MODEL_STEPS * dense.step_seconds
        is_cheaper = seconds <= max(rough_steps, effort.rough_steps) * self.rough.step_seconds
        return dense if is_cheaper and self.working_set.size <= LARGEST_FACTOR else self.rough

    def build(
        self, plan: Plan, values: Array, value: float, slopes: Array | None
    ) -> DenseModel | LowRankModel:
        if not plan.thinning:
            diagonal = self._positive(self._diagonal(values))
            if slopes is not None and not self.is_constant:
                features = self.working_set.features
                sizes = self.working_set.whole.objective.data.value_sizes[features]
                own = diagonal[: len(features)]
                np.maximum(own, np.abs(slopes[: len(features)]) * sizes / LONGEST_MOVE, out=own)
            return LowRankModel(diagonal, value)
        view = self.working_set.curved
        objective, theta, places = view.objective, view.theta(values), _places_in_rows(view)
        if not self._is_whole:
            hessian = softmax_hessian_on(objective, theta, places, plan.thinning)
        else:
            hessian = whole_hessian(objective, theta, plan.thinning)
            if objective.n_outputs > 1 or len(places) < len(hessian):
                hessian = hessian.take(places, 0).take(places, 1)
        diagonal = hessian.reshape(-1)[:: len(hessian) + 1]
        if plan.thinning > 1:
            cover_missed_rows(diagonal, self._diagonal(values))
        diagonal[:] = self._positive(diagonal * (1 + JITTER[objective.data.dtype]))
        if (n := self.working_set.n_intercepts) > 1:  # no gradient moves them all alike
            hessian[-n:, -n:] += diagonal[-n:].min() / n
        return DenseModel(hessian)

    def _diagonal(self, values: Array) -> Array:
        view = self.working_set.passes
        rows = diagonal_rows(view.objective, view.theta(values))
        return np.asarray(rows.ravel()[_places_in_rows(view)])

    def _positive(self, diagonal: Array) -> Array:
        """A constant column has no gradient either. Saturated scores leave one, and a long step."""
        weight = self.working_set.whole.objective.data.samples.total_weight
        least = LEAST_CURVATURE * weight * self.working_set.spreads**2 + 1e-300
        return np.where(diagonal > least, diagonal, least)


def _places_in_rows(view: View) -> Array:
    """From the order of theta to that of the Hessians, where each intercept follows its coef."""
    objective, places = view
    if objective.n_outputs == 1:
        return view.places
    of_intercepts = (places - objective.n_coef + 1) * (objective.n_features + 1) - 1
    in_rows: Array = np.where(
        places < objective.n_coef, places + places // objective.n_features, of_intercepts
    )
    return in_rows
