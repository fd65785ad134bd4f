"""Frames: their values, columns and index.

Those of pandas, Polars and Arrow are read directly, without a copy wherever that pays. Narwhals
reads any others, such as Modin's.
"""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .isolation import ignoring_float_errors
from .libraries import frame_library, is_instance
from .locking import locked
from .numeric import POLARS_REALS, ColumnReader, is_real, read_arrow, read_pandas, read_polars

# With fewer rows, asking a frame for each column takes longer than copying them all.
SEPARATE_ROWS = 4096
# With fewer cells, so does asking for the columns' dtypes.
FEW_CELLS = 4096


class Columns:
    """A matrix whose columns lie apart, each in its own dtype. Kernels gather it block by block."""

    ndim = 2

    def __init__(self, arrays: list[NDArray[Any]]) -> None:
        self.arrays, self.shape = arrays, (len(arrays[0]), len(arrays))
        self.dtype = np.result_type(*{array.dtype for array in arrays})

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice | NDArray[Any]) -> NDArray[Any]:
        """A copy of those rows."""
        return np.array([array[rows] for array in self.arrays], self.dtype).T


def frame_columns(frame: Any, library: str) -> list[Any] | None:
    """Their labels, as the library holds them."""
    if library in ("pandas", "dask.dataframe"):
        return frame.columns.tolist()  # type: ignore[no-any-return]
    if library == "other":
        wrapped = _through_narwhals(frame)
        return None if wrapped is None else list(wrapped.columns)
    return list(frame.columns if library == "polars" else frame.column_names)


def frame_values(frame: Any, library: str, name: str = "X") -> Any:
    """An array of real numbers, `Columns` or one of SciPy's sparse matrices."""
    if library == "pandas":
        return _pandas_values(frame, name)
    if library == "polars":
        return _polars_values(frame, name)
    if library == "pyarrow":
        columns = zip(frame.column_names, frame.columns, strict=True)
        return _gathered(columns, read_arrow, name, len(frame))
    return frame_values(*known_frame(frame, library, name), name)


def known_frame(frame: Any, library: str, name: str = "X") -> tuple[Any, str]:
    """As a frame of pandas, Polars or Arrow, and which of those it is."""
    if library in ("pandas", "polars", "pyarrow"):
        return frame, library
    if (wrapped := _through_narwhals(frame)) is None:
        if (kind := type(frame)).__name__ == "LazyFrame":
            raise TypeError(f"{name} is a LazyFrame; pass {name}.collect()")
        raise TypeError(
            f"{name} is a {kind.__module__}.{kind.__name__}, whose columns' types are unknown; "
            "convert it to a pandas, Polars or Arrow frame, or to an array"
        )
    frame = wrapped.to_native()
    if (library := frame_library(frame.__class__) or "other") == "other":
        return wrapped.to_pandas(), "pandas"
    return frame, library


def row_index(data: Any) -> Any:
    """For a class that `may_have_index`: pandas' index or one like it, or else None."""
    if hasattr(data.__class__, "iloc"):
        return data.index
    wrapped = _through_narwhals(data)
    return None if wrapped is None else sys.modules["narwhals"].maybe_get_index(wrapped)


def _through_narwhals(frame: Any) -> Any:
    """None if it is lazy, or unknown to Narwhals too."""
    import narwhals

    wrapped = narwhals.from_native(frame, pass_through=True)
    return wrapped if isinstance(wrapped, narwhals.DataFrame) else None


def _gathered(
    columns: Iterable[tuple[Any, Any]], read: ColumnReader, name: str, n_rows: int
) -> Any:
    return side_by_side([read(column, name, label) for label, column in columns], n_rows)


def side_by_side(arrays: list[NDArray[Any]], n_rows: int) -> Any:
    if not arrays:
        return np.empty((n_rows, 0))
    return Columns(arrays) if n_rows >= SEPARATE_ROWS else Columns(arrays)[:]


def _polars_values(X: Any, name: str) -> Any:
    is_short = X.height < SEPARATE_ROWS
    if is_short and all(kind.__name__ in POLARS_REALS for kind in set(map(type, X.dtypes))):
        values = X.to_numpy()
        if is_real(values.dtype):  # a null among booleans makes objects
            return values
    return _gathered(zip(X.columns, X.get_columns(), strict=True), read_polars, name, X.height)


def _pandas_values(X: Any, name: str) -> Any:
    n_rows, n_columns = X.shape
    values = None
    if n_columns > 1 and n_rows * n_columns <= FEW_CELLS:
        values = locked(_to_numpy, X)
        # pandas makes its views read-only, and one view of several columns is of their own dtype.
        if not values.flags.writeable and is_real(values.dtype):
            return values
    dtypes = locked(lambda: set(X.dtypes.tolist()))
    if dtypes and all(map(is_real, dtypes)):
        if values is not None and values.dtype.kind == "f":
            return values
        if n_rows < SEPARATE_ROWS or (len(dtypes) == 1 and _is_one_block(X)):
            return X.to_numpy(np.result_type(*dtypes))
    elif dtypes and all(map(_is_sparse_about_0, dtypes)):
        return locked(_to_coo, X, dtypes)
    columns = zip(X.columns.tolist(), (column for _, column in X.items()), strict=True)
    return _gathered(columns, read_pandas, name, n_rows)


@ignoring_float_errors  # pandas may cast a missing category to an integer
def _to_numpy(X: Any) -> Any:
    return X.to_numpy()


def _to_coo(X: Any, dtypes: set[Any]) -> Any:
    if len(dtypes) > 1:  # left alone, bools make objects
        common = np.result_type(*(dtype.subtype for dtype in dtypes))
        X = X.astype(sys.modules["pandas"].SparseDtype(common, common.type(0).item()))
    return X.sparse.to_coo()


def _is_sparse_about_0(dtype: Any) -> bool:
    is_sparse = is_instance(dtype, "pandas", "SparseDtype") and is_real(dtype.subtype)
    return is_sparse and np.isscalar(dtype.fill_value) and dtype.fill_value == 0


def _is_one_block(X: Any) -> bool:
    """Then its array is a view, and not a new copy each time."""
    first_row = X.iloc[:1]
    return bool(np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()))
