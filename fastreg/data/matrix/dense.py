"""X as an array or a frame's columns, and the questions that every storage answers."""

from typing import Any, cast

import numpy as np

from fastreg.inputs.frames import Columns
from fastreg.inputs.numeric import Array, is_single
from fastreg.kernels._extremes import dense_extremes
from fastreg.kernels._rearrange import transposed
from fastreg.kernels._tallies import gram_columns, signs_by_class

from ..singles import Singles
from ..storage import Storage

Lines = tuple[Array, Array, Array]  # the values, indices and indptr of CSR or CSC


class Matrix:
    """A 2-D array, and the questions that every other storage answers in its own way."""

    storage = Storage()
    slices_are_views = True

    def __init__(self, operand: Any) -> None:
        self.operand = self.values = operand  # for the kernels; it may be the caller's
        self.shape, self.n_values = operand.shape, operand.shape[0] * operand.shape[1]
        self.is_checked = False

    @staticmethod
    def joined(blocks: list["Matrix"]) -> "Matrix":
        """The rows of some that are stored as this one is."""
        return Matrix(np.concatenate([block.to_array() for block in blocks]))

    def checked(self) -> Any:
        """The operand, with no index out of bounds."""
        return self.operand

    def to_array(self) -> Any:
        """For NumPy and SciPy. It is meant for blocks, as all but an array is copied."""
        return self.operand[:]

    def to_dense(self, dtype: Any = None) -> Array:
        return np.asarray(self.to_array(), dtype)

    def stored(self) -> Lines:
        """The arrays of CSR, with float64 values and int64 positions: for blocks."""
        n_rows, n_columns = self.shape
        columns = np.tile(np.arange(n_columns), n_rows)
        return self.to_dense(float).ravel(), columns, n_columns * np.arange(n_rows + 1)

    def by_columns(self) -> Lines:
        """A copy, as the arrays of CSC."""
        return cast(Lines, transposed(*self.stored(), self.shape[1]))

    def row(self, i: int) -> Array:
        return np.array(self.operand[i], np.float64)

    def rows(self, rows: slice | Array) -> "Matrix":
        return Matrix(self.operand[rows])

    def columns(self, indices: Array) -> "Matrix":
        """A copy of those, whose indices ascend."""
        return Matrix(self.operand[:, indices])

    def renumbered(self, indices: Array) -> "Matrix":
        """The same, where they include all `stored_columns`, so that no value need be copied."""
        return self.columns(indices)

    def stored_columns(self) -> Array:
        """Whether each column stores a value."""
        return np.ones(self.shape[1], bool)

    def with_singles_merged(self, fewest: float) -> "tuple[Matrix, Singles] | None":
        """A copy in which each row's first of the `Singles` holds their length. None unless that
        makes at least `fewest` columns redundant."""
        return None

    def without_duplicates(self) -> "Matrix":
        """Itself, unless it stores a cell twice."""
        return self

    def value_counts(self) -> Array:
        """How many values each column stores."""
        return np.full(self.shape[1], self.shape[0])

    def row_marks(self) -> list[Array]:
        """A few words of 64 bits from each row, which cheaply tell most rows apart."""
        return [bits(column) for column in self.columns(np.array([0, self.shape[1] - 1])).operand.T]

    def extremes(self) -> Array:
        """Each column's least and greatest value, if no cell is stored twice."""
        X = self.to_array()
        if X.strides[0] == X.itemsize and not is_half(X.dtype):  # which NumPy compares slowly
            return np.array([X.min(axis=0), X.max(axis=0)], float).T
        return dense_extremes(X if X.dtype == np.float32 else np.asarray(X, float))

    def centred_product(self, centre: Array, coef: Array, intercept: Array) -> Array:
        """(X - centre) @ coef + intercept, for blocks."""
        return np.asarray((self.to_array() - centre) @ coef + intercept)

    def class_signs(self, classes: Array, n_classes: int) -> Array:
        """For each class and column: 1 if it has a positive value, plus 2 if a negative one."""
        return signs_by_class(*self.stored(), classes, n_classes, self.shape[1])

    def heavy_gram(
        self, curvatures: Array, shifts: Array, places: Array, n_heavy: int, n_threads: int | None
    ) -> Array:
        """[X_heavy 1 X_light]^T diag(curvatures) [X_heavy 1], with `shifts` off the stored values.

        `places` numbers the columns and then the ones in that order, and gives the others -1.
        """
        n_light = len(shifts) - n_heavy - 1
        return gram_columns(*self.stored(), curvatures, shifts, places, n_heavy, n_light)


class ColumnMatrix(Matrix):
    """A frame's `Columns`."""

    slices_are_views = False

    def columns(self, indices: Array) -> Matrix:
        return Matrix(np.array([self.operand.arrays[j] for j in indices], self.operand.dtype).T)


def dense_matrix(X: Array | Columns) -> Matrix:
    return ColumnMatrix(X) if isinstance(X, Columns) else Matrix(X)


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and is_single(dtype)


def bits(values: Any) -> Array:
    return np.asarray(values, np.float64).view(np.uint64)
