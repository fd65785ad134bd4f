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
    for module, name in FRAMES:
        if issubclass(kind, getattr(sys.modules.get(module), name, ())):
            return module
    return "other" if hasattr(kind, "columns") else None


@functools.lru_cache(KNOWN_CLASSES)
def may_have_index(kind: type) -> bool:
    """Series and frames like pandas', and frames that may wrap one. Dask's index is lazy."""
    is_like_pandas = hasattr(kind, "iloc") and not hasattr(kind, "__dask_graph__")
    return is_like_pandas or frame_library(kind) == "other"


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
