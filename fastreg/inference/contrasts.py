"""Treatment contrasts: each factor against a reference level, as in R.

A fit has a column for every level. The table is that of the same model without the reference
levels' columns and those of the levels that have no rows.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..data.matrix import Matrix
from ..data.rows import Array, Rows
from ..inputs.levels import plain_level
from ..inputs.terms import Terms
from ..models.reporting import listed
from ..problem.losses import Loss
from ..problem.settings import Model

# A level is saturated if its rows have less than this share of the mean curvature.
SATURATED_SHARE = 1e-7


class Contrasts(NamedTuple):
    """Columns are numbered as in the model's `coef_`."""

    terms: Terms
    kept: Array  # the columns that are terms of the table
    references: dict[int, int]  # a column for each factor's position, unless it keeps all levels

    def rows(self, rows: Rows) -> Rows:
        if not self.terms.levels:
            return rows
        return rows.mapped(lambda part: part.replacing(X=self.matrix(part.matrix)))

    def matrix(self, X: Matrix) -> Matrix:
        if self.kept[0] in self.references.values():  # a pass needs a column, if only of zeros
            return Matrix(np.broadcast_to(0.0, (X.shape[0], 1)))
        return X.columns(self.kept) if self.terms.levels else X

    def model(self, model: Model) -> Model:
        """The one on the kept columns that gives the rows the same scores."""
        coef, shift = model[0].copy(), np.zeros(len(model[0]))
        for position, reference in self.references.items():
            coef[:, self.terms.span(position)] -= model[0][:, reference, None]
            shift += model[0][:, reference]
        for position in self.terms.levels.keys() - self.references.keys():
            coef[:, self.terms.span(position)] += shift[:, None]
            shift[:] = 0
        return np.ascontiguousarray(coef[:, self.kept]), model[1] + shift

    def widened(self, of_kept: Array, fill: Any) -> Array:
        """With a last axis for all the model's columns."""
        wide = np.full((*of_kept.shape[:-1], self.terms.n_coefs), fill, of_kept.dtype)
        wide[..., self.kept] = of_kept
        return wide

    @property
    def reference_levels(self) -> dict[Any, Any]:
        label, levels, span = self.terms.label, self.terms.levels, self.terms.span
        return {
            label(position): levels[position][column - span(position).start]
            for position, column in self.references.items()
        }


def chosen_references(terms: Terms, reference_levels: Any, fit_intercept: bool) -> dict[int, int]:
    """The column of the user's level, by the position of its factor."""
    if reference_levels is None:
        return {}
    if not isinstance(reference_levels, Mapping):
        raise TypeError(
            "reference_levels must be a dict from a factor's name to one of its levels, got "
            f"{reference_levels!r}"
        )
    positions, chosen = {terms.label(position): position for position in terms.levels}, {}
    for label, level in reference_levels.items():
        if label not in positions:
            known = f"its factors are {listed(list(positions))}" if positions else "it has none"
            raise ValueError(f"reference_levels names {label!r}, which is no factor of X; {known}")
        position = positions[label]
        number = terms.index(position).get(plain_level(level)) if np.ndim(level) == 0 else None
        if number is None:
            raise ValueError(
                f"reference_levels gives {level!r} for {label!r}, whose levels are "
                f"{listed(terms.levels[position])}"
            )
        chosen[position] = terms.span(position).start + number
    if chosen and not fit_intercept and len(chosen) == len(positions):
        raise ValueError(
            "Without an intercept one factor keeps all its levels, so reference_levels must leave "
            "one out"
        )
    return chosen


def level_weights(rows: Rows) -> Array:
    """For a level's column, twice the weight of its rows."""
    return np.asarray(rows.column_sums("curved_X").for_coef[0])


def saturated_levels(rows: Rows, loss: Loss, model: Model, weights: Array) -> Array:
    """For each level's column, whether the model leaves some class there no curvature. A fit ends
    so where a level is separated, whether by itself or only once others are set aside."""
    _, _, curvatures, totals = rows.sum("curved_X", loss.name, *model)
    usual = np.outer(totals / (2 * rows.total_weight), weights)
    return np.asarray((curvatures < SATURATED_SHARE * usual).any(axis=0))


def contrasts_of(
    terms: Terms, chosen: dict[int, int], fit_intercept: bool, has_rows: Array, is_saturated: Array
) -> Contrasts:
    """Against a separated level every other would be infinite, so the default passes it over."""
    references, is_kept = {}, np.ones(terms.n_coefs, bool)
    defaults = sorted(terms.levels.keys() - chosen.keys())
    for position in sorted(terms.levels):
        span = terms.span(position)
        is_kept[span] = has_rows[span]
        if not fit_intercept and position == defaults[0]:
            continue
        fitness = has_rows[span] * (2 - is_saturated[span])
        references[position] = column = chosen.get(position, span.start + int(fitness.argmax()))
        if not has_rows[column]:
            raise ValueError(
                f"reference_levels chooses {terms.names[column]}, but no row with a weight has it"
            )
        is_kept[column] = False
    kept = np.flatnonzero(is_kept) if is_kept.any() else np.array([min(references.values())])
    return Contrasts(terms, kept, references)
