"""Fused CPU kernels for logistic, softmax and linear regression."""

__version__ = "0.1.0"

import importlib
from typing import TYPE_CHECKING, Any

from .descent import gradient_descent
from .kernels._activations import log_sigmoid, log_softmax, sigmoid, softmax
from .kernels._info import info
from .kernels._losses import (
    logistic_loss_grad,
    logistic_proba,
    softmax_loss_grad,
    softmax_proba,
    squared_loss_grad,
)
from .result import LossGrad

if TYPE_CHECKING:
    from . import reference

__all__ = [
    "LossGrad",
    "gradient_descent",
    "info",
    "log_sigmoid",
    "log_softmax",
    "logistic_loss_grad",
    "logistic_proba",
    "reference",
    "sigmoid",
    "softmax",
    "softmax_loss_grad",
    "softmax_proba",
    "squared_loss_grad",
]


def __getattr__(name: str) -> Any:
    if name == "reference":
        return importlib.import_module(".reference", __name__)
    raise AttributeError(f"module 'fastreg' has no attribute {name!r}")
