"""Deals the rows to k folds from counts alone, so that the rows stay where they are.

The folds are those of `KFold`, `StratifiedKFold`, `GroupKFold` and `StratifiedGroupKFold`. The
rows come back with the number of the fold that holds each one out as their `groups`.
"""

import heapq
import math
import zlib
from functools import partial
from numbers import Real
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastreg.data.matrix import bits
from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.inputs.groups import read_groups
from fastreg.inputs.shares import is_soft, likeliest

# The counts of this many groups may come to the client. More groups even out the folds by chance.
MOST_GATHERED_GROUPS = 100_000


class Strata(NamedTuple):
    """The rows to deal, and the classes to spread evenly, if any. Unless it `has_every_row`, a
    weight of 0 is the same as no row."""

    n_classes: int
    has_every_row: bool = False

    @property
    def size(self) -> int:
        return self.n_classes or 1

    def kept(self, part: Samples) -> slice | Array:
        return slice(None) if part.weight is None or self.has_every_row else part.weight > 0

    def of(self, part: Samples) -> Array:
        """For each row that is kept. With soft labels, it is the row's likeliest class."""
        if self.n_classes and is_soft(part.y, self.n_classes):
            return likeliest(part.y)[self.kept(part)]
        return (part.y if self.n_classes else np.zeros(part.n_samples, np.uint8))[self.kept(part)]

    def for_all_rows(self, part: Samples, of_kept: Array) -> Array:
        folds = np.zeros(part.n_samples, of_kept.dtype)
        folds[self.kept(part)] = of_kept
        return folds


def deal_rows(rows: Rows, n_folds: int, strata: Strata) -> Rows:
    """The classes, in order of appearance, are dealt to the folds like cards. That sets each
    fold's share of a class, which it takes as a run of that class's rows."""
    found = rows.reduce_parts(partial(_count_strata, strata), add, 16 * strata.size)
    counts = np.array([each for each, _ in found])
    totals = counts.sum(axis=0)
    _check_folds(n_folds, totals.sum(), "samples: n_samples=")
    shares, n_dealt = np.zeros((len(totals), n_folds + 1), np.intp), 0
    for k in dict.fromkeys(k for _, order in found for k in order.tolist()):
        n_each, n_left = divmod(totals[k], n_folds)
        shares[k, 1:] = n_each + ((np.arange(n_folds) - n_dealt) % n_folds < n_left)
        n_dealt += totals[k]
    edges, ends = shares.cumsum(axis=1), counts.cumsum(axis=0)[..., None]
    starts = ends - counts[..., None]
    runs = [np.diff(edges.clip(*span)) for span in zip(starts, ends, strict=True)]
    return rows.with_groups(partial(_folds_by_position, strata), runs)


def _check_folds(n_folds: int, most: int, of_what: str) -> None:
    if n_folds > most:
        raise ValueError(
            f"Cannot have number of splits n_splits={n_folds} greater than the number of "
            f"{of_what}{most}."
        )


def _count_strata(strata: Strata, part: Samples) -> list[tuple[Array, Array]]:
    """Their sizes, and their order of appearance."""
    seen, firsts, sizes = np.unique(strata.of(part), return_index=True, return_counts=True)
    counts = np.zeros(strata.size, np.intp)
    counts[seen] = sizes
    return [(counts, seen[firsts.argsort()])]


def _folds_by_position(strata: Strata, part: Samples, runs: Array) -> Array:
    """`runs` has the number of rows of each stratum and fold."""
    numbers = np.arange(runs.shape[1], dtype=np.min_scalar_type(runs.shape[1]))
    order = strata.of(part).argsort(kind="stable")
    folds = np.empty(len(order), numbers.dtype)
    folds[order] = np.tile(numbers, strata.size).repeat(runs.ravel())
    return strata.for_all_rows(part, folds)


class Groups(NamedTuple):
    labels: Array  # sorted
    counts: Array  # of the rows of each label and stratum


def deal_groups(rows: Rows, n_folds: int, strata: Strata) -> Rows:
    """Keeps each of the rows' `groups` whole."""
    limit = math.inf if isinstance(rows, Samples) else MOST_GATHERED_GROUPS
    count, join = partial(_count_groups, strata, limit), partial(_join_groups, limit)
    found = rows.reduce_parts(count, join, 8 * MOST_GATHERED_GROUPS)
    dtype = np.min_scalar_type(n_folds)
    if found is None:
        return rows.with_groups(partial(_folds_by_hash, n_folds, dtype))
    _check_folds(n_folds, len(found.labels), "groups: ")
    assign = _evening_classes if strata.n_classes else _evening_sizes
    folds = assign(found.counts.astype(float), n_folds).astype(dtype)
    return rows.with_groups(partial(_folds_by_group, strata, found.labels, folds))


def _distinct(groups: Any) -> tuple[Array, Array]:
    """The sorted labels, and the position of each row's among them."""
    if groups.dtype != object:
        return np.unique(groups, return_inverse=True)
    try:  # NumPy would sort all the rows, in Python
        place_of = {label: i for i, label in enumerate(sorted(set(groups)))}
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one kind, such as text: {error}") from error
    places = np.fromiter(map(place_of.__getitem__, groups), np.intp, len(groups))
    return np.fromiter(place_of, object, len(place_of)), places


def _count_groups(strata: Strata, limit: float, part: Samples) -> Groups | None:
    """None if there are too many."""
    labels, places = _distinct(read_groups(part.groups, part.n_samples)[strata.kept(part)])
    if len(labels) > limit:
        return None
    cells = places * strata.size + strata.of(part)
    counts = np.bincount(cells, minlength=len(labels) * strata.size)
    return Groups(labels, counts.reshape(-1, strata.size))


def _join_groups(limit: float, first: Groups | None, second: Groups | None) -> Groups | None:
    if first is None or second is None:
        return None
    both = first.labels, second.labels
    # NumPy would spell numbers as text, and round large integers to floats.
    dtype = None if both[0].dtype.kind == both[1].dtype.kind else object
    labels, places = _distinct(np.concatenate(both, dtype=dtype))
    counts = np.zeros((len(labels), first.counts.shape[1]), np.intp)
    np.add.at(counts, places, np.concatenate((first.counts, second.counts)))
    return Groups(labels, counts) if len(labels) <= limit else None


def _folds_by_group(strata: Strata, labels: Array, folds: Array, part: Samples, _: None) -> Array:
    own, places = _distinct(np.ravel(part.groups)[strata.kept(part)])  # type: ignore[arg-type]
    return strata.for_all_rows(part, folds.take(labels.searchsorted(own), mode="clip")[places])


def _folds_by_hash(n_folds: int, dtype: Any, part: Samples, _: None) -> Array:
    """Equal labels have equal words in any dtype and process, which `hash` does not promise."""
    labels, places = _distinct(np.ravel(part.groups))  # type: ignore[arg-type]
    if labels.dtype.kind in "Mm":
        labels = labels.astype(f"{labels.dtype.kind}8[us]").astype(np.int64)
    elif labels.dtype.kind not in "biuf":
        labels = np.fromiter(map(_as_number, labels.tolist()), float, len(labels))
    words = bits(labels + 0.0)
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64's
        words = (words ^ (words >> 32)) * np.uint64(factor)
    return np.asarray(((words >> 32) % n_folds).astype(dtype)[places])


def _as_number(label: Any) -> Any:
    return label if isinstance(label, Real) else zlib.crc32(ascii(str(label)).encode())


def _evening_sizes(counts: Array, n_folds: int) -> Array:
    """From the largest down, each group joins the smallest fold."""
    sizes = counts[:, 0]
    folds, loads = np.empty(len(sizes), np.intp), [(0.0, k) for k in range(n_folds)]
    order = sizes.argsort(kind="stable")[::-1]
    for group, size in zip(order.tolist(), sizes[order].tolist(), strict=True):
        load, k = loads[0]
        folds[group] = k
        heapq.heapreplace(loads, (load + size, k))
    return folds


def _evening_classes(counts: Array, n_folds: int) -> Array:
    """From the most lopsided down, each group joins the fold where it leaves the folds' shares of
    each class least spread. Near ties go to the smaller fold."""
    folds, held = np.empty(len(counts), np.intp), np.zeros((n_folds, counts.shape[1]))
    totals, to_each_fold = np.maximum(counts.sum(axis=0), 1), np.eye(n_folds)[..., None]
    for group in np.argsort(-counts.std(axis=1), kind="stable").tolist():
        trials = (held + to_each_fold * counts[group]) / totals
        spreads, sizes = trials.std(axis=1).mean(axis=1).tolist(), held.sum(axis=1).tolist()
        best = 0
        for k, spread in enumerate(spreads):
            is_tied = abs(spread - spreads[best]) <= 1e-8 + 1e-5 * spreads[best]
            if spread < spreads[best] or (is_tied and sizes[k] < sizes[best]):
                best = k
        folds[group] = best
        held[best] += counts[group]
    return folds
