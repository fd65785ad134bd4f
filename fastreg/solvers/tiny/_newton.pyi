from collections.abc import Callable

from fastreg.data.rows import Array, Rows
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Goal

class Newton:
    def __init__(
        self,
        rows: Rows,
        loss: Loss,
        l2: float,
        fit_intercept: bool,
        centre: Array,
        coef: Array,
        intercept: Array,
    ) -> None: ...
    def run(
        self, goal: Goal, on_step: Callable[[int, float], object] | None
    ) -> tuple[int, float] | None: ...
