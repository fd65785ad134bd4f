from fastreg.data.rows import Array

def penalty_value(terms: Array, point: Array) -> float: ...
def linear_rise(terms: Array, start: Array, end: Array, gradient: Array) -> float: ...
def violations(terms: Array, point: Array, gradient: Array) -> Array: ...
def shrink(
    terms: Array,
    point: Array,
    gradient: Array,
    roots: Array,
    unit: float,
    scale: float,
    correction: Array,
    out: Array,
) -> tuple[Array, float]: ...
