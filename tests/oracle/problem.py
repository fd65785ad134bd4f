"""The objective that docs/estimators.md gives an estimator, read from its public attributes:

sum(weight * loss(X coef + intercept + offset)) + sum(l1 |coef| + l2 coef^2 / 2), within the bounds
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import norm

from .design import Design
from .losses import CrossEntropy, SquaredError

EPS = np.finfo(float).eps
# Without a penalty a sum of squares may reach 0, so its gap is relative to at least this share of
# the null model's. Under any penalty, errors as small as y's own rounding count as none.
SHARE_OF_NULL, SHARE_OF_SQUARES = 1e-8, 1e-22
BLOCK_CELLS = 1 << 18


class Point(NamedTuple):
    theta: np.ndarray  # in extended precision: a row for each output, with the intercept last
    loss: SquaredError | CrossEntropy
    value: float
    error: float  # what rounding may have done to the value


class Problem:
    def __init__(self, model, X, y, sample_weight=None, offset=None):
        coef, y = np.atleast_2d(model.coef_), np.asarray(y)
        weight = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
        assert getattr(model, "class_weight", None) is None, "give class weights as row weights"
        X, offset = _in_float64(X), None if offset is None else np.reshape(offset, (len(y), -1))
        if getattr(model, "soft_labels", False):  # a row for each class, with its share
            shares = y if y.ndim == 2 else np.column_stack([1 - y, y])
            rows, y = shares.nonzero()
            X, weight = X[rows], weight[rows] * shares[rows, y]
            offset = None if offset is None else offset[rows]
        rows = slice(None) if weight.all() else np.flatnonzero(weight)
        self.X, self.weight = X[rows], weight[rows]
        self.offset = 0 if offset is None else offset[rows].T
        self.has_classes, self.has_intercept = hasattr(model, "classes_"), model.fit_intercept
        if self.has_classes:
            self.Loss, self.targets = CrossEntropy, model.classes_[:, None] == y[rows]
            assert self.targets.any(axis=1).all(), "leave out the classes that have no weight"
        else:
            self.Loss, self.targets = SquaredError, y[rows].reshape(len(self.weight), -1).T * 1.0
        self.design = Design.of(self.X, self.has_intercept)

        def with_intercept(for_coef, for_intercept):
            for_intercept = np.broadcast_to(for_intercept, len(coef))
            return np.column_stack([np.broadcast_to(for_coef, coef.shape), for_intercept])

        self.l1, self.l2 = (with_intercept(each, 0.0) for each in self._strengths(model))
        lower = _setting(model, "lower_bounds", -np.inf)
        lower = np.maximum(lower, 0) if getattr(model, "positive", False) else lower
        reach = np.inf if self.has_intercept else 0.0
        self.lower = with_intercept(lower, -reach)
        self.upper = with_intercept(_setting(model, "upper_bounds", np.inf), reach)
        self.fitted = with_intercept(coef, model.intercept_).astype(np.longdouble)
        self.is_unpenalised = self.l1 + self.l2 == 0

    def _strengths(self, model):
        ancestors = {each.__name__ for each in type(model).__mro__}
        ratio = _setting(model, "l1_ratio", float("Lasso" in ancestors))
        if self.has_classes:
            strength = 1 / _setting(model, "C", 1.0)
        else:
            strength = 2 * np.reshape(_setting(model, "alpha", 0.0), (-1, 1))
            if ancestors & {"Lasso", "ElasticNet", "ElasticNetCV"}:
                strength *= self.weight.sum()
        strength = strength * _setting(model, "penalty_factor", 1.0)
        unit = self._deviations() if getattr(model, "standardize", False) else 1.0
        return strength * ratio * unit, strength * (1 - ratio) * unit**2

    def _deviations(self):
        design = self.design if self.has_intercept else Design.of(self.X, True)
        shares = self.weight / self.weight.sum()
        variance = design.squares.transposed_times(shares) - design.transposed_times(shares) ** 2
        return np.sqrt(np.where(variance > 0, variance, 1))[:-1]

    @property
    def floor(self):
        """Gaps are relative to the optimum, or to this if it is more."""
        if self.has_classes:
            return 1e-300
        errors = self.targets - self.offset
        floor = SHARE_OF_SQUARES * (errors**2 @ self.weight).sum() + 1e-300
        errors = errors - np.average(errors, 1, self.weight, keepdims=True)
        null = (errors**2 @ self.weight).sum()
        return max(floor, SHARE_OF_NULL * null * self.is_unpenalised[:, :-1].any())

    def penalty(self, theta):
        size = abs(theta).astype(float)
        return (size * (self.l1 + self.l2 / 2 * size)).sum()

    def at(self, theta):
        """The scores are summed in extended precision, from X as it was given."""
        coef, intercept = theta[:, :-1], theta[:, -1:]
        n_rows = len(self.weight) if sp.issparse(self.X) else BLOCK_CELLS // coef.shape[1] + 1
        blocks = (self.X[first : first + n_rows] for first in range(0, len(self.weight), n_rows))
        scores = np.vstack([block.astype(theta.dtype).dot(coef.T) for block in blocks]).T
        loss = self.Loss.at(scores + intercept + self.offset, self.targets, self.weight)
        value = loss.value + self.penalty(theta)
        sizes = abs(theta).astype(float)
        terms = self.design.sizes.times(sizes) + (sizes @ self.design.sizes.centre)[:, None]
        from_scores = np.finfo(theta.dtype).eps * norm(
            (loss.residual * terms).ravel(), check_finite=False
        )
        return Point(theta, loss, value, 4 * float(from_scores + EPS * value))


def _setting(model, name, default):
    """A search's choice, or else the parameter."""
    value = getattr(model, f"{name}_", getattr(model, name, None))
    return np.asarray(default if value is None else value, float)


def _in_float64(X):
    if not sp.issparse(X):
        return np.asarray(X, float)
    X = sp.csr_array(X.copy(), dtype=float)
    X.sum_duplicates()
    return X
