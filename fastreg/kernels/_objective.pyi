from typing import Any

from numpy.typing import ArrayLike, NDArray

class Passes:
    size: int
    def __init__(
        self,
        X: Any,
        y: NDArray[Any],
        weight: NDArray[Any] | None,
        offset: NDArray[Any] | None,
        loss: str,
        output_axis: tuple[int, ...],
        l2: float,
        fit_intercept: bool,
        reduction: str,
        n_threads: int | None,
        features: list[Any] | None = None,
    ) -> None: ...
    def read(self, given: ArrayLike, name: str) -> NDArray[Any]: ...
    def value_and_gradient(self, theta: ArrayLike) -> tuple[Any, NDArray[Any]]: ...
    def hessian_product(self, theta: ArrayLike, v: ArrayLike) -> NDArray[Any]: ...
    def residuals(self, theta: ArrayLike) -> NDArray[Any]: ...
    def hessian(self, theta: ArrayLike) -> NDArray[Any]: ...
