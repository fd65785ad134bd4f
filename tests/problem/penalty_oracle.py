"""The documented objectives in plain NumPy, and two checks that a fit minimises one."""

import numpy as np
import scipy.sparse as sp
from scipy.optimize import minimize
from scipy.special import expit, logsumexp, softmax

import fastreg


class Objective:
    """Of coefficients on centred columns of unit variance, where all units are alike."""

    def __init__(self, model, X, y, sample_weight=None, offset=None):
        X = np.asarray(X.toarray() if sp.issparse(X) else X, float)
        self.weight = np.ones(len(X)) if sample_weight is None else np.asarray(sample_weight, float)
        coef = np.atleast_2d(model.coef_)
        self.offset = 0 if offset is None else np.reshape(offset, (len(X), -1))
        self.has_classes, self.has_intercept = hasattr(model, "classes_"), model.fit_intercept
        if self.has_classes:
            self.y, strength = (np.c_[y] == model.classes_[-len(coef) :]) * 1.0, 1 / model.C
        else:
            self.y, strength = np.c_[y], 2 * getattr(model, "alpha", 0)
            strength *= self.weight.sum() if isinstance(model, fastreg.ElasticNet) else 1
        mean = np.average(X, 0, self.weight)
        std = np.sqrt(np.average((X - mean) ** 2, 0, self.weight))
        std[np.ptp(X[self.weight > 0], axis=0) == 0] = 1
        mean *= self.has_intercept
        self.Z = (X - mean) / std

        parameters = model.get_params()
        ratio = parameters.get("l1_ratio", isinstance(model, fastreg.Lasso))
        factors, lower, upper = (
            default if parameters.get(name) is None else np.array(parameters[name], float)
            for name, default in [
                ("penalty_factor", 1),
                ("lower_bounds", -np.inf),
                ("upper_bounds", np.inf),
            ]
        )
        lower = np.maximum(lower, 0) if parameters.get("positive") else lower
        unit = 1 if parameters.get("standardize") else 1 / std
        self.l1 = strength * factors * ratio * unit
        self.l2 = strength * factors * (1 - ratio) * unit**2
        self.lower, self.upper = (np.broadcast_to(b * std, coef.shape) for b in (lower, upper))
        self.coef, self.intercept = coef * std, model.intercept_ + coef @ mean

    def smooth(self, coef, intercept):
        """The value without the L1 term, its two gradients, and each row's curvatures."""
        z = self.Z @ coef.T + intercept + self.offset
        if not self.has_classes:
            loss, slope, curvature = ((z - self.y) ** 2).sum(1), 2 * (z - self.y), 2 + 0 * z
        else:
            p = expit(z) if len(coef) == 1 else softmax(z, axis=1)
            total = np.logaddexp(0, z[:, 0]) if len(coef) == 1 else logsumexp(z, axis=1)
            loss, slope, curvature = total - (z * self.y).sum(1), p - self.y, p * (1 - p)
        slope = slope * self.weight[:, None]
        value = self.weight @ loss + (self.l2 * coef**2).sum() / 2
        for_coef = slope.T @ self.Z + self.l2 * coef
        return value, for_coef, slope.sum(0) * self.has_intercept, curvature * self.weight[:, None]

    def value(self):
        return self.smooth(self.coef, self.intercept)[0] + (self.l1 * np.abs(self.coef)).sum()

    def coordinate_gain(self):
        """The most that a Newton step on one parameter gains: 0 if and only if optimal."""
        _, slope, for_intercept, curvature = self.smooth(self.coef, self.intercept)
        bend = curvature.T @ self.Z**2 + self.l2 + 1e-12 * self.weight.sum()
        free = self.coef - slope / bend
        moved = np.sign(free) * np.maximum(np.abs(free) - self.l1 / bend, 0)
        moved = np.clip(moved, self.lower, self.upper)
        step = moved - self.coef
        gain = self.l1 * (np.abs(self.coef) - np.abs(moved)) - step * (slope + bend * step / 2)
        return max(gain.max(), (for_intercept**2 / curvature.sum(0) / 2).max())

    def value_after_descent(self):
        """L-BFGS-B from the fit, on positive and negative parts, sees what correlation hides."""
        shape, size = self.coef.shape, self.coef.size

        def value_and_gradient(theta):
            plus, minus = theta[: 2 * size].reshape(2, *shape)
            value, slope, for_intercept, _ = self.smooth(plus - minus, theta[2 * size :])
            gradient = [(self.l1 + slope).ravel(), (self.l1 - slope).ravel(), for_intercept]
            return value + (self.l1 * (plus + minus)).sum(), np.concatenate(gradient)

        def parts(plus, minus, intercept):
            return np.r_[
                np.maximum([plus, -minus], 0).ravel(), np.broadcast_to(intercept, shape[0])
            ]

        bounds = np.c_[
            parts(self.lower, self.upper, -np.inf), parts(self.upper, self.lower, np.inf)
        ]
        start = parts(self.coef, self.coef, self.intercept)
        options = {"ftol": 0, "gtol": 0, "maxfun": 100}
        return minimize(value_and_gradient, start, jac=True, bounds=bounds, options=options).fun


def assert_optimal(model, X, y, tol=1e-8, descend=True, **arguments):
    objective = Objective(model, X, y, **arguments)
    assert model.converged_
    assert (objective.lower <= objective.coef).all()
    assert (objective.coef <= objective.upper).all()
    assert objective.coordinate_gain() <= tol * objective.value()
    if descend:
        assert objective.value() <= (1 + tol) * objective.value_after_descent()
