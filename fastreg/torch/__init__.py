"""A network's last linear layer and its loss in one call, for PyTorch on the CPU."""

try:
    import torch as _torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        "fastreg.torch needs PyTorch: pip install torch", name="torch"
    ) from None

from ._losses import linear_binary_cross_entropy, linear_cross_entropy

__all__ = ["linear_binary_cross_entropy", "linear_cross_entropy"]
