from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Array: TypeAlias = NDArray[Any]

class InvalidTarget(ValueError): ...

def view(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: np.dtype[Any], owner: Any
) -> _Array: ...
def linear_loss(
    X: _Array,
    coef: _Array,
    bias: _Array | None,
    target: _Array,
    weight: _Array | None,
    pos_weight: _Array | None,
    upstream: _Array | None,
    sigmoid: bool,
    reduction: str,
    ignore_index: int,
    smoothing: float,
    wants_X: bool,
    wants_coef: bool,
    wants_bias: bool,
    n_threads: int,
    parallel: int,
) -> tuple[_Array | None, _Array | None, _Array | None, _Array | None]: ...
