"""What each way to store X is good at, and what it costs. It speaks for rows not at hand, too."""

from typing import Any

import numpy as np

from fastreg.inputs.numeric import Array

# On the nominal machine of costs.py.
BYTE_SECONDS = 2e-11
MULTIPLY_ADD_SECONDS = 1.2e-11  # float64, in the kernels
SPARSE_VALUE_SECONDS = 6e-10
CODE_SECONDS = 2.5e-10  # a lookup and an addition to a sum
CROSS_SECONDS = 2e-10  # an addition to a cross table


class Storage:
    """Dense."""

    skips_zeros = False  # if passes do, they can shift only a column that has none
    full_columns: slice | Array | None = slice(None)  # that store every cell, whatever its value
    has_cheap_cross = False  # or some columns' products cost as much as the whole Gram matrix
    has_cheap_columns = True  # or picking some costs more than reading the others
    columns_are_views = False
    factors: tuple[range, ...] = ()  # of columns: indicators of which no row has two
    largest_block = 1024  # columns whose exact curvature can pay for its solves at each step
    diagonal_steps = 100  # that a descent under diagonal curvature usually takes

    def copied_share(self, n_outputs: int = 1) -> float:
        """Columns with no more of X's values are worth a copy for many passes."""
        return 0.25

    def value_seconds(self, dtype: np.dtype[Any], n_outputs: int, item_size: int) -> float:
        """What each value adds to a pass whose arithmetic has that `item_size`."""
        products = 2.5 * n_outputs * MULTIPLY_ADD_SECONDS * item_size / 8
        return max(dtype.itemsize * BYTE_SECONDS, products)

    def gram_seconds(self, n_values: float, row_values: float, item_size: int) -> float:
        return n_values * (row_values / 2 + 10) * MULTIPLY_ADD_SECONDS * item_size / 8


class SparseStorage(Storage):
    skips_zeros = has_cheap_cross = True
    full_columns: Array | None = None
    has_cheap_columns = False
    diagonal_steps = 25  # sparse columns overlap little

    def copied_share(self, n_outputs: int = 1) -> float:
        """A copy costs two passes for one output, and half a pass for several."""
        return 0.5 if n_outputs == 1 else 0.75

    def value_seconds(self, dtype: np.dtype[Any], n_outputs: int, item_size: int) -> float:
        return SPARSE_VALUE_SECONDS * (1 + (n_outputs > 1) + n_outputs / 6)

    def gram_seconds(self, n_values: float, row_values: float, item_size: int) -> float:
        return n_values * (row_values / 4 + 1) * SPARSE_VALUE_SECONDS


class FactorStorage(SparseStorage):
    """A row has a value for each numeric column and for each factor."""

    has_cheap_columns = columns_are_views = True
    largest_block = 512

    def __init__(
        self, numeric_columns: Array, n_factors: float, factors: tuple[range, ...]
    ) -> None:
        self.factors = factors
        self.n_numeric, self.n_factors = len(numeric_columns), n_factors
        self.full_columns = numeric_columns if self.n_numeric else None
        self.row_values = max(self.n_numeric + n_factors, 1)

    def value_seconds(self, dtype: np.dtype[Any], n_outputs: int, item_size: int) -> float:
        numeric = self.n_numeric * Storage.value_seconds(self, dtype, n_outputs, item_size)
        codes = self.n_factors * CODE_SECONDS * (1 + (n_outputs > 1) + n_outputs // 8)
        return (numeric + codes) / self.row_values

    def gram_seconds(self, n_values: float, row_values: float, item_size: int) -> float:
        """Some of a factor's levels cost as much as all, so fewer values leave out few factors."""
        n_rows, share = n_values / (row_values or 1), min(row_values / self.row_values, 1)
        n_numeric, n_factors = share * self.n_numeric, share**0.5 * self.n_factors
        by_level = CODE_SECONDS * (1 + n_numeric / 8) + CROSS_SECONDS * n_factors / 2
        numeric = Storage.gram_seconds(self, n_rows * n_numeric, n_numeric, item_size)
        return float(numeric + n_rows * n_factors * by_level)
