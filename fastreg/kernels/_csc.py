"""One output's products on CSC as it lies: converting it would take several times as long.

Anything unusual gives None, and the route through CSR then serves it or names the cause.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.result import LossGrad

from ._coerce import Csr, check_compressed, compressed, is_sparse


def is_csc(X: Any) -> bool:
    return is_sparse(X) and X.format == "csc"


def csc_scores(X: Any, w: Any) -> NDArray[np.float64] | None:
    """X @ w, for a vector or a single row w."""
    if not (is_csc(X) and type(w) is np.ndarray and all(X.shape)):
        return None
    if not (w.shape in ((X.shape[1],), (1, X.shape[1])) and w.dtype == X.dtype == np.float64):
        return None
    _, rows, indptr, _ = compressed(X, X.shape[::-1])
    check_compressed(indptr, rows, X.shape[0])  # SciPy trusts them
    scores: NDArray[np.float64] = X @ w.ravel()
    return scores if np.isfinite(scores).all() and np.isfinite(w).all() else None


def with_same_scores(X: Any, w: Any) -> tuple[Any, Any]:
    """X and w as they are, or for CSC one column that holds their product, and a 1."""
    scores = csc_scores(X, w)
    return (X, w) if scores is None else (scores[:, None], np.ones((1,) * w.ndim))


def csc_loss_grad(
    X: Any, w: Any, loss_grad: Callable[[Csr, Any], LossGrad], product: Callable[[Csr, Any], Any]
) -> LossGrad | None:
    """With the identity for X and the scores for w, a loss's gradient is its residuals."""
    if (scores := csc_scores(X, w)) is None:
        return None
    places = np.arange(len(scores) + 1)
    identity = Csr(np.ones(len(scores)), places[:-1], places, (len(scores), len(scores)))
    try:
        loss, residuals, db = loss_grad(identity, scores)
        dw = product(compressed(X, X.shape[::-1]), residuals[None])
    except ValueError:
        return None
    return LossGrad(loss, dw.reshape(w.shape), db)
