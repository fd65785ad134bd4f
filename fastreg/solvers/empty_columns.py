"""Leaves out the columns of sparse X that store nothing, as most do after feature hashing.

Every step would otherwise work on their coefficients, which stay at 0 or at the nearest bound.
"""

from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.inputs._compressed import Csr

from .settings import Fit, Model, Penalty, Settings, loss_and_outputs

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


def without_empty_columns(rows: Rows, n_classes: int, settings: Settings) -> Narrowed | None:
    """None unless they are at least half of all."""
    n_coef = rows.n_features * max(loss_and_outputs(n_classes)[1], rows.n_targets)
    is_wide = rows.is_sparse and rows.n_features > FEWEST_COLUMNS
    samples = rows.in_memory(rows.n_values) if is_wide else None
    if not (samples and 0 < rows.n_values < MOST_VALUES * n_coef):
        return None
    X, penalty = samples.matrix, settings.penalty
    is_used = np.zeros(rows.n_features, bool)
    is_used[X.indices] = True
    for bound, sign in (penalty.lower, 1), (penalty.upper, -1):
        if bound is not None:
            is_used |= np.atleast_2d(sign * bound > 0).any(axis=0)
    used = np.flatnonzero(is_used)
    if 2 * len(used) > rows.n_features or not _are_of_usual_size(X.data):
        return None
    places = np.empty(rows.n_features, X.indices.dtype)
    places[used] = np.arange(len(used))
    assert isinstance(samples.X, Csr)
    values = samples.X.values[: len(X.indices)]  # in their own dtype, unlike those of `matrix`
    narrow = Csr(values, places[X.indices], X.indptr, (rows.n_samples, len(used)))
    settings = settings._replace(penalty=_on_columns(penalty, used))
    return Narrowed(samples.replacing(X=narrow), settings, used, rows.n_features)


def _are_of_usual_size(values: Array) -> bool:
    """An error about a column's size must give the caller's number for it."""
    sizes = np.abs(values)
    return float(sizes.min(initial=1, where=sizes > 0)) > 1e-100 and float(sizes.max()) < 1e100


def _on_columns(penalty: Penalty, columns: Array) -> Penalty:
    factors, lower, upper = (
        each if each is None else each.take(columns, axis=-1)
        for each in (penalty.factors, penalty.lower, penalty.upper)
    )
    return penalty._replace(factors=factors, lower=lower, upper=upper)
