"""X in memory, with a class for each way to store it. No method changes X's cells."""

from typing import Any, cast

import numpy as np
import scipy.sparse

from fastreg.inputs._compressed import Csr, check_compressed
from fastreg.inputs.diagnose import check_matrix
from fastreg.inputs.frames import Columns
from fastreg.inputs.numeric import Array, is_single
from fastreg.kernels._extremes import dense_extremes, sparse_extremes
from fastreg.kernels._rearrange import has_duplicates, pick_columns, transposed
from fastreg.kernels._sparse import as_matrix, take_rows

Lines = tuple[Array, Array, Array]  # the values, indices and indptr of CSR or CSC

# On the nominal machine of costs.py.
BYTE_SECONDS = 2e-11
MULTIPLY_ADD_SECONDS = 1.2e-11  # float64, in the kernels
SPARSE_VALUE_SECONDS = 6e-10


class Matrix:
    """A 2-D array, and the questions that every other storage answers in its own way.

    Class attributes and static methods also speak for rows that are not at hand.
    """

    skips_zeros = False  # if passes do, they can shift only a column that has none
    slices_are_views = True
    has_cheap_cross = False  # or some columns' products cost as much as the whole Gram matrix
    has_cheap_columns = True  # or picking some costs more than reading the others
    diagonal_steps = 100  # that a descent under diagonal curvature usually takes
    copied_share = 0.25  # columns with no more of X's values are worth a copy for many passes

    def __init__(self, operand: Any) -> None:
        self.operand = self.values = operand  # for the kernels; it may be the caller's
        self.shape, self.n_values = operand.shape, operand.shape[0] * operand.shape[1]
        self.is_checked = False

    @staticmethod
    def value_seconds(dtype: np.dtype[Any], n_outputs: int, item_size: int) -> float:
        """What each value adds to a pass whose arithmetic has that `item_size`."""
        products = 2.5 * n_outputs * MULTIPLY_ADD_SECONDS * item_size / 8
        return max(dtype.itemsize * BYTE_SECONDS, products)

    @staticmethod
    def gram_seconds(n_values: float, row_values: float, item_size: int) -> float:
        return n_values * (row_values / 2 + 10) * MULTIPLY_ADD_SECONDS * item_size / 8

    @staticmethod
    def stacked(arrays: list[Any]) -> Any:
        return np.concatenate(arrays)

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


class ColumnMatrix(Matrix):
    """A frame's `Columns`."""

    slices_are_views = False

    def columns(self, indices: Array) -> Matrix:
        return Matrix(np.array([self.operand.arrays[j] for j in indices], self.operand.dtype).T)


class CsrMatrix(Matrix):
    """`Csr`, whose indices need no order, may repeat, and are checked before they are trusted."""

    skips_zeros = has_cheap_cross = True
    slices_are_views = has_cheap_columns = False
    diagonal_steps = 25  # sparse columns overlap little
    copied_share = 0.5

    def __init__(self, operand: Csr, is_checked: bool = False, is_merged: bool = False) -> None:
        self.operand, self.values, self.shape = operand, operand.values, operand.shape
        self.n_values = int(operand.indptr[-1])
        self.is_checked, self._is_merged = is_checked, is_merged

    def _part(self, operand: Csr) -> Matrix:
        """Some of the cells, of which all that is known stays true."""
        return CsrMatrix(operand, self.is_checked, self._is_merged)

    @staticmethod
    def value_seconds(dtype: np.dtype[Any], n_outputs: int, item_size: int) -> float:
        return SPARSE_VALUE_SECONDS * (1 + (n_outputs > 1) + n_outputs / 6)

    @staticmethod
    def gram_seconds(n_values: float, row_values: float, item_size: int) -> float:
        return n_values * (row_values / 4 + 1) * SPARSE_VALUE_SECONDS

    @staticmethod
    def stacked(arrays: list[Any]) -> Any:
        return scipy.sparse.vstack(arrays, format="csr")

    def checked(self) -> Csr:
        if not self.is_checked:
            check_matrix(self.operand)
            self.is_checked = True
        values, columns, indptr, shape = self.operand
        return Csr(values[: self.n_values], columns[: self.n_values], indptr, shape)

    def to_array(self) -> Any:
        return to_scipy(self.checked())

    def to_dense(self, dtype: Any = None) -> Array:
        return np.asarray(to_scipy(self.checked()).toarray(), dtype)

    def stored(self) -> Lines:
        values, columns, indptr, _ = self.checked()
        return np.asarray(values, np.float64), columns, np.asarray(indptr, np.int64)

    def by_columns(self) -> Lines:
        return cast(Lines, transposed(*self.checked()[:3], self.shape[1]))

    def row(self, i: int) -> Array:
        values, columns, indptr, shape = self.checked()
        stored = slice(indptr[i], indptr[i + 1])
        return np.bincount(columns[stored], values[stored].astype(float), shape[1]).astype(float)

    def rows(self, rows: slice | Array) -> Matrix:
        return self._part(take_rows(self.checked(), rows))

    def _places(self, indices: Array) -> Array:
        places = np.full(self.shape[1], -1, self.operand.columns.dtype)
        places[indices] = np.arange(len(indices))
        return places

    def columns(self, indices: Array) -> Matrix:
        picked = pick_columns(*self.checked()[:3], self._places(indices))
        return self._part(Csr(*picked, (self.shape[0], len(indices))))

    def renumbered(self, indices: Array) -> Matrix:
        values, columns, indptr, (n_rows, _) = self.checked()
        columns = self._places(indices)[columns]
        return self._part(Csr(values, columns, indptr, (n_rows, len(indices))))

    def stored_columns(self) -> Array:
        is_stored = np.zeros(self.shape[1], bool)
        is_stored[self.checked().columns] = True  # counting would copy the indices
        return is_stored

    def without_duplicates(self) -> Matrix:
        if not self._is_merged and has_duplicates(*self.checked()[1:3], self.shape[1]):
            merged = self.to_array()
            merged.sum_duplicates()
            return CsrMatrix(as_matrix(merged), True, True)
        self._is_merged = True
        return self

    def value_counts(self) -> Array:
        return np.bincount(self.checked().columns, minlength=self.shape[1])

    def row_marks(self) -> list[Array]:
        totals = np.concatenate(
            ([0], bits(self.values).cumsum()), dtype=np.uint64, casting="unsafe"
        )
        return [np.diff(totals.take(self.operand.indptr, mode="clip"))]

    def extremes(self) -> Array:
        values, columns, _ = self.stored()
        return sparse_extremes(values, columns.astype(np.intp), self.shape)

    def centred_product(self, centre: Array, coef: Array, intercept: Array) -> Array:
        return np.asarray(self.to_array() @ coef + (intercept - centre @ coef))


STORAGES: dict[type, type[Matrix]] = {Columns: ColumnMatrix, Csr: CsrMatrix}


def matrix_of(X: Any) -> Matrix:
    """Of anything that the kernels take."""
    X = X if type(X) is np.ndarray and X.ndim == 2 else as_matrix(X)
    return STORAGES.get(type(X), Matrix)(X)


def is_half(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize == 2 and is_single(dtype)


def bits(values: Any) -> Array:
    return np.asarray(values, np.float64).view(np.uint64)


def to_scipy(X: Csr) -> Any:
    """A checked copy, in float32 or float64: the one way from the caller's arrays to SciPy, which
    trusts their indices, and sorts and sums them in place."""
    values, columns, indptr, shape = X
    check_compressed(indptr, columns, shape[1])
    dtype = np.float32 if is_single(values.dtype) else np.float64
    stored = slice(indptr[-1])
    arrays = values[stored].astype(dtype), columns[stored].copy(), indptr.copy()
    return scipy.sparse.csr_array(arrays, shape)
