"""Check an answer before it is timed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.kernels.problems import Case, Data

# Catches a wrong formula, yet admits a peer that adds up millions of terms in float32.
TOLERANCE = {"float32": 1e-3, "float64": 1e-9}
SAMPLE_SIZE = 10_007
BLOCK_VALUES = 1 << 21

Digest = list[NDArray[np.float64]]


def digest(answer: Any) -> Digest:
    """Enough of an array, or of (loss, dw, db), to compare it across processes."""
    if not isinstance(answer, tuple):
        return [_sample(answer)]
    loss, dw, db = answer
    return [_sample(loss), np.append(_sample(dw), _sample(db))]


def agrees(actual: Digest, expected: Digest, dtype: str) -> bool:
    return all(
        ours.shape == theirs.shape
        and np.abs(ours - theirs).max() <= TOLERANCE[dtype] * np.abs(theirs).max()
        for ours, theirs in zip(actual, expected, strict=True)
    )


def expected_answer(case: Case, data: Data) -> Digest:
    """The answer in float64, from the NumPy reference or from SciPy."""
    if case.is_loss:
        return digest(_reference_loss_grad(case, data))
    from bench.kernels.contenders import with_scipy

    return digest(with_scipy.prepare(case, data._replace(X=data.X.astype(float)), 1)())


def _reference_loss_grad(case: Case, data: Data) -> tuple[Any, ...]:
    from fastreg.reference import vectorized

    X, y, w, b, weights = data
    w = w.astype(float)
    block_size = case.n_samples if case.layout == "csr" else BLOCK_VALUES // case.n_features
    totals = [0.0, 0.0, 0.0]
    for first in range(0, case.n_samples, block_size):
        rows = slice(first, first + block_size)
        block_weights = None if weights is None else weights[rows]
        sums = getattr(vectorized, case.function)(
            X[rows].astype(float), y[rows], w, b, sample_weight=block_weights, reduction="sum"
        )
        totals = [total + part for total, part in zip(totals, sums, strict=True)]
    total_weight = case.n_samples if weights is None else weights.sum(dtype=float)
    return tuple(total / total_weight for total in totals)


def _sample(values: Any) -> NDArray[np.float64]:
    array = np.asarray(values)
    positions = np.linspace(0, array.size - 1, min(array.size, SAMPLE_SIZE), dtype=int)
    return np.atleast_1d(array).flat[positions].astype(float)
