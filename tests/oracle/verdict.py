"""Brackets a model's gap, objective / optimum - 1, between two bounds.

The lower bound comes from a better point that was evaluated, and the upper from a duality gap.
"""

from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from .descent import next_point
from .duality import certify
from .hessian import TooLarge
from .newton import Newton, active_set
from .problem import Problem

MAX_STEPS, MAX_IDLE_STEPS = 80, 3
# The bounds agree if they differ by this share of the gap, or by this much.
SHARE, RESOLUTION = 0.005, 2e-14
# NumPy and SciPy each bring a pool of threads, and the idle one spins on the other's cores.
BLAS = ThreadpoolController().select(user_api="blas")


class CannotJudge(AssertionError):
    pass


class Verdict(NamedTuple):
    lower: float
    upper: float
    obstacle: str = ""  # why the bounds may be far apart

    @property
    def is_tight(self):
        return self.upper <= (1 + SHARE) * self.lower + RESOLUTION

    def is_within(self, tol):
        if not (self.upper <= tol or self.lower > tol):
            raise CannotJudge(f"cannot judge whether the gap is within {tol:.0e}: {self}")
        return self.upper <= tol

    def __str__(self):
        bounds = f"the gap is from {self.lower:.2e} to {self.upper:.2e}"
        return f"{bounds}, since {self.obstacle}" if self.obstacle else bounds


def judge(model, X, y, sample_weight=None, offset=None, *, enough=(0.0, np.inf)):
    """The work ends when the bounds agree, or show the gap to lie outside the range `enough`."""
    problem = Problem(model, X, y, sample_weight, offset)
    if not ((problem.lower <= problem.fitted) & (problem.fitted <= problem.upper)).all():
        return Verdict(np.inf, np.inf, "a coefficient is NaN or beyond its bounds")
    verdict = Verdict(0.0, np.inf)
    with np.errstate(all="ignore"), BLAS.limit(limits=1):
        try:
            for verdict in _narrowing_verdicts(problem):
                if verdict.is_tight or verdict.upper <= enough[0] or verdict.lower > enough[1]:
                    return verdict
        except TooLarge as error:
            return verdict._replace(obstacle=str(error))
    return verdict._replace(obstacle="further steps prove no more")


def _narrowing_verdicts(problem):
    start = point = problem.at(problem.fitted)
    at_least, at_most, floor = 0.0, start.value + start.error, problem.floor  # the optimum

    def verdict():
        lower = (start.value - start.error - at_most) / max(at_most, floor)
        upper = (start.value + start.error - at_least) / max(at_least, floor)
        return Verdict(float(max(lower, 0)), float(upper))

    if not np.isfinite(start.value + start.error):
        return
    n_idle, is_hard = 0, False
    for _ in range(MAX_STEPS):
        yield verdict()
        signs = np.sign(point.theta).astype(float)
        newton = Newton(problem, point, active_set(problem, point.theta), signs, is_hard)
        certificate = certify(newton)
        is_hard = newton.is_hard
        at_least = max(at_least, point.value - point.error - certificate.gap)
        yield verdict()
        point, is_new = next_point(newton, certificate)
        if point is None:
            point, n_idle = newton.point, np.inf
        else:
            n_idle = 0 if is_new or point.value + 2 * point.error < at_most else n_idle + 1
            at_most = min(at_most, point.value + point.error)
        if n_idle > MAX_IDLE_STEPS:
            if newton.is_whole or is_hard:
                break
            n_idle, is_hard = 0, True  # an exact factor may prove what iterations could not
    yield verdict()


def true_gap(model, X, y, sample_weight=None, offset=None):
    """The upper bound, where the lower one agrees with it."""
    verdict = judge(model, X, y, sample_weight, offset)
    if not verdict.is_tight:
        raise CannotJudge(f"cannot judge: {verdict}")
    return verdict.upper


def default_tol(X):
    return 1e-6 if getattr(X, "dtype", None) in (np.float32, np.float16) else 1e-8


def assert_optimal(model, X, y, tol=None, **fit_arguments):
    """The model is proved to be within `tol`, by default the documented one, and says so."""
    tol = tol or default_tol(X)
    verdict = judge(model, X, y, **fit_arguments, enough=(tol, tol))
    assert verdict.is_within(tol), f"{verdict}; the model's estimate is {model.gap_:.1e}"
    assert model.converged_, "the model is at the optimum, but says that it has not converged"
    assert 0 <= model.gap_ <= max(tol, default_tol(X)), f"gap_ is {model.gap_:.1e}"
    assert model.coef_.dtype == np.float64
