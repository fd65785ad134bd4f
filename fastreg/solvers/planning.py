"""Which model of the curvature to build, and when to build the next: the one cost model.

The better ones cost more passes than an easy problem needs. So each may cost only about as much as
the work done so far: an easy problem never pays for one, and a hard one soon gets the Hessian.
"""

from typing import NamedTuple

import numpy as np

from fastreg.data.caching import cached_property
from fastreg.data.costs import (
    CALL_SECONDS,
    CELL_SECONDS,
    PARAMETER_SECONDS,
    SERIAL_MULTIPLY_ADD_SECONDS,
    cholesky_seconds,
    gram_seconds,
    largest_factor,
    pass_seconds,
)
from fastreg.data.rows import Array
from fastreg.problem.hessians import hessian_costs
from fastreg.problem.layout import columns_in_use
from fastreg.problem.objective import Objective, Point

from .curvature.block import Block
from .curvature.kronecker import Kronecker
from .curvature.proposal import Curvature
from .curvature.proximal import Dense, LowRank, Sweeps
from .curvature.quasi_newton import QuasiNewton
from .factor import JITTER, cholesky
from .stopping import with_large_columns

FIRST_BUDGET_STEPS = 8
# A Hessian from fewer rows than this for each parameter is too noisy to help.
ROWS_PER_PARAMETER = 8
# Inexact curvature needs some steps before its rate shows.
SETTLING_STEPS = 6
# The share of the remaining steps that is saved by an inexact model anew, and by a larger block.
RENEWAL_SAVING, BLOCK_SAVING = 0.15, 0.6
# A model's age must grow by this factor between two looks for a better one, which cost Python.
LOOK_SPACING = 1.25
# A block may cost this share of the steps that are forecast, but no more steps than these.
FORECAST_SHARE, MOST_FORECAST_STEPS = 0.25, 25
# A shorter descent is not worth the look at whether a block would pay.
BLOCK_STEPS, BLOCK_SECONDS, LONGEST_FORECAST = 20, 0.015, 130
# The heaviest columns count as correlated if they have a smaller pivot.
CORRELATED_PIVOT = 0.25
# The sizes of a block that is not the whole Hessian, when it steers and in Newton's step.
BLOCK_SIZES, SMALLEST_NEWTON_BLOCK = (1024, 512, 128, 32), 32
# A factor that reveals the rank costs this many plain ones more.
PIVOTING_COST = 3
# Conjugate gradients are expected to take this many products, and may always take these.
USUAL_PRODUCTS, FEWEST_PRODUCTS = 25, 150
# Newton's step on the active columns, with no block, costs this many passes besides its products.
EASY_NEWTON_PASSES = 5
# A witness's subsample loosens its bound by as much as it saves, and needs a few runs of rows.
FEWEST_WITNESS_SUBSAMPLING, MOST_WITNESS_SUBSAMPLING, FEWEST_WITNESS_ROWS = 3, 32, 1024
# L-BFGS may keep this much, or a twelfth of X if that is more.
HISTORY_BYTES = 1 << 22
# For L1, a Hessian is subsampled until it costs this many steps; a constant one is needed once.
HESSIAN_STEPS, CONSTANT_HESSIAN_STEPS, DENSE_MODEL_STEPS = 2, 12, 5
# Until the objective has fallen by this share, the Hessian's diagonal is much the same.
STALE_DIAGONAL_GAIN = 3e-3
LOW_RANK_COORDINATE_SECONDS = 5e-8


class Plan(NamedTuple):
    kind: type
    build_seconds: float
    step_seconds: float
    subsampling: int = 1
    n_heavy: int = 0  # coordinates with their Hessian in full


class Planner:
    """For an objective that serves `n_solves` penalties, or if not `is_lasting` a working set."""

    def __init__(self, objective: Objective, n_solves: int = 1, is_lasting: bool = True) -> None:
        self.is_lasting = is_lasting
        self.objective, self.n_solves, self.size = objective, n_solves, objective.size
        self.spent = self.inexact_steps = 0.0  # in this solve; the most that any has needed
        self.next_look = 0.0  # the age at which to look for a better model again
        self.item_size = np.dtype(objective.data.dtype).itemsize
        one_pass = pass_seconds(objective.rows, objective.loss.n_outputs, self.item_size)
        n_parameters = objective.shape[0] * objective.shape[1]
        self.pass_seconds = CALL_SECONDS + one_pass + n_parameters * PARAMETER_SECONDS / 2
        self.largest = largest_factor(objective.rows)
        self._costs: dict[int, tuple[float, float]] = {}

    def is_whole(self, plan: Plan) -> bool:
        return plan.n_heavy == self.size

    def is_exact(self, plan: Plan) -> bool:
        return plan.n_heavy == self.size and plan.subsampling == 1

    def build(self, plan: Plan, objective: Objective, point: Point, lessons: object) -> Curvature:
        self.spent, self.next_look = self.spent + plan.build_seconds, 0.0
        theta, subsampling = point.theta, plan.subsampling
        if plan.kind is Dense:
            return Dense(objective, point, subsampling)
        if plan.kind is LowRank:
            return LowRank(objective, point, lessons)
        if plan.kind is Sweeps:
            return Sweeps(objective)
        # A pair costs four sweeps over the parameters; together they may cost about a pass.
        rows = objective.rows
        n_bytes = max(HISTORY_BYTES, rows.n_values * rows.dtype.itemsize // 12)
        n_pairs = min(int(plan.step_seconds / self.size / 3e-9), n_bytes // (16 * self.size))
        if plan.kind is Kronecker:
            hessian: Block | Kronecker = Kronecker(objective, theta, subsampling)
        else:
            hessian = Block(objective, theta, plan.n_heavy, subsampling)
        return QuasiNewton(objective, hessian, max(n_pairs, 4), lessons)

    def best(self, steps_to_go: float = 0.0) -> Plan:
        """For a solve that has taken `spent`."""
        if not self.objective.penalty.is_smooth:
            return self._best_proximal()
        step = self._smooth_step
        budget = max(self.spent, FIRST_BUDGET_STEPS * step * self.n_solves**0.5)
        forecast = min(FORECAST_SHARE * steps_to_go, MOST_FORECAST_STEPS) * step
        return (
            self._whole_within(budget)
            or self._kronecker_within(budget)
            or self._block_within(max(budget, forecast), steps_to_go)
            or Plan(Block, 2 * self.pass_seconds, step)
        )

    def exact(self) -> Plan | None:
        """The Hessian from all rows, unless it is too large."""
        return self._whole(1) if self.size <= self.largest else None

    def renewal(self, current: Plan, age: float, gained: float, steps_to_go: float) -> Plan | None:
        """A new model, if it pays. The current one has served `age` seconds, in which the
        objective has fallen by the share `gained`."""
        if age < current.build_seconds or current.kind is Sweeps:
            return None
        if not self.is_exact(current) and age < self.next_look:
            return None
        self.next_look = LOOK_SPACING * age
        plan = current if self.is_exact(current) else self.best(steps_to_go)
        # On a path, the next penalties gain too.
        to_go = (steps_to_go * min(self.n_solves, 2) - 2) * current.step_seconds
        is_stale = gained > STALE_DIAGONAL_GAIN and not self.objective.loss.is_quadratic
        if self.is_whole(plan):
            is_new = plan.subsampling < current.subsampling or not self.is_whole(current)
            wait = max(plan.build_seconds / 2, self.spent / 3 * (plan.subsampling > 1))
            is_useful = is_new or not self.objective.loss.is_quadratic
            return plan if is_useful and age >= wait and to_go > plan.build_seconds else None
        is_stronger = plan.n_heavy > current.n_heavy or plan.kind is not current.kind
        settling = SETTLING_STEPS // 2 if plan.n_heavy > current.n_heavy else SETTLING_STEPS
        if self.is_whole(current) or age < max(settling * current.step_seconds, self.spent / 3):
            return None
        saving = BLOCK_SAVING if is_stronger else RENEWAL_SAVING * is_stale
        return plan if saving * to_go > plan.build_seconds else None

    def witness(self, current: Plan, slack: float, may_subsample: bool) -> Plan | None:
        """Curvature for a proof that may cost `slack` decrements."""
        n_heavy = current.n_heavy or self.size
        if n_heavy > self.largest or cholesky_seconds(n_heavy) > 4 * self.spent + self.pass_seconds:
            return None
        fixed, summed = self._hessian_costs(n_heavy)
        most = self.objective.rows.n_samples // max(
            ROWS_PER_PARAMETER * n_heavy, FEWEST_WITNESS_ROWS
        )
        wanted = max(slack / 2, summed / self.pass_seconds, FEWEST_WITNESS_SUBSAMPLING)
        subsampling = int(min(wanted, most, MOST_WITNESS_SUBSAMPLING))
        if not (may_subsample and subsampling >= FEWEST_WITNESS_SUBSAMPLING):
            subsampling = 1
        plan = self._whole(1) if n_heavy == self.size else current
        fixed += cholesky_seconds(n_heavy) + 3 * CALL_SECONDS
        seconds = fixed + max(plan.build_seconds - fixed, summed) / subsampling
        return plan._replace(subsampling=subsampling, build_seconds=seconds)

    def newton(self, point: Point | None, is_easy: bool = False) -> tuple[int, float, int]:
        """The size of the block for Newton's step, its seconds, and the products it may take."""
        n_products = max(FEWEST_PRODUCTS, int(2 * self.spent / self.pass_seconds))
        n_products *= 1 + 2 * self.objective.penalty.is_smooth  # a restart loses the most there
        if is_easy:
            return 0, EASY_NEWTON_PASSES * self.pass_seconds + 20 * CALL_SECONDS, FEWEST_PRODUCTS
        n_active = self.size
        if point and not self.objective.penalty.is_smooth:
            n_active = int(np.count_nonzero(point.theta))
        budget = max(self.spent / 2, USUAL_PRODUCTS * self.pass_seconds)
        most = n_heavy = min(n_active + SMALLEST_NEWTON_BLOCK, self.size, self.largest)
        while n_heavy >= 2 * SMALLEST_NEWTON_BLOCK and self._newton_seconds(n_heavy) > budget:
            n_heavy //= 2
        return n_heavy, self._newton_seconds(n_heavy), n_products + (n_heavy == most) * n_active

    def newton_seconds(self, point: Point, current: Plan, steps_to_go: float) -> float:
        """To a proof, where the current curvature has that many steps to go."""
        product = self.pass_seconds * (1 if self.objective.loss.n_outputs == 1 else 2)
        if not (self.objective.penalty.is_smooth or current.n_heavy):
            n_products = min(max(steps_to_go, USUAL_PRODUCTS / 4), FEWEST_PRODUCTS)
            return self.newton(point, True)[1] + n_products * product
        n_heavy, seconds, _ = self.newton(point)
        n_products = 4 if n_heavy == self.size else USUAL_PRODUCTS + min(steps_to_go, 10_000)
        return seconds + 20 * CALL_SECONDS + 2 * n_products * product

    @cached_property
    def plainly_corrected(self) -> Array:
        """The coordinates of a plain proof, which are the same all along a path."""
        return with_large_columns(self.objective)

    @property
    def _smooth_step(self) -> float:
        return self.pass_seconds + 3 * self.size * CELL_SECONDS

    def _hessian_costs(self, size: int) -> tuple[float, float]:
        """On the heaviest coordinates: the seconds that subsampling leaves, and those it cuts."""
        if size not in self._costs:
            objective = self.objective
            n_columns, share = objective.shape[1] - 1, 1.0
            if size < self.size or objective.places is not None:
                n_columns = -(-size * (len(self._heaviest_shares) - 1) // self.size)
                share = float(self._heaviest_shares[n_columns])
            costs = hessian_costs(objective.data, objective.loss, size, n_columns, share)
            self._costs[size] = costs[1:]
        return self._costs[size]

    @cached_property
    def _heaviest_shares(self) -> Array:
        """Of X's values, in none of the columns in use, in the heaviest, in the two heaviest..."""
        objective, shares = self.objective, self.objective.data.value_shares
        if objective.places is not None:
            shares = shares[columns_in_use(objective.columns, len(shares))]
        return np.append(0, np.sort(shares)[::-1].cumsum())

    def _whole(self, subsampling: int) -> Plan:
        fixed, summed = self._hessian_costs(self.size)
        seconds = fixed + summed / subsampling + (subsampling > 1) * self.pass_seconds
        if self.objective.penalty.is_smooth:
            step = self._smooth_step
            return Plan(Block, seconds + cholesky_seconds(self.size), step, subsampling, self.size)
        step = self.pass_seconds + self.size**2 * CELL_SECONDS + cholesky_seconds(self.size // 2)
        return Plan(Dense, seconds, step, subsampling, self.size)

    def _subsamplings(self, side: int) -> list[int]:
        most = self.objective.rows.subsampling_for(ROWS_PER_PARAMETER * side)
        return [*(1 << k for k in range((most - 1).bit_length())), most]

    def _whole_within(self, budget: float) -> Plan | None:
        if self.size > self.largest or cholesky_seconds(self.size) > budget:
            return None
        plans = map(self._whole, self._subsamplings(self.size))
        return next((plan for plan in plans if plan.build_seconds <= budget), None)

    def _kronecker_within(self, budget: float) -> Plan | None:
        n_outputs, side = self.objective.shape
        if not self.objective.loss.has_free_shift or side > self.largest:
            return None
        fixed = 5 * CALL_SECONDS + 30 * cholesky_seconds(n_outputs)
        fixed += min(n_outputs - 1, 3) * cholesky_seconds(side)
        summed = gram_seconds(self.objective.rows, self.item_size) + self.pass_seconds / 2
        for subsampling in self._subsamplings(side):
            seconds = fixed + summed / subsampling + (subsampling > 1) * self.pass_seconds
            if seconds <= budget:
                return Plan(Kronecker, seconds, self._smooth_step, subsampling)
        return None

    def _block_seconds(self, n_heavy: int) -> float:
        fixed, summed = self._hessian_costs(n_heavy)
        of_the_rest = (n_heavy < self.size) * (summed + 10 * CALL_SECONDS + 2 * self.pass_seconds)
        return fixed + summed + cholesky_seconds(n_heavy) + of_the_rest

    def _newton_seconds(self, n_heavy: int) -> float:
        return self._block_seconds(n_heavy) + PIVOTING_COST * cholesky_seconds(n_heavy)

    def _block_within(self, budget: float, steps_to_go: float) -> Plan | None:
        """It pays only if the heaviest columns are correlated, as a factor's levels are."""
        seconds = self.spent + min(steps_to_go, LONGEST_FORECAST) * self._smooth_step
        is_long = steps_to_go > BLOCK_STEPS and seconds > BLOCK_SECONDS
        if not (is_long and self.objective.rows.storage.has_cheap_cross):
            return None
        if not self._has_correlated_heavy_columns:
            return None
        for n_heavy in BLOCK_SIZES:
            is_apt = n_heavy < self.size and n_heavy <= self.objective.rows.storage.largest_block
            if is_apt and (seconds := self._block_seconds(n_heavy)) <= budget:
                return Plan(Block, seconds, 1.3 * self._smooth_step + CALL_SECONDS, 1, n_heavy)
        return None

    @cached_property
    def _has_correlated_heavy_columns(self) -> bool:
        objective = self.objective
        weights = objective.data.squares / (objective.expand(objective.penalty.l2)[0, :-1] + 1e-100)
        n_products = self._smooth_step / (ROWS_PER_PARAMETER * SERIAL_MULTIPLY_ADD_SECONDS)
        count = int(
            min(max(n_products ** (1 / 3), BLOCK_SIZES[-1]), BLOCK_SIZES[0], len(weights) - 1)
        )
        heavy = np.sort(np.argpartition(-weights, count)[:count])
        some = objective.rows.spread_rows(max(ROWS_PER_PARAMETER * count, FEWEST_WITNESS_ROWS))
        X = some.matrix.columns(heavy).to_dense(float)
        X -= X.mean(axis=0) * objective.data.fit_intercept
        X = X[:, X.any(axis=0)] / np.abs(X).max(axis=0)[X.any(axis=0)]
        return bool(X.size) and cholesky(X.T @ X, JITTER[np.float64])[1] < CORRELATED_PIVOT

    def _dense_within(self, seconds: float) -> Plan:
        """The least subsampled Hessian that costs no more, or else the most subsampled."""
        summed, options = self._hessian_costs(self.size)[1], self._subsamplings(self.size)
        subsampling = next((each for each in options if summed / each <= seconds), options[-1])
        saves_a_pass = summed * (1 - 1 / subsampling) >= 2 * self.pass_seconds
        return self._whole(subsampling if saves_a_pass else 1)

    def hessian_free(self, kind: type = LowRank) -> Plan:
        step = self.pass_seconds + 4 * CALL_SECONDS + self.size * LOW_RANK_COORDINATE_SECONDS
        return Plan(kind, 2 * self.pass_seconds, step)

    def _best_proximal(self) -> Plan:
        objective, n_solves, low_rank = self.objective, self.n_solves, self.hessian_free()
        if self.size > self.largest:
            return low_rank
        is_quadratic, step_seconds = objective.loss.is_quadratic, self._whole(1).step_seconds
        steps = CONSTANT_HESSIAN_STEPS + 2 * n_solves if is_quadratic else HESSIAN_STEPS
        dense = self._dense_within(steps * step_seconds)
        if is_quadratic and self.is_lasting:
            seconds = dense.build_seconds / n_solves + step_seconds
        else:  # each new working set needs a new Hessian
            builds = 0.5 if n_solves > 1 and self.is_lasting else 3
            seconds = builds * dense.build_seconds + DENSE_MODEL_STEPS * step_seconds
        # With as many coefficients as rows, some directions are flat.
        crowding = min(self.size / objective.rows.n_samples, 1)
        usual_steps = objective.rows.storage.diagonal_steps
        inexact_steps = max(usual_steps * (1 + 4 * crowding**2), self.inexact_steps)
        if seconds > inexact_steps * low_rank.step_seconds:
            return low_rank
        return self._dense_within(max(steps * step_seconds, self.spent / 2))
