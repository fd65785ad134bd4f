from fastreg.data.rows import Array

class DenseModel:
    hessian: Array
    smallest_pivot: float
    def __init__(self, hessian: Array) -> None: ...
    def update(self, step: Array, change: Array) -> None: ...
    def damp(self, amounts: Array) -> None: ...
    def minimise(
        self,
        terms: Array,
        point: Array,
        gradient: Array,
        guess: Array,
        negligible: float,
        is_final: bool,
    ) -> tuple[Array, float]: ...
