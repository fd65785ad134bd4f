from fastreg.data.rows import Array
from fastreg.problem.losses import Loss
from fastreg.problem.settings import Goal

from ._pool import Pool

class ProximalNewton:
    def __init__(
        self,
        pool: Pool,
        loss: Loss,
        y: Array,
        weight: Array | None,
        offset: Array | None,
        goal: Goal,
    ) -> None: ...
    def move_to(self, theta: Array) -> None: ...
    def run(self, strengths: Array, n_iter: int) -> list[Array]: ...
