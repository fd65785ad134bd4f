"""Leaves out the columns of sparse X that store nothing, as most do after feature hashing.

Every step would otherwise work on their coefficients, which stay at 0 or at the nearest bound.
"""

from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.problem.settings import Fit, Model, Regularisation, Settings

# With more stored values than this for each coefficient, the passes outweigh that work anyway.
MOST_VALUES = 10
# Fewer columns cost less to keep than to leave out.
FEWEST_COLUMNS = 1000


class Narrowed(NamedTuple):
    """The problem on the `used` columns."""

    rows: Samples
    settings: Settings
    used: Array
    n_features: int

    def narrow(self, model: Model | None) -> Model | None:
        return model and (model[0].take(self.used, axis=1), model[1])

    def widen(self, fit: Fit) -> Fit:
        coef = np.zeros((len(fit.coef), self.n_features))
        coef[:, self.used] = fit.coef
        separating = fit.separating_columns
        separating = separating and tuple(self.used[list(separating)].tolist())
        if (singular := fit.singular) is not None:
            singular = np.pad(
                singular, (0, min(self.rows.n_samples, coef.shape[1]) - len(singular))
            )
        return fit._replace(coef=coef, separating_columns=separating, singular=singular)


def without_empty_columns(rows: Rows, n_outputs: int, settings: Settings) -> Narrowed | None:
    """None unless they are at least half of all."""
    n_features, penalty = rows.n_features, settings.penalty
    is_wide = n_features > FEWEST_COLUMNS and rows.n_values < MOST_VALUES * n_features * n_outputs
    if not (is_wide and rows.n_values and (samples := rows.in_memory(rows.n_values))):
        return None
    is_used = samples.matrix.stored_columns()
    for bound, sign in (penalty.lower, 1), (penalty.upper, -1):
        if bound is not None:
            is_used |= np.atleast_2d(sign * bound > 0).any(axis=0)
    used = np.flatnonzero(is_used)
    if 2 * len(used) > n_features:
        return None
    settings = settings._replace(penalty=_on_columns(penalty, used))
    samples = samples.with_columns(samples.matrix.renumbered(used), used)
    return Narrowed(samples, settings, used, n_features)


def _on_columns(penalty: Regularisation, columns: Array) -> Regularisation:
    factors, lower, upper, is_level = (
        each if each is None else each.take(columns, axis=-1)
        for each in (penalty.factors, penalty.lower, penalty.upper, penalty.is_level)
    )
    return penalty._replace(factors=factors, lower=lower, upper=upper, is_level=is_level)
