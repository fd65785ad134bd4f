"""Firth's penalised likelihood-ratio tests and profile intervals, from constrained fits."""

import numpy as np

from ..data.blas import one_blas_thread
from ..data.rows import Array, Rows
from ..inputs.isolation import ignoring_float_errors
from ..problem.layout import split, uncentred_basis
from ..solvers.firth.fit import Constraints, Minimum, lowest, may_have_other_minima, minimise
from ..solvers.firth.loss import PenalisedLoss, Point
from ..solvers.firth.search import count_starts
from ..solvers.whitened import is_cheap
from .information import slope_directions
from .optimum import MAX_FIRTH_STEPS, firth_optimum
from .progress import stages

# In standard errors: the last step of a search is this short, and errs by about its square.
CHEAP_STEP, TOLERATED_STEP = 1e-7, 3e-3
NARROWEST_BRACKET = 1e-10  # the root jumps there, from one local maximum to another
MAX_TRIALS = 100
# Roughly the Gram matrices for a parameter's profile, and for solving a fit from its multiples.
GRAMS_PER_PARAMETER, SCALED_GRAMS = 30, 1000
# All profiles take a few seconds at most within this many rows x parameters³ and this many
# parameters, or the last if each fit searches for other minima.
QUICK_PRODUCTS, QUICK_SIZE, QUICK_SEARCHED_SIZE = 3e9, 64, 21


def profile_cost(n_samples: int, size: int, is_searched: bool) -> float:
    """Of all tests and one level's intervals, where 1 takes a few seconds at most."""
    largest = QUICK_SEARCHED_SIZE if is_searched else QUICK_SIZE
    return max(n_samples * size**3 / QUICK_PRODUCTS, (size / largest) ** 2)


@ignoring_float_errors
def profile_at(rows: Rows, fit_intercept: bool, coef: Array, is_wanted: Array) -> "Profile":
    """From a summary's `coef`."""
    model = split(np.roll(coef, -fit_intercept)[None], rows.n_features)
    with one_blas_thread():
        return Profile(*firth_optimum(PenalisedLoss(rows, fit_intercept), model)[1:], is_wanted)


class Profile:
    """Parameters are uncentred, with the intercept first. No method changes it or its objective."""

    def __init__(self, objective: PenalisedLoss, optimum: Point, is_wanted: Array) -> None:
        self.objective, self.optimum, self.wanted = objective, optimum, np.flatnonzero(is_wanted)
        self.rows = objective.data.samples
        parameters = uncentred_basis(objective.whitened.basis, objective.data.centre)
        self.parameters = np.roll(parameters, objective.data.fit_intercept, axis=0)
        is_small = is_cheap(self.rows, GRAMS_PER_PARAMETER * len(self.parameters))
        self.last_step = CHEAP_STEP if is_small else TOLERATED_STEP
        self.anchor = None if is_small else optimum
        self.is_searched = count_starts(self.rows.n_samples, len(self.parameters)) > 0

    @property
    def cost(self) -> float:
        is_searched = self.is_searched and may_have_other_minima(self.optimum)
        return profile_cost(self.rows.n_samples, len(self.parameters), is_searched)

    def null_statistic(self, constant: Array | None) -> float:
        """Twice the penalised log-likelihood that is lost without the slopes."""
        slopes = slope_directions(self.objective.whitened.coordinates, 1, constant)
        return self._root_at_zero(slopes) ** 2 if len(slopes) else 0.0

    @ignoring_float_errors
    def signed_roots(self, verbose: int = 0) -> Array:
        """Of each parameter's likelihood ratio against 0, which compare to a standard normal."""
        roots = np.full(len(self.parameters), np.nan)
        with stages("Firth's tests", verbose, len(self.wanted)) as on_stage, one_blas_thread():
            for j in self.wanted:
                on_stage("profiles")
                row = self.parameters[j]
                roots[j] = np.copysign(self._root_at_zero(row[None]), row @ self.optimum.theta)
        return roots

    @ignoring_float_errors
    def intervals(self, quantile: float, verbose: int = 0) -> Array:
        ends = np.full((len(self.parameters), 2), np.nan)
        with stages("Firth's intervals", verbose, len(self.wanted)) as on_stage, one_blas_thread():
            for j in self.wanted:
                on_stage("profiles")
                row = self.parameters[j]
                ends[j] = -self._end(-row, quantile), self._end(row, quantile)
        return ends

    def _root(self, value: float) -> float:
        return float(np.sqrt(2 * max(value - self.optimum.value, 0)))

    def _is_done(self, minimum: Minimum) -> bool:
        last_step = self.last_step * max(1, self._root(minimum.value))
        return 2 * minimum.decrement < last_step**2 or minimum.n_iter >= MAX_FIRTH_STEPS

    def _fit(self, start: Point, constraints: Constraints) -> Minimum:
        minimum = minimise(self.objective, start, self._is_done, constraints, self.anchor)
        return self._checked(minimum)

    def _checked(self, minimum: Minimum) -> Minimum:
        """Its value is NaN if it was not found."""
        is_found = minimum.decrement < TOLERATED_STEP**2 * (1 + minimum.value - self.optimum.value)
        return minimum if is_found else minimum._replace(value=np.nan)

    def _lowest(self, minimum: Minimum, constraints: Constraints) -> Minimum:
        is_scaled = is_cheap(self.rows, SCALED_GRAMS)
        return lowest(self.objective, minimum, self._is_done, constraints, is_scaled=is_scaled)

    def _root_at_zero(self, matrix: Array) -> float:
        constraints = Constraints(matrix, np.zeros(len(matrix)))
        minimum = self._lowest(self._fit(self.optimum, constraints), constraints)
        return self._root(self._whitened_anew(matrix) if np.isnan(minimum.value) else minimum.value)

    def _whitened_anew(self, matrix: Array) -> float:
        """The least value with matrix @ theta = 0, where the optimum's coordinates cannot reach it:
        at a slope of 0, an outlier that was saturated has nearly all of its column's curvature."""
        theta = self.optimum.theta
        nearest = theta - np.linalg.lstsq(matrix, matrix @ theta)[0]
        objective, start = self.objective.start_at(self.objective.model(nearest))
        if start is None:
            return np.nan
        old, new = self.objective.whitened, objective.whitened
        to_old = old.coordinates @ new.basis
        constraints = Constraints(np.linalg.qr((matrix @ to_old).T)[0].T, np.zeros(len(matrix)))
        minimum = self._checked(minimise(objective, start, self._is_done, constraints))
        # Of collinear columns the two may keep different ones, which shifts all values alike.
        return float(minimum.value + new.log_volume - old.log_volume + np.linalg.slogdet(to_old)[1])

    def _end(self, row: Array, quantile: float) -> float:
        """The largest `row @ theta` whose root is `quantile`: by Newton's method on the root, which
        is nearly linear, kept within a bracket."""
        estimate = row @ self.optimum.theta
        std_err = float(np.sqrt(row @ np.linalg.solve(self.optimum.information, row)))
        inside, outside, distance, start = 0.0, np.inf, quantile * std_err, self.optimum
        for _ in range(MAX_TRIALS):
            constraints = Constraints(row[None], np.array([estimate + distance]))
            minimum = self._fit(start, constraints)
            is_near = abs(self._change(minimum, quantile)) < self.last_step * std_err
            if is_near or outside - inside < 2 * NARROWEST_BRACKET * std_err:
                other = self._lowest(minimum, constraints)
                minimum, outside = other, outside if other is minimum else np.inf
            root, change = self._root(minimum.value), self._change(minimum, quantile)
            if root < quantile:
                inside, start = distance, minimum.point
            else:
                outside = distance
            if abs(change) < self.last_step * std_err:
                return float(estimate + distance + change)
            if outside - inside < NARROWEST_BRACKET * std_err:
                return float(estimate + distance) if np.isfinite(root) else np.nan
            distance += change
            if not inside < distance < min(outside, 3 * inside + 3 * std_err):
                distance = min((inside + outside) / 2, 2 * inside + std_err)
        return np.nan

    def _change(self, minimum: Minimum, quantile: float) -> float:
        """Newton's step for the constraint's target."""
        root, slope = self._root(minimum.value), minimum.multipliers[0]
        return (quantile - root) * root / slope if slope > 0 else np.nan
