"""X column by column or row by row, in the types that it has, for X that is not all numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ._compressed import is_sparse
from .arrays import as_array, has_masked_values
from .features import check_shape, names_and_labels
from .frames import frame_columns, known_frame, side_by_side
from .libraries import frame_library
from .locking import locked
from .numeric import Array, ColumnReader, read_arrow, read_numpy, read_pandas, read_polars

# With more columns, pandas gives a whole row sooner than its cells one by one.
FEW_COLUMNS = 16
READERS: dict[str | None, ColumnReader] = {
    "pandas": read_pandas,
    "polars": read_polars,
    "pyarrow": read_arrow,
    None: read_numpy,
}


def column_dtypes(frame: Any, library: str) -> list[Any]:
    if library == "pyarrow":
        return list(frame.schema.types)
    return list(frame.dtypes) if library == "polars" else locked(getattr, frame, "dtypes").tolist()


def dtype_of(column: Any) -> Any:
    return column.dtype if hasattr(column.__class__, "dtype") else column.type


def check_not_series(X: Any) -> None:
    if hasattr(X.__class__, "to_frame"):
        raise ValueError(
            f"X must be 2-D (n_samples, n_features), got a {type(X).__name__}; for one column pass "
            "X.to_frame(), and for one row of a frame X.iloc[[0]]"
        )


class Cells:
    """A frame or a dense array. `names` and `labels` are as from `read_features`."""

    def __init__(self, X: Any, model: object = None) -> None:
        self.names = self.labels = None
        if library := frame_library(X.__class__):
            X, library = known_frame(X, library)
            self.names, self.labels = names_and_labels(frame_columns(X, library) or [])
        elif is_sparse(X):
            raise TypeError(
                "X is sparse, so its columns cannot be factors; pass a frame or a dense array"
            )
        elif isinstance(X, list | tuple | np.ndarray) and not has_masked_values(X):
            X = np.asarray(X, None if isinstance(X, np.ndarray) else object)
        else:
            check_not_series(X)
            X = as_array(X, "X")
        self.X, self.library, self.shape = X, library, X.shape
        self._columns: list[Any] = []
        check_shape(X, model)

    def columns(self) -> list[Any]:
        self._columns = self._columns or self._split()
        return self._columns

    def _split(self) -> list[Any]:
        if self.library == "pandas":
            return [column for _, column in self.X.items()]
        if self.library is None:
            return list(self.X.T)
        return self.X.get_columns() if self.library == "polars" else self.X.columns  # type: ignore[no-any-return]

    def numbers(self, column: Any, position: int) -> Array:
        return READERS[self.library](column, "X", self.label(position))

    def numbers_beside(self, positions: Sequence[int]) -> Any:
        """All other columns, as an array or `Columns`."""
        columns, others = self.columns(), sorted({*range(self.shape[1])}.difference(positions))
        return side_by_side([self.numbers(columns[j], j) for j in others], self.shape[0])

    def label(self, position: int) -> Any:
        return position if self.labels is None else self.labels[position]

    def rows(self) -> Any:
        """As scalars, each in its column's type: for a few rows."""
        X = self.X
        if self.library == "pandas":
            return map(self._pandas_row, range(self.shape[0]))
        if self.library == "pyarrow":
            return zip(*[column.to_pylist() for column in X.columns], strict=True)
        if self.library == "polars":
            return X.rows()
        return X if X.dtype.kind in "Mm" else X.tolist()  # which would give ticks

    def _pandas_row(self, i: int) -> Any:
        if self.shape[1] > FEW_COLUMNS:
            row = locked(self.X.iloc.__getitem__, i)
            if row.dtype == object:  # any other is a cast, which may round a level
                return row.tolist()
        at = self.X.iat
        return [at[i, j] for j in range(self.shape[1])]
