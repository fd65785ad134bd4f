"""Training data in the partitions of a Dask collection. A pass is one round on the workers."""

import functools
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import compress
from operator import methodcaller, or_
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from fastreg.inputs.axes import column_labels
from fastreg.inputs.diagnose import check_finite, check_matrix
from fastreg.inputs.factored import Factored
from fastreg.inputs.terms import Terms, naming_terms

from ..rows import Array, Result, Row, Rows, Sums, add_each
from ..samples import BESIDE_X, WEIGHT_RANGE, Samples
from ..shared_passes import SHARED_SUMMANDS, Pass, first_group
from .assembly import Parts
from .grouping import Label, PartReader, grouped
from .pairing import SMALL_RESULT, Pairing
from .rounds import combine_if_both

Change = Callable[[Samples], Samples]

# The client holds a sample of no more values than this, unless that is fewer rows than these.
SAMPLE_VALUES, FEWEST_SAMPLE_ROWS = 1 << 21, 32
FIRST_SAMPLE_ROWS = 1024
# A subsample this small is held by the client, which saves each pass a round and, unless X is
# persisted, a read of it all. More rows make a better first fit, but all of them travel.
CLIENT_SUBSAMPLING, FEWEST_USEFUL_ROWS, ROWS_PER_PARAMETER = 6, 4096, 200


class Draw(NamedTuple):
    """A sample of the rows that have a weight, and what is known of all of them."""

    blocks: list[Samples]
    n_weighted: int
    total_weight: float
    top_weight: float


class Partitions(Rows):
    """`read` makes a partition's samples, anew for each task, since they hold scratch memory.

    The first sample suits a fit of `n_parameters`.
    """

    def __init__(
        self,
        pairing: Pairing,
        read: PartReader,
        n_samples: int,
        n_values: int,
        n_threads: int | None,
        n_parameters: int,
    ) -> None:
        self._pairing, self._read = pairing, read
        self._changes: tuple[Change, ...] = ()
        self._may_have_duplicates = True
        self.n_samples, self.n_values, self.n_threads = n_samples, n_values, n_threads
        self._n_weighted = n_samples
        self._most_useful_rows = max(FEWEST_USEFUL_ROWS, ROWS_PER_PARAMETER * n_parameters)
        n_rows = min(self._most_useful_rows, n_samples // CLIENT_SUBSAMPLING)
        self._n_first_rows = n_rows = max(n_rows, FIRST_SAMPLE_ROWS)
        with np.errstate(over="ignore"):  # it is this round that finds the weights' size
            self._draw(n_rows)
        if not self.total_weight:
            raise ValueError("no row has a weight above zero")
        if not 1 / WEIGHT_RANGE < self._top_weight < WEIGHT_RANGE:
            self._changes = (partial(_in_unit, self._top_weight),)
            self._draw(n_rows)

    def _round(
        self, work: Callable[..., Any], combine: Any, n_bytes: int, *, by_number: bool = False
    ) -> Any:
        request = Round(self, Work(self._changes, work, by_number, np.geterr()), combine, n_bytes)
        return self.ask(request) if self.ask else self.serve([request])[0]

    def serve(self, requests: list["Round"]) -> dict[int, Any]:
        """In one round, those that read the partitions as the first does."""
        pairing, read = requests[0].rows._pairing, requests[0].rows._read
        is_alike = [each.rows._pairing is pairing and each.rows._read is read for each in requests]
        _, works, combines, sizes = zip(*compress(requests, is_alike), strict=True)
        on_parts, combine = partial(_on_partition, read, works), partial(_combine_each, combines)
        places = compress(range(len(requests)), is_alike)
        return dict(zip(places, pairing.reduce(on_parts, combine, sum(sizes)), strict=True))

    @property
    def _most_sample_rows(self) -> int:
        n_rows = SAMPLE_VALUES * self.n_samples // max(self.n_values, self.n_samples)
        return max(n_rows, FEWEST_SAMPLE_ROWS)

    def _draw(self, n_rows: int) -> None:
        n_rows = min(max(n_rows, FEWEST_SAMPLE_ROWS), self._most_sample_rows)
        work = partial(_draw_from, n_rows / self._n_weighted)
        draw: Draw = self._round(work, _join_draws, SMALL_RESULT, by_number=True)
        n_expected = min(n_rows, draw.n_weighted)
        self._n_weighted, self.total_weight, self._top_weight = draw[1:]
        if sum(block.n_samples for block in draw.blocks) < n_expected / 4:  # most have no weight
            return self._draw(n_rows)
        if draw.blocks:
            self._describe(_stacked(draw.blocks, self.n_threads))

    def _describe(self, sample: Samples) -> None:
        self._sample = sample
        self.n_features, self.n_targets = sample.n_features, sample.n_targets
        self.dtype, self.is_float32, self.storage = sample.dtype, sample.is_float32, sample.storage
        self.density = self.n_values / (self.n_samples * self.n_features or 1)
        self.has_offset, self.weight_unit = sample.has_offset, sample.weight_unit

    def _sample_of(self, n_rows: int) -> Samples:
        """At least about half that many rows, if they may be held."""
        if 2 * self._sample.n_samples < min(n_rows, self._n_weighted, self._most_sample_rows):
            self._draw(n_rows)
        return self._sample

    def sum(
        self, summand: str, loss: str, coef: Array, intercept: Array, centre: Array | None = None
    ) -> Sums:
        work = _Sum(summand, loss, coef, intercept, centre)
        side = coef.size if summand == "pair_grams" else self.n_features
        n_bytes = SMALL_RESULT + 8 * (side**2 if "gram" in summand else coef.size)
        return Sums(*self._round(work, add_each, n_bytes))

    def subsampled(self, subsampling: int) -> Rows:
        n_rows = min(self.n_samples // subsampling, self._most_useful_rows)
        is_served = subsampling >= CLIENT_SUBSAMPLING and n_rows <= self._most_sample_rows
        return self._sample_of(n_rows) if is_served else self

    def reduce(
        self,
        function: Callable[[Samples], Result],
        combine: Callable[[Result, Result], Result],
        row_cells: int,
        fewest_rows: int = 1,
    ) -> Result:
        work = partial(_reduce_blocks, function, combine, row_cells, fewest_rows)
        n_bytes = SMALL_RESULT + 8 * max(row_cells, self.n_features) ** 2  # a Gram matrix, say
        (result,) = self._round(work, partial(combine_if_both, combine), n_bytes)
        return result  # type: ignore[no-any-return]

    def reduce_parts(
        self,
        function: Callable[[Samples], Result],
        combine: Callable[[Result, Result], Result],
        n_bytes: int = 0,
    ) -> Result:
        return self._round(function, combine, SMALL_RESULT + n_bytes)  # type: ignore[no-any-return]

    def with_groups(self, label: Label, notes: Sequence[Any] | None = None) -> "Partitions":
        notes = notes or [None] * len(self._pairing.partitions)
        rows, read = copy(self), partial(_changed, self._read, self._changes)
        rows._pairing, rows._read = grouped(self._pairing, read, label, notes)
        rows._changes = ()
        rows._draw(self._n_first_rows)
        return rows

    def reweighted(self, function: Change, total_weight: float, n_weighted: int) -> "Partitions":
        rows, sample = copy(self), function(self._sample)
        rows._changes += (function,)
        rows.total_weight, rows._n_weighted = total_weight, n_weighted
        some = sample.weighted_rows()
        rows._describe(some or sample)
        if n_weighted and not some:
            rows._draw(FIRST_SAMPLE_ROWS)
        return rows

    def mapped(self, function: Change) -> "Partitions":
        rows, sample = copy(self), function(self._sample)
        rows._changes += (function,)
        if sample.matrix is not self._sample.matrix:
            rows.n_values = sample.n_values * self.n_samples // sample.n_samples
        rows._describe(sample)
        if sample.weight is not self._sample.weight:
            rows._draw(FIRST_SAMPLE_ROWS)
        return rows

    def spread_rows(self, n_rows: int) -> Samples:
        return self._sample_of(n_rows).spread_rows(n_rows)

    def row(self, from_middle: bool = False) -> Row:
        return self._sample.row(from_middle)

    def merge_duplicates(self) -> bool:
        may_have = self._may_have_duplicates and self.storage.skips_zeros
        self._may_have_duplicates = False
        if not (may_have and self._round(methodcaller("merge_duplicates"), or_, SMALL_RESULT)):
            return False
        self._changes += (_merged,)
        self._sample.merge_duplicates()
        return True


class Work(NamedTuple):
    """A function, for each partition's samples after some changes."""

    changes: tuple[Change, ...]
    function: Callable[..., Any]
    by_number: bool  # whether it takes the partition's number first
    errors: Any  # NumPy's settings


class Round(NamedTuple):
    rows: Partitions
    work: Work
    combine: Any
    n_bytes: int


@dataclass
class _Sum:
    summand: str
    loss: str
    coef: Array
    intercept: Array
    centre: Array | None

    def __call__(self, part: Samples, found: Sums | None = None) -> Sums:
        """In float64, so that adding up the partitions costs no digits."""
        value, weight, *arrays = found or part.sum(**vars(self))
        return Sums(value, weight, *(np.asarray(each, np.float64) for each in arrays))


def _on_partition(read: PartReader, works: Sequence[Work], parts: Parts) -> list[Any]:
    with np.errstate(over="ignore"):  # the weights are summed before they are rescaled
        given = read(parts)
    results: list[Any] = [None] * len(works)
    waiting: dict[int, Pass] = {}
    try:
        for k, (changes, function, by_number, errors) in enumerate(works):
            with np.errstate(**errors):
                part = functools.reduce(lambda part, change: change(part), changes, given)
                if isinstance(function, _Sum) and function.summand in SHARED_SUMMANDS:
                    waiting[k] = Pass(part, **vars(function))
                else:
                    results[k] = function(*[parts.partition.number] * by_number, part)
        while places := list(waiting):
            for place, found in first_group(list(waiting.values())).items():
                k = places[place]
                results[k] = works[k].function(waiting.pop(k).part, found)
        return results
    except ValueError:
        with naming_terms(_layout(given.matrix.operand, parts["X"])):
            _check_cells(given)  # a block or a sample has row numbers of its own
            raise


def _changed(read: PartReader, changes: tuple[Change, ...], parts: Parts) -> Samples:
    with np.errstate(over="ignore", under="ignore"):
        part = read(parts)
        for change in changes:
            part = change(part)
    return part


def _layout(X: Any, block: Any) -> Terms | None:
    """Which of the block's columns each of X's belongs to."""
    if not isinstance(X, Factored):
        return None
    levels = {j: [None] * each.n_levels for j, each in zip(X.positions, X.factors, strict=True)}
    return Terms(column_labels(block), block.shape[1], levels)


def _check_cells(part: Samples) -> None:
    check_matrix(part.matrix.operand)
    check_finite(None if sparse.issparse(part.y) else part.y, "y")
    check_finite(part.offset, "offset")


def _combine_each(combines: Sequence[Any], first: list[Any], second: list[Any]) -> list[Any]:
    return [combine(a, b) for combine, a, b in zip(combines, first, second, strict=True)]


def _reduce_blocks(
    function: Callable[[Samples], Any],
    combine: Any,
    row_cells: int,
    fewest_rows: int,
    part: Samples,
) -> tuple[Any, ...]:
    """The result, or nothing if no row has a weight."""
    return (part.reduce(function, combine, row_cells, fewest_rows),) if part.total_weight else ()


def _merged(part: Samples) -> Samples:
    part.merge_duplicates()
    return part


def _in_unit(unit: float, part: Samples) -> Samples:
    part = part.replacing(weight=np.asarray(part.weight) / np.float64(unit))
    part.weight_unit = unit
    return part


def _draw_from(share: float, number: int, part: Samples) -> Draw:
    """At random, since a stride can fall in step with the data; seeded, so that fits repeat."""
    weighted = None if part.weight is None else np.flatnonzero(part.weight)
    n_weighted = part.n_samples if weighted is None else len(weighted)
    random = np.random.default_rng(number)
    n_rows = min(int(share * n_weighted + random.random()), n_weighted)
    rows = np.sort(random.choice(n_weighted, n_rows, replace=False))
    rows = rows if weighted is None else weighted[rows]
    blocks = []
    if n_rows:
        blocks.append(part.taken(rows))
        _check_cells(blocks[0])
    top = 1.0 if part.weight is None else float(part.weight.max())
    return Draw(blocks, n_weighted, part.total_weight, top)


def _join_draws(first: Draw, second: Draw) -> Draw:
    total = Draw(*add_each(first, second))
    return total._replace(top_weight=max(first.top_weight, second.top_weight))


def _stacked(blocks: list[Samples], n_threads: int | None) -> Samples:
    def joined(name: str) -> Any:
        arrays = [getattr(block, name) for block in blocks]
        if any(map(sparse.issparse, arrays)):  # tags
            return sparse.vstack([*map(sparse.csr_array, arrays)], format="csr")
        return None if arrays[0] is None else np.concatenate(arrays)

    X = blocks[0].matrix.joined([block.matrix for block in blocks])
    y, weight, offset, groups = map(joined, BESIDE_X)
    return Samples(X, y, weight, offset, n_threads, groups, blocks[0].weight_unit)
