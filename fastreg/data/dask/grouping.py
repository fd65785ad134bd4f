"""Gives the rows of each partition labels, such as their folds, that must stay with them."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import add
from typing import Any

from ..matrix import bits
from ..rows import Array
from ..samples import Samples
from .arguments import checksum
from .assembly import KEPT, Parts
from .pairing import SMALL_RESULT, Pairing

PartReader = Callable[[Parts], Samples]
Label = Callable[[Samples, Any], Array]

ROWS_MOVED = (
    "the rows are in another order or other groups than when they were first read, so they would "
    "change folds. Persist data that is made at random, or by a merge or shuffle"
)


def grouped(
    pairing: Pairing, read: PartReader, label: Label, notes: Sequence[Any]
) -> tuple[Pairing, PartReader]:
    """The labels are kept beside persisted data. Other data gets them anew with each read, and a
    check that each row has the one that it first had."""
    noted = pairing.with_notes(notes)
    if pairing.is_persisted:
        noted.keep(partial(_labels, read, label))
        return noted, partial(_read_with_kept, read)
    sums = noted.reduce(partial(_first_checksum, read, label), add, SMALL_RESULT)
    return pairing.with_notes([*zip(notes, sums, strict=True)]), partial(_read_checked, read, label)


def _labels(read: PartReader, label: Label, parts: Parts) -> Array:
    return label(read(parts), parts.partition.note)


def _read_with_kept(read: PartReader, parts: Parts) -> Samples:
    return read(parts).replacing(groups=parts[KEPT])


def _checksum(part: Samples, labels: Array) -> int:
    y = part.y.reshape(part.n_samples, -1)[:, 0]
    return checksum(bits(labels), [bits(y), *part.matrix.row_marks()])


def _first_checksum(read: PartReader, label: Label, parts: Parts) -> list[int]:
    part = read(parts)
    return [_checksum(part, label(part, parts.partition.note))]


def _read_checked(read: PartReader, label: Label, parts: Parts) -> Samples:
    part, (note, expected) = read(parts), parts.partition.note
    if _checksum(part, labels := label(part, note)) != expected:
        raise ValueError(ROWS_MOVED)
    return part.replacing(groups=labels)
