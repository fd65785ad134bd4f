"""Which preconditioner to build, and when to build the next.

The better ones cost more passes than an easy problem needs. So each may cost only a share of the
work done so far: an easy problem never pays for one, and a hard one soon gets the exact Hessian.
Costs are seconds on a nominal machine, not measured ones, so that a fit is reproducible.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array, Rows

from .objective import Objective
from .preconditioners import Preconditioner, diagonal, full, identity, kronecker

# The side of the largest matrix that is factorised: it takes 134 MB.
LARGEST_FACTOR = 4096
FIRST_BUDGET_PASSES = 8
# A Hessian from fewer rows than this for each parameter is too noisy to help.
ROWS_PER_PARAMETER = 8
# Rough curvature needs some steps before its rate shows. Built anew, it saves a share of the rest.
SETTLING_STEPS, ROUGH_SAVING = 6, 0.15
# L-BFGS may keep this much, or a twelfth of X if that is more.
HISTORY_BYTES = 1 << 22

CALL_SECONDS = 3e-5
BYTE_SECONDS = 2e-11
MULTIPLY_ADD_SECONDS = 1.2e-11  # float64, in the kernels
SERIAL_MULTIPLY_ADD_SECONDS = 4e-11  # in LAPACK
SPARSE_VALUE_SECONDS = 6e-10
EXP_SECONDS = 4e-10


class Recipe(NamedTuple):
    build: Callable[[Objective, Array, int], Preconditioner]
    thinning: int
    seconds: float


def gram_seconds(samples: Rows, item_size: int = 8, share: float = 1.0) -> float:
    """On the columns that hold this share of X's values."""
    n_values = share * samples.n_values
    row_values = n_values / samples.n_samples
    if samples.is_sparse:
        return n_values * (row_values / 4 + 1) * SPARSE_VALUE_SECONDS
    return n_values * (row_values / 2 + 10) * MULTIPLY_ADD_SECONDS * item_size / 8


def cholesky_seconds(size: int) -> float:
    return size**2 * (size / 6 + 60) * SERIAL_MULTIPLY_ADD_SECONDS


def pass_seconds(samples: Rows, n_outputs: int, item_size: int = 8) -> float:
    if samples.is_sparse:
        per_value = SPARSE_VALUE_SECONDS * (1 + (n_outputs > 1) + n_outputs / 6)
    else:
        products = 2.5 * n_outputs * MULTIPLY_ADD_SECONDS * item_size / 8
        per_value = max(samples.dtype.itemsize * BYTE_SECONDS, products)
    return samples.n_values * per_value + samples.n_samples * n_outputs * EXP_SECONDS


class Schedule:
    def __init__(self, objective: Objective) -> None:
        self.objective = objective
        samples, n_outputs = objective.data.samples, objective.n_outputs
        item_size = 4 if objective.data.dtype is np.float32 else 8
        self._pass = pass_seconds(samples, n_outputs, item_size)
        self._gram = gram_seconds(samples, item_size)
        self.step_seconds = CALL_SECONDS + self._pass / objective.thinning + objective.size * 1e-8
        self.spent = self.since_build = 0.0
        self.recipe = self.best_within(FIRST_BUDGET_PASSES * self.step_seconds)

    @property
    def is_exact(self) -> bool:
        return self.recipe.build is full and self.recipe.thinning == self.objective.thinning

    def history_length(self) -> int:
        """A pair costs four sweeps over the parameters; together they may cost about a pass."""
        samples, size = self.objective.data.samples, self.objective.size
        n_bytes = max(HISTORY_BYTES, samples.n_values * samples.dtype.itemsize // 12)
        return min(max(min(int(self.step_seconds / size / 3e-9), n_bytes // (16 * size)), 4), 25)

    def best_within(self, budget: float) -> Recipe:
        objective = self.objective
        if objective.keeps_to_span:
            return Recipe(identity, 1, CALL_SECONDS)
        n_outputs, size = objective.n_outputs, objective.n_features + 1
        options = [(full, objective.size, max(1, n_outputs * (n_outputs - 1) // 2), 1)]
        if n_outputs > 1:
            options.append((kronecker, size, 1, min(n_outputs - 1, 3)))
        for build, side, n_grams, n_factors in options:
            fixed = CALL_SECONDS + n_factors * cholesky_seconds(side)
            if build is kronecker:
                fixed += 30 * cholesky_seconds(n_outputs) + 4 * CALL_SECONDS
            thinning, most = (
                objective.thinning,
                objective.data.samples.thinning_for(ROWS_PER_PARAMETER * side),
            )
            while side <= LARGEST_FACTOR:
                seconds = fixed + (n_grams * self._gram + self._pass / 2) / thinning
                seconds += self._pass if thinning > objective.thinning else 0
                if seconds <= budget:
                    return Recipe(build, thinning, seconds)
                if thinning >= most or objective.thinning > 1:
                    break
                thinning = min(2 * thinning, most)
        return Recipe(diagonal, 1, self.step_seconds * (1 + objective.data.samples.is_sparse))

    def count_passes(self, n_passes: int) -> None:
        self.spent += n_passes * self.step_seconds
        self.since_build += n_passes * self.step_seconds

    def plan_rebuild(self, passes_to_go: float) -> bool:
        """Progress is slow: choose the next recipe, and say whether it is time to build it."""
        if self.is_exact:
            if self.since_build < self.recipe.seconds:
                return False
            recipe = self.recipe
        elif self.since_build < max(self.recipe.seconds, self.spent / 3, self._settling_seconds()):
            return False
        else:
            recipe = self.best_within(max(self.spent, FIRST_BUDGET_PASSES * self.step_seconds))
        saved_share = 1.0 if recipe.build is full else ROUGH_SAVING
        if saved_share * (passes_to_go - 2) * self.step_seconds < recipe.seconds:
            return False
        self.recipe = recipe
        return True

    def _settling_seconds(self) -> float:
        return (1 if self.recipe.build is full else SETTLING_STEPS) * self.step_seconds

    def upgrade(self, factor: float) -> bool:
        """Move to a better kind, if one costs at most `factor` times the work so far."""
        recipe = self.best_within(factor * max(self.spent, FIRST_BUDGET_PASSES * self.step_seconds))
        if recipe[:2] == self.recipe[:2] or recipe.seconds < self.recipe.seconds:
            return False
        self.recipe = recipe
        return True

    def build(self, theta: Array) -> Preconditioner:
        self.spent += self.recipe.seconds
        self.since_build = 0.0
        return self.recipe.build(self.objective, theta, self.recipe.thinning)
