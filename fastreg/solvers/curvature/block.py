"""An exact block, and a diagonal for the rest: block Gauss-Seidel on the heavy coordinates S.

    a = H_SS^-1 g_S,   b = (g_R - H_RS a) / diag(H_RR),   solve(g) = (a - H_SS^-1 H_SR b, b)

With S empty it is the diagonal, and with R empty the whole Hessian.
"""

from collections.abc import Callable

import numpy as np

from fastreg.data.heavy_gram import HeavyGram
from fastreg.data.rows import Array
from fastreg.problem._vectors import centred_columns
from fastreg.problem.objective import Objective

from ..factor import JITTER, Factor, cholesky, revealing

# H_RS covers the heaviest of R, in this many cells for each value of X. The others are centred.
CROSS_CELLS = 0.1
NO_CURVATURE = 1e-300
# Below this share of what its column could give it, a coordinate's curvature is no guide to a step.
LEAST_SHARE = 1e-30
# Estimates of the rows' curvature are raised by this, so that only saturation makes them count.
CURVATURE_MARGIN = 1e6


def least_curvature(objective: Objective, value: float = np.inf) -> Array:
    """Slopes vanish with the objective's `value`, so curvature may too."""
    weight = LEAST_SHARE * min(objective.data.total_weight, CURVATURE_MARGIN * value)
    return np.asarray(weight * objective.spreads**2 + NO_CURVATURE)


def curvature_share(objective: Objective, diagonal: Array) -> float:
    """A bound on the rows' mean curvature, which is far below 1 once all of them are saturated."""
    most = objective.data.total_weight * objective.spreads**2 + NO_CURVATURE
    return min(1.0, CURVATURE_MARGIN * float((diagonal / most).max()))


def cover_missed_rows(sampled: Array, exact: Array) -> Array:
    """What to add to a subsample's diagonal, which misses rare levels and rare classes. That stops
    huge steps there; adding to all of it would hide what collinear columns lack."""
    return np.where(sampled < exact / 3, exact - sampled, 0)


def fix_shifts(
    objective: Objective, indices: Array | slice, hessian: Array, are_active: bool = False
) -> Array | None:
    """Curvature to add along each column's shift of all classes, which the gradient never takes.
    Then a factor exists, and Newton's step is as it was. No bound holds those that `are_active`."""
    if not objective.loss.has_free_shift:
        return None
    penalty, columns = objective.penalty, objective.columns[indices]
    is_whole = np.bincount(columns)[columns] == np.bincount(objective.columns)[columns]
    may_shift = penalty.is_unpenalised if are_active else penalty.is_free
    is_loose = is_whole & (penalty.is_smooth or may_shift[indices])
    if not penalty.is_smooth:  # bounds may hold some of a column's classes
        is_loose &= np.bincount(columns, ~is_loose)[columns] == 0
    least = np.full(columns.max() + 1, np.inf)
    np.minimum.at(least, columns, hessian.diagonal())
    amounts = least[columns] * is_loose / objective.loss.n_outputs
    return np.asarray((columns[:, None] == columns) * amounts)


def heaviest(objective: Objective, diagonal: Array, is_wanted: Array | None = None) -> Array:
    """The coordinates in order of their curvature, for their penalty. Where nothing is known of
    that, a column counts by its values too, whatever their unit."""
    rows, penalty = objective.rows, objective.penalty
    if not penalty.is_smooth or penalty.is_free.sum() > objective.loss.n_outputs:
        counts = objective.by_coordinate(objective.data.value_shares * rows.n_values, 0)
        # The last coordinate is an intercept, or else the column tells the same in its own unit.
        of_row = diagonal[-1] / objective.spreads[-1] ** 2 / rows.n_samples
        diagonal = np.maximum(diagonal, counts * of_row * (diagonal > 0))
    strengths = penalty.l2 if penalty.is_smooth else penalty.l2 + penalty.l1
    weights = diagonal / (strengths + 1e-100 * (strengths.max() or 1))
    if is_wanted is not None:
        weights = weights * np.where(is_wanted, 1, 1e-3)
    elif objective.loss.n_outputs > 1:  # a column's classes stay together
        weights = np.asarray(np.bincount(objective.columns, weights), float)[objective.columns]
    weights[objective.is_intercept] = np.inf
    return np.argsort(-weights, kind="stable")


class Block:
    """From the Hessian of `sample` at `anchor`. `raised` is what was added to its diagonal."""

    cross: HeavyGram | None = None

    def __init__(
        self,
        objective: Objective,
        theta: Array,
        n_heavy: int,
        subsampling: int = 1,
        is_wanted: Array | None = None,
    ) -> None:
        self.anchor, self.sample = theta, objective.subsampled(subsampling)
        self.heavy = np.arange(min(n_heavy, objective.size))
        self.is_whole = n_heavy >= objective.size
        self.raised, self.hessian = np.zeros(len(self.heavy)), np.zeros((0, 0))
        if self.is_whole:
            self.hessian = self.sample.hessian(theta)
        if self.is_whole and self.sample is objective:
            self.diagonal = self.hessian.diagonal()
            return
        self.diagonal = objective.gather(objective.diagonals(theta))
        if self.is_whole:
            self.raised = cover_missed_rows(self.hessian.diagonal(), self.diagonal)
        elif n_heavy == 1 and objective.is_intercept[-1] and objective.loss.n_outputs == 1:
            self.heavy[0], self.hessian = objective.size - 1, self.diagonal[-1:, None].copy()
        elif n_heavy:
            order = heaviest(objective, self.diagonal, is_wanted)
            self.heavy = np.sort(order[:n_heavy])
            if objective.loss.n_outputs > 1 or not objective.rows.storage.has_cheap_cross:
                self.hessian = objective.hessian(theta, self.heavy)
                return
            n_light = int(CROSS_CELLS * objective.rows.n_values / n_heavy) + 1
            self.light = np.sort(order[n_heavy:][:n_light])
            columns = objective.columns[self.heavy[~objective.is_intercept[self.heavy]]]
            given = objective.data, objective.loss.name, objective.model(theta)
            self.cross = HeavyGram(*given, columns, objective.columns[self.light])
            self.hessian = self.cross.square

    def factorised(self, objective: Objective) -> "BlockFactor":
        return BlockFactor(self, objective)


class BlockFactor:
    """Under the objective's penalty, on the active coordinates. With the Hessian's `product`, it
    resolves all that float64 can, and leaves out what is collinear. `members` are the active ones
    of S, and `exact` those of them whose rows of the Hessian it solves."""

    smallest_pivot = 1.0
    shifts: Array | None = None  # the curvature that is added along the shifts of all classes
    factor: Factor
    solve_heavy: Callable[[Array], Array]

    def __init__(
        self,
        block: Block,
        objective: Objective,
        is_active: Array | None = None,
        product: Callable[[Array], Array] | None = None,
    ) -> None:
        self.objective, self.block, self.cross = objective, block, block.cross
        l2 = objective.penalty.l2
        self.kept = slice(None) if is_active is None else np.flatnonzero(is_active[block.heavy])
        self.exact = self.members = block.heavy[self.kept]
        self.inverse = None
        if not block.is_whole:
            curvature = block.diagonal + l2
            self.inverse = 1 / np.where(curvature > NO_CURVATURE, curvature, 1)
            self.inverse[block.heavy] = 0
            self.inverse *= 1 if is_active is None else is_active
        # With L2, steps must keep each column's coefficients summing to 0, as the optimum's do.
        # Where nothing holds that sum, its rounding would lead conjugate gradients far astray.
        self.mean_shares, penalty = None, objective.penalty
        if objective.loss.has_free_shift and (penalty.is_smooth or not block.is_whole):
            is_centred = (objective.expand(l2)[0] > 0) & penalty.is_smooth
            if not block.is_whole:
                may_shift = penalty.is_unpenalised & (True if is_active is None else is_active)
                is_centred |= objective.expand(may_shift).all(axis=0)
            self.mean_shares = is_centred / objective.shape[0]
        if len(self.members):
            self._factorise(product)

    def _factorise(self, product: Callable[[Array], Array] | None) -> None:
        objective, members, hessian = self.objective, self.members, self.block.hessian
        is_all = isinstance(self.kept, slice)
        hessian = hessian.copy() if is_all else hessian.take(self.kept, 0).take(self.kept, 1)  # type: ignore[arg-type]
        on_diagonal, l2 = hessian.reshape(-1)[:: len(members) + 1], objective.penalty.l2[members]
        self.raised = self.block.raised[self.kept]
        on_diagonal += l2 + self.raised
        self.shifts = fix_shifts(objective, members, hessian, are_active=True)
        if self.shifts is not None:
            hessian += self.shifts
        if product is None:
            if objective.penalty.n_unpenalised > 1 or not on_diagonal.all():
                least = least_curvature(objective)[members]
                of_flat = (on_diagonal < least) * least / LEAST_SHARE
                on_diagonal += of_flat
                self.raised = self.raised + of_flat
            self.solve_heavy, self.smallest_pivot = cholesky(hessian, JITTER[objective.data.dtype])
            self.exact = members[self.raised == 0]
            return

        columns = objective.columns[members]

        def on_members(rows: Array) -> Array:
            vectors = np.zeros((len(rows), objective.size))
            vectors[:, members] = rows
            return np.asarray(product(vectors)[:, members] + l2 * rows + self.along_shifts(rows))

        share = curvature_share(objective, self.block.diagonal)
        self.factor = factor = revealing(objective, columns, hessian, on_members, None, share)
        self.smallest_pivot = float((factor.triangle.diagonal() ** 2).min(initial=1))
        self.solve_heavy, self.exact = factor.solve, members[factor.order[: factor.rank]]

    def along_shifts(self, rows: Array) -> Array | float:
        """What the factor adds to the Hessian, times vectors on the members."""
        if self.shifts is None:
            return 0.0
        # A column's classes must get one rounding, which then cancels.
        columns = self.objective.columns[self.members]
        _, firsts, places = np.unique(columns, return_index=True, return_inverse=True)
        return np.asarray((rows @ self.shifts[:, firsts])[..., places])

    def eliminate(self, slopes: Array) -> tuple[Array, Array]:
        """Newton's step in S alone, negated, and the slopes that it leaves as far as is known."""
        step, left = np.zeros(len(slopes)), slopes.copy()
        if len(self.members):
            step[self.members] = self.solve_heavy(slopes[None, self.members])[0]
            if self.cross:
                left[self.block.light] -= self.cross.light_times(step[self.block.heavy])
            left[self.members] = self.raised * step[self.members]
        return step, left

    def solve(self, slopes: Array) -> Array:
        objective, factors = self.objective, None
        if len(self.members) == len(slopes):
            step = self.solve_heavy(slopes[None])[0]
        elif self.inverse is not None and not len(self.members):
            factors, step = self.inverse, slopes
        else:
            step, left = self.eliminate(slopes)
            if self.inverse is not None:
                step += self.inverse * left
            if self.cross:
                coupled = self.cross.heavy_times(step[self.block.light])[self.kept]
                step[self.members] -= self.solve_heavy(coupled[None])[0]
        if self.mean_shares is None:
            return np.asarray(step if factors is None else factors * step)
        factors = None if factors is None else objective.expand(factors).ravel()
        lines, n_threads = objective.expand(step).ravel(), objective.rows.n_threads
        return objective.gather(centred_columns(factors, lines, self.mean_shares, n_threads))
