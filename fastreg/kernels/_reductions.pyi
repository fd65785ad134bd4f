from typing import Any

from numpy.typing import NDArray

SAMPLED_RUN_ROWS: int

def sum_over_rows(
    summand_name: str,
    loss: str,
    X: Any,
    y: Any,
    weight: Any,
    offset: Any,
    coef: NDArray[Any],
    intercept: NDArray[Any],
    centre: NDArray[Any] | None,
    subsampling: int,
    n_threads: int | None,
    kept_scratch: list[Any] | None = None,
    per_row: NDArray[Any] | None = None,
) -> tuple[float, float, NDArray[Any], NDArray[Any]]: ...
def sum_for_models(
    summand_name: str,
    loss: str,
    X: Any,
    labels: list[Any],
    weights: list[Any],
    offset: Any,
    coef: NDArray[Any],
    intercept: NDArray[Any],
    centre: NDArray[Any] | None,
    subsampling: int,
    n_threads: int | None,
    kept_scratch: list[Any] | None = None,
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]] | None: ...
def predict(
    X: Any,
    coef: Any,
    intercept: Any,
    kind: str,
    offset: Any = None,
    n_threads: int | None = None,
    may_round: bool = False,
) -> NDArray[Any]: ...
