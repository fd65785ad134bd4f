"""Pairs each partition of X with the same rows of y, the weights and so on, by position."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import pairwise
from operator import add
from typing import Any

import dask.config
import numpy as np
from dask.typing import Key

from fastreg._sklearn import safe_indexing
from fastreg.inputs.libraries import is_dask

from .assembly import ENCODED, KEPT, Partition, Parts, Piece, Work, assemble_and_work
from .graph import Graph
from .order import UnpairedError, is_frame, length_of, shuffles_behind
from .rounds import Combine
from .sources import Sources, is_dask_array

SMALL_RESULT = 1 << 10  # bytes


class Pairing:
    """X's `partitions` by their numbers, each with its share of the other arguments."""

    def __init__(
        self, X: Any, others: dict[str, Any], n_threads: int | None, is_for_lazy_result: bool
    ) -> None:
        self._sources = Sources(is_for_lazy_result)
        self._graph = Graph(self._sources, n_threads)
        self._given = {name: each for name, each in ({"X": X} | others).items() if each is not None}
        self._blocks: dict[str, list[Piece]] = {}
        self._lengths: dict[str, list[int]] = {}
        lazy = {name: each for name, each in self._given.items() if is_dask(each)}
        for name, each in self._given.items():
            if name not in lazy:
                self._lengths[name] = [length_of(each, name)]
                continue
            check_supported(each, name)
            if each.ndim not in (1, 2):
                raise ValueError(f"{name} must have 1 or 2 dimensions, got shape {each.shape}")
            if is_dask_array(each) and not np.isnan(each.shape[0]):
                self._lengths[name] = list(each.chunks[0])
        self._add({name: it for name, it in lazy.items() if is_frame(it)}, self._sources.add_frames)
        self._add(
            {name: it for name, it in lazy.items() if not is_frame(it)}, self._sources.add_arrays
        )
        shuffles = {name: self._shuffles_behind(name) for name in self._given}
        self._shuffled_apart = {name for name in shuffles if shuffles[name] != shuffles["X"]}

        n_partitions = len(self._blocks["X"])
        is_alike = all(len(self._blocks.get(name, ())) == n_partitions for name in self._given)
        # To count the rows takes a round, so as many partitions are at first taken to match.
        self._is_guess = is_alike and len(self._lengths) < len(self._given)
        names = list(self._given) if self._is_guess else ["X"]
        self.partitions = {
            i: Partition(i, {name: [self._blocks[name][i]] for name in names})
            for i in range(n_partitions)
        }
        if not self._is_guess:
            self._cut_to_match()

    def _add(self, collections: dict[str, Any], add_all: Callable[[list[Any]], list[Any]]) -> None:
        if collections:
            for name, rows in zip(collections, add_all([*collections.values()]), strict=True):
                self._blocks[name] = list(map(Piece, rows))

    def _shuffles_behind(self, name: str) -> set[Key]:
        keys = [piece.keys[0] for piece in self._blocks.get(name, ())]
        return shuffles_behind(self._sources.tasks, keys)

    @property
    def kernel_threads(self) -> int:
        return self._graph.kernel_threads(len(self.partitions))

    def _cut_to_match(self) -> None:
        self._count_rows(list(self._given))
        *_, n_samples = edges = np.cumsum([0, *self._lengths["X"]]).tolist()
        for name, data in list(self._given.items())[1:]:
            if (n_rows := sum(self._lengths[name])) != n_samples:
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: "
                    f"X has {n_samples} rows and {name} has {n_rows}"
                )
            their_ends = np.cumsum(self._lengths[name])
            for i, (start, end) in enumerate(pairwise(edges)):
                pieces = self.partitions[i].pieces
                self.partitions[i] = Partition(i, pieces, start)
                if name in self._blocks:
                    pieces[name] = list(_pieces_of(self._blocks[name], their_ends, start, end))
                else:
                    rows = safe_indexing(data, slice(start, end))
                    pieces[name] = [Piece((self._sources.add_data(rows),))]
        self._is_guess = False

    def _count_rows(self, names: list[str]) -> None:
        if not (names := [name for name in names if name not in self._lengths]):
            return
        # In order of partitions, so that arguments which share a read need not hold it for long.
        order = sorted((i, name) for name in names for i in range(len(self._blocks[name])))
        jobs = [Piece(self._blocks[name][i].keys[:1]) for i, name in order]
        lengths = self._graph.reduce(_length_in_list, jobs, add, SMALL_RESULT)
        for (_, name), length in zip(order, lengths, strict=True):
            self._lengths.setdefault(name, []).append(length)

    def _on_blocks(self, work: Work, is_tentative: bool = False) -> Callable[..., Any]:
        return partial(assemble_and_work, work, self._shuffled_apart, is_tentative)

    def reduce(self, work: Work, combine: Combine, n_bytes: int, is_tentative: bool = False) -> Any:
        """One round. The result for a partition takes about `n_bytes`."""
        jobs = list(self.partitions.values())
        return self._graph.reduce(self._on_blocks(work, is_tentative), jobs, combine, n_bytes)

    def scan(self, work: Work, combine: Combine) -> Any:
        """A first round, on the partitions that have rows. It also finds out whether the
        arguments' partitions match, and cuts them anew if they do not."""
        on_rows, join = partial(_if_any_rows, work), partial(_combine_scans, combine)
        result = self.reduce(on_rows, join, SMALL_RESULT, self._is_guess)
        if result is None:
            raise ValueError("X has no rows: all its partitions are empty")
        if not isinstance(result, UnpairedError):
            return result
        self._cut_to_match()
        return self.scan(work, combine)

    @property
    def is_persisted(self) -> bool:
        """Whether X is in memory, here or on the workers."""
        keys = (key for each in self.partitions.values() for key in each.pieces["X"][0].keys)
        return all(map(self._sources.is_persisted, keys))

    def persist(self, work: Work) -> None:
        """Replace all arguments but X by the result of `work`, which is done once."""
        for i, each, result in self._results_kept(work):
            self.partitions[i] = each._replace(pieces={"X": each.pieces["X"], ENCODED: [result]})

    def _results_kept(self, work: Work) -> list[tuple[int, Partition, Piece]]:
        jobs = list(self.partitions.values())
        pieces = (Piece((key,)) for key in self._graph.persist(self._on_blocks(work), jobs))
        return list(zip(self.partitions, jobs, pieces, strict=True))

    def with_notes(self, notes: Sequence[Any]) -> "Pairing":
        """A copy whose partitions each carry one of the notes."""
        pairing, pairs = copy(self), zip(self.partitions.items(), notes, strict=True)
        pairing.partitions = {i: each._replace(note=note) for (i, each), note in pairs}
        return pairing

    def keep(self, work: Work) -> None:
        """Replace the notes by the result of `work`, which is done once and kept beside X."""
        for i, each, result in self._results_kept(work):
            self.partitions[i] = each._replace(pieces=each.pieces | {KEPT: [result]}, note=None)

    def lazy_array(self, work: Work, no_rows: Any) -> Any:
        """The results of `work`, chunked as X's values are. `no_rows` is one for no rows."""
        X, jobs = self._given["X"], list(self.partitions.values())
        lengths = (np.nan,) * len(jobs) if is_frame(X) else X.chunks[0]
        if is_frame(X) and dask.config.get("array.query-planning", None):
            # Such arrays cannot be computed unless their chunks are known.
            self._count_rows(["X"])
            lengths = tuple(self._lengths["X"])
        return self._sources.lazy_array(self._on_blocks(work), jobs, lengths, no_rows)


def check_supported(collection: Any, name: str) -> None:
    if not (is_frame(collection) or is_dask_array(collection)):
        raise TypeError(
            f"{name} is of type {type(collection).__name__}; of Dask's collections only arrays, "
            "DataFrames and Series are supported"
        )


def _pieces_of(blocks: list[Piece], ends: Any, start: int, end: int) -> Iterator[Piece]:
    """Rows `start` to `end` of blocks that end at `ends`; an empty piece if there are none."""
    first = min(int(np.searchsorted(ends, start, side="right")), len(blocks) - 1)
    for k in range(first, max(first, int(np.searchsorted(ends, end))) + 1):
        top = int(ends[k - 1]) if k else 0
        is_whole = start <= top and ends[k] <= end
        yield Piece(blocks[k].keys, None if is_whole else slice(max(start - top, 0), end - top))


def _length_in_list(piece: Piece, block: Any) -> list[int]:
    return [block.shape[0]]


def _if_any_rows(work: Work, parts: Parts) -> Any:
    return work(parts) if parts["X"].shape[0] else None


def _combine_scans(combine: Combine, first: Any, second: Any) -> Any:
    if second is None or isinstance(first, UnpairedError):
        return first
    return second if first is None or isinstance(second, UnpairedError) else combine(first, second)
