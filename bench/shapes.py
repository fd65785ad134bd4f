"""The formats of X, and sizes moved away from those used in tuning."""

import math
import random
from typing import Literal

Order = Literal["C", "F"]

DENSE_FORMATS: list[tuple[str, Order]] = [
    ("float32", "C"),
    ("float32", "F"),
    ("float64", "C"),
    ("float64", "F"),
]
LAYOUT_NAMES = {"C": "row-major", "F": "column-major", "csr": "CSR"}
JITTER = 1.2


def nearby(size: float, rng: random.Random) -> int:
    return round(size * math.pow(JITTER, rng.uniform(-1, 1)))
