"""Which values count as real numbers: NumPy's dtypes, Python's objects, and the columns of pandas,
Polars and Arrow. Each reader lists what it accepts and refuses the rest.

A reader returns an array of one of `REAL_TYPES`, in which a missing value is NaN. It is given the
argument's name and, for a column that has one, its label. A matrix X may also stay in bfloat16.
"""

import datetime
import importlib
import numbers
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .libraries import is_instance
from .locking import locked

Array = NDArray[Any]
ColumnReader = Callable[[Any, str, Any], Array]

# A dtype's `kind` would not do: other libraries' floats claim "f", in formats of their own.
REAL_TYPES = frozenset(
    np.dtype(code).type for code in "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]
)
POLARS_REALS = frozenset(
    ["Boolean", "Float16", "Float32", "Float64"]
    + [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
)
POLARS_AS_FLOAT64 = frozenset(("Int128", "UInt128", "Decimal", "Null"))


class NotNumericError(TypeError, ValueError):
    """scikit-learn expects a TypeError for some such values, and a ValueError for others."""


class NonNumeric(NamedTuple):
    """What was found in place of numbers, and what to do about it."""

    what: str
    remedy: str = "convert it to numbers"
    remedy_for_X: str = "convert it to numbers, or drop it"


ENCODE = "one-hot encode it, as pandas.get_dummies and scikit-learn's OneHotEncoder do"
CAST = "if its values are amounts, cast it to a numeric dtype"
TEXT = NonNumeric("text", CAST, f"{ENCODE}, or drop it; {CAST}")
CATEGORIES = NonNumeric("categorical values", CAST, f"{ENCODE}; {CAST}")
COUNT = "convert it to a number in a unit of your choice, such as days since a fixed date"
SPLIT = "take its real part, or both parts as columns. Complex data not supported"
COMPLEX = NonNumeric("complex values", SPLIT, SPLIT)


def _times(dtype: object) -> NonNumeric:
    return NonNumeric(f"dates or times ({dtype})", COUNT, COUNT)


def _refusal(name: str, label: Any, found: NonNumeric) -> NotNumericError:
    place = "" if label is None else f" in column {label!r}"
    remedy = found.remedy_for_X if name == "X" else found.remedy
    return NotNumericError(f"{name} must hold numbers, got {found.what}{place}; {remedy}")


def is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.type in REAL_TYPES


def is_narrow_real(scalar_type: type) -> bool:
    """bfloat16, float8 and their kin."""
    return scalar_type.__module__ == "ml_dtypes" and np.can_cast(scalar_type, np.float32)


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.type is getattr(sys.modules.get("ml_dtypes"), "bfloat16", None)


def is_single(dtype: np.dtype[Any]) -> bool:
    """float32, or a narrower float."""
    return (dtype.kind == "f" and dtype.itemsize <= 4) or is_bfloat16(dtype)


def read_numpy(array: Array, name: str, label: Any = None) -> Array:
    dtype = array.dtype
    if dtype.type in REAL_TYPES or (name == "X" and array.ndim == 2 and is_bfloat16(dtype)):
        return array
    if is_narrow_real(dtype.type):
        return array.astype(np.float32)
    if dtype.kind == "O":
        return _read_objects(array, name, label)
    known = dict.fromkeys("SUT", TEXT) | dict.fromkeys("Mm", _times(dtype)) | {"c": COMPLEX}
    raise _refusal(name, label, known.get(dtype.kind, NonNumeric(f"dtype {dtype}")))


def _read_objects(array: Array, name: str, label: Any) -> Array:
    """NumPy's own cast would parse digit strings, and read dates as their ticks."""
    kinds = set(map(type, array.flat))
    missing = {type(None), type(getattr(sys.modules.get("pandas"), "NA", None))}
    if others := {kind for kind in kinds - missing if not _is_number_type(kind)}:
        at, value = next(
            (at, value) for at, value in enumerate(array.flat) if type(value) in others
        )
        raise _refusal(name, at % array.shape[1] if array.ndim == 2 else label, _described(value))
    if kinds & missing:
        is_missing = np.fromiter((type(value) in missing for value in array.flat), bool)
        array = np.where(is_missing.reshape(array.shape), np.nan, array)
    try:
        return array.astype(np.float64)
    except (ValueError, OverflowError) as error:
        raise _refusal(
            name, label, NonNumeric(f"a value that float64 cannot hold ({error})")
        ) from error


def _is_number_type(kind: type) -> bool:
    if issubclass(kind, np.generic):  # NumPy's durations count as integers
        return kind in REAL_TYPES or is_narrow_real(kind)
    is_decimal = issubclass(kind, numbers.Number) and not issubclass(kind, numbers.Complex)
    return is_decimal or issubclass(kind, numbers.Real)


def _described(value: Any) -> NonNumeric:
    kind = type(value).__name__
    if isinstance(value, str | bytes):
        return TEXT
    times = datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
    if isinstance(value, times):
        return _times(kind)
    if isinstance(value, numbers.Complex):
        return COMPLEX
    # scikit-learn's checks look for "argument must be", "string" and "number".
    remedy = "each value of the argument must be neither a string nor an object, but a number"
    return NonNumeric(f"a value of type {kind}", remedy, remedy)


def read_pandas(column: Any, name: str, label: Any) -> Array:
    """A Series, an Index or one of pandas' arrays."""
    dtype, pandas = column.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype):
        return read_numpy(column.to_numpy(), name, label)
    values, arrays = getattr(column, "array", column), pandas.arrays
    nullable = arrays.IntegerArray, arrays.FloatingArray, arrays.BooleanArray
    if isinstance(dtype, pandas.StringDtype):
        raise _refusal(name, label, TEXT)
    if isinstance(values, (*nullable, arrays.SparseArray, arrays.NumpyExtensionArray)):
        return read_numpy(locked(np.asarray, values), name, label)
    if isinstance(dtype, pandas.ArrowDtype):
        return read_arrow(sys.modules["pyarrow"].array(values), name, label)
    if isinstance(dtype, pandas.CategoricalDtype):
        raise _refusal(name, label, CATEGORIES)
    is_time = isinstance(dtype, pandas.DatetimeTZDtype | pandas.PeriodDtype)
    raise _refusal(name, label, _times(dtype) if is_time else NonNumeric(f"dtype {dtype}"))


def read_polars(column: Any, name: str, label: Any) -> Array:
    dtype = column.dtype
    if (kind := type(dtype).__name__) in POLARS_AS_FLOAT64:
        column = column.cast(sys.modules["polars"].Float64)
    elif kind in ("String", "Binary"):
        raise _refusal(name, label, TEXT)
    elif kind in ("Categorical", "Enum"):
        raise _refusal(name, label, CATEGORIES)
    elif kind not in POLARS_REALS and kind != "Object":
        raise _refusal(
            name, label, _times(dtype) if dtype.is_temporal() else NonNumeric(f"type {dtype}")
        )
    return read_numpy(column.to_numpy(), name, label)


def without_runs(column: Any) -> Any:
    """An Arrow array, with any run-end encoding undone: it hides nulls from `null_count`."""
    if not sys.modules["pyarrow"].types.is_run_end_encoded(column.type):
        return column
    return importlib.import_module("pyarrow.compute").run_end_decode(column)


def read_arrow(column: Any, name: str, label: Any) -> Array:
    """An Array or a ChunkedArray. A dictionary is how Arrow holds a categorical."""
    types, dtype = sys.modules["pyarrow"].types, column.type
    if types.is_run_end_encoded(dtype):
        dtype = dtype.value_type
    is_plain = types.is_boolean(dtype) or types.is_integer(dtype) or types.is_floating(dtype)
    if not (is_plain or types.is_decimal(dtype) or types.is_null(dtype)):
        if types.is_dictionary(dtype):
            raise _refusal(name, label, CATEGORIES)
        found = _times(dtype) if types.is_temporal(dtype) else NonNumeric(f"type {dtype}")
        raise _refusal(
            name, label, TEXT if "string" in str(dtype) and not dtype.num_fields else found
        )
    column = without_runs(column)
    if column.null_count or not is_plain:
        column = column.cast("float64", safe=False)
    return read_numpy(column.to_numpy(zero_copy_only=False), name, label)


def tensor_values(tensor: Any, name: str) -> Array:
    """A view of a PyTorch tensor. NumPy has the narrow floats only through ml_dtypes."""
    torch = sys.modules["torch"]
    if tensor.device.type != "cpu":
        raise TypeError(f"{name} is on the device {tensor.device}; pass {name}.cpu()")
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{name} must be a dense tensor, or a sparse matrix of SciPy's if it is X")
    tensor = tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        bfloat16 = importlib.import_module("ml_dtypes").bfloat16
        return np.asarray(tensor.view(torch.int16).numpy().view(bfloat16))
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    return np.asarray(tensor.float() if is_float8 else tensor)


READERS: tuple[tuple[str, str, ColumnReader], ...] = (
    ("pandas", "Series", read_pandas),
    ("polars", "Series", read_polars),
    ("pyarrow", "Array", read_arrow),
    ("pyarrow", "ChunkedArray", read_arrow),
    ("pandas", "Index", read_pandas),
    ("pandas.api.extensions", "ExtensionArray", read_pandas),
)


def read_column(data: Any, name: str) -> Array | None:
    """None unless `data` is one column of pandas, Polars or Arrow."""
    for module, kind, read in READERS:
        if is_instance(data, module, kind):
            label = getattr(data, "name", None)
            return read(data, name, label if isinstance(label, str) and label else None)
    return None
