"""Adding the same to all of a factor's levels, and taking it from the intercept, changes no score.

Only the L2 penalty curves along that shift, far less than a diagonal says, so that a descent would
take many steps for each factor. The best shift is known, and is added to each step instead.
"""

from fastreg.data.rows import Array
from fastreg.problem.objective import Objective

# The levels' shares of the rows add up to 1 within this, unless some rows have no level.
SHARES_ROUNDING = 1e-11


class LevelShifts:
    def __init__(self, objective: Objective) -> None:
        self.shape, data = objective.shape, objective.data
        self.factors: list[tuple[slice, float, Array]] = []
        for columns in objective.rows.storage.factors if objective.places is None else ():
            levels = slice(columns.start, columns.stop)
            l2 = objective.expand(objective.penalty.l2)[:, levels]
            if l2.min() > 0 and abs(data.mean_square[levels].sum() - 1) < SHARES_ROUNDING:
                self.factors.append((levels, 1 - data.centre[levels].sum(), l2))

    def settle(self, step: Array, slopes: Array) -> Array:
        """For a step that solves for those slopes. It is changed."""
        if self.factors:
            lines, slopes = step.reshape(self.shape), slopes.reshape(self.shape)
        for levels, of_intercept, l2 in self.factors:
            left = (slopes[:, levels] - l2 * lines[:, levels]).sum(axis=1)
            shifts = (left - of_intercept * slopes[:, -1]) / l2.sum(axis=1)
            lines[:, levels] += shifts[:, None]
            lines[:, -1] -= of_intercept * shifts
        return step
