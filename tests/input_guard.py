"""Gives each public function and method its arrays read-only, and fails the test if their bytes
have changed when it returns or raises. `inspect.unwrap` gives the function without the guard."""

import copy
import functools
import inspect
import sys
import types
import zlib

import numpy as np
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator

import fastreg
from fastreg.reference import loops, vectorized

GUARDED_METHODS = {
    "fit",
    "score",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
}
# Larger arrays are only made read-only: some are gigabytes that no test means to read.
COMPARED_BYTES = 1 << 25


def read_only(data):
    """The same memory, behind arrays that refuse to be written."""
    if isinstance(data, np.ndarray) and not data.dtype.hasobject:
        data = data.view()
        data.flags.writeable = False
    elif scipy.sparse.issparse(data):
        data = copy.copy(data)
        vars(data).update({name: read_only(part) for name, part in vars(data).items()})
    elif type(data) is tuple:
        data = tuple(map(read_only, data))
    return data


def arrays_in(data):
    if isinstance(data, np.ndarray):
        return [data]
    if type(data) is tuple:
        return [array for part in data for array in arrays_in(part)]
    if scipy.sparse.issparse(data) or isinstance(data, BaseEstimator):
        return arrays_in(tuple(vars(data).values()))
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return arrays_in(tuple(column for _, column in data.items()))
    if pandas and isinstance(data, pandas.Series):
        if isinstance(data.dtype, pandas.SparseDtype):
            return [data.array.sp_values, data.array.sp_index.indices]
        return [data.to_numpy()] if isinstance(data.dtype, np.dtype) else []
    return []


def checksum(array):
    """It copies little at a time, as tests of memory count it too."""
    if array.dtype.hasobject or not 0 < array.nbytes <= COMPARED_BYTES:
        return None
    array = np.asarray(array)
    if array.flags.forc:
        return zlib.crc32(array.ravel("K").view(np.uint8))
    total = 0
    for part in np.nditer(array, ["external_loop", "buffered"], buffersize=1024):
        total = zlib.crc32(part.tobytes(), total)
    return total


def guarded(function):
    def call(*args, **keywords):
        written = {"accumulate": keywords.pop("accumulate")} if "accumulate" in keywords else {}
        args, values = read_only(args), read_only(tuple(keywords.values()))
        arrays = arrays_in(args + values)
        before = [*map(checksum, arrays)]
        try:
            return function(*args, **dict(zip(keywords, values, strict=True)), **written)
        finally:
            if [*map(checksum, arrays)] != before:
                pytest.fail(f"{function.__qualname__} changed the bytes of an argument")

    # As part of the package, so that its warnings still point at the test's own line.
    in_package = globals() | {"__name__": "fastreg.guarded"}
    call = types.FunctionType(call.__code__, in_package, closure=call.__closure__)
    return functools.wraps(function)(call)


def guard_public_names():
    public = {name: getattr(fastreg, name) for name in fastreg.__all__}
    for name, member in public.items():
        if inspect.isroutine(member) and "X" in inspect.signature(member).parameters:
            for module in (fastreg, loops, vectorized):
                if hasattr(module, name):
                    setattr(module, name, function := guarded(getattr(module, name)))
                    function.__module__ = module.__name__  # where pickle looks for it
    classes = {cls for each in public.values() for cls in getattr(each, "__mro__", ())}
    for cls in classes:
        if cls.__module__.startswith("fastreg"):
            for name in GUARDED_METHODS & vars(cls).keys():
                setattr(cls, name, guarded(vars(cls)[name]))
