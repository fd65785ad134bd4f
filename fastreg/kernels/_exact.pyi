from typing import Any

from numpy.typing import NDArray

def add_squared_gradient(
    values: NDArray[Any],
    columns: NDArray[Any],
    indptr: NDArray[Any],
    y: NDArray[Any],
    weight: NDArray[Any] | None,
    offset: NDArray[Any] | None,
    coef: NDArray[Any],
    intercept: float,
    centre: NDArray[Any],
    pairs: NDArray[Any],
) -> float: ...
