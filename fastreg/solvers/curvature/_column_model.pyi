from fastreg.data.rows import Array

class ColumnModel:
    left: float
    rate: float
    def __init__(
        self,
        values: Array,
        rows: Array,
        starts: Array,
        n_samples: int,
        centre: Array,
        has_intercept: bool,
    ) -> None: ...
    def reweigh(self, curvatures: Array, firsts: Array, total: float) -> None: ...
    def minimise(
        self,
        terms: Array,
        point: Array,
        gradient: Array,
        negligible: float,
        value: float,
        forcing_term: float,
    ) -> tuple[Array, float]: ...
