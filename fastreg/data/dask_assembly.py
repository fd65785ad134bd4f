"""What a task does first: from Dask's blocks, it puts together one partition of each argument."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from dask.typing import Key
from sklearn.utils import _safe_indexing

from .blas import one_blas_thread
from .dask_order import UnpairedError, check_rows, is_frame

Parts = dict[str, Any]  # one partition of each argument, by the argument's name
Work = Callable[[Parts], Any]
HELD = "held"  # the name of the part that `Pairing.hold` makes


class Piece(NamedTuple):
    keys: tuple[Key, ...]  # blocks that lie side by side
    rows: slice | None = None


class Partition(NamedTuple):
    pieces: dict[str, list[Piece]]  # of each argument, one below another
    start: int = 0  # its first row among all, if that is known

    @property
    def keys(self) -> list[Key]:
        return [key for column in self.pieces.values() for piece in column for key in piece.keys]


def assemble_and_work(
    work: Work,
    index: int,
    partition: Partition,
    shuffled_apart: set[str],
    is_tentative: bool,
    *blocks: Any,
) -> Any:
    """If the pairing `is_tentative`, an `UnpairedError` is returned, not raised."""
    try:
        parts = _assemble(partition, shuffled_apart, dict(zip(partition.keys, blocks, strict=True)))
        with one_blas_thread():
            return work(parts)
    except (TypeError, ValueError) as error:
        if is_tentative and isinstance(error, UnpairedError):
            return error
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"In partition {index}: {error}") from error


def _assemble(partition: Partition, shuffled_apart: set[str], blocks: dict[Key, Any]) -> Parts:
    def read(piece: Piece) -> Any:
        block = _side_by_side([blocks[key] for key in piece.keys])
        return block if piece.rows is None else _safe_indexing(block, piece.rows)

    X = read(partition.pieces["X"][0])
    parts = {"X": X}
    for name, pieces in list(partition.pieces.items())[1:]:
        column = list(map(read, pieces))
        if name != HELD:
            check_rows(X, name, column, partition.start, name in shuffled_apart)
        parts[name] = column[0] if len(column) == 1 else _stacked(column)
    return parts


def _side_by_side(blocks: list[Any]) -> Any:
    # The sparse package's arrays are the other kind of sparse block that Dask knows.
    blocks = [
        each.asformat("coo").tocsr() if type(each).__module__.startswith("sparse.") else each
        for each in blocks
    ]
    if len(blocks) == 1:
        return blocks[0]
    if any(map(scipy.sparse.issparse, blocks)):
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, blocks)), format="csr")
    return _library_for(blocks).hstack(blocks)


def _stacked(blocks: list[Any]) -> Any:
    blocks = [each for each in blocks if len(each)]
    if is_frame(blocks[0]):
        return sys.modules["pandas"].concat(blocks)
    return _library_for(blocks).concatenate(blocks)


def _library_for(blocks: list[Any]) -> Any:
    """NumPy itself would drop the masks."""
    return np.ma if any(map(np.ma.is_masked, blocks)) else np
