"""Rows whose X is made from another's, block by block and anew for each pass."""

from collections.abc import Callable
from operator import add, attrgetter, methodcaller

from .rows import Array, Result, Row, Rows, Sums, add_each
from .samples import Samples

# With fewer rows a block, the calls would cost more than the pass.
FEWEST_ROWS = 1024
MOST_CELLS = 1 << 20
TRIED_ROWS = 32


def derive(rows: Rows, function: Callable[[Samples], Samples], n_cells: int | None) -> Rows:
    """`function(rows)`: at once if it has `n_cells` that may be held, and else as it is read."""
    samples = None if n_cells is None else rows.in_memory(n_cells)
    return function(samples) if samples else Derived(rows, function, rows.total_weight)


def picked(rows: Rows, columns: Array, n_cells: int | None) -> Rows:
    pick = methodcaller("columns", columns)
    if rows.storage.columns_are_views and not isinstance(rows, Derived):
        return rows.mapped(pick)
    return derive(rows, pick, n_cells)


class Derived(Rows):
    def __init__(
        self, source: Rows, function: Callable[[Samples], Samples], total_weight: float
    ) -> None:
        self.source, self.function, self.total_weight = source, function, total_weight
        self._some = function(source.spread_rows(TRIED_ROWS))
        self.describe_as(self._some, source.n_samples)

    def sum(
        self, summand: str, loss: str, coef: Array, intercept: Array, centre: Array | None = None
    ) -> Sums:
        def of_block(block: Samples) -> Sums:
            return make(block).sum(summand, loss, coef, intercept, centre)

        make, coef = self.function, coef.astype(float)
        centre = None if centre is None else centre.astype(float)
        # A block should hold more values than its sums have cells.
        n_cells = coef.size * (coef.size if "gram" in summand else 1)
        fewest_rows = max(FEWEST_ROWS, min(2 * n_cells, MOST_CELLS) // (self._row_cells + 1))
        return Sums(*self.source.reduce(of_block, add_each, self._row_cells, fewest_rows))

    def subsampled(self, subsampling: int) -> Rows:
        some = self.source.subsampled(subsampling)
        share = some.total_weight / self.source.total_weight
        return self if share == 1 else Derived(some, self.function, share * self.total_weight)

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
