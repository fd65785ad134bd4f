"""What a solver is asked for, and what it gives back."""

from collections.abc import Callable
from typing import NamedTuple

from fastreg.data.rows import Array, Rows

# Up to this many multiply-adds a pass and this many parameters, polishing to rounding level is
# cheap. So it is with more parameters, if X has a value for each in every row.
SMALL_PRODUCTS, SMALL_PARAMETERS = 200_000, 1000
POLISHED_GAP = 1e-15
# The default `tol`. float32's own rounding would hide a smaller gap.
FLOAT64_TOL, FLOAT32_TOL = 1e-8, 1e-6
# Where the optimum may be 0, the gap is relative to at least this share of the first loss.
VALUE_FLOOR = 1e-8

Model = tuple[Array, Array]  # coef, with a row for each output, and the intercepts
Strength = float | Array  # of a penalty: for all targets, or for each


class Regularisation(NamedTuple):
    """strength * sum_j factors_j * (l1_ratio * |c_j| + (1 - l1_ratio) / 2 * c_j^2), where c is
    coef, times its column's standard deviation with `standardize`. coef stays within the bounds."""

    strength: float
    l1_ratio: float = 0.0
    factors: Array | None = None
    standardize: bool = False
    lower: Array | None = None
    upper: Array | None = None
    is_level: Array | None = None  # the indicators of factors, which `standardize` leaves unscaled

    @property
    def is_none(self) -> bool:
        return not self.strength and self.lower is None and self.upper is None

    @property
    def is_plain_l2(self) -> bool:
        is_shaped = self.l1_ratio or self.standardize or self.factors is not None
        return self.strength > 0 and not is_shaped and self.lower is None and self.upper is None


class Settings(NamedTuple):
    """The objective is sum(weight * loss) + penalty."""

    penalty: Regularisation
    fit_intercept: bool = True
    tol: float | None = None
    max_iter: int = 10_000
    on_step: Callable[[int, float], object] | None = None
    n_trials: float = 0.0  # if the rows may be groups, the observations that they stand for


class Fit(NamedTuple):
    coef: Array
    intercept: Array
    n_iter: int
    gap: float
    converged: bool
    separating_columns: tuple[int, ...] | None = None
    rank: int | None = None
    singular: Array | None = None


class Goal(NamedTuple):
    """Relative gaps: the solver steps on until it expects to be within `aim`, and has converged
    once it has proved `tol`. They are relative to at least `floor`, as the optimum may be 0."""

    aim: float
    tol: float
    max_iter: int
    floor: float = 1e-300


def score_cells(model: Model) -> int:
    """What work on a row's scores takes, for `Rows.reduce`."""
    return len(model[0]) + 1


def goal_for(rows: Rows, n_outputs: int, settings: Settings) -> Goal:
    if settings.tol is not None:
        tol = max(settings.tol, POLISHED_GAP)
        return Goal(tol, tol, settings.max_iter)
    tol = FLOAT32_TOL if rows.is_float32 else FLOAT64_TOL
    is_narrow = rows.n_features * n_outputs <= SMALL_PARAMETERS or rows.density >= 1
    if is_narrow and rows.n_values * n_outputs <= SMALL_PRODUCTS:
        return Goal(POLISHED_GAP, tol, settings.max_iter)
    # A gap of g in the summed loss is sqrt(2 g) standard errors, so tall data needs a smaller one.
    n = max(rows.n_samples, settings.n_trials)
    return Goal(min(tol, max(1e4 / n / n, 1e-3 / n, POLISHED_GAP)), tol, settings.max_iter)
