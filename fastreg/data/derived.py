"""Rows whose X is made from another's, block by block and anew for each pass."""

from collections.abc import Callable
from operator import add, attrgetter, methodcaller

from .rows import Array, Result, Row, Rows, Sums, add_each
from .samples import Samples

# With fewer rows a block, the calls would cost more than the pass.
FEWEST_ROWS = 1024
TRIED_ROWS = 32


def derive(rows: Rows, function: Callable[[Samples], Samples], n_cells: int | None) -> Rows:
    """`function(rows)`: at once if it has `n_cells` that may be held, and else as it is read."""
    samples = None if n_cells is None else rows.in_memory(n_cells)
    return function(samples) if samples else Derived(rows, function, rows.total_weight)


def picked(rows: Rows, columns: Array, n_cells: int | None) -> Rows:
    return derive(rows, methodcaller("columns", columns), n_cells)


class Derived(Rows):
    def __init__(
        self, source: Rows, function: Callable[[Samples], Samples], total_weight: float
    ) -> None:
        self.source, self.function, self.total_weight = source, function, total_weight
        self.n_samples, self.n_threads = source.n_samples, source.n_threads
        self._some = some = function(source.spread_rows(TRIED_ROWS))
        self.n_features, self.n_targets, self.dtype = some.n_features, some.n_targets, some.dtype
        self.n_values = some.n_values * self.n_samples // some.n_samples
        self.is_sparse, self.has_offset = some.is_sparse, some.has_offset
        self.weight_unit, self.source_columns = some.weight_unit, some.source_columns

    def sum(
        self,
        summand: str,
        loss: str,
        coef: Array,
        intercept: Array,
        centre: Array | None = None,
        thinning: int = 1,
    ) -> Sums:
        def of_block(block: Samples) -> Sums:
            block = block.spread_rows(block.n_samples // thinning + 1) if thinning > 1 else block
            return make(block).sum(summand, loss, coef, intercept, centre)

        make, coef = self.function, coef.astype(float)
        centre = None if centre is None else centre.astype(float)
        fewest_rows = FEWEST_ROWS * min(thinning, 4)
        return Sums(*self.source.reduce(of_block, add_each, self._row_cells, fewest_rows))

    @property
    def _row_cells(self) -> int:
        return (self.source.n_values + self.n_values) // self.n_samples

    def reduce(
        self,
        function: Callable[[Samples], Result],
        combine: Callable[[Result, Result], Result],
        row_cells: int,
        fewest_rows: int = 1,
    ) -> Result:
        def of_block(block: Samples) -> Result:
            return function(make(block))

        make = self.function
        return self.source.reduce(of_block, combine, row_cells + self._row_cells, fewest_rows)

    def mapped(self, function: Callable[[Samples], Samples]) -> Rows:
        make = self.function
        rows = Derived(self.source, lambda block: function(make(block)), 0.0)
        rows.total_weight = rows.reduce(attrgetter("total_weight"), add, 0, FEWEST_ROWS)
        return rows

    def spread_rows(self, n_rows: int) -> Samples:
        return self.function(self.source.spread_rows(n_rows))

    def row(self, from_middle: bool = False) -> Row:
        return self._some.row(from_middle)
