"""What a case is, and its data: the same in every process, and cheap to make at any size."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import ml_dtypes  # noqa: F401  (it teaches NumPy the name "bfloat16")
import numpy as np
from numpy.typing import DTypeLike, NDArray

from bench.shapes import LAYOUT_NAMES

CACHE_LINE = 64
MALLOC_START = 16  # Where in a cache line a large NumPy array ordinarily starts.
PERIOD = 100_003  # Random values repeat after this many: a prime, so that rows do not.
LOSSES = ("logistic", "softmax", "squared")
# What is asked of a model, and how many products with X that takes.
KINDS = {"proba": 1, "loss_grad": 2, "accumulate": 2, "models": 2, "hessp": 3, "head": 3}
PIXEL_SCALE = 64  # of uint8 values


@dataclass(frozen=True)
class Case:
    """One public call. `function` is an activation, applied to X row by row, or a model and a kind,
    as in "softmax_hessp". A sigmoid head has `n_classes` outputs."""

    function: str
    dtype: str
    layout: str
    n_samples: int
    n_features: int
    n_classes: int = 1
    row_nonzeros: int = 0
    weighted: bool = False
    soft_labels: bool = False
    saturated: bool = False
    start: int = MALLOC_START
    n_models: int = 1

    @property
    def kind(self) -> str:
        return next((kind for kind in KINDS if self.function.endswith(f"_{kind}")), "activation")

    @property
    def model(self) -> str:
        return self.function.removesuffix(f"_{self.kind}")

    @property
    def real(self) -> str:
        """The dtype of the parameters and the arithmetic."""
        return "float64" if self.dtype == "float64" else "float32"

    @property
    def is_loss(self) -> bool:
        return self.kind not in ("activation", "proba")

    @property
    def is_activation(self) -> bool:
        return self.kind == "activation"

    @property
    def n_values(self) -> int:
        return self.n_samples * (self.row_nonzeros or self.n_features)

    @property
    def n_bytes(self) -> int:
        index_bytes = 4 if self.layout == "csr" else 0
        return self.n_values * (np.dtype(self.dtype).itemsize + index_bytes)

    @property
    def flops(self) -> int:
        """Those of the forward and backward products; exp and log are not counted."""
        n_products = 2 if self.function == "squared_hessp" else KINDS.get(self.kind, 0)
        return 2 * n_products * self.n_values * self.n_classes * self.n_models

    @property
    def name(self) -> str:
        parts = [
            self.function.removesuffix("_loss_grad"),
            self.dtype,
            LAYOUT_NAMES[self.layout],
            f"{self.n_samples}x{self.n_features}",
            self.n_classes > 1 and f"{self.n_classes} classes",
            self.n_models > 1 and f"{self.n_models} models",
            self.row_nonzeros and f"{self.row_nonzeros} per row",
            self.weighted and "weighted",
        ]
        return " ".join(part for part in parts if part)


class Data(NamedTuple):
    X: Any
    y: Any = None
    w: Any = None
    b: Any = None
    sample_weight: Any = None


def make_data(case: Case) -> Data:
    n_samples, dtype = case.n_samples, np.dtype(case.real)
    if case.layout == "csr":
        X = _sparse_matrix(case)
    else:
        pattern = (PIXEL_SCALE * _normal(0)) % 256 if case.dtype == "uint8" else _normal(0)
        values = _repeat(pattern, case.n_values, case.dtype, case.start)
        X = values.reshape((n_samples, case.n_features), order="F" if case.layout == "F" else "C")
    if case.is_activation:
        return Data(X)

    # Saturated scores straddle the point where exp leaves the normal numbers.
    score_size = -math.log(np.finfo(dtype).smallest_normal) if case.saturated else 1.0
    n_outputs = case.n_classes * case.n_models
    w = _repeat(_normal(1), n_outputs * case.n_features, dtype)
    w *= score_size / math.sqrt(case.row_nonzeros or case.n_features)
    w /= 2 * PIXEL_SCALE if case.dtype == "uint8" else 1
    b: Any = 0.25
    if case.model == "softmax" or n_outputs > 1:
        w, b = w.reshape(n_outputs, -1), _repeat(_normal(2), n_outputs, dtype)
    if not case.is_loss:
        return Data(X, None, w, b)
    weights = _repeat(0.5 + _uniform(3), n_samples, dtype) if case.weighted else None
    return Data(X, _labels(case), w, b, weights)


def flat(w: NDArray[Any], b: Any) -> NDArray[Any]:
    """Each output's coefficients, followed by its intercept."""
    return np.concatenate([w, np.asarray(b, w.dtype)[..., None]], axis=-1)


def direction(case: Case) -> NDArray[Any]:
    """What the Hessian multiplies: a row for each output, laid out as by `flat`."""
    size = case.n_features + 1
    return _repeat(_normal(6), case.n_classes * size, case.real).reshape(-1, size)


def _labels(case: Case) -> NDArray[Any]:
    n_samples, uniform = case.n_samples, _uniform(4)
    if case.model != "softmax":
        is_binary = case.model == "logistic" and not case.soft_labels
        y = _repeat(
            uniform.round() if is_binary else uniform, n_samples * case.n_classes, case.real
        )
        return y.reshape(n_samples, -1) if case.n_classes > 1 else y
    if not case.soft_labels:
        return _repeat(np.floor(uniform * case.n_classes), n_samples, np.int64)
    rows = _repeat(uniform, n_samples * case.n_classes, case.real).reshape(n_samples, -1)
    rows /= rows.sum(axis=1, keepdims=True)
    return rows


def _sparse_matrix(case: Case) -> Any:
    """Like text: rows of uneven length, and a few columns far more frequent than the rest."""
    from scipy.sparse import csr_array

    rng = np.random.default_rng(5)
    # A row has at most one entry in each band of columns, which keeps its indices sorted.
    n_bands = 2 * case.row_nonzeros
    widening = (case.n_features - n_bands) * np.linspace(0, 1, n_bands + 1) ** 3
    edges = np.arange(n_bands + 1) + widening.astype(int)
    present = rng.random((case.n_samples, n_bands), np.float32) < rng.random((case.n_samples, 1))
    bands = np.flatnonzero(present) % n_bands
    indices = edges[bands] + rng.random(bands.size) * np.diff(edges)[bands]
    indptr = np.append(0, present.sum(axis=1).cumsum())
    values = _repeat(_normal(0), bands.size, case.dtype)
    return csr_array(
        (values, indices.astype(np.int32), indptr.astype(np.int32)),
        shape=(case.n_samples, case.n_features),
    )


@cache
def _normal(seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(seed).standard_normal(PERIOD)


@cache
def _uniform(seed: int) -> NDArray[np.float64]:
    return np.random.default_rng(seed).random(PERIOD)


def _repeat(
    pattern: NDArray[Any], size: int, dtype: DTypeLike, start: int = MALLOC_START
) -> NDArray[Any]:
    """`pattern` over and over, in ordinary NumPy memory, from `start` bytes into a cache line."""
    pattern = pattern[:size].astype(dtype)
    n_bytes = size * pattern.itemsize
    memory = np.empty(n_bytes + CACHE_LINE, np.uint8)
    values = memory[(start - memory.ctypes.data) % CACHE_LINE :][:n_bytes].view(dtype)
    whole = size - size % pattern.size
    values[:whole].reshape(-1, pattern.size)[:] = pattern
    values[whole:] = pattern[: size - whole]
    return values
