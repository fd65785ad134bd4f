"""Reads one partition of each argument, with the checks that input in memory gets."""

import sys
import zlib
from typing import Any, NamedTuple

import numpy as np

from fastreg.inputs._compressed import is_sparse
from fastreg.inputs.arrays import as_array
from fastreg.inputs.axes import AxisLabels, column_labels
from fastreg.inputs.cells import Cells
from fastreg.inputs.choosing import factor_positions
from fastreg.inputs.design import learn_design, match_terms, read_numeric
from fastreg.inputs.features import read_features
from fastreg.inputs.libraries import is_dask
from fastreg.inputs.numeric import Array
from fastreg.inputs.tags import dense_tags
from fastreg.inputs.terms import Terms
from fastreg.inputs.weights import read_sample_weight
from fastreg.kernels._sparse import by_rows

from ..matrix import bits, matrix_of
from .assembly import Parts
from .order import check_rows, is_frame, shuffles_behind
from .pairing import Pairing, check_supported
from .sources import block_keys


class Matching(NamedTuple):
    """How a fitted model reads X."""

    terms: Terms
    ignore_unknown: bool = False
    reads_digits: bool = False


def pair(X: Any, n_threads: int | None, is_for_lazy_result: bool = False, **others: Any) -> Pairing:
    """A scalar weight is left out: it stands for all rows, and `scalar_weight` reads it."""
    if scalar_weight(others.get("sample_weight")) is not None:
        del others["sample_weight"]
    return Pairing(X, others, n_threads, is_for_lazy_result)


def collected(X: Any, **others: Any) -> list[Any]:
    """The other arguments, computed. X is in memory, and they are small beside it."""
    lazy = {name: each for name, each in others.items() if is_dask(each)}
    for name, each in lazy.items():
        others[name] = each.compute()
        tasks, keys = dict(each.__dask_graph__()), block_keys(each.__dask_keys__())
        is_shuffled = bool(shuffles_behind(tasks, keys))
        if is_shuffled or (is_frame(X) and is_frame(each)):
            check_rows({"X": X, name: others[name]}, 0, {name} if is_shuffled else set())
    return list(others.values())


def scalar_weight(sample_weight: Any) -> Array | None:
    is_scalar = np.isscalar(sample_weight) or getattr(sample_weight, "ndim", None) == 0
    return read_sample_weight(sample_weight, 1) if is_scalar else None


def row_of_zeros(X: Any, n_features_if_unknown: int = 1) -> Any:
    """With X's columns, for the checks that need no data."""
    check_supported(X, "X")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D (n_samples, n_features), got {X.ndim}-D input")
    if is_frame(X):
        return sys.modules["pandas"].DataFrame(np.zeros((1, len(X.columns))), columns=X.columns)
    return np.zeros((1, n_features_if_unknown if np.isnan(X.shape[1]) else X.shape[1]))


def chosen_factors(X: Any, columns: AxisLabels | None, categorical_features: Any) -> Any:
    """`categorical_features` for each partition, whose dtypes need not be those of the frame."""
    if not is_frame(X) or categorical_features is None:
        return categorical_features
    n_columns = len(X.columns)
    positions = factor_positions(categorical_features, columns, n_columns, X.dtypes.tolist())
    return np.isin(np.arange(n_columns), positions)


def learn_block(block: Any, columns: AxisLabels | None, chosen: Any) -> tuple[Any, Terms | None]:
    """Its operand, and its own levels."""
    _check_columns(block, columns)
    X, _, _, terms = learn_design(block, chosen)
    for j in terms.levels if terms and columns else ():
        if not chosen[j]:
            raise ValueError(f"X's column {columns[j]!r} is categorical, unlike its Dask metadata")  # type: ignore[index]
    return by_rows(X), terms


def read_block(block: Any, columns: AxisLabels | None, matching: Matching | None = None) -> Any:
    """An array, `Columns`, `Csr` or `Factored`."""
    _check_columns(block, columns)
    if matching is None:
        return by_rows(read_features(block)[0])
    if not matching.terms.levels:
        return by_rows(read_numeric(block, None, matching.reads_digits)[0])
    cells, n_columns = Cells(block), matching.terms.n_columns
    if cells.shape[1] != n_columns:
        raise ValueError(f"X has {cells.shape[1]} features, but the model has {n_columns}")
    return match_terms(cells, matching.terms, matching.ignore_unknown, few_rows=0)


def _check_columns(block: Any, columns: AxisLabels | None) -> None:
    if columns is not None and (found := column_labels(block)) != columns:
        raise ValueError(f"X has the columns {found}, but its Dask metadata says {columns}")


def read_weights(parts: Parts, scalar: Array | None) -> Array | None:
    """Those of one partition may all be 0."""
    n_rows = parts["X"].shape[0]
    if "sample_weight" not in parts:
        return None if scalar is None else np.broadcast_to(scalar, n_rows)
    weight = as_array(parts["sample_weight"], "sample_weight")
    read_sample_weight(weight if weight.any() else np.ones(weight.shape), n_rows)
    return weight


def fingerprint(X: Any, terms: Terms | None, y: Array, parts: Parts) -> int:
    """Of two columns of X, row by row with y, the weights and the offset. The order of the rows
    does not change it."""
    beside = [as_array(parts[name], name) for name in ("sample_weight", "offset") if name in parts]
    y = dense_tags(y, slice(1)) if is_sparse(y) else y
    marks, *columns = (bits(each.reshape(len(y), -1)[:, 0]) for each in (y, *beside))
    if terms and terms.levels:  # by value, as the scan numbers each partition's levels apart
        levels = (int(it) if type(it) is bool else it for it in terms.levels[X.positions[0]])
        hashes = np.array([zlib.crc32(ascii(level).encode()) for level in levels], np.uint64)
        columns.append(hashes[X.factors[0].levels()])
        X = X.numeric
    columns += matrix_of(X).row_marks() if X.shape[1] else []
    return checksum(marks, columns)


def checksum(marks: Array, columns: list[Array]) -> int:
    """Of rows of 64-bit words, in any order."""
    for column in columns:  # a sum of these would not notice labels that change places
        marks = (marks ^ (marks >> 32) ^ column) * np.uint64(0x9E3779B97F4A7C15)
    return int((marks ^ (marks >> 32)).sum())
