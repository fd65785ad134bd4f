"""Arrays that are mostly 0, as the places and values of the rest, for pickles."""

from typing import Any

import numpy as np

from ..inputs.numeric import Array

PACKED_KEY = "_fastreg_packed"
# Below this many values, packing would save a few kilobytes.
MIN_SIZE = 1024
# A column without values has the coefficient 0, and `standardize` gives it the scale 1.
FILL_VALUES = 0.0, 1.0


def packed(value: Any) -> Any:
    """`value`, with plain values in place of each array in it that they hold in half the bytes."""
    if type(value) is dict:
        return {key: packed(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(packed, value))
    if isinstance(value, np.ndarray) and value.dtype == np.float64 and value.size >= MIN_SIZE:
        for fill in FILL_VALUES:
            if 2 * np.count_nonzero(is_kept := value != fill) < value.size:
                return {PACKED_KEY: _pack(np.asarray(value), is_kept, fill)}
    return value


def unpacked(value: Any) -> Any:
    """The inverse of `packed`."""
    if type(value) is dict:
        if PACKED_KEY in value:
            return _unpack(**value[PACKED_KEY])
        return {key: unpacked(each) for key, each in value.items()}
    return type(value)(map(unpacked, value)) if type(value) in (list, tuple) else value


def _pack(array: Array, is_kept: Array, fill: float) -> dict[str, Any]:
    """An empty column of X is 0 for every class, fold and penalty, so it is recorded only once."""
    is_used = np.asarray(is_kept.any(axis=tuple(range(array.ndim - 1))))
    return {
        "shape": array.shape,
        "fill": fill,
        "columns": _places(is_used),
        "cells": _places(is_kept[..., is_used].ravel()),
        "values": array[is_kept],
    }


def _unpack(
    shape: tuple[int, ...],
    fill: float,
    columns: dict[str, Any],
    cells: dict[str, Any],
    values: Array,
) -> Array:
    array = np.full(shape, fill) if fill else np.zeros(shape)  # zeros take no memory until written
    used = _positions(**columns)
    rows, places = np.divmod(_positions(**cells), max(len(used), 1))
    array.reshape(-1, shape[-1])[rows, used[places]] = values
    return array


def _places(mask: Array) -> dict[str, Array]:
    """A bit for each value, or the positions of those that are set, whichever is shorter."""
    dtype = np.min_scalar_type(len(mask))
    if 8 * dtype.itemsize * np.count_nonzero(mask) > len(mask):
        return {"bits": np.packbits(mask)}
    return {"positions": np.flatnonzero(mask).astype(dtype)}


def _positions(bits: Any = None, positions: Any = None) -> Array:
    return np.flatnonzero(np.unpackbits(bits)) if positions is None else positions.astype(np.intp)
