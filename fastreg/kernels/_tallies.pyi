from typing import Any

from numpy.typing import NDArray

def gram_columns(
    values: NDArray[Any],
    columns: NDArray[Any],
    indptr: NDArray[Any],
    curvatures: NDArray[Any],
    shifts: NDArray[Any],
    places: NDArray[Any],
    n_heavy: int,
    n_light: int,
) -> NDArray[Any]: ...
def signs_by_class(
    values: NDArray[Any],
    columns: NDArray[Any],
    indptr: NDArray[Any],
    classes: NDArray[Any],
    n_classes: int,
    n_columns: int,
) -> NDArray[Any]: ...
