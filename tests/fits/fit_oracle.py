"""How far a fitted model is from its optimum, found without fastreg.

Newton's method, in float64 on centred columns, starts at the model's coefficients. What it gains
on the objective is the model's gap.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logsumexp

MAX_GRAM_FEATURES = 1000
# A least-squares optimum may be 0, so its gap is relative to at least this share of the null loss.
SMALLEST_SHARE = 1e-6


class CrossEntropy:
    """Softmax loss; a single column of scores is the log-odds of the second of two classes."""

    def __init__(self, scores, codes):
        self.free = slice(-scores.shape[1], None)
        self.is_label = codes[:, None] == np.arange(max(2, scores.shape[1]))
        margins = self.against_label(scores)
        self.values = np.logaddexp(0, logsumexp(np.where(self.is_label, -np.inf, margins), axis=1))
        self.proba = np.exp(margins - self.values[:, None])
        self.residual = np.where(self.is_label, np.expm1(-self.values)[:, None], self.proba)
        self.residual = self.residual[:, self.free]
        self.curvature = np.abs(self.residual) * (1 - np.abs(self.residual))

    def against_label(self, scores):
        """Differences from the label's score keep tiny losses accurate."""
        if scores.shape[1] == 1:
            scores = np.pad(scores, [(0, 0), (1, 0)])
        return scores - scores[self.is_label][:, None]

    def hessian_times(self, change):
        change = self.against_label(change)
        mean = (self.proba * change).sum(axis=1, keepdims=True)
        return (self.proba * (change - mean))[:, self.free]


class SquaredError:
    def __init__(self, scores, targets):
        self.values = ((scores - targets) ** 2).sum(axis=1)
        self.residual = 2 * (scores - targets)
        self.curvature = np.full(scores.shape, 2.0)

    def hessian_times(self, change):
        return 2 * change


def centred(X, weight):
    """X less its column means, and those means. Sparse columns of mostly zeros stay as they are."""
    mean = weight @ X / weight.sum()
    if not sp.issparse(X):
        return X - mean, mean
    mean[np.bincount(X.indices, minlength=len(mean)) < X.shape[0] / 2] = 0
    return X - sp.csr_array(np.ones((X.shape[0], 1))) @ sp.csr_array(mean[None]), mean


def design_of(model, X, weight):
    """Columns, and the model's parameters for them, with the intercept last."""
    X = sp.csr_array(X, dtype=np.float64) if sp.issparse(X) else np.asarray(X, np.float64)
    coef = np.atleast_2d(model.coef_).T
    if model.fit_intercept:
        X, mean = centred(X, weight)
        intercept = model.intercept_ + mean.astype(np.longdouble) @ coef
    if not sp.issparse(X) and X.shape[1] > X.shape[0] + coef.shape[1]:
        basis = np.linalg.qr(np.hstack([X.T, coef])).Q  # Holds the model and the optimum.
        X, coef = X @ basis, basis.T @ coef
    if not model.fit_intercept:
        return X, coef
    columns = [X, np.ones((X.shape[0], 1))]
    X = sp.hstack(columns, format="csr") if sp.issparse(X) else np.hstack(columns)
    return X, np.vstack([coef, intercept.astype(np.float64)])


def block_solver(X, curvature, penalty):
    """The inverse of one output's Hessian, or of its diagonal if that is too large."""
    if X.shape[1] > MAX_GRAM_FEATURES:
        diagonal = curvature @ (X * X) + penalty
        return lambda vector: vector / np.where(diagonal > 0, diagonal, 1)
    rows = curvature > 1e-12 * curvature.max()
    root = X[rows] * np.sqrt(curvature[rows])[:, None]
    gram = root.T @ root + np.diag(penalty)
    gram += np.diag(1e-12 * gram.diagonal() + (gram.diagonal() == 0))
    factor = cho_factor(gram)
    return lambda vector: cho_solve(factor, vector, check_finite=False)


def newton_step(X, weight, penalty, parameters, loss, project):
    """Preconditioned conjugate gradients on the exact Hessian."""
    weight, penalty = weight[:, None], penalty[:, None]
    solvers = [block_solver(X, column, penalty[:, 0]) for column in (weight * loss.curvature).T]
    remainder = project(-(X.T @ (weight * loss.residual) + penalty * parameters))
    step, direction, sizes = np.zeros_like(remainder), 0, [np.inf]
    for _ in range(1000):
        scaled = [solve(column) for solve, column in zip(solvers, remainder.T, strict=True)]
        scaled = project(np.column_stack(scaled))
        sizes.append(np.vdot(remainder, scaled))
        direction = scaled + sizes[-1] / sizes[-2] * direction
        product = X.T @ (weight * loss.hessian_times(X @ direction)) + penalty * direction
        bend = np.vdot(direction, product)
        if sizes[-1] <= 1e-5 * sizes[1] or bend <= 0:
            break
        step += sizes[-1] / bend * direction
        remainder = remainder - sizes[-1] / bend * project(product)
    return step


def true_gap(model, X, y, sample_weight=None, offset=None):
    """objective / optimum - 1, for a fitted LogisticRegression, LinearRegression or Ridge."""
    weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, np.float64)
    X, parameters = design_of(model, X, weight)
    if hasattr(model, "classes_"):
        Loss, y, l2, floor = CrossEntropy, np.searchsorted(model.classes_, y), 1 / model.C, 0
    else:
        y = np.asarray(y, np.float64).reshape(len(y), -1)
        Loss, l2 = SquaredError, 2 * getattr(model, "alpha", 0.0)
        floor = SMALLEST_SHARE * (weight @ (y - np.average(y, 0, weight)) ** 2).sum()
    penalty = np.full(len(parameters), float(l2))
    penalty[-1] *= not model.fit_intercept
    scores = X @ parameters + (0 if offset is None else np.reshape(offset, (len(y), -1)))

    def objective(scores, parameters):
        return weight @ Loss(scores, y).values + (penalty @ parameters**2).sum() / 2

    def project(parameters):
        """What all classes share changes no probability, so the optimum has none of it."""
        is_softmax = Loss is CrossEntropy and parameters.shape[1] > 1
        return parameters - is_softmax * parameters.mean(axis=1, keepdims=True)

    reached = best = objective(scores, parameters)
    parameters = project(parameters)
    for _ in range(100):
        step = newton_step(X, weight, penalty, parameters, Loss(scores, y), project)
        change = X @ step
        size, before = (np.linalg.norm(abs(X) @ abs(each)) for each in (step, parameters))
        if np.linalg.norm(change) < (1e-11 if size > 1e9 * before else 1e-14) * size:
            step, change = 0 * step, 0 * change  # Along collinear columns: it would fit rounding.
        for length in 0.5 ** np.arange(30):
            value = objective(scores + length * change, parameters + length * step)
            if value <= best * (1 + 1e-13):
                break
        scores, parameters = scores + length * change, parameters + length * step
        gain, best = best - value, min(best, value)
        if gain <= max(1e-3 * min(reached - best, best), 1e-10 * max(best, floor)):
            return (reached - best) / max(best, floor)
    raise AssertionError("Newton's method found no optimum")


def assert_optimal(model, X, y, **fit_arguments):
    """The promise of the default settings."""
    limit = 1e-6 if getattr(X, "dtype", None) == np.float32 else 1e-8
    gap = true_gap(model, X, y, **fit_arguments)
    assert gap <= limit, f"gap {gap:.1e}, estimated {model.gap_:.1e}, {model.n_iter_} iterations"
    assert model.converged_
    assert 0 <= model.gap_ <= limit
    assert model.coef_.dtype == np.float64
