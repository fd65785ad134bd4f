"""Weighted losses at given scores, with their derivatives and their share of a duality gap.

Scores, residuals and changes of the scores have a row for each output and a column for each sample.
"""

import numpy as np

# A row that is wrong beyond doubt has a slope but no curvature. This keeps Newton's step finite.
LEAST_LABEL_PROBABILITY = 1e-8


class SquaredError:
    def __init__(self, errors, weight):
        self.errors, self.weight = errors, weight
        self.value = (errors**2 @ weight).sum()
        self.residual = 2 * weight * errors

    @classmethod
    def at(cls, scores, targets, weight):
        return cls((scores - targets).astype(float), weight)

    def moved(self, change):
        return SquaredError(self.errors + change, self.weight)

    def felt(self, change):
        return change

    def curvature(self, first, second):
        """Each row's second derivative by two outputs' scores; None where it is always 0."""
        return 2 * self.weight if first == second else None

    def hessian_times(self, change):
        return 2 * self.weight * change

    def hessian_root_times(self, change):
        return np.sqrt(2 * self.weight) * change

    def dual_point(self, change):
        """The residuals after a change, to first order, and the sizes of the terms they sum."""
        correction = self.hessian_times(change)
        return self.residual + correction, abs(self.residual) + abs(correction)

    def fenchel_gap(self, dual):
        """loss(z) + conjugate(dual) - dual . z"""
        return ((dual - self.residual) ** 2 / (4 * self.weight)).sum()


class CrossEntropy:
    """Softmax's. One output is the log-odds of the second of two classes."""

    def __init__(self, margins, is_label, weight, n_outputs):
        """`margins` are each class's scores less the label's, which keeps tiny losses accurate."""
        self.margins, self.is_label, self.weight = margins, is_label, weight
        self.n_outputs, top = n_outputs, margins.max(axis=0)
        others = np.where(is_label, 0, np.exp(margins - top)).sum(axis=0)
        self.row_values = top + np.log1p(others + np.expm1(-top))
        self.value = self.row_values @ weight
        self.proba = np.exp(margins - self.row_values)
        self.residual = self._as_residual(self.proba)
        shares = np.maximum(self.proba, LEAST_LABEL_PROBABILITY * is_label)
        self.shares = shares / shares.sum(axis=0)

    @classmethod
    def at(cls, scores, is_label, weight):
        return cls(_against_label(scores, is_label).astype(float), is_label, weight, len(scores))

    def moved(self, change):
        margins = self.margins + self.felt(change)
        return CrossEntropy(margins, self.is_label, self.weight, self.n_outputs)

    def felt(self, change):
        return _against_label(change, self.is_label)

    def _balanced(self, of_classes):
        """The label's entry becomes minus the sum of the others."""
        others = np.where(self.is_label, 0, of_classes)
        return others - self.is_label * others.sum(axis=0)

    def _as_residual(self, proba):
        return self.weight * self._balanced(proba)[-self.n_outputs :]

    def curvature(self, first, second):
        first, second = (each - self.n_outputs for each in (first, second))
        if first != second:
            return -self.weight * self.shares[first] * self.shares[second]
        return self.weight * self.shares[first] * np.delete(self.shares, first, 0).sum(axis=0)

    def _about_mean(self, change):
        change = self.felt(change)
        return change - (self.shares * change).sum(axis=-2, keepdims=True)

    def hessian_times(self, change):
        return (self.weight * self.shares * self._about_mean(change))[..., -self.n_outputs :, :]

    def hessian_root_times(self, change):
        return np.sqrt(self.weight * self.shares) * self._about_mean(change)

    def dual_point(self, change):
        """A probability that the change would halve becomes 0. Its row, an outlier say, is on its
        way to saturation, and until then its curvature hides what the other rows have to gain."""
        shift = self.shares * self._about_mean(change)
        shift = self._balanced(np.where(shift > -self.proba / 2, shift, -self.proba))
        proba = self.proba + shift * (self.proba + shift >= 0).all(axis=0)
        dual = self._as_residual(proba)
        return dual, abs(dual)

    def fenchel_gap(self, dual):
        """At least the Kullback-Leibler divergence that it equals, and equal to second order."""
        shift = (dual - self.residual) / self.weight
        shift = np.vstack([-shift, shift]) if self.n_outputs == 1 else shift
        ratio, proba = shift / np.maximum(self.proba, 1e-300), self.proba + shift
        if_small = shift * ratio / 2 * (1 - np.minimum(ratio, 0))
        if_large = proba * (np.log(np.maximum(proba, 1e-300)) - self.margins + self.row_values)
        return np.where(abs(ratio) <= 2, if_small, abs(if_large)).sum(axis=0) @ self.weight


def _against_label(scores, is_label):
    if scores.shape[-2] == 1:
        scores = np.concatenate([np.zeros_like(scores), scores], axis=-2)
    return scores - (scores * is_label).sum(axis=-2, keepdims=True)
