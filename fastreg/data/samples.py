"""Training data in memory."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastreg.kernels._coerce import Csr, as_matrix
from fastreg.kernels._diagnose import check_matrix
from fastreg.kernels._reductions import THINNED_RUN_ROWS, predict, sum_over_rows

Array = NDArray[Any]

# Sparse X with fewer cells is made dense, which gives small problems one answer in any format.
DENSIFIED_CELLS = 1 << 15
# Work in NumPy takes this many cells at a time, so that it needs no X-sized temporary.
BLOCK_CELLS = 1 << 17
# Beyond this factor from 1, weights are rescaled so that float32 can hold their sums.
WEIGHT_RANGE = 2.0**24


class Sums(NamedTuple):
    loss: float
    weight: float
    for_coef: Array
    for_intercept: Array


class Samples:
    """X, y, weights and offsets. `weight` is the caller's divided by `weight_unit`."""

    def __init__(
        self,
        X: Any,
        y: Array,
        weight: Array | None = None,
        offset: Array | None = None,
        n_threads: int | None = None,
    ) -> None:
        self.X = X if type(X) is np.ndarray and X.ndim == 2 else as_matrix(X)
        self.y, self.weight, self.offset, self.n_threads = y, weight, offset, n_threads
        self.n_samples: int = self.X.shape[0]
        self.n_features: int = self.X.shape[1]
        self.n_values: int = self.n_samples * self.n_features
        self._has_been_read = False
        self._scratch: list[Any] = []
        if isinstance(self.X, Csr):
            if self.n_values <= DENSIFIED_CELLS:
                self.X = self.matrix = self.matrix.toarray()
            else:
                self.n_values = int(self.X.indptr[-1])
        self.is_sparse = isinstance(self.X, Csr)
        self.dtype: np.dtype[Any] = (self.X.values if isinstance(self.X, Csr) else self.X).dtype
        self.total_weight, self.weight_unit = float(self.n_samples), 1.0
        if weight is not None:
            if not 1 / WEIGHT_RANGE < (largest := float(weight.max())) < WEIGHT_RANGE:
                self.weight, self.weight_unit = weight / np.float64(largest), largest
            self.total_weight = float(np.sum(self.weight, dtype=np.float64))  # type: ignore[arg-type]

    @cached_property
    def matrix(self) -> Any:
        """X for NumPy and SciPy, which trust sparse indices."""
        if not isinstance(self.X, Csr):
            return self.X
        if not self._has_been_read:
            check_matrix(self.X)
        values = self.X.values
        return scipy.sparse.csr_array(
            (values.astype(np.result_type(values, np.float32), copy=False), *self.X[1:3]),
            self.X.shape,
        )

    def merge_duplicates(self) -> bool:
        """Go on with a copy of sparse X that stores each cell once; False if X does already."""
        if self.matrix.has_canonical_format:
            return False
        self.matrix = self.matrix.copy()
        self.matrix.sum_duplicates()
        self.X = as_matrix(self.matrix)
        return True

    @property
    def is_float32(self) -> bool:
        return self.dtype.kind == "f" and self.dtype.itemsize <= 4

    @property
    def first_weighted_row(self) -> int:
        return 0 if self.weight is None or self.weight[0] else int(self.weight.argmax())

    def sum(
        self,
        summand: str,
        loss: str,
        coef: Array,
        intercept: Array,
        centre: Array | None = None,
        thinning: int = 1,
    ) -> Sums:
        """One pass, in coef's dtype: see `sum_over_rows`."""
        data: tuple[Any, Any, Any, Any] = self.X, self.y, self.weight, self.offset
        if loss == "squared" and summand != "gradient":  # the same for any scores, and each target
            data = self.X, None, self.weight, None
        sums = sum_over_rows(
            summand, loss, *data, coef, intercept, centre, thinning, self.n_threads, self._scratch
        )
        self._has_been_read |= thinning == 1
        return Sums(*sums)

    def column_sums(self, summand: str, origin: Array | None = None, thinning: int = 1) -> Sums:
        """In float64, with each row's curvature twice its weight."""
        no_model = np.zeros((1, self.n_features)), np.zeros(1)
        return self.sum(summand, "squared", *no_model, origin, thinning)

    def thinning_for(self, n_rows: float) -> int:
        """The most that a pass can be thinned and still read this many rows, spread over all."""
        return max(1, int(self.n_samples // max(n_rows, 16 * THINNED_RUN_ROWS)))

    def predict(self, coef: Array, intercept: Array, kind: str, with_offset: bool = True) -> Array:
        offset = self.offset if with_offset else None
        return predict(self.X, coef, intercept, kind, offset, self.n_threads)

    def replacing(self, **changes: Any) -> Self:
        parts: dict[str, Any] = {
            name: getattr(self, name) for name in ("X", "y", "weight", "offset")
        }
        samples = type(self)(**parts | changes, n_threads=self.n_threads)
        samples.weight_unit *= self.weight_unit
        return samples

    def weighted_rows(self, rows: slice = slice(None)) -> Self | None:
        """Those of the rows that have a weight; None if none has."""
        kept: slice | Array = rows
        if self.weight is not None and not self.weight[rows].all():
            start, _, step = rows.indices(self.n_samples)
            kept = start + step * np.flatnonzero(self.weight[rows])
            if not len(kept):
                return None
        part = object.__new__(type(self))
        weight, offset = (None if a is None else a[kept] for a in (self.weight, self.offset))
        Samples.__init__(part, self.matrix[kept], self.y[kept], None, offset, self.n_threads)
        part.weight, part.weight_unit = weight, self.weight_unit
        part.total_weight = part.n_samples if weight is None else float(weight.sum(dtype=float))
        return part

    def spread_rows(self, n_rows: int) -> Self:
        """About this many rows that have a weight, from all over."""
        step = max(1, self.n_samples // n_rows)
        part = self.weighted_rows(slice(self.first_weighted_row % step, None, step))
        assert part is not None
        return part

    def blocks(self, row_cells: int, fewest_rows: int = 1) -> Iterator[Self]:
        """The rows that have a weight, in blocks for work that takes `row_cells` for each."""
        n_rows = max(fewest_rows, BLOCK_CELLS // max(row_cells, 1))
        if self.n_samples <= n_rows and self.weight is None:
            yield self
            return
        for start in range(0, self.n_samples, n_rows):
            if block := self.weighted_rows(slice(start, start + n_rows)):
                yield block

    def dense(self) -> Array:
        """All of X as float64: for blocks, and for X that is small or wide."""
        return np.asarray(self.matrix.toarray() if self.is_sparse else self.X, np.float64)
