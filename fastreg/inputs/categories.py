"""One column as integer codes and the values that they stand for.

A categorical's own codes are read in place. Any other column is coded by the library that holds it.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from ._distinct import number_objects
from .labels import label_list
from .levels import Levels, plain_levels, time_level
from .libraries import is_instance
from .locking import locked
from .numeric import Array, is_narrow_real, without_runs
from .slabs import slabs

# Integers are coded by a subtraction if they span no more than this, or this many for each row.
SHORT_SPAN, SPAN_PER_ROW = 1 << 12, 4


class Coded(NamedTuple):
    """The code `first_code + places[k]` stands for `values[k]`, which may repeat."""

    codes: Array
    values: Levels
    is_declared: bool = False  # their order is the user's, and some may have no rows
    first_code: int = 0
    places: Array | None = None  # None for 0, 1, 2...
    is_view: bool = False


class NoLevelsError(TypeError):
    """The column's values, such as lists, cannot be levels."""


def is_categorical(dtype: Any) -> bool:
    """Of pandas, Polars or Arrow."""
    kind = type(getattr(dtype, "pyarrow_dtype", dtype)).__name__
    return kind in ("CategoricalDtype", "Categorical", "Enum", "DictionaryType")


def code_column(column: Any, in_use_only: bool = False) -> Coded:
    """With `in_use_only`, few rows need not pay for many declared values."""
    if isinstance(column, np.ndarray):
        return _code_numpy(column)
    if is_instance(column, "pandas", "Series"):
        return _code_pandas(column, in_use_only)
    if is_instance(column, "polars", "Series"):
        return _code_polars(column, in_use_only)
    return _code_arrow(column, in_use_only)


def _code_numpy(column: Array) -> Coded:
    if is_narrow_real(column.dtype.type):
        column = column.astype(np.float32)
    kind = column.dtype.kind
    if kind in "OT":
        try:
            codes, values = number_objects(np.asarray(column, object))
        except TypeError as error:
            raise NoLevelsError(str(error)) from error
        return Coded(codes, plain_levels(values))
    if kind in "cV":
        raise NoLevelsError(f"dtype {column.dtype}")
    if kind in "biuf" and (coded := _code_whole_numbers(column)):
        return coded
    distinct = np.unique(column)
    return Coded(distinct.searchsorted(column), plain_levels(label_list(distinct)))


def _code_whole_numbers(column: Array) -> Coded | None:
    """Without sorting. None unless all but NaN are whole numbers that lie close together."""
    if column.dtype.kind == "b":
        coded = _code_whole_numbers(column.astype(np.uint8))
        return coded and coded._replace(values=[*map(bool, coded.values)])
    is_float = column.dtype.kind == "f"
    least, most = (np.fmin, np.fmax) if is_float else (np.minimum, np.maximum)
    low, high = least.reduce(column), most.reduce(column)
    if is_float and not -(2.0**52) < float(low) <= float(high) < 2.0**52:
        return None
    span = int(high) - int(low) + 1
    if span > max(SHORT_SPAN, SPAN_PER_ROW * len(column)):
        return None
    codes, is_used = np.empty(len(column), np.min_scalar_type(span)), np.zeros(span + 1, bool)
    for rows in slabs(len(column)):
        if is_float:
            slab = np.asarray(column[rows], np.float64)
            if (np.rint(slab) > slab).any() or (np.rint(slab) < slab).any():
                return None
            places = np.fmin(slab - int(low), span).astype(np.intp)  # NaN gets the last
        else:  # the difference is right even where the cast wraps around
            places = np.subtract(column[rows], low, dtype=np.intp, casting="unsafe")
        codes[rows], is_used[places] = places, True
    used, first = np.flatnonzero(is_used), int(low)
    values = [first + place if place < span else None for place in used.tolist()]
    return Coded(codes, values, places=used)


def _declared(codes: Array, categories: Any, has_missing: bool, in_use_only: bool) -> Coded:
    """Missing has the code -1. `categories` is a vector of any of the three libraries."""
    places = None
    if in_use_only and len(codes) < len(categories):
        places = np.unique(codes[(codes >= 0) & (codes < len(categories))]).astype(np.intp)
        categories = getattr(categories, "gather", None) or categories.take
        categories = categories(places)
    values = plain_levels(_listed(categories))
    if not has_missing:
        return Coded(codes, values, True, 0, places, True)
    places = None if places is None else np.append(0, places + 1)
    return Coded(codes, [None, *values], True, -1, places, True)


def _listed(vector: Any) -> list[Any]:
    if is_instance(vector, "polars", "Series") and getattr(vector.dtype, "time_unit", "") == "ns":
        return [*map(time_level, vector.to_list(), (vector.to_physical() % 1000).to_list())]
    if not hasattr(vector, "to_pylist"):
        return vector.to_list()  # type: ignore[no-any-return]
    if getattr(vector.type, "extension_name", "").startswith("pandas."):  # intervals and periods
        return vector.to_pandas().to_list()  # type: ignore[no-any-return]
    return vector.to_pylist()  # type: ignore[no-any-return]


def _code_pandas(column: Any, in_use_only: bool) -> Coded:
    dtype, pandas = column.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype):
        return _code_numpy(column.to_numpy())
    values = column.array
    if isinstance(dtype, pandas.CategoricalDtype):
        codes = values.codes
        return _declared(codes, values.categories, codes.min() < 0, in_use_only)
    if isinstance(values, pandas.arrays.ArrowExtensionArray):
        return _code_arrow(sys.modules["pyarrow"].array(values), in_use_only)
    if isinstance(dtype, pandas.StringDtype):
        return _code_numpy(np.asarray(values))
    codes, distinct = locked(values.factorize, use_na_sentinel=False)
    return Coded(codes, plain_levels(distinct.tolist()))


def _code_polars(column: Any, in_use_only: bool) -> Coded:
    polars, dtype, has_missing = sys.modules["polars"], column.dtype, bool(column.null_count())
    kind = type(dtype).__name__
    if dtype.is_nested():
        raise NoLevelsError(f"type {dtype}")
    if kind == "Enum":
        return _declared(_polars_codes(column), dtype.categories, has_missing, in_use_only)
    if kind == "Object" or (kind[-3:] != "128" and dtype.is_integer() and not has_missing):
        return _code_numpy(column.to_numpy())
    if column.null_count() == len(column):
        return Coded(np.zeros(len(column), np.uint8), [None])
    distinct = column.unique().drop_nulls()
    if kind == "Categorical":  # other columns may share the numbering, so it declares nothing
        used = np.append(distinct.to_physical().to_numpy(), np.full(int(has_missing), -1))
        values, first = distinct.to_list() + [None] * has_missing, int(used.min())
        return Coded(_polars_codes(column), values, False, first, used - first, not has_missing)
    if kind == "String":
        codes = _polars_codes(column.cast(polars.Enum(distinct)))
    else:
        distinct, codes = distinct.sort(), _polars_codes(column.rank("dense") - 1)
    return _declared(codes, distinct, has_missing, False)._replace(is_declared=False, is_view=False)


def _polars_codes(column: Any) -> Array:
    codes = column.to_physical()
    if codes.null_count():
        polars, top = sys.modules["polars"], codes.max() or 0
        signed = getattr(polars, np.min_scalar_type(-1 - top).name.title())
        codes = codes.cast(signed).fill_null(-1)
    return codes.to_numpy()  # type: ignore[no-any-return]


def _code_arrow(column: Any, in_use_only: bool) -> Coded:
    arrow, column = sys.modules["pyarrow"], without_runs(column)
    if arrow.types.is_dictionary(column.type):
        return _code_dictionaries(column, in_use_only)
    if arrow.types.is_integer(column.type) and not column.null_count:
        return _code_numpy(column.to_numpy(zero_copy_only=False))
    try:
        coded = _code_dictionaries(column.dictionary_encode(), False)
    except arrow.ArrowNotImplementedError:  # such as UUIDs and periods
        return _code_numpy(np.fromiter(_listed(column), object, len(column)))
    return coded._replace(is_declared=False, is_view=False)


def _code_dictionaries(column: Any, in_use_only: bool) -> Coded:
    """Each chunk may have a dictionary of its own."""
    if column.type.value_type.num_fields and not hasattr(column.type.value_type, "extension_name"):
        raise NoLevelsError(f"type {column.type}")
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    if len(chunks) == 1 and not chunks[0].indices.null_count:
        return _declared(chunks[0].indices.to_numpy(), chunks[0].dictionary, False, in_use_only)
    dictionaries, starts = [chunks[0].dictionary], [0]
    for chunk in chunks[1:]:
        is_new = not chunk.dictionary.equals(dictionaries[-1])
        starts.append(starts[-1] + is_new * len(dictionaries[-1]))
        dictionaries += [chunk.dictionary] * is_new
    values = sys.modules["pyarrow"].chunked_array(dictionaries)
    codes, row = np.empty(len(column), np.min_scalar_type(-1 - len(values))), 0
    for chunk, start in zip(chunks, starts, strict=True):
        part, indices = codes[row : row + len(chunk)], chunk.indices
        row += len(chunk)
        part[:] = (indices.fill_null(0) if indices.null_count else indices).to_numpy()
        part += start
        if indices.null_count:
            part[indices.is_null().to_numpy(zero_copy_only=False)] = -1
    has_missing = any(chunk.indices.null_count for chunk in chunks)
    coded = _declared(codes, values, has_missing, in_use_only)
    return coded._replace(is_declared=len(dictionaries) == 1, is_view=False)
