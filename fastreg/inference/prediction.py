"""Predictions with standard errors and intervals.

A score x'b has the variance x'Vx. A probability's standard error comes from the delta method, and
its interval from that of its log odds, so that it stays between 0 and 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logsumexp

from ..data.caching import cached_property
from ..data.matrix import Matrix
from ..data.rows import Array
from ..data.samples import Samples
from ..solvers.panels import product
from .estimates import Estimates

# With fewer rows in a block, the calls would cost more than the products.
FEWEST_ROWS = 256


class Prediction(NamedTuple):
    """Predictions with their uncertainty, as `Summary.predict` returns them.

    Each array has a row for each row of X and, for softmax, a column for each class.

    Attributes
    ----------
    value : ndarray
        The prediction.
    std_err : ndarray
        Its standard error.
    ci_low, ci_high : ndarray
        The ends of its interval.
    """

    value: Array
    std_err: Array
    ci_low: Array
    ci_high: Array


Prediction.__module__ = "fastreg"  # pickles name the public path


@dataclass(frozen=True)
class Intervals:
    """Predicts for the columns that `estimates` has."""

    estimates: Estimates
    quantile: float
    is_probability: bool
    reference: int  # the class that has no output
    noise: float  # the variance of a new observation about its mean, if that is to count

    def __call__(self, X: Matrix, offset: Array | None, n_threads: int | None) -> Array:
        """The fields of `Prediction` along a second axis, and the outputs along a third. `offset`
        has a column for each free output."""
        n_rows, parameters = X.shape[0], self.estimates.parameters
        samples = Samples(X, np.broadcast_to(0.0, n_rows), n_threads=n_threads, weight_unit=1.0)
        scores = samples.predict(parameters[:, :-1], parameters[:, -1], "scores")
        scores = scores.reshape(n_rows, -1) + (0 if offset is None else offset)
        n_free, size, rank = self.estimates.root.shape
        row_cells = n_free * (rank + n_free + self.estimates.flat.shape[2]) + size
        blocks = samples.replacing(offset=scores).blocks(row_cells, FEWEST_ROWS)
        is_tall = n_rows > size
        return np.concatenate([self._of_block(block, is_tall) for block in blocks])

    @cached_property
    def _root_times_meat(self) -> Array:
        root, meat = self.estimates.root, self.estimates.meat
        assert meat is not None
        return np.array([product(each, meat) for each in root])

    def _of_block(self, block: Samples, is_tall: bool) -> Array:
        estimates, scores = self.estimates, np.array(block.offset)
        times = _multiplier(block.matrix, estimates.centre)
        spread = weighted = times(estimates.root)
        if estimates.meat is not None:
            weighted = times(self._root_times_meat) if is_tall else spread @ estimates.meat
        covariance = np.einsum("ikr,ilr->ikl", spread, weighted)
        scores[(np.abs(times(estimates.flat)) > estimates.tolerances).any(axis=2)] = np.nan
        is_lacking = np.isnan(scores) | _rests_on(block.matrix, estimates.is_fitted_exactly)
        covariance[is_lacking] = np.nan
        if self.is_probability and scores.shape[1] > 1:
            scores, variance = _log_odds(scores, covariance, self.reference)
        else:
            variance = np.einsum("ikk->ik", covariance)
        std_err = np.sqrt(np.maximum(variance, 0) + self.noise)
        ends = scores - self.quantile * std_err, scores + self.quantile * std_err
        if not self.is_probability:
            return np.stack((scores, std_err, *ends), axis=1)
        value = expit(scores)
        return np.stack((value, value * expit(-scores) * std_err, *map(expit, ends)), axis=1)


def _multiplier(X: Matrix, centre: Array) -> Callable[[Array], Array]:
    """[X - centre, 1] times each output's columns; the result's axes are rows, outputs, columns."""

    def times(columns: Array) -> Array:
        if not columns.size:
            return np.zeros((X.shape[0], *columns.shape[::2]))
        return np.stack([X.centred_product(centre, each[:-1], each[-1]) for each in columns], 1)

    return times


def _rests_on(X: Matrix, is_marked: Array) -> Any:
    """For each row and output, whether a marked parameter takes part."""
    if not is_marked.any():
        return False
    return (abs(X.to_array()) @ is_marked[:, :-1].T.astype(float) > 0) | is_marked[:, -1]


def _log_odds(scores: Array, covariance: Array, reference: int) -> tuple[Array, Array]:
    """Of each class against all the others, with their variances."""
    scores = np.insert(scores, reference, 0.0, axis=1)
    is_own = np.eye(scores.shape[1], dtype=bool)
    rivals = np.where(is_own, -np.inf, scores[:, None])
    totals = logsumexp(rivals, axis=2)
    slopes = np.delete(is_own - np.exp(rivals - totals[..., None]), reference, axis=2)
    return scores - totals, np.einsum("ikl,ikl->ik", slopes @ covariance, slopes)
