"""Check an answer before it is timed."""

from itertools import zip_longest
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
    """Enough of an array, or of (loss, [dX,] dw, db), to compare it across processes."""
    if not isinstance(answer, tuple):
        return [_sample(answer)]
    *others, dw, db = map(_sample, answer)
    return [*others, np.append(dw, db)]


def agrees(actual: Digest, expected: Digest, dtype: str) -> bool:
    return all(
        ours.shape == theirs.shape
        and np.abs(ours - theirs).max() <= TOLERANCE[dtype] * np.abs(theirs).max()
        for ours, theirs in zip(actual, expected, strict=True)
    )


def expected_answer(case: Case, data: Data) -> Digest:
    """The answer in float64, from the NumPy reference or from SciPy."""
    if case.is_loss:
        return digest(_reference_answer(case, data))
    from bench.kernels.contenders import with_scipy

    return digest(with_scipy.prepare(case, data._replace(X=data.X.astype(float)), 1)())


def _reference_answer(case: Case, data: Data) -> Any:
    from bench.kernels.contenders import with_fastreg
    from fastreg.reference import vectorized

    X, y, w, b, weights = data
    widest = max(case.n_features, case.n_classes * case.n_models)
    block_size = case.n_samples if case.layout == "csr" else BLOCK_VALUES // widest
    w, totals, input_gradients = w.astype(float), [], []
    for first in range(0, case.n_samples, block_size):
        rows = slice(first, first + block_size)
        block_weights = None if weights is None else weights[rows]
        block = Data(X[rows].astype(float), y[rows], w, b, block_weights)
        sums = with_fastreg.prepare(case, block, backend=vectorized, reduction="sum")()
        sums = [sums] if case.kind == "hessp" else list(sums)
        if case.kind == "head":
            input_gradients.append(sums.pop(1))
        totals = [total + part for total, part in zip_longest(totals, sums, fillvalue=0.0)]
    if input_gradients:
        totals.insert(1, np.vstack(input_gradients))
    # PyTorch's mean over sigmoids counts every output.
    count = np.size(y) if case.kind == "head" else case.n_samples
    count = (
        1 if case.kind == "accumulate" else count if weights is None else weights.sum(dtype=float)
    )
    return totals[0] / count if case.kind == "hessp" else tuple(total / count for total in totals)


def _sample(values: Any) -> NDArray[np.float64]:
    """With the extremes, since a sparse batch's gradient is 0 almost everywhere."""
    array = np.atleast_1d(np.asarray(values))
    positions = np.linspace(0, array.size - 1, min(array.size, SAMPLE_SIZE), dtype=int)
    return np.append(array.flat[positions], [array.min(), array.max()]).astype(float)
