from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike, NDArray

from fastreg.result import LossGrad

# An array-like, a data frame or a SciPy sparse matrix.
_Matrix: TypeAlias = Any
_Pair: TypeAlias = tuple[NDArray[Any], NDArray[Any]]

def logistic_loss_grad(
    X: _Matrix,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Literal["mean", "sum"] = "mean",
    accumulate: _Pair | None = None,
    n_threads: int | None = None,
) -> LossGrad: ...
def logistic_proba(
    X: _Matrix,
    w: ArrayLike,
    b: ArrayLike | None = 0.0,
    *,
    offset: ArrayLike | None = None,
    n_threads: int | None = None,
) -> NDArray[Any]: ...
def squared_loss_grad(
    X: _Matrix,
    y: ArrayLike,
    w: ArrayLike,
    b: ArrayLike | None = 0.0,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Literal["mean", "sum"] = "mean",
    accumulate: _Pair | None = None,
    n_threads: int | None = None,
) -> LossGrad: ...
def softmax_loss_grad(
    X: _Matrix,
    y: ArrayLike,
    W: ArrayLike,
    b: ArrayLike | None = None,
    *,
    sample_weight: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    reduction: Literal["mean", "sum"] = "mean",
    accumulate: _Pair | None = None,
    n_threads: int | None = None,
) -> LossGrad: ...
def softmax_proba(
    X: _Matrix,
    W: ArrayLike,
    b: ArrayLike | None = None,
    *,
    offset: ArrayLike | None = None,
    n_threads: int | None = None,
) -> NDArray[Any]: ...
