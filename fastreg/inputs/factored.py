"""Numeric columns beside factors: a one-hot matrix that is never written out."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from .numeric import Array

NO_LEVEL = -1  # the row has 0 in all of the factor's columns
REFUSED = -2  # a row with that code is an error
MAX_COLUMNS = 2**31 - 2  # the kernels hold a column in 32 bits


class Factor(NamedTuple):
    """Row i has the level `codes[i] - first_code`, or what `table` holds at that place."""

    codes: Array  # a vector of any integer dtype and stride
    n_levels: int
    table: Array | None = None  # int32: levels, NO_LEVEL or REFUSED
    first_code: int = 0

    def levels(self) -> Array:
        """Each row's, as int32. A code out of range gives REFUSED."""
        n_codes = self.n_levels if self.table is None else len(self.table)
        is_known = (self.codes >= self.first_code) & (self.codes < self.first_code + n_codes)
        places = self.codes[is_known].astype(np.int64) - self.first_code
        levels = np.full(len(self.codes), REFUSED, np.int32)
        levels[is_known] = places if self.table is None else self.table[places]
        levels[(levels < NO_LEVEL) | (levels >= self.n_levels)] = REFUSED
        return levels

    def has_only_levels(self) -> bool:
        """A quick test: whether every code from the least to the greatest is valid."""
        if not len(self.codes):
            return True
        low, high = (int(end) - self.first_code for end in (self.codes.min(), self.codes.max()))
        if self.table is None:
            return low >= 0 and high < self.n_levels
        if low < 0 or high >= len(self.table):
            return False
        levels = self.table[low : high + 1]
        return bool(levels.min() >= NO_LEVEL and levels.max() < self.n_levels)

    def with_levels(self, kept: Array) -> "Factor":
        """Only those, in that order. Rows of the others get no level."""
        if len(kept) == self.n_levels and (kept[1:] > kept[:-1]).all():
            return self
        table = np.full(self.n_levels + 2, NO_LEVEL, np.int32)
        table[kept], table[REFUSED] = np.arange(len(kept)), REFUSED
        if self.table is None:
            return Factor(self.codes, len(kept), table[:REFUSED], self.first_code)
        table = table[self.table.clip(REFUSED, self.n_levels)]  # both ends give REFUSED
        return Factor(self.codes, len(kept), table, self.first_code)


class CodeError(ValueError):
    """A code without a level. `position` is that of its factor among the frame's columns."""

    def __init__(self, position: int, row: int, code: int) -> None:
        super().__init__(position, row, code)
        self.position, self.row, self.code = position, row, code

    def __str__(self) -> str:
        return (
            f"X has the code {self.code} at row {self.row}, column {self.position}, "
            "which stands for no level of that factor"
        )


class Factored:
    """A frame as a matrix, with a column for each of a factor's levels in that factor's place.

    `numeric` is a 2-D array or `Columns`, and may have no columns. `positions` ascend, and say
    which of the frame's columns the factors are. The kernels check each code as they use it.
    """

    ndim = 2

    def __init__(self, numeric: Any, factors: Sequence[Factor], positions: Sequence[int]) -> None:
        self.numeric, self.factors, self.positions = numeric, tuple(factors), tuple(positions)
        n_rows, n_numeric = numeric.shape
        added = [0, *accumulate(factor.n_levels - 1 for factor in factors)]
        self.starts = [at + more for at, more in zip(positions, added[:-1], strict=True)]
        self.shape = (n_rows, n_numeric + len(factors) + added[-1])
        self.dtype = numeric.dtype
        if self.shape[1] > MAX_COLUMNS:
            raise ValueError(f"X may have {MAX_COLUMNS} columns and levels, got {self.shape[1]}")

    def __len__(self) -> int:
        return int(self.shape[0])

    def take(self, rows: slice | Array) -> "Factored":
        """Those rows. A slice copies nothing."""
        factors = [factor._replace(codes=factor.codes[rows]) for factor in self.factors]
        if isinstance(numeric := self.numeric, np.ndarray):
            return Factored(numeric[rows], factors, self.positions)
        columns = type(numeric)([array[rows] for array in numeric.arrays])
        return Factored(columns, factors, self.positions)

    def numeric_columns(self) -> Array:
        """Where the numeric columns lie in the matrix."""
        columns = np.arange(self.numeric.shape[1])
        for i, (factor, position) in enumerate(zip(self.factors, self.positions, strict=True)):
            if position - i < len(columns):
                columns[position - i :] += factor.n_levels
        return columns

    def check_codes(self) -> None:
        """Raise a `CodeError` for the first factor that has an invalid one."""
        for factor, position in zip(self.factors, self.positions, strict=True):
            if not factor.has_only_levels() and (levels := factor.levels()).min() == REFUSED:
                row = int(levels.argmin())
                raise CodeError(position, row, int(factor.codes[row]))

    def levels(self) -> list[Array]:
        """Each factor's `levels`, or a `CodeError`."""
        self.check_codes()
        return [factor.levels() for factor in self.factors]
