"""Tells which library an object comes from, without importing any."""

import functools
import sys

import numpy as np

FRAMES = (
    ("pandas", "DataFrame"),
    ("polars", "DataFrame"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    ("dask.dataframe", "DataFrame"),
)
# Answers are kept by class, for this many, which spares a small call the same questions each time.
KNOWN_CLASSES = 256


@functools.lru_cache(KNOWN_CLASSES)
def frame_library(kind: type) -> str | None:
    """One of `FRAMES`, "other" for any other class with columns, or None."""
    known = (module for module, name in FRAMES if _is_subclass(kind, module, name))
    return next(known, "other" if hasattr(kind, "columns") else None)


@functools.lru_cache(KNOWN_CLASSES)
def has_index(kind: type) -> bool:
    return _is_subclass(kind, "pandas", "Series") or _is_subclass(kind, "pandas", "DataFrame")


def _is_subclass(kind: type, module: str, name: str) -> bool:
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


def is_instance(data: object, module: str, name: str) -> bool:
    """Whoever holds an object of pandas, Polars or Arrow has imported its library already."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, getattr(library, name))


def is_dask(data: object) -> bool:
    if type(data) is np.ndarray or (dask := sys.modules.get("dask")) is None:
        return False
    return hasattr(type(data), "__dask_graph__") and bool(dask.is_dask_collection(data))


def any_dask(*arguments: object) -> bool:
    return "dask" in sys.modules and any(map(is_dask, arguments))
