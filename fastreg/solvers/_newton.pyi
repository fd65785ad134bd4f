from collections.abc import Callable

from fastreg.data.rows import Array, Rows

class Newton:
    def __init__(
        self,
        rows: Rows,
        loss: str,
        l2: float,
        fit_intercept: bool,
        centre: Array,
        coef: Array,
        intercept: Array,
    ) -> None: ...
    def run(
        self, aim: float, tol: float, max_iter: int, on_step: Callable[[int, float], object] | None
    ) -> tuple[int, float] | None: ...
