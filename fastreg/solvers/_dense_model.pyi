from fastreg.data.rows import Array

class DenseModel:
    hessian: Array
    smallest_pivot: float
    multiply_adds: float
    def __init__(self, hessian: Array) -> None: ...
    def update(self, step: Array, change: Array) -> None: ...
    def minimise(
        self, terms: Array, point: Array, gradient: Array, guess: Array, negligible: float
    ) -> tuple[Array, float]: ...
