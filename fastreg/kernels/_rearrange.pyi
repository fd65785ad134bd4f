from typing import Any

from numpy.typing import NDArray

def pick_columns(
    values: NDArray[Any], columns: NDArray[Any], indptr: NDArray[Any], places: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def transposed(
    values: NDArray[Any], columns: NDArray[Any], indptr: NDArray[Any], n_columns: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None: ...
