"""The levels that lack a class, which are separated whatever the other columns hold.

Far along their coefficients that class has no probability in their rows, so Newton's method on the
other parameters finds the limit without any row being taken out.
"""

from typing import NamedTuple

import numpy as np

from ..data.derived import picked
from ..data.rows import Array, Rows
from ..data.structure import class_signs
from ..problem.settings import Model
from ..solvers.factor import RESOLVED_PIVOT, pivoted
from .information import Flat

# Added to the margins that the fit has saturated, which leaves their rows no part in any sum.
EXTRA_MARGIN = 40.0


class SeparatedLevels(NamedTuple):
    columns: Array
    is_absent: Array  # for each class and each of those columns

    def saturating(self, model: Model) -> Model:
        coef, change = model[0].copy(), -EXTRA_MARGIN * self.is_absent
        coef[:, self.columns] += change if len(coef) > 1 else change[1] - change[0]
        return coef, model[1]

    def flat(self, free: Array, centre: Array, size: int) -> Flat:
        """An absent class's coefficient may fall. For the reference class, the rest rise alike."""
        compared = free + (len(self.is_absent) == 2)  # one output is that of the second class
        classes, levels = np.nonzero(self.is_absent)
        moves = (compared[:, None] == classes) | (
            ~np.isin(classes, compared) & ~self.is_absent[compared][:, levels]
        )
        directions = np.zeros((len(free), size, len(levels)))
        directions[:, self.columns[levels], np.arange(len(levels))] = moves
        if size > len(centre):
            directions[:, -1] = centre @ directions[:, :-1]
        return Flat(directions, np.append(np.abs(centre), 1)[:size])


def separated_levels(rows: Rows, n_classes: int, columns: Array) -> SeparatedLevels | None:
    """None unless each of those levels lacks a class, and their columns are independent."""
    if not len(columns):
        return SeparatedLevels(columns, np.zeros((n_classes, 0), bool))
    is_absent = class_signs(rows, n_classes, columns) == 0
    if not is_absent.any(axis=0).all():
        return None
    if len(columns) > 1:
        gram = picked(rows, columns, None).column_sums("gram").for_coef[0, :-1, :-1]
        if pivoted(gram, RESOLVED_PIVOT[np.float64], np.sqrt(gram.diagonal())).rank < len(gram):
            return None
    return SeparatedLevels(columns, is_absent)
