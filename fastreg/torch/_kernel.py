"""Hands tensors to the kernel without a copy."""

from typing import Any, NoReturn, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fastreg.kernels._head import InvalidTarget, linear_loss, view
from fastreg.kernels._runtime import ROW_SUM_TOLERANCE

from . import _threads

# sigmoid, reduction, ignore_index and label_smoothing
Settings: TypeAlias = tuple[bool, str, int, float]
# Whether the gradients of input, linear_weight and linear_bias are wanted.
Wanted: TypeAlias = tuple[bool, bool, bool]

NO_GRADIENTS = (False, False, False)

_NAMES = ("input", "linear_weight", "linear_bias", "target", "weight", "pos_weight", "the gradient")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_DTYPES: dict[torch.dtype, np.dtype[Any]] = {
    getattr(torch, name): np.dtype(name)
    for name in (
        "float16",
        "float32",
        "float64",
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
    )
} | {torch.bfloat16: np.dtype(np.uint16)}


def _as_array(tensor: Tensor, name: str) -> NDArray[Any]:
    """Not by `Tensor.numpy`, which lacks bfloat16 and forbids resizing the tensor ever after."""
    if not tensor.is_cpu:
        raise TypeError(
            f"{name} is on the device {tensor.device}, but fastreg.torch runs only on the CPU; "
            "use torch.nn.functional there"
        )
    if tensor.layout is not torch.strided:
        raise TypeError(f"{name} must be a dense tensor, got the layout {tensor.layout}")
    kind = type(tensor)
    if kind not in _PLAIN_TYPES and kind.__torch_dispatch__ is not Tensor.__torch_dispatch__:
        raise TypeError(f"{name} must be a plain tensor, got a {kind.__name__}")
    dtype = _DTYPES.get(tensor.dtype)
    if dtype is None or tensor.is_neg():
        if tensor.is_complex():
            raise TypeError(f"{name} must be real, got {tensor.dtype}")
        return _as_array(tensor.double() if dtype is None else tensor.resolve_neg(), name)
    return view(tensor.data_ptr(), tuple(tensor.shape), tensor.stride(), dtype, tensor)


def _refuse_target(target: Tensor, n_classes: int, settings: Settings) -> NoReturn:
    sigmoid, _, ignore_index, _ = settings
    if target.dim() == 1:
        label = target[((target < 0) | (target >= n_classes)) & (target != ignore_index)][0]
        raise IndexError(
            f"target {int(label)} is out of bounds for {n_classes} classes, "
            f"and ignore_index is {ignore_index}"
        ) from None
    low, high = map(float, target.detach().double().aminmax())
    value = low if low < -ROW_SUM_TOLERANCE / 2 else high
    raise ValueError(
        f"target must hold probabilities{' between 0 and 1' * sigmoid}, but one is {value:g}"
    ) from None


def evaluate(tensors: tuple[Any, ...], settings: Settings, wanted: Wanted) -> list[Any]:
    """The loss and the three gradients, in float32 or float64; None for one that is not wanted.

    `tensors` are those of `_NAMES`, as matrices and vectors. The last is that of unreduced losses.
    """
    arrays = [
        tensor if tensor is None else _as_array(tensor, name)
        for tensor, name in zip(tensors, _NAMES)  # noqa: B905 (a keyword would slow small calls)
    ]
    arguments: Any = *arrays, *settings, *wanted, torch.get_num_threads(), _threads.parallel
    try:
        results = linear_loss(*arguments)
    except InvalidTarget:
        _refuse_target(tensors[3], len(tensors[1]), settings)
    return [array if array is None else torch.from_numpy(array) for array in results]


def as_matrix(upstream: Tensor) -> Tensor:
    """The derivatives by unreduced losses, with a row for each sample."""
    return upstream[:, None] if upstream.dim() == 1 else upstream
