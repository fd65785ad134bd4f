"""Looks for a better point, by the steps of an active-set Newton method."""

import numpy as np

from .duality import certify
from .hessian import Hessian
from .newton import Newton, redundant
from .problem import EPS

FEWEST_ENTRANTS = 10
# A smaller change of every score leaves a cross-entropy nearly quadratic.
SMALL_CHANGE = 0.5


def next_point(newton, certificate):
    """The point, or None, and whether the step may have changed the Hessian or the active set."""
    if (step := _along_flat(newton, certificate)).any():
        return _search(newton, step)
    return _search(*_with_entrants(newton, certificate.slopes))


def _box(newton):
    """The bounds, within which each L1 term keeps its sign."""
    problem, signs = newton.problem, newton.signs * (newton.problem.l1 > 0)
    lower = np.where(signs > 0, problem.lower.clip(min=0), problem.lower)
    return lower, np.where(signs < 0, problem.upper.clip(max=0), problem.upper)


def _along_flat(newton, certificate):
    """The simplex method: follow each direction without curvature to a bound, and eliminate the
    parameter that met it from the others. A direction that meets none changes scores by 1."""
    flat, slopes = newton.factor.flat.copy(), certificate.flat_slopes.copy()
    below, above = ((each - newton.point.theta)[newton.in_block] for each in _box(newton))
    step = np.zeros(len(below))
    while slopes.any():
        steepest = abs(slopes).argmax()
        way = -np.sign(slopes[steepest]) * flat[steepest]
        shares = abs(way) * newton.factor.scales
        way *= shares > 1e-10 * shares.max()
        lengths = np.where(way != 0, (np.where(way > 0, above, below) - step) / way, np.inf)
        if lengths[met := lengths.argmin()] == np.inf:
            change = newton.problem.design.times(newton.from_block(way))
            return newton.from_block(step if step.any() else way / (abs(change).max() + 1e-300))
        step += float(lengths[met]) * way
        step[met] = (above if way[met] > 0 else below)[met] * (1 + 4 * EPS)
        multiples = flat[:, met] / flat[steepest, met]
        flat -= np.outer(multiples, flat[steepest])
        flat[:, met] = 0
        slopes = (slopes - multiples * slopes[steepest]) * (slopes != 0)
    return newton.from_block(step)


def _with_entrants(newton, slopes):
    """A wider set and its step, with the parameters at 0 or at a bound that it moves as their
    slopes ask."""
    problem, point = newton.problem, newton.point
    theta = point.theta.astype(float)
    slopes = slopes + problem.l2 * theta
    up = (-slopes - problem.l1 * np.where(theta < 0, -1, 1)) * (theta < problem.upper)
    down = (slopes + problem.l1 * np.where(theta > 0, 1, -1)) * (theta > problem.lower)
    violations = np.maximum(np.maximum(up, down), 0) * ~(newton.is_active | redundant(problem))
    if not violations.any():
        return newton, newton.step
    ways = np.where(up > down, 1, -1)
    gains = violations / np.sqrt(Hessian(problem.design, point.loss, problem.l2).diagonal + 1e-300)
    count = min(max(FEWEST_ENTRANTS, np.count_nonzero(newton.is_active) // 2), gains.size)
    enters = (violations > 0) & (gains >= np.sort(gains, axis=None)[-count])
    signs = np.where(theta == 0, ways, newton.signs)
    while True:
        wider = Newton(problem, point, newton.is_active | enters, signs, newton.is_hard)
        if len(wider.factor.flat) and (step := _along_flat(wider, certify(wider))).any():
            return wider, step
        goes_back = enters & (wider.step * ways < 0)
        if not goes_back.any():
            return wider, wider.step
        if np.count_nonzero(enters) == 1:
            return newton, newton.step
        enters = enters & ~goes_back if (goes_back != enters).any() else _only_largest(gains)


def _only_largest(values):
    return np.arange(values.size).reshape(values.shape) == values.argmax()


def _search(newton, step):
    """Along the step, projected on the box."""
    problem, point, design = newton.problem, newton.point, newton.problem.design
    lower, upper = _box(newton)
    ends = np.where(step > 0, upper, lower)
    room = (ends - point.theta).astype(float)
    first_bound = np.where(step != 0, room / step, np.inf).min() * (1 + 4 * EPS)
    change = design.times(step)
    largest = abs(point.loss.felt(change)).max() * problem.has_classes

    def taken(length):
        return np.where((abs(length * step) < abs(room)) | (step == 0), length * step, room)

    def is_no_worse(length):
        moved = taken(length)
        value = point.loss.moved(design.times(moved)).value + problem.penalty(point.theta + moved)
        return value <= point.value + point.error

    def falls_at(length):
        """The slope still shows what the value rounds away."""
        of_penalty = np.vdot(newton.penalty_slope + length * problem.l2 * step, step)
        return np.vdot(point.loss.moved(length * change).residual, change) + of_penalty < 0

    length = 1.0
    for _ in range(40):
        if is_no_worse(length):
            break
        length = first_bound if length / 30 < first_bound < length else length / 4
    else:
        return None, False
    while SMALL_CHANGE < length * largest < 1000 and 2 * length < first_bound:
        if not falls_at(2 * length):
            break
        length *= 2
    moved = taken(length)
    has_landed = (moved == room) & (step != 0)
    theta = np.where(has_landed, ends, point.theta + design.uncentred(moved))
    return problem.at(theta), length * largest > SMALL_CHANGE or has_landed.any()
