from typing import Any

from numpy.typing import NDArray

def number_objects(column: NDArray[Any]) -> tuple[NDArray[Any], list[Any]]: ...
