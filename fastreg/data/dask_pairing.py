"""Pairs each partition of X with the same rows of y, the weights and so on, by position."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from operator import add
from typing import Any

import numpy as np
from dask.base import is_dask_collection
from dask.typing import Key
from sklearn.utils import _safe_indexing

from .dask_assembly import HELD, Partition, Parts, Piece, Work, assemble_and_work
from .dask_graph import Graph, Job, is_dask_array
from .dask_order import UnpairedError, is_frame, shuffles_behind

SMALL_RESULT = 1 << 10  # bytes


class Pairing:
    """X's `partitions` by their numbers, each with its share of the other arguments."""

    def __init__(self, X: Any, others: dict[str, Any], n_threads: int | None) -> None:
        self.graph = Graph(n_threads)
        self._given = {name: each for name, each in ({"X": X} | others).items() if each is not None}
        self._blocks: dict[str, list[Piece]] = {}
        self._lengths: dict[str, list[int]] = {}
        lazy = {name: each for name, each in self._given.items() if is_dask_collection(each)}
        for name, each in self._given.items():
            if name not in lazy:
                self._lengths[name] = [_length_of(each, name)]
            elif not (is_frame(each) or is_dask_array(each)):
                raise TypeError(
                    f"{name} is of type {type(each).__name__}; of Dask's collections only arrays, "
                    "DataFrames and Series are supported"
                )
        for of_frames in (True, False):
            self._add({name: each for name, each in lazy.items() if is_frame(each) == of_frames})
        shuffles = {name: self._shuffles_behind(name) for name in self._given}
        self._shuffled_apart = {name for name in shuffles if shuffles[name] != shuffles["X"]}

        n_partitions = len(self._blocks["X"])
        is_alike = all(len(self._blocks.get(name, ())) == n_partitions for name in self._given)
        # To count the rows takes a round, so as many partitions are at first taken to match.
        self._is_guess = is_alike and len(self._lengths) < len(self._given)
        names = list(self._given) if self._is_guess else ["X"]
        self.partitions = {
            i: Partition({name: [self._blocks[name][i]] for name in names})
            for i in range(n_partitions)
        }
        if not self._is_guess:
            self._cut_to_match()

    def _add(self, collections: dict[str, Any]) -> None:
        if not collections:
            return
        all_keys = self.graph.add(list(collections.values()))
        for (name, each), keys in zip(collections.items(), all_keys, strict=True):
            if each.ndim not in (1, 2):
                raise ValueError(f"{name} must have 1 or 2 dimensions, got shape {each.shape}")
            if not is_frame(each):
                keys = each.__dask_keys__()
                if not np.isnan(each.shape[0]):
                    self._lengths[name] = list(each.chunks[0])
            lines = (line if isinstance(line, list) else [line] for line in keys)
            self._blocks[name] = [Piece(tuple(map(self.graph.resolved, line))) for line in lines]

    def _shuffles_behind(self, name: str) -> set[Key]:
        return shuffles_behind(self.graph.tasks, [it.keys[0] for it in self._blocks.get(name, ())])

    @property
    def lengths(self) -> list[int] | None:
        """Of X's partitions, if they are known."""
        return self._lengths.get("X")

    def _cut_to_match(self) -> None:
        if unknown := [name for name in self._given if name not in self._lengths]:
            self._count_rows(unknown)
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
                self.partitions[i] = Partition(pieces, start)
                if name in self._blocks:
                    pieces[name] = list(_pieces_of(self._blocks[name], their_ends, start, end))
                else:
                    rows = _safe_indexing(data, slice(start, end))
                    pieces[name] = [Piece((self.graph.add_data(rows),))]
        self._is_guess = False

    def _count_rows(self, names: list[str]) -> None:
        # In order of partitions, so that arguments which share a read need not hold it for long.
        order = sorted((i, name) for name in names for i in range(len(self._blocks[name])))
        jobs = [Job(_length_in_list, self._blocks[name][i].keys[:1]) for i, name in order]
        lengths = self.graph.reduce(jobs, add, SMALL_RESULT)
        for (_, name), length in zip(order, lengths, strict=True):
            self._lengths.setdefault(name, []).append(length)

    def jobs(self, work_for: Callable[[int], Work], is_tentative: bool = False) -> list[Job]:
        """`work_for(i)` is what partition i does with its parts."""
        apart = self._shuffled_apart
        return [
            Job(partial(assemble_and_work, work_for(i), i, each, apart, is_tentative), each.keys)
            for i, each in self.partitions.items()
        ]

    def survey(self, work_for: Callable[[int], Work], combine: Callable[[Any, Any], Any]) -> Any:
        """A first round, on the partitions that have rows. It also finds out whether the
        arguments' partitions match, and cuts them anew if they do not."""
        jobs = self.jobs(lambda i: partial(_if_any_rows, work_for(i)), self._is_guess)
        result = self.graph.reduce(jobs, partial(_combine_surveys, combine), SMALL_RESULT)
        if result is None:
            raise ValueError("X has no rows: all its partitions are empty")
        if not isinstance(result, UnpairedError):
            return result
        self._cut_to_match()
        return self.survey(work_for, combine)

    @property
    def is_held(self) -> bool:
        """Whether X is in memory, here or on the workers."""
        keys = (key for each in self.partitions.values() for key in each.pieces["X"][0].keys)
        return all(map(self.graph.is_held, keys))

    def hold(self, work: Work) -> None:
        """Replace all arguments but X by the result of `work`, which is done once."""
        keys = self.graph.hold(self.jobs(lambda i: work))
        for (i, each), key in zip(self.partitions.items(), keys, strict=True):
            self.partitions[i] = Partition({"X": each.pieces["X"], HELD: [Piece((key,))]})


def _pieces_of(blocks: list[Piece], ends: Any, start: int, end: int) -> Iterator[Piece]:
    """Rows `start` to `end` of blocks that end at `ends`; an empty piece if there are none."""
    first = min(int(np.searchsorted(ends, start, side="right")), len(blocks) - 1)
    for k in range(first, max(first, int(np.searchsorted(ends, end))) + 1):
        top = int(ends[k - 1]) if k else 0
        is_whole = start <= top and ends[k] <= end
        yield Piece(blocks[k].keys, None if is_whole else slice(max(start - top, 0), end - top))


def _length_of(data: Any, name: str) -> int:
    try:
        return int(data.shape[0] if hasattr(data, "shape") else len(data))
    except (IndexError, TypeError):
        raise ValueError(f"{name} must hold a value for each row of X, got {data!r}") from None


def _length_in_list(block: Any) -> list[int]:
    return [block.shape[0]]


def _if_any_rows(work: Work, parts: Parts) -> Any:
    return work(parts) if parts["X"].shape[0] else None


def _combine_surveys(combine: Callable[[Any, Any], Any], first: Any, second: Any) -> Any:
    if second is None or isinstance(first, UnpairedError):
        return first
    return second if first is None or isinstance(second, UnpairedError) else combine(first, second)
