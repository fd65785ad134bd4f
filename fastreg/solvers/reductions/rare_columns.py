"""Leaves out the columns of sparse X that store nothing, as most do after feature hashing, and
merges those that store one value, as most words of a vocabulary do.

Every step would otherwise work on their coefficients. Those of empty columns stay at 0 or at the
nearest bound. Single values x of one row are parallel columns, so under an even L2 penalty they act
as one column of length |x|, whose coefficient they share in the proportions x / |x|.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.data.rows import Array, Rows
from fastreg.data.samples import Samples
from fastreg.data.singles import Singles
from fastreg.problem.settings import Fit, Model, Regularisation, Settings, Strength

# With more stored values than this for each coefficient, the passes outweigh that work anyway.
MOST_VALUES = 10
# Fewer columns cost less to keep than to leave out.
FEWEST_COLUMNS = 1000
# The copy of X pays if at most this share of the columns is left: for one output, and for more.
KEPT_SHARE = {False: 0.5, True: 0.8}


class Narrowed(NamedTuple):
    """The problem on the `used` columns."""

    rows: Samples
    settings: Settings
    used: Array
    n_features: int
    singles: Singles | None

    def narrow(self, model: Model | None) -> Model | None:
        if model is None:
            return None
        coef = model[0].take(self.used, axis=1)
        if self.singles:
            columns, shares, starts = self.singles
            merged = np.add.reduceat(model[0].take(columns, axis=1) * shares, starts, axis=1)
            coef[:, self.used.searchsorted(columns[starts])] = merged
        return coef, model[1]

    def widen(self, fit: Fit) -> Fit:
        coef = np.zeros((len(fit.coef), self.n_features))
        for line, narrow in zip(coef, fit.coef, strict=True):
            line[self.used] = narrow
            if self.singles:
                self.singles.share_out(line)
        separating = fit.separating_columns
        separating = separating and tuple(self.used[list(separating)].tolist())
        if (singular := fit.singular) is not None:
            singular = np.pad(
                singular, (0, min(self.rows.n_samples, coef.shape[1]) - len(singular))
            )
        return fit._replace(coef=coef, separating_columns=separating, singular=singular)


def without_rare_columns(
    rows: Rows, n_outputs: int, settings: Settings, strengths: Sequence[Strength] = (0.0,)
) -> Narrowed | None:
    """None unless it pays."""
    n_features, penalty = rows.n_features, settings.penalty
    is_wide = n_features > FEWEST_COLUMNS and rows.n_values < MOST_VALUES * n_features * n_outputs
    if not (is_wide and rows.n_values and (samples := rows.in_memory(rows.n_values))):
        return None
    X, singles, most = samples.matrix, None, KEPT_SHARE[n_outputs > 1] * n_features
    is_used = X.stored_columns()
    for bound, sign in (penalty.lower, 1), (penalty.upper, -1):
        if bound is not None:
            is_used |= np.atleast_2d(sign * bound > 0).any(axis=0)
    n_used = np.count_nonzero(is_used)
    may_merge = penalty._replace(strength=1.0).is_plain_l2 and all(map(np.all, strengths))
    if may_merge and rows.n_values < MOST_VALUES * n_used * n_outputs:
        fewest = (1 - KEPT_SHARE[n_outputs > 1]) * n_used
        X, singles = X.with_singles_merged(fewest) or (X, None)
    if singles:
        is_used[np.delete(singles.columns, singles.starts)] = False
    elif n_used > most:
        return None
    used = np.flatnonzero(is_used)
    settings = settings._replace(penalty=_on_columns(penalty, used))
    samples = samples.with_columns(X.columns(used) if singles else X.renumbered(used), used)
    return Narrowed(samples, settings, used, n_features, singles)


def _on_columns(penalty: Regularisation, columns: Array) -> Regularisation:
    factors, lower, upper, is_level = (
        each if each is None else each.take(columns, axis=-1)
        for each in (penalty.factors, penalty.lower, penalty.upper, penalty.is_level)
    )
    return penalty._replace(factors=factors, lower=lower, upper=upper, is_level=is_level)
