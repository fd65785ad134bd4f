"""Encodes class labels as the narrowest codes, without sorting them."""

import itertools
import math
import sys
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from .arrays import has_masked_values
from .axes import column_labels
from .diagnose import check_finite
from .libraries import is_instance
from .locking import locked
from .numeric import Array, is_narrow_real, tensor_values, without_runs
from .slabs import slabs

# Whole numbers that span no more than this are encoded by a subtraction.
MAX_SPAN = 1 << 16
# A sample of this many labels holds all but the rare classes.
SAMPLE_ROWS = 1 << 10
NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)


class Labels(NamedTuple):
    """`classes` is sorted, each of them occurs, and `classes[codes]` is y."""

    classes: Array
    codes: Array


def label_column(y: Any) -> Any:
    """y in a form that NumPy converts faithfully; of a frame with one column, that column."""
    if type(y) is np.ndarray:
        return y
    if len(labels := column_labels(y) or []) == 1:
        y = y.iloc[:, 0] if hasattr(y.__class__, "iloc") else y[labels[0]]
    if is_instance(getattr(y, "dtype", None), "pandas", "ArrowDtype"):
        y = sys.modules["pyarrow"].array(getattr(y, "array", y))
    if is_instance(y, "pyarrow", "Array") or is_instance(y, "pyarrow", "ChunkedArray"):
        y = without_runs(y)
        if sys.modules["pyarrow"].types.is_dictionary(y.type):  # its values may hold the null
            y = y.cast(y.type.value_type)
        if y.null_count:
            raise _missing(np.asarray(y.is_null()))
    elif is_instance(y, "polars", "Series") and str(y.dtype).endswith("Int128"):
        return np.array(y.to_list())
    elif is_instance(y, "torch", "Tensor"):
        return tensor_values(y, "y")
    elif has_masked_values(y):
        raise _missing([*map(np.ma.is_masked, y)])
    return y


def as_vector(y: Any) -> Any:
    """With scikit-learn's warning for a column, and its error for any other matrix."""
    from sklearn.utils import column_or_1d

    return locked(column_or_1d, y, warn=True)


def encode_labels(y: Any) -> Labels:
    if type(y) is not np.ndarray:
        if len(column_labels(y) or ()) == 1:
            as_vector(np.zeros((1, 1)))  # only for its warning
        y = label_column(y)
        if labels := _encode_pandas(y) or _encode_polars(y):
            return labels
    array = np.asarray(y)
    if is_narrow_real(array.dtype.type):
        array = array.astype(np.float32)
    if array.ndim != 1:
        array = as_vector(y)
    kind = array.dtype.kind
    if not array.size:
        raise ValueError("y has no samples")
    if kind in "biuf":
        return _encode_numbers(array)
    if kind in "SU" and isinstance(y, list | tuple):  # NumPy spelled any NaN as "nan"
        classes, codes = _encode_objects(np.array(y, dtype=object).ravel())
        return Labels(classes.astype(array.dtype), codes)
    if kind in "OT":
        return _encode_objects(array)
    if kind not in "SUMm":
        raise ValueError(f"Unknown label type: y has dtype {array.dtype}")
    if kind in "Mm" and np.isnat(array).any():
        raise _missing(np.isnat(array))
    return _encode_by_search(array)


def recode(codes: Array, table: Array) -> Array:
    """`table[codes]`, in the narrowest dtype and with no array of 8-byte indices."""
    table = table.astype(np.min_scalar_type(table.max()))
    if codes.itemsize == table.itemsize == 1:
        translated = codes.tobytes().translate(table.tobytes()[:256].ljust(256))
        return np.frombuffer(translated, np.uint8)
    recoded = np.empty(len(codes), table.dtype)
    for rows in slabs(len(codes)):
        recoded[rows] = table.take(codes[rows])
    return recoded


def label_list(classes: Array) -> list[Any]:
    """Python's values, but NumPy's dates and durations, which `tolist` can turn into integers."""
    return list(classes) if classes.dtype.kind in "Mm" else classes.tolist()


def is_missing_label(label: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return bool(label is None or (pandas and label is pandas.NA) or label != label)


def _missing(is_missing: Any) -> ValueError:
    return ValueError(
        f"y has a missing label (NaN or None) at row {np.argmax(is_missing)}; "
        "drop such rows or give them a class"
    )


def _codes_in_use(codes: Array, span: int) -> list[int]:
    if codes.itemsize == 1:
        as_bytes = codes.tobytes()
        return [code for code in range(span) if code in as_bytes]
    is_used = np.zeros(span, bool)
    for rows in slabs(len(codes)):
        is_used[codes[rows]] = True
        if is_used.all():
            break
    return np.flatnonzero(is_used).tolist()


def _renumber(codes: Array, in_order: list[int], span: int) -> Array:
    """Give `in_order[k]` the code k."""
    table = np.zeros(span, np.intp)
    table[in_order] = np.arange(len(in_order))
    return recode(codes, table)


def _extent(y: Array) -> tuple[int, int]:
    """The least and the greatest label. Both reductions read a slab while it is in cache."""
    ends = []
    for rows in slabs(len(y)):
        slab = y[rows]
        low, high = np.minimum.reduce(slab), np.maximum.reduce(slab)
        if y.dtype.kind == "f":
            if math.isnan(low):
                raise _missing(np.isnan(y))
            if math.isinf(low) or math.isinf(high):
                check_finite(y, "y")
            if np.count_nonzero(is_fraction := np.rint(slab) != slab):
                raise ValueError(
                    f"Unknown label type: continuous. y holds {slab[is_fraction][0]}, but classes "
                    "must be whole numbers, booleans or text. Shares of a class need "
                    "soft_labels=True, and real targets need a regressor"
                )
        ends += [int(low), int(high)]
    return min(ends), max(ends)


def _encode_numbers(y: Array) -> Labels:
    low, high = _extent(y)
    span = high - low + 1
    if span > MAX_SPAN or y.dtype == np.float16:  # float16 would round the differences
        return _encode_by_search(y)
    narrow = np.uint8 if span <= 256 else np.uint16
    numbers = y.view(np.uint8) if y.dtype.kind == "b" else y
    if low == 0:
        codes = numbers.astype(narrow, copy=False)
    else:
        codes = np.empty(len(y), narrow)
        np.subtract(numbers, numbers.dtype.type(low), out=codes, casting="unsafe")
    used = list(range(span)) if span <= 2 else _codes_in_use(codes, span)
    if len(used) < span:
        codes = _renumber(codes, used, span)
    return Labels(np.array([low + code for code in used], y.dtype), codes)


def _encode_by_search(y: Array) -> Labels:
    """Search a sample's classes. If rows turn up others, add those and search once more."""
    classes = np.unique(y[:: len(y) // SAMPLE_ROWS + 1])
    while True:
        codes = np.empty(len(y), np.min_scalar_type(len(classes) - 1))
        others = []
        for rows in slabs(len(y)):
            codes[rows] = found = np.searchsorted(classes[:-1], y[rows])
            if (is_other := classes[found] != y[rows]).any():
                others.append(np.unique(y[rows][is_other]))
        if not others:
            return Labels(classes, codes)
        classes = np.unique(np.concatenate([classes, *others]))


def _encode_objects(y: Array) -> Labels:
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    try:
        codes = np.fromiter(map(code_of.__getitem__, y), np.uint32, len(y))
    except TypeError as error:
        raise ValueError(f"Unknown label type: y must hold one label a row ({error})") from error
    for label, code in code_of.items():
        if is_missing_label(label):
            raise _missing(codes == code)
    return _encode_categories(np.fromiter(code_of, object), codes)


def _encode_categories(categories: Array, codes: Array) -> Labels:
    """From distinct categories in any order, of which some may not occur."""
    used = _codes_in_use(codes, len(categories))
    classes = categories[used]
    if classes.dtype == object and all(isinstance(label, NUMBER_TYPES) for label in classes):
        classes = np.array(classes.tolist())
    if classes.dtype.kind == "f":
        _extent(classes)  # refuses fractions
    try:
        order = np.argsort(classes)
    except TypeError as error:
        kinds = " and ".join(sorted({type(label).__name__ for label in classes}))
        raise ValueError(f"Unknown label type: y holds {kinds}, which do not sort") from error
    return Labels(classes[order], _renumber(codes, [used[k] for k in order], len(categories)))


def _encode_pandas(y: Any) -> Labels | None:
    values = getattr(y, "array", y)
    if is_instance(values, "pandas", "Categorical"):
        codes, categories = values.codes, values.categories
    elif is_instance(getattr(values, "dtype", None), "pandas", "StringDtype"):
        codes, categories = values.factorize()
    else:
        return None
    if not len(codes):
        return None
    if codes.min() < 0:
        raise _missing(codes < 0)
    return _encode_categories(np.asarray(categories), codes)


def _encode_polars(y: Any) -> Labels | None:
    if not is_instance(y, "polars", "Series") or y.is_empty():
        return None
    polars = sys.modules["polars"]
    if y.null_count():
        raise _missing(y.is_null().to_numpy())
    if y.dtype not in (polars.String, polars.Categorical, polars.Enum):
        return None
    distinct = y.unique()
    if y.dtype == polars.String:
        y, distinct = (each.cast(polars.Enum(distinct)) for each in (y, distinct))
    used = distinct.to_physical().to_numpy()
    categories = np.empty(int(used.max()) + 1, object)  # other columns may share the numbering
    categories[used] = distinct.cast(polars.String).to_numpy()
    return _encode_categories(categories, y.to_physical().to_numpy())
