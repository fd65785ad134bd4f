"""Keeps a pool filled with the columns whose slopes are the largest for their penalty, and checks
the others."""

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array
from fastreg.problem.losses import SQUARED

from ..descents import Problem
from ._pool import Pool

# A pool has this many cells, within a range of columns; or so many for each that is working.
POOL_CELLS, POOL_COLUMNS, POOL_RATIO = 1 << 18, (128, 768), 3
# A column stays in the pool until its rank is this many times as far down.
KEPT_RATIO = 1.3
# An elastic net may use this many more columns than there are rows; then low rank serves better.
SURPLUS_COLUMNS = 400
# A batch goes this many times as far as where a column outside would now enter: slopes shrink too.
REACH, LARGEST_BATCH = 1.3, 16
# A column is worth no copy if that strength is below this share of the batch's weakest.
DISTANT = 0.6


class Screen:
    def __init__(self, problem: Problem, data: Centred) -> None:
        rows = problem.rows.in_memory(0)
        assert rows is not None
        self.rows, self.data, size = rows, data.in_float64(), rows.n_features + 1
        self.weighted: slice | Array = slice(None)
        if rows.weight is not None and not rows.weight.all():
            rows.sum("gradient", problem.loss.name, np.zeros((1, size - 1)), np.zeros(1))  # a check
            self.weighted = np.flatnonzero(rows.weight)
        y, weight, offset = (
            each if each is None else np.array(each[self.weighted], float).ravel()
            for each in (rows.y, rows.weight, rows.offset)
        )
        assert y is not None
        self.beside_X, self.table = (y, weight, offset), problem.unit.table.copy()
        if not problem.fit_intercept:
            self.table[-1] = 0
        self.fewest = min(max(POOL_CELLS // len(y), POOL_COLUMNS[0]), POOL_COLUMNS[1])
        self.most_working = min(size, len(y) + SURPLUS_COLUMNS)
        capacity = min(size, 2 * (self.fewest + POOL_RATIO * self.most_working))
        self.pool = Pool(self.table, len(y), capacity, self.most_working)
        self.slopes, self.outside = np.zeros(size), np.inf
        self.entering = np.zeros(size - 1)  # the strength at which each would, by the last slopes
        self.is_pooled = self.pool.keep(np.zeros(size, bool))
        if size <= 2 * self.fewest:
            self.include(np.arange(size))

    @property
    def is_whole(self) -> bool:
        return self.pool.size == len(self.table)

    def include(self, indices: Array) -> None:
        """They ascend."""
        if len(new := indices[~self.is_pooled[indices]]):
            X = self.rows.matrix
            columns = (X if len(new) == X.shape[1] else X.columns(new)).to_dense(float)
            lines = self.pool.add(new, self.slopes)
            np.subtract(columns[self.weighted].T, self.data.centre[new, None], out=lines)
            self.is_pooled[new] = True

    def n_in_reach(self, strengths: Array) -> int:
        """How many of them the pool will probably serve."""
        if self.is_whole:
            return max(LARGEST_BATCH, POOL_CELLS // (len(self.table) + self.rows.n_samples))
        weakest = strengths[0] + REACH * (self.outside - strengths[0])
        return max(int(np.count_nonzero(strengths[:LARGEST_BATCH] >= weakest)), 1)

    def n_feasible(self, duals: Array, strengths: Array) -> int:
        """How many of the dual points, from the first on, keep every column outside at 0."""
        if not (n := len(duals)) or self.is_whole:
            return n
        y = np.zeros((self.rows.n_samples, n))
        y[self.weighted] = duals.T
        rows = self.rows.replacing(y=y if n > 1 else y[:, 0], weight=None, offset=None)
        zeros = np.zeros((n, rows.n_features)), np.zeros(n)
        # A dual point sums to 0 where there is an intercept, so the centre makes no difference.
        slopes = self.data.on(rows).gradient(SQUARED.name, *zeros, "gradient_of_residuals").for_coef
        for k in range(n):
            if not self.pool.see(slopes[k], self.is_pooled, self.entering) <= strengths[k]:
                n = k
                break
        self.slopes[:-1] = slopes[k]
        return n

    def renew(self, strengths: Array) -> None:
        """For those that are left."""
        if self.is_whole:
            return
        wanted = max(self.fewest, POOL_RATIO * self.pool.n_working)
        distant = DISTANT * strengths[:LARGEST_BATCH].min()
        near = np.flatnonzero(self.entering > distant)
        ranked = near[np.argsort(-self.entering[near], kind="stable")]
        self.outside = self.entering[ranked[wanted]] if wanted < len(ranked) else distant
        is_kept = np.zeros(len(self.table), bool)
        is_kept[ranked[: int(KEPT_RATIO * wanted)]] = True
        self.is_pooled = self.pool.keep(is_kept)
        self.include(np.sort(ranked[:wanted]))
