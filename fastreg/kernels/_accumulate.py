"""Adds a gradient into the caller's arrays, all or nothing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def check_targets(
    accumulate: Any, dw: Array, db: Array, inputs: list[tuple[str, object]]
) -> tuple[Array, Array]:
    """Return the two arrays of `accumulate`, if they can take gradients like `dw` and `db`."""
    if not isinstance(accumulate, tuple | list) or len(accumulate) != 2:
        raise TypeError("accumulate must be a pair of arrays, (dw, db)")
    for name, target, gradient in zip(("dw", "db"), accumulate, (dw, db), strict=True):
        _check_target(f"accumulate's {name}", target, gradient)
        for other_name, other in inputs:
            if isinstance(other, np.ndarray) and np.shares_memory(target, other):
                raise ValueError(f"accumulate's {name} overlaps {other_name} in memory")
    if np.shares_memory(*accumulate):
        raise ValueError("accumulate's dw and db overlap each other in memory")
    return accumulate[0], accumulate[1]


def _check_target(name: str, target: object, gradient: Array) -> None:
    if not isinstance(target, np.ndarray) or hasattr(target, "mask"):
        hint = ", such as np.zeros(())" if gradient.ndim == 0 else ""
        raise TypeError(f"{name} must be a NumPy array{hint}, got {type(target).__name__}")
    if target.dtype != gradient.dtype and target.dtype != np.float64:
        raise TypeError(f"{name} has dtype {target.dtype}, but the gradient is {gradient.dtype}")
    if target.shape != gradient.shape:
        raise ValueError(f"{name} has shape {target.shape}, but must have shape {gradient.shape}")
    if not target.flags.writeable:
        raise ValueError(f"{name} is read-only")
    if not target.flags.forc and _overlaps_itself(target):
        raise ValueError(f"{name} overlaps itself in memory")


def _overlaps_itself(array: Array) -> bool:
    reach = array.itemsize
    for step, length in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if length > 1 and step < reach:
            return True
        reach += step * (length - 1)
    return False
