from typing import Any

from numpy.typing import NDArray

def dense_extremes(X: NDArray[Any]) -> NDArray[Any]: ...
def sparse_extremes(
    values: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]
) -> NDArray[Any]: ...
