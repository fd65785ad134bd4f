"""A multi-label model's predictions, in which each output is a tag of its own."""

from typing import Any

import numpy as np
from scipy import sparse

from fastreg.inputs.numeric import Array
from fastreg.inputs.slabs import slices
from fastreg.kernels._activations import log_sigmoid, sigmoid
from fastreg.kernels._reductions import predict

# To predict tags, this many scores are held at a time, or those of this many tags if that is more.
HELD_SCORES, FEWEST_TAGS = 1 << 22, 32

IndicatorFormat = tuple[str, str | None]  # a dtype, and SciPy's class if the result is sparse


def predict_tags(
    indicator: IndicatorFormat,
    X: Any,
    coef: Array,
    intercept: Array,
    kind: str,
    offset: Array | None,
    n_threads: int | None,
    may_round: bool = False,
) -> Any:
    """As `predict`, but each kind has the shape (n_samples, n_tags)."""
    if kind != "class":
        scores = predict(X, coef, intercept, "scores", offset, n_threads, may_round)
        activation = log_sigmoid if kind == "log_proba" else sigmoid
        return scores if kind == "scores" else activation(scores, scores, n_threads=n_threads)
    (dtype, container), n_samples = indicator, X.shape[0]
    size = max(HELD_SCORES // max(n_samples, 1), FEWEST_TAGS)
    groups: list[Any] = []
    for tags in slices(len(coef), size):
        own = None if offset is None else offset[:, tags]
        scores = predict(X, coef[tags], intercept[tags], "scores", own, n_threads, may_round)
        is_set = scores.reshape(n_samples, -1) > 0
        groups.append(getattr(sparse, container)(is_set) if container else is_set)
    if container:
        return sparse.hstack(groups, "csr").astype(dtype)
    return np.hstack(groups, dtype=dtype)
