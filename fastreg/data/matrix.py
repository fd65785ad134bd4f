"""X in memory, with a class for each way to store it. No method changes X's cells."""

from typing import Any, cast

import numpy as np
import scipy.sparse

from fastreg.inputs._compressed import Csr, check_compressed
from fastreg.inputs.diagnose import check_matrix
from fastreg.inputs.factored import NO_LEVEL, Factor, Factored
from fastreg.inputs.frames import Columns
from fastreg.inputs.numeric import Array, is_single
from fastreg.kernels._extremes import dense_extremes, sparse_extremes
from fastreg.kernels._level_tallies import count_levels, heavy_gram, one_hot
from fastreg.kernels._rearrange import has_duplicates, pick_columns, transposed
from fastreg.kernels._sparse import as_matrix, take_rows
from fastreg.kernels._tallies import gram_columns, signs_by_class

from .storage import FactorStorage, SparseStorage, Storage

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


class CsrMatrix(Matrix):
    """`Csr`, whose indices need no order, may repeat, and are checked before they are trusted."""

    storage = SparseStorage()
    slices_are_views = False

    def __init__(self, operand: Csr, is_checked: bool = False, is_merged: bool = False) -> None:
        self.operand, self.values, self.shape = operand, operand.values, operand.shape
        self.n_values = int(operand.indptr[-1])
        self.is_checked, self._is_merged = is_checked, is_merged

    def _part(self, operand: Csr) -> Matrix:
        """Some of the cells, of which all that is known stays true."""
        return CsrMatrix(operand, self.is_checked, self._is_merged)

    @staticmethod
    def joined(blocks: list[Matrix]) -> Matrix:
        return matrix_of(scipy.sparse.vstack([block.to_array() for block in blocks], format="csr"))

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


class FactorMatrix(Matrix):
    """`Factored`. It stores every cell of the numeric columns, and a 1 for each row's level."""

    def __init__(self, operand: Factored) -> None:
        self.operand, self.values, self.shape = operand, operand.numeric, operand.shape
        # Rows may have no level, so a lone level counts half, or X could pass for full.
        n_factors = sum(min(factor.n_levels / 2, 1) for factor in operand.factors)
        levels = (
            range(at, at + each.n_levels)
            for at, each in zip(operand.starts, operand.factors, strict=True)
        )
        self.storage = FactorStorage(operand.numeric_columns(), n_factors, tuple(levels))
        self.n_values = int(self.shape[0] * (self.values.shape[1] + n_factors))
        self.is_checked = False

    @staticmethod
    def joined(blocks: list[Matrix]) -> Matrix:
        first, factors = blocks[0].operand, []
        for factor, *levels in zip(
            first.factors, *(block.operand.levels() for block in blocks), strict=True
        ):
            table = np.arange(NO_LEVEL, factor.n_levels, dtype=np.int32)
            factors.append(Factor(np.concatenate(levels), factor.n_levels, table, NO_LEVEL))
        numeric = np.concatenate([block.values[:] for block in blocks])
        return FactorMatrix(Factored(numeric, factors, first.positions))

    def checked(self) -> Factored:
        if not self.is_checked:
            check_matrix(self.operand)
            self.is_checked = True
        return cast(Factored, self.operand)

    def to_array(self) -> Any:
        values, columns, indptr = self.stored()
        indptr = indptr.astype(np.int32) if len(values) < 2**31 else indptr  # or both are widened
        return scipy.sparse.csr_array((values, columns, indptr), self.shape)

    def to_dense(self, dtype: Any = None) -> Array:
        values, columns, indptr = self.stored()
        own = np.float32 if is_single(self.values.dtype) else np.float64
        cells = np.zeros(self.shape, own if dtype is None else dtype)
        cells[np.arange(len(cells)).repeat(np.diff(indptr)), columns] = values
        return cells

    def stored(self) -> Lines:
        return one_hot(self.operand)

    def row(self, i: int) -> Array:
        return np.asarray(self.rows(slice(i, i + 1)).to_dense(float)[0])

    def rows(self, rows: slice | Array) -> Matrix:
        return FactorMatrix(self.operand.take(rows))

    def columns(self, indices: Array) -> Matrix:
        """Nothing is copied. A factor's levels may come in any order."""
        X, factors, firsts = self.operand, [], []
        for factor, start in zip(X.factors, X.starts, strict=True):
            first, end = indices.searchsorted((start, start + factor.n_levels))
            if first < end:
                factors.append(factor.with_levels(indices[first:end] - start))
                firsts.append(start)
        columns = X.numeric_columns()
        kept = np.flatnonzero(indices.searchsorted(columns) < indices.searchsorted(columns + 1))
        positions = columns[kept].searchsorted(firsts) + np.arange(len(firsts))
        if len(kept) < len(columns):
            arrays = X.numeric.arrays if isinstance(X.numeric, Columns) else X.numeric.T
            none = np.empty((len(X), 0), X.dtype)
            numeric = Columns([arrays[j] for j in kept]) if len(kept) else none
        else:
            numeric = X.numeric
        return FactorMatrix(Factored(numeric, factors, positions.tolist()))

    def stored_columns(self) -> Array:
        return self.value_counts() > 0

    def value_counts(self) -> Array:
        counts: Array = count_levels(self.operand)[0]
        counts[self.operand.numeric_columns()] = self.shape[0]
        return counts

    def row_marks(self) -> list[Array]:
        numeric = matrix_of(self.values).row_marks() if self.values.shape[1] else []
        return numeric + [bits(levels) for levels in self.operand.levels()]

    def extremes(self) -> Array:
        counts = self.value_counts()
        ends = np.column_stack((counts == self.shape[0], counts > 0)).astype(float)
        ends[self.operand.numeric_columns()] = matrix_of(self.values).extremes()
        return ends

    def centred_product(self, centre: Array, coef: Array, intercept: Array) -> Array:
        """The numeric columns are centred first, which keeps their digits."""
        X, columns, rest = self.operand, self.operand.numeric_columns(), centre.copy()
        centred = FactorMatrix(Factored(X.numeric[:] - centre[columns], X.factors, X.positions))
        rest[columns] = 0
        return np.asarray(centred.to_array() @ coef + (intercept - rest @ coef))

    def class_signs(self, classes: Array, n_classes: int) -> Array:
        signs = (count_levels(self.operand, classes, n_classes) > 0).astype(np.uint8)
        numeric = matrix_of(self.values).class_signs(classes, n_classes)
        signs[:, self.operand.numeric_columns()] = numeric
        return signs

    def heavy_gram(
        self, curvatures: Array, shifts: Array, places: Array, n_heavy: int, n_threads: int | None
    ) -> Array:
        X, used = self.operand, np.flatnonzero(places[:-1] >= 0)
        for factor, start in zip(X.factors, X.starts, strict=True):  # its heavy levels go first
            own = used[slice(*used.searchsorted((start, start + factor.n_levels)))]
            own[:] = own[places[own].argsort()]
        picked, places = self.columns(used).operand, places[np.append(used, -1)]
        return heavy_gram(picked, curvatures, shifts[places], places, n_heavy + 1, n_threads)


STORAGES: dict[type, type[Matrix]] = {Columns: ColumnMatrix, Csr: CsrMatrix, Factored: FactorMatrix}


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
