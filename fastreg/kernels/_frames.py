"""The values of pandas and Polars frames, without a copy wherever that pays."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def is_instance(data: object, module: str, name: str) -> bool:
    """Whoever holds a pandas or Polars object has imported its library already."""
    library = sys.modules.get(module)
    return library is not None and isinstance(data, getattr(library, name))


def frame_values(X: Any) -> Any:
    """An array, `Columns` or a sparse matrix; X itself unless it is a frame of plain numbers."""
    if is_instance(X, "pandas", "DataFrame"):
        return _pandas_values(X)
    if not is_instance(X, "polars", "DataFrame"):
        return X
    polars = sys.modules["polars"]
    try:
        return _polars_values(X)
    except (polars.exceptions.InvalidOperationError, polars.exceptions.PanicException):
        # NumPy has no 128-bit integers. Looking for them first would slow every small call.
        too_long = [name for name, dtype in X.schema.items() if str(dtype).endswith("Int128")]
        return _polars_values(X.cast(dict.fromkeys(too_long, polars.Float64)))


def _polars_values(X: Any) -> Any:
    return (X.height >= SEPARATE_ROWS and _columns_of(X.get_columns())) or X.to_numpy()


def _pandas_values(X: Any) -> Any:
    n_rows, n_columns = X.shape
    if n_rows * n_columns <= FEW_CELLS:
        with np.errstate(invalid="ignore"):  # pandas may cast a missing category to an integer
            if (values := X.to_numpy()).dtype.kind == "f":
                return values
    dtypes = set(X.dtypes.tolist())
    if not dtypes:
        return X
    if all(map(_is_sparse_about_0, dtypes)):
        if len(dtypes) > 1:  # left alone, bools make objects
            common = np.result_type(*(dtype.subtype for dtype in dtypes))
            X = X.astype(sys.modules["pandas"].SparseDtype(common, common.type(0).item()))
        return X.sparse.to_coo()
    is_tall = n_rows >= SEPARATE_ROWS
    if all(map(_is_real, dtypes)) and (not is_tall or (len(dtypes) == 1 and _is_one_block(X))):
        return X.to_numpy(np.result_type(*dtypes))
    if columns := _columns_of(column for _, column in X.items()):
        return columns if is_tall else columns[:]
    for name, dtype in X.dtypes.items():
        if dtype.kind in "mM":
            raise TypeError(f"X must hold numbers, got dtype {dtype} in column {name!r}")
        if dtype.name == "category" and dtype.categories.dtype == bool:
            return X.to_numpy(object, na_value=np.nan)  # left alone, a missing one may turn True
    return X


def _is_sparse_about_0(dtype: Any) -> bool:
    is_sparse = is_instance(dtype, "pandas", "SparseDtype") and _is_real(dtype.subtype)
    return is_sparse and np.isscalar(dtype.fill_value) and dtype.fill_value == 0


def _is_real(dtype: object) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _is_one_block(X: Any) -> bool:
    """Then its array is a view, and not a new copy each time."""
    first_row = X.iloc[:1]
    return bool(np.may_share_memory(first_row.to_numpy(), first_row.to_numpy()))


def _columns_of(series: Iterable[Any]) -> Columns | None:
    arrays = [column.to_numpy() for column in series]
    are_numbers = all(array.ndim == 1 and _is_real(array.dtype) for array in arrays)
    return Columns(arrays) if arrays and are_numbers else None
