"""Training data in memory, or mapped into it."""

import functools
import mmap
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self, cast

import numpy as np

from fastreg.inputs.diagnose import check_finite
from fastreg.inputs.numeric import is_single
from fastreg.inputs.slabs import slices
from fastreg.kernels._reductions import SAMPLED_RUN_ROWS, predict, sum_over_rows

from .matrix import Matrix, matrix_of
from .rows import Array, Result, Row, Rows, Sums
from .shared_passes import SHARED_SUMMANDS, Pass, first_group

# Sparse X with fewer cells is made dense, which gives small problems one answer in any format.
DENSIFIED_CELLS = 1 << 15
# Work in NumPy takes this many cells at a time, so that it needs no X-sized temporary.
BLOCK_CELLS = 1 << 17
# Beyond this factor from 1, weights are rescaled so that float32 can hold their sums.
WEIGHT_RANGE = 2.0**24
# A memory map may be larger than memory, so no more than this is copied from one.
MAPPED_COPY_CELLS = 1 << 21
BESIDE_X = ("y", "weight", "offset", "groups")


class Samples(Rows):
    """`groups` is any label for each row. A `weight_unit` is given only for rows that come from
    other rows, whose weights and storage then stay as they are."""

    def __init__(
        self,
        X: Any,
        y: Array,
        weight: Array | None = None,
        offset: Array | None = None,
        n_threads: int | None = None,
        groups: Array | None = None,
        weight_unit: float | None = None,
    ) -> None:
        X = X if isinstance(X, Matrix) else matrix_of(X)
        self.n_samples, self.n_features = X.shape
        n_cells = self.n_samples * self.n_features
        if X.storage.skips_zeros and n_cells <= DENSIFIED_CELLS and weight_unit is None:
            X = Matrix(X.to_dense())
        self.matrix: Matrix = X
        self.storage, self.dtype, self.n_values = X.storage, X.values.dtype, X.n_values
        self.is_float32 = is_single(self.dtype)
        self.density = X.n_values / (n_cells or 1)
        self.y, self.weight, self.offset, self.groups = y, weight, offset, groups
        self.n_threads, self.has_offset = n_threads, offset is not None
        self.n_targets = 1 if y.ndim == 1 else y.shape[1]
        self.scratch: list[Any] = []
        self.total_weight, self.weight_unit = float(self.n_samples), weight_unit or 1.0
        if weight is not None:
            if (
                not weight_unit
                and not 1 / WEIGHT_RANGE < (top := float(weight.max())) < WEIGHT_RANGE
            ):
                self.weight, self.weight_unit = weight / np.float64(top), top
            self.total_weight = float(np.sum(self.weight, dtype=np.float64))  # type: ignore[arg-type]

    def full_weights(self) -> Array:
        """A new array of float64, with ones if there are no weights."""
        return np.ones(self.n_samples) if self.weight is None else self.weight.astype(np.float64)

    def check_targets(self) -> None:
        """For work that makes no pass over y and the offset, or one over a part of them."""
        check_finite(self.y, "y")
        check_finite(self.offset, "offset")

    def merge_duplicates(self) -> bool:
        given, self.matrix = self.matrix, self.matrix.without_duplicates()
        return self.matrix is not given

    def in_memory(self, n_cells: int) -> Self | None:
        owner = self.matrix.values
        while n_cells > MAPPED_COPY_CELLS and isinstance(owner, np.ndarray):
            owner = owner.base
        return None if isinstance(owner, mmap.mmap) else self

    @property
    def _weighted_index(self) -> int:
        return 0 if self.weight is None or self.weight[0] else int(self.weight.argmax())

    def row(self, from_middle: bool = False) -> Row:
        i = self.n_samples // 2 if from_middle else self._weighted_index
        return Row(self.matrix.row(i), self.y[i], None if self.offset is None else self.offset[i])

    def sum(
        self,
        summand: str,
        loss: str,
        coef: Array,
        intercept: Array,
        centre: Array | None = None,
        subsampling: int = 1,
    ) -> Sums:
        if self.ask and summand in SHARED_SUMMANDS:
            request = Pass(self, summand, loss, coef, intercept, centre, subsampling)
            if shared := self.ask(request):
                return cast(Sums, shared)
        data: tuple[Any, Any, Any, Any] = self.matrix.operand, self.y, self.weight, self.offset
        if loss == "squared" and "gradient" not in summand:  # the same for any scores and target
            data = self.matrix.operand, None, self.weight, None
        model = coef, intercept, centre
        sums = sum_over_rows(
            summand, loss, *data, *model, subsampling, self.n_threads, self.scratch
        )
        self.matrix.is_checked |= subsampling == 1
        return Sums(*sums)

    def serve(self, requests: list[Pass]) -> dict[int, Sums | None]:
        return first_group(requests)

    def subsampled(self, subsampling: int) -> Rows:
        some = Subsample(self, subsampling) if subsampling > 1 else self
        return some if 8 * subsampling * some.total_weight > self.total_weight else self

    def row_curvatures(self, loss: str, coef: Array, intercept: Array) -> tuple[Array, Sums]:
        """For one output: each row's, times its weight, and the sums "curved_X"."""
        offset = None if loss == "squared" else self.offset  # which may be of several targets
        each, data = np.empty(self.n_samples), (self.matrix.operand, None, self.weight, offset)
        sums = sum_over_rows(
            "curved_X", loss, *data, coef, intercept, None, 1, self.n_threads, self.scratch, each
        )
        return each, Sums(*sums)

    def predict(self, coef: Array, intercept: Array, kind: str, with_offset: bool = True) -> Array:
        offset = self.offset if with_offset else None
        return predict(self.matrix.operand, coef, intercept, kind, offset, self.n_threads)

    def replacing(self, **changes: Any) -> Self:
        parts: dict[str, Any] = {name: getattr(self, name) for name in BESIDE_X}
        parts |= {"X": self.matrix, "n_threads": self.n_threads, "weight_unit": self.weight_unit}
        part = type(self)(**parts | changes)
        if "X" not in changes:
            part.source_columns, part.scratch = self.source_columns, self.scratch
        return part

    def mapped(self, function: Callable[["Samples"], "Samples"]) -> "Samples":
        return function(self)

    def reduce_parts(
        self,
        function: Callable[["Samples"], Result],
        combine: Callable[[Result, Result], Result],
        n_bytes: int = 0,
    ) -> Result:
        return function(self)

    def with_groups(
        self, label: Callable[["Samples", Any], Array], notes: Sequence[Any] | None = None
    ) -> Self:
        return self.replacing(groups=label(self, notes and notes[0]))

    def columns(self, indices: Array) -> Self:
        """A copy of those columns, whose indices ascend."""
        return self.with_columns(self.matrix.columns(indices), indices)

    def with_columns(self, X: Matrix, indices: Array) -> Self:
        """On X, which holds those of the columns."""
        part = self.replacing(X=X)
        part.source_columns = (
            indices if self.source_columns is None else self.source_columns[indices]
        )
        return part

    def weighted_rows(self, rows: slice = slice(None)) -> Self | None:
        """Those of the rows that have a weight; None if none has."""
        kept: slice | Array = rows
        if self.weight is not None and not self.weight[rows].all():
            start, _, step = rows.indices(self.n_samples)
            kept = start + step * np.flatnonzero(self.weight[rows])
            if not len(kept):
                return None
        return self.taken(kept)

    def taken(self, rows: slice | Array) -> Self:
        given = {name: a[rows] for name in BESIDE_X if (a := getattr(self, name)) is not None}
        part = self.replacing(X=self.matrix.rows(rows), **given)
        part.source_columns = self.source_columns
        return part

    def for_each_row(self, function: Callable[["Samples"], Array], row_cells: int) -> Array:
        """What a function of blocks gives for each row that has a weight, and 0 for the others."""
        has_weight = np.ones(self.n_samples, bool) if self.weight is None else self.weight > 0
        blocks = self.blocks(row_cells) if has_weight.any() else [self.taken(slice(1))]
        found = np.concatenate([*map(function, blocks)])
        results = np.zeros((self.n_samples, *found.shape[1:]), found.dtype)
        results[has_weight] = found
        return results

    def spread_rows(self, n_rows: int) -> Self:
        step = max(1, self.n_samples // n_rows)
        part = self.weighted_rows(slice(self._weighted_index % step, None, step))
        assert part is not None
        return part

    def blocks(self, row_cells: int, fewest_rows: int = 1) -> Iterator[Self]:
        """The rows that have a weight, in blocks for work that takes `row_cells` for each."""
        if not (self.matrix.slices_are_views and (self.weight is None or self.weight.all())):
            row_cells = max(row_cells, self.row_values)  # the blocks get copied
        n_rows = _block_rows(row_cells, fewest_rows)
        if self.n_samples <= n_rows and self.weight is None:
            yield self
            return
        yield from filter(None, map(self.weighted_rows, slices(self.n_samples, n_rows)))

    def reduce(
        self,
        function: Callable[["Samples"], Result],
        combine: Callable[[Result, Result], Result],
        row_cells: int,
        fewest_rows: int = 1,
    ) -> Result:
        return functools.reduce(combine, map(function, self.blocks(row_cells, fewest_rows)))


class Subsample(Rows):
    """One run of rows in every `subsampling`, which passes read in place."""

    def __init__(self, source: Samples, subsampling: int) -> None:
        self.source, self.subsampling = source, subsampling
        n_periods, n_left = divmod(source.n_samples, subsampling * SAMPLED_RUN_ROWS)
        self.describe_as(source, n_periods * SAMPLED_RUN_ROWS + min(n_left, SAMPLED_RUN_ROWS))
        self.total_weight = float(self.n_samples)
        if source.weight is not None:
            periods, left = np.split(source.weight, [source.n_samples - n_left])
            runs = periods.reshape(n_periods, subsampling * SAMPLED_RUN_ROWS)[:, :SAMPLED_RUN_ROWS]
            self.total_weight = float(
                runs.sum(dtype=float) + left[:SAMPLED_RUN_ROWS].sum(dtype=float)
            )

    def _rows(self) -> Array:
        starts = np.arange(0, self.source.n_samples, self.subsampling * SAMPLED_RUN_ROWS)
        return np.add.outer(starts, np.arange(SAMPLED_RUN_ROWS)).ravel()[: self.n_samples]

    def sum(
        self, summand: str, loss: str, coef: Array, intercept: Array, centre: Array | None = None
    ) -> Sums:
        return self.source.sum(summand, loss, coef, intercept, centre, self.subsampling)

    def reduce(
        self,
        function: Callable[[Samples], Result],
        combine: Callable[[Result, Result], Result],
        row_cells: int,
        fewest_rows: int = 1,
    ) -> Result:
        rows, weight = self._rows(), self.source.weight
        rows = rows if weight is None else rows[weight[rows] > 0]
        n_rows = _block_rows(max(row_cells, self.row_values), fewest_rows)
        blocks = (self.source.taken(rows[some]) for some in slices(len(rows), n_rows))
        return functools.reduce(combine, map(function, blocks))

    def mapped(self, function: Callable[[Samples], Samples]) -> Rows:
        return Subsample(function(self.source), self.subsampling)

    def spread_rows(self, n_rows: int) -> Samples:
        return self.source.spread_rows(n_rows)

    def row(self, from_middle: bool = False) -> Row:
        return self.source.row(from_middle)

    def subsampling_for(self, n_rows: float) -> int:
        return 1


def _block_rows(row_cells: int, fewest_rows: int) -> int:
    return max(fewest_rows, BLOCK_CELLS // max(row_cells, 1))
