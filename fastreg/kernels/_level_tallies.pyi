from typing import Any

from numpy.typing import NDArray

from ..inputs.factored import Factored

def count_levels(
    X: Factored, classes: NDArray[Any] | None = None, n_classes: int = 1
) -> NDArray[Any]: ...
def one_hot(X: Factored) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
def heavy_gram(
    X: Factored,
    curvatures: NDArray[Any],
    shifts: NDArray[Any],
    places: NDArray[Any],
    width: int,
    n_threads: int | None,
) -> NDArray[Any]: ...
