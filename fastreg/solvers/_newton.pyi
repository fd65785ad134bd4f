from collections.abc import Callable

from fastreg.data.rows import Array, Rows

from .settings import Goal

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
        self, goal: Goal, on_step: Callable[[int, float], object] | None
    ) -> tuple[int, float] | None: ...
