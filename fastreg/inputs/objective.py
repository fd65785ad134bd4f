"""Reads the arguments that only `Objective` has: its settings, and flat vectors of parameters."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import as_array
from .diagnose import check_finite
from .numeric import Array

LOSSES = ("logistic", "softmax", "squared")
# Class indices are compared as float32, which counts exactly up to here.
MAX_CLASSES = 2**24


def check_settings(loss: Any, l2: Any, fit_intercept: Any, n_classes: Any) -> None:
    if not isinstance(loss, str) or loss not in LOSSES:
        raise ValueError(f'loss must be "logistic", "softmax" or "squared", got {loss!r}')
    if isinstance(l2, bool) or not isinstance(l2, Real) or not 0 <= float(l2) < math.inf:
        raise ValueError(f"l2 must be a finite number of at least 0, got {l2!r}")
    if not isinstance(fit_intercept, bool | np.bool_):
        raise TypeError(f"fit_intercept must be True or False, got {fit_intercept!r}")
    if n_classes is None:
        return
    if loss != "softmax":
        raise ValueError(f'n_classes is only for loss="softmax", not for {loss!r}')
    is_count = isinstance(n_classes, Integral) and not isinstance(n_classes, bool)
    if not (is_count and 1 <= n_classes <= MAX_CLASSES):
        raise ValueError(f"n_classes must be an integer from 1 to {MAX_CLASSES}, got {n_classes!r}")


def output_axis(loss: str, y: Array, n_samples: int, n_classes: int | None) -> tuple[int, ...]:
    """The shape of the intercept: () for one output that is no class, else (n_outputs,)."""
    if n_classes is not None:
        return (int(n_classes),)
    if y.ndim == 2 and y.shape[0] == n_samples and y.shape[1] > 1:
        return y.shape[1:]
    if loss != "softmax":
        return ()
    check_finite(np.atleast_1d(y), "y")
    if (highest := int(y.max(initial=0))) >= MAX_CLASSES:
        raise ValueError(f"y holds the class index {highest}; they must be below {MAX_CLASSES}")
    return (highest + 1,)


def read_parameters(given: Any, name: str, size: int) -> Array:
    """A vector or a stack of them. A column serves as a vector."""
    array = as_array(given, name)
    if array.ndim in (1, 2) and array.shape[-1] == size:
        return array
    if array.shape == (size, 1):
        return array[:, 0]
    hint = f"; did you mean {name}.T" * (array.ndim == 2 and len(array) == size)
    raise ValueError(f"{name} has shape {array.shape}, but must be ({size},) or (m, {size}){hint}")


def check_pairing(models: Array, vectors: Array) -> None:
    if models.ndim == 2 and vectors.shape != models.shape:
        raise ValueError(
            f"theta stacks {len(models)} models, so v must have its shape {models.shape}, "
            f"got {vectors.shape}"
        )


def unpacked(theta: Array, coef_shape: tuple[int, ...], has_intercept: bool) -> tuple[Array, Any]:
    """w and b. `theta` has a line for each output: its coefficients, and then any intercept."""
    *outputs, n_features = coef_shape
    lines = theta.reshape(*theta.shape[:-1], *outputs, n_features + has_intercept)
    intercept = lines[..., -1] if has_intercept else np.zeros(lines.shape[:-1], lines.dtype)
    return lines[..., :n_features], intercept[()]
