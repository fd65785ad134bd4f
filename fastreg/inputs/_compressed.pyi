from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

class Csr(NamedTuple):
    values: NDArray[Any]
    columns: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]

class Csc(NamedTuple):
    values: NDArray[Any]
    rows: NDArray[Any]
    indptr: NDArray[Any]
    shape: tuple[int, int]

def is_sparse(data: object) -> bool: ...
def as_compressed(X: Any, as_values: Callable[[Any, str], NDArray[Any]]) -> Csr | Csc: ...
def check_compressed(indptr: NDArray[Any], indices: NDArray[Any], bound: int) -> None: ...
def corrupt(cause: str) -> ValueError: ...
