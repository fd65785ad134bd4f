"""X as compressed sparse rows."""

from typing import Any, cast

import numpy as np
import scipy.sparse

from fastreg.inputs._compressed import Csr, check_compressed
from fastreg.inputs.diagnose import check_matrix
from fastreg.inputs.numeric import Array, is_single
from fastreg.kernels._extremes import sparse_extremes
from fastreg.kernels._rearrange import has_duplicates, pick_columns, transposed
from fastreg.kernels._sparse import as_matrix, take_rows

from ..singles import Singles
from ..storage import SparseStorage
from .dense import Lines, Matrix, bits

# A larger value may be refused later, and the error must then name the value's own column.
LARGEST_MERGED = 1e30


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
        stacked = scipy.sparse.vstack([block.to_array() for block in blocks], format="csr")
        return CsrMatrix(as_matrix(stacked))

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

    def with_singles_merged(self, fewest: float) -> tuple[Matrix, Singles] | None:
        values, columns, indptr, shape = self.checked()
        if np.count_nonzero(is_single_column := self.value_counts() == 1) < fewest:
            return None
        places = np.flatnonzero(is_single_column[columns])
        starts = np.unique(places.searchsorted(indptr))[:-1]
        if len(places) - len(starts) < fewest:
            return None
        own = values[places].astype(float)
        lengths = np.hypot.reduceat(own, starts)
        if not np.abs(lengths).max() < LARGEST_MERGED:
            return None
        own /= np.where(lengths, lengths, 1).repeat(np.diff(starts, append=len(own)))
        # A length's rounding to float32 costs the optimum only its square.
        values = values.astype(np.float32 if is_single(values.dtype) else float)
        values[places[starts]] = lengths
        merged = self._part(Csr(values, columns, indptr, shape))
        return merged, Singles(columns[places].astype(np.intp), own, starts)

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


def to_scipy(X: Csr) -> Any:
    """A checked copy, in float32 or float64: the one way from the caller's arrays to SciPy, which
    trusts their indices, and sorts and sums them in place."""
    values, columns, indptr, shape = X
    check_compressed(indptr, columns, shape[1])
    dtype = np.float32 if is_single(values.dtype) else np.float64
    stored = slice(indptr[-1])
    arrays = values[stored].astype(dtype), columns[stored].copy(), indptr.copy()
    return scipy.sparse.csr_array(arrays, shape)
