"""X as numeric columns beside factors."""

from typing import Any, cast

import numpy as np
import scipy.sparse

from fastreg.inputs.diagnose import check_matrix
from fastreg.inputs.factored import NO_LEVEL, Factor, Factored
from fastreg.inputs.frames import Columns
from fastreg.inputs.numeric import Array, is_single
from fastreg.kernels._level_tallies import count_levels, heavy_gram, one_hot

from ..storage import FactorStorage
from .dense import Lines, Matrix, bits, dense_matrix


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
        numeric = dense_matrix(self.values).row_marks() if self.values.shape[1] else []
        return numeric + [bits(levels) for levels in self.operand.levels()]

    def extremes(self) -> Array:
        counts = self.value_counts()
        ends = np.column_stack((counts == self.shape[0], counts > 0)).astype(float)
        ends[self.operand.numeric_columns()] = dense_matrix(self.values).extremes()
        return ends

    def centred_product(self, centre: Array, coef: Array, intercept: Array) -> Array:
        """The numeric columns are centred first, which keeps their digits."""
        X, columns, rest = self.operand, self.operand.numeric_columns(), centre.copy()
        centred = FactorMatrix(Factored(X.numeric[:] - centre[columns], X.factors, X.positions))
        rest[columns] = 0
        return np.asarray(centred.to_array() @ coef + (intercept - rest @ coef))

    def class_signs(self, classes: Array, n_classes: int) -> Array:
        signs = (count_levels(self.operand, classes, n_classes) > 0).astype(np.uint8)
        numeric = dense_matrix(self.values).class_signs(classes, n_classes)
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
