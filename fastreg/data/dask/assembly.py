"""What a task does first: from Dask's blocks, it puts together one partition of each argument."""

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from dask.typing import Key

from fastreg._sklearn import safe_indexing
from fastreg.inputs._compressed import Csr
from fastreg.inputs.design import UnknownLevelError
from fastreg.inputs.messages import ColumnError
from fastreg.inputs.numeric import NotNumericError
from fastreg.kernels._sparse import as_matrix

from ..blas import one_blas_thread
from ..matrix import to_scipy
from .order import UnpairedError, check_rows, is_frame

ENCODED = "encoded"  # the name of the part that `Pairing.persist` makes
KEPT = "kept"  # and of that which `Pairing.keep` makes
ERROR_KINDS = (NotNumericError, UnknownLevelError, TypeError, ValueError)


class Piece(NamedTuple):
    keys: tuple[Key, ...]  # blocks that lie side by side
    rows: slice | None = None


class Partition(NamedTuple):
    number: int
    pieces: dict[str, list[Piece]]  # of each argument, one below another; X is the first
    start: int = 0  # its first row among all, if that is known
    metadata: Any = None  # what the scan found out about it
    note: Any = None  # what the work is told about this partition alone

    @property
    def keys(self) -> list[Key]:
        return [key for column in self.pieces.values() for piece in column for key in piece.keys]


class Parts(dict[str, Any]):
    """One partition of each argument, by the argument's name."""

    partition: Partition


Work = Callable[[Parts], Any]


def assemble_and_work(
    work: Work, shuffled_apart: set[str], is_tentative: bool, partition: Partition, *blocks: Any
) -> Any:
    """If the pairing `is_tentative`, an `UnpairedError` is returned, not raised."""
    by_key = dict(zip(partition.keys, blocks, strict=True))
    try:
        parts = _assemble(partition, by_key)
        given = {name: part for name, part in parts.items() if name not in (ENCODED, KEPT)}
        check_rows(given, partition.start, shuffled_apart)
        with one_blas_thread():
            return work(parts)
    except (TypeError, ValueError) as error:
        if is_tentative and isinstance(error, UnpairedError):
            return error
        kind = next(each for each in ERROR_KINDS if isinstance(error, each))
        if isinstance(error, ColumnError):
            error.name_column(X=blocks[0])
        raise kind(f"In partition {partition.number}: {error}") from error


def _assemble(partition: Partition, blocks: dict[Key, Any]) -> Parts:
    def read(piece: Piece) -> Any:
        block = _side_by_side([blocks[key] for key in piece.keys])
        return block if piece.rows is None else safe_indexing(block, piece.rows)

    parts = Parts({name: _stacked([*map(read, it)]) for name, it in partition.pieces.items()})
    parts.partition = partition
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
        return scipy.sparse.hstack(list(map(_sparse_copy, blocks)), format="csr")
    return _library_for(blocks).hstack(blocks)


def _sparse_copy(block: Any) -> Any:
    X = as_matrix(block)
    return to_scipy(X) if isinstance(X, Csr) else scipy.sparse.csr_array(X)


def _stacked(blocks: list[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    blocks = [each for each in blocks if len(each)] or blocks[:1]
    if is_frame(blocks[0]):
        return sys.modules["pandas"].concat(blocks)
    return _library_for(blocks).concatenate(blocks)


def _library_for(blocks: list[Any]) -> Any:
    """NumPy itself would drop the masks."""
    return np.ma if any(map(np.ma.is_masked, blocks)) else np
