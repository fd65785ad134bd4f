"""Checks of a fit's claims that hold for any estimator, penalty and bounds."""

from copy import copy

import fit_oracle
import numpy as np
from penalty_oracle import Objective
from scipy.optimize import linprog
from scipy.special import expit, softmax

import fastreg

LARGEST_FACE = 400  # beyond this, Newton's step costs more than the fit


def with_intercept(objective):
    return np.c_[objective.Z, np.full(len(objective.Z), objective.has_intercept)]


def assert_separated(model, data):
    """Some free direction lowers no margin and raises one: a linear programme."""
    objective = Objective(model, **data)
    kept = objective.weight > 0
    design = with_intercept(objective)[kept]
    is_label = objective.y[kept]
    if is_label.shape[1] == 1:
        signs = [2 * is_label - 1]
    else:
        signs = [is_label - other for other in np.eye(is_label.shape[1])]
    margins = np.vstack([(s[:, :, None] * design[:, None]).reshape(len(s), -1) for s in signs])
    is_free = np.equal(objective.l1 + objective.l2, 0)
    lower, upper = (
        np.pad(is_free & np.isinf(bound), [(0, 0), (0, 1)], constant_values=True).ravel()
        for bound in (objective.lower, objective.upper)
    )
    limits = np.c_[-1.0 * lower, upper]
    best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=limits)
    assert best.fun < 0, "the fit warned of separation, but there is none"


def value_after_newton_step(o):
    """On the parameters that are neither at a bound nor held at 0, until one of them gets there.

    With more of them than rows, or collinear columns, this sees what the gradient hardly shows.
    """

    def padded(for_coef, for_intercept):
        return np.c_[np.broadcast_to(for_coef, o.coef.shape), for_intercept + 0 * o.intercept]

    now, l1, l2 = padded(o.coef, o.intercept), padded(o.l1, 0), padded(o.l2, 0)
    reach = np.inf if o.has_intercept else 0
    lower, upper = padded(o.lower, -reach), padded(o.upper, reach)
    lower = np.where((l1 > 0) & (now >= 0), np.maximum(lower, 0), lower)
    upper = np.where((l1 > 0) & (now <= 0), np.minimum(upper, 0), upper)
    outputs, columns = face = np.nonzero((lower < now) & (now < upper))
    values = [o.value()]
    if len(columns) > LARGEST_FACE:
        return values[0]
    _, *slopes, curvature = o.smooth(o.coef, o.intercept)
    design, is_same = with_intercept(o)[:, columns], outputs[:, None] == outputs
    hessian = (design * curvature[:, outputs]).T @ design * is_same + np.diag(l2[face])
    if len(now) > 1:
        shares = design * softmax(o.Z @ o.coef.T + o.intercept + o.offset, axis=1)[:, outputs]
        hessian -= (shares.T * o.weight) @ shares * ~is_same
    scale = np.sqrt(hessian.diagonal() + (hessian.diagonal() == 0))
    bends, axes = np.linalg.eigh(hessian / scale / scale[:, None])
    pull = -(padded(*slopes) + l1 * np.sign(now))[face] / scale @ axes
    for damping in (1e-6, 1e-10, 1e-13):
        step = axes @ (pull / (abs(bends) + damping)) / scale
        room = np.where(step > 0, upper[face], lower[face]) - now[face]
        moved = now.copy()
        moved[face] += step * (room[step != 0] / step[step != 0]).min(initial=1)
        values.append(o.smooth(moved[:, :-1], moved[:, -1])[0] + (l1 * abs(moved)).sum())
    return min(values)


def assert_optimal(model, data):
    if model.fit_intercept and not hasattr(model, "classes_"):  # else a large mean costs digits
        model, mean = copy(model), data["y"].mean()
        model.intercept_, data = model.intercept_ - mean, data | {"y": data["y"] - mean}
    objective, tol = Objective(model, **data), 1e-6 if data["X"].dtype == np.float32 else 1e-8
    is_inside = (objective.lower <= objective.coef) & (objective.coef <= objective.upper)
    assert model.converged_
    assert is_inside.all()
    null = objective.smooth(0 * objective.coef, 0)[0]
    allowed = tol * max(objective.value(), fit_oracle.SMALLEST_SHARE * null)
    best = min(objective.value_after_descent(), value_after_newton_step(objective))
    gain = max(objective.coordinate_gain(), objective.value() - best)
    assert gain <= allowed, f"the objective can fall by {gain / allowed:.3g} times the tolerance"
    is_smooth = not np.any(objective.l1) and np.isinf([objective.lower, objective.upper]).all()
    is_plain = not getattr(model, "standardize", False) and not isinstance(
        model, fastreg.ElasticNet
    )
    if is_smooth and is_plain and getattr(model, "penalty_factor", None) is None:
        gap = fit_oracle.true_gap(model, **data)
        assert gap <= tol, f"Newton's method finds a gap of {gap:.1e}"


def assert_solves_firths_equations(model, data):
    objective = Objective(model, **data)
    design = with_intercept(objective)
    scores = (objective.Z @ objective.coef.T + objective.intercept + objective.offset)[:, 0]
    p, root = expit(scores), np.sqrt(objective.weight * expit(scores) * expit(-scores))
    design /= np.maximum(np.linalg.norm(root[:, None] * design, axis=0), 1e-300)  # for the rank
    basis, lengths, rotation = np.linalg.svd(root[:, None] * design, full_matrices=False)
    is_kept = lengths > 1e-10 * lengths[0]
    leverage = (basis[:, is_kept] ** 2).sum(axis=1)
    score = design.T @ (objective.weight * (objective.y[:, 0] - p) + leverage * (0.5 - p))
    decrement = ((rotation @ score)[is_kept] ** 2 / lengths[is_kept] ** 2).sum() / 2
    tol = 1e-6 if data["X"].dtype == np.float32 else 1e-8
    assert model.converged_
    assert decrement <= tol * (objective.value() + 1), f"Newton's decrement is {decrement:.1e}"
