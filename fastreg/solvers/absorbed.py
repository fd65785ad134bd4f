"""A least-squares Hessian with a large factor absorbed, as in a fixed-effects regression.

No row has two of a factor's levels R, so their block D is diagonal as long as they are not centred.
With B = H_RS, only the Schur complement H_SS - B^T D^-1 B of the other columns S is factorised.
"""

import math

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.columns import check_sizes
from fastreg.data.costs import (
    CELL_SECONDS,
    SERIAL_MULTIPLY_ADD_SECONDS,
    cholesky_seconds,
    largest_factor,
    pass_seconds,
)
from fastreg.data.heavy_gram import HeavyGram
from fastreg.data.rows import Array, Rows

from .factor import COLLINEAR, Factor, factorise, revealing, shortest, squares_hessian

# With fewer levels, the whole Hessian costs as little.
FEWEST_LEVELS = 256
CROSS_SWEEPS = 12  # over B, to make it and to solve with it
# Where no dense factor has room, the rank and the least norm are worth this many passes.
RANK_PASSES = 300


def _most_levels(rows: Rows) -> range:
    return max(rows.storage.factors, key=len, default=range(0))


def absorbing_seconds(rows: Rows) -> float:
    """Besides the Gram matrix. Infinite if there is no such factor, or no room."""
    n_levels = len(_most_levels(rows))
    n_others = rows.n_features - n_levels + 1
    if n_levels < FEWEST_LEVELS or n_others * max(n_levels, n_others) > largest_factor(rows) ** 2:
        return math.inf
    per_cell = CROSS_SWEEPS * CELL_SECONDS + n_others / 2 * SERIAL_MULTIPLY_ADD_SECONDS
    return n_levels * n_others * per_cell + cholesky_seconds(n_others)


def factor_seconds(rows: Rows) -> float:
    """Of `cheapest_factor`, in the same terms."""
    is_dense = rows.n_features < largest_factor(rows)
    return min(absorbing_seconds(rows), cholesky_seconds(rows.n_features) if is_dense else math.inf)


def is_factor_affordable(rows: Rows) -> bool:
    """For collinear columns, which only a factor finds."""
    is_dense = rows.n_features < largest_factor(rows)
    return is_dense or absorbing_seconds(rows) < RANK_PASSES * pass_seconds(rows, 1)


def absorbs(rows: Rows) -> bool:
    return factor_seconds(rows) == absorbing_seconds(rows) < math.inf


def cheapest_factor(data: Centred, l2: Array | float = 0.0) -> "Factor | Absorbed":
    return Absorbed(data.in_float64(), l2) if absorbs(data.samples) else factorise(data, l2)


class Absorbed:
    """Answers as the `Factor` of the whole Hessian would."""

    def __init__(self, data: Centred, l2: Array | float) -> None:
        objective, product = squares_hessian(data, l2)
        levels, n_features = _most_levels(data.samples), len(data.centre)
        self.levels, self.size = slice(levels.start, levels.stop), objective.size
        self.others = others = np.delete(np.arange(self.size), self.levels)
        self.centre, strengths = data.centre[self.levels], objective.penalty.l2
        origin = np.zeros((1, n_features)), np.zeros(1)
        columns = others[others < n_features], np.arange(levels.start, levels.stop)
        gram = HeavyGram(data, "squared", origin, *columns, is_dense=True)
        check_sizes(gram.square.diagonal() / data.total_weight)
        counts = data.samples.column_sums("curved_X").for_coef[0, self.levels]
        diagonal = data.scale * counts + strengths[self.levels]
        self.inverse = np.divide(1, diagonal, where=diagonal > 0, out=np.zeros(len(diagonal)))
        self.cross = gram.take_light()
        self.cross *= np.sqrt(self.inverse)[:, None]
        squares = gram.square + np.diag(strengths[others])
        schur = squares - self.cross.T @ self.cross
        self.cross *= np.sqrt(self.inverse)[:, None]  # D^-1 B

        def on_others(rows: Array) -> Array:
            return self._eliminated(product(self._whole(rows, -rows @ self.cross.T)))[0]

        self.factor = revealing(objective, others, schur, on_others, squares.diagonal())
        self.rank = self.factor.rank + int(np.count_nonzero(diagonal))
        self.error, self.dtype = self.factor.error, self.factor.dtype

    def _whole(self, of_others: Array, of_levels: Array) -> Array:
        """Parameters on centred columns, from those on uncentred levels."""
        rows = np.empty((len(of_others), self.size))
        rows[:, self.others], rows[:, self.levels] = of_others, of_levels
        rows[:, -1] += of_levels @ self.centre
        return rows

    def _eliminated(self, gradients: Array) -> tuple[Array, Array]:
        """The others' gradients once the levels are at their best, and the uncentred levels'."""
        of_levels = gradients[:, self.levels] + gradients[:, -1:] * self.centre
        return gradients[:, self.others] - of_levels @ self.cross, of_levels

    def solve(self, gradients: Array) -> Array:
        of_others, of_levels = self._eliminated(gradients)
        steps = self.factor.solve(of_others)
        return self._whole(steps, of_levels * self.inverse - steps @ self.cross.T)

    def null_space(self, is_cleaned: bool = True) -> Array:
        """Without the levels that have no rows, which every solve leaves at 0."""
        rows = self.factor.null_space(is_cleaned)
        of_levels = -rows @ self.cross.T
        if is_cleaned:
            sizes = np.maximum(self.cross.max(axis=0), -self.cross.min(axis=0))
            of_levels *= np.abs(of_levels) > COLLINEAR * (np.abs(rows) @ sizes)[:, None]
        return self._whole(rows, of_levels)

    def with_least_norm(self, rows: Array, n_features: int) -> Array:
        is_regular = self.factor.rank == self.factor.size
        return rows if is_regular else shortest(rows, self.null_space, n_features)
