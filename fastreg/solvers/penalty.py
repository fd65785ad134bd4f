"""The penalty as the solvers use it: strengths for each column, in the unit of the weights."""

from typing import NamedTuple

import numpy as np

from fastreg.data.columns import deviations
from fastreg.data.rows import Array, Rows

from .settings import Penalty

Strength = float | Array  # a float where all columns have the same


def is_absent(strength: Strength) -> bool:
    return isinstance(strength, float) and strength == 0


def is_on_all(strength: Strength) -> bool:
    return strength > 0 if isinstance(strength, float) else bool(strength.all())


class Terms(NamedTuple):
    """sum(l1 * |coef| + l2 / 2 * coef^2), for coef within the bounds."""

    l1: Strength
    l2: Strength
    lower: Array | None = None
    upper: Array | None = None

    @property
    def is_smooth(self) -> bool:
        return is_absent(self.l1) and self.lower is None and self.upper is None

    def bounds(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        lower = -np.inf if self.lower is None else self.lower
        upper = np.inf if self.upper is None else self.upper
        return np.broadcast_to(lower, shape), np.broadcast_to(upper, shape)

    def clip(self, coef: Array) -> Array:
        is_free = self.lower is None and self.upper is None
        return coef if is_free else np.clip(coef, self.lower, self.upper)

    def value(self, coef: Array) -> float:
        return float((np.abs(coef) * (self.l1 + self.l2 / 2 * np.abs(coef))).sum())

    def times(self, strength: float) -> "Terms":
        l1, l2 = (self.l1 * strength, self.l2 * strength) if strength else (0.0, 0.0)
        return Terms(l1, l2, self.lower, self.upper)


def unit_terms(rows: Rows, penalty: Penalty) -> Terms:
    """For a strength of 1."""
    l1: Strength = float(penalty.l1_ratio) / rows.weight_unit
    l2: Strength = (1 - float(penalty.l1_ratio)) / rows.weight_unit
    if penalty.factors is not None or penalty.standardize:
        factors = 1.0 if penalty.factors is None else penalty.factors
        scales = deviations(rows) if penalty.standardize else np.ones(rows.n_features)
        l1, l2 = _as_strength(l1 * factors * scales), _as_strength(l2 * factors * scales**2)
    return Terms(l1, l2, _if_binding(penalty.lower), _if_binding(penalty.upper))


def _as_strength(values: Array) -> Strength:
    return float(values[0]) if (values == values[0]).all() else values


def _if_binding(bounds: Array | None) -> Array | None:
    return bounds if bounds is not None and np.isfinite(bounds).any() else None
