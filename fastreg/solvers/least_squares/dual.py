"""Wide ridge by conjugate gradients on its dual, which has an unknown for each row.

    (X A^-1 X' + W^-1) shares + intercept = y,    sum(shares) = 0,    coef = A^-1 X' shares

A holds the penalties and W the weights. The duality gap is the weighted square of that system's
residual. coef stays in the rows' span, which a preconditioned descent leaves: outside it only the
penalty curves the objective, so a weak one takes thousands of steps to bring it back.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.problem.settings import Fit

from ..curvature.conjugate_gradients import conjugate_gradients
from ..descents import Problem

# A penalty is weak if more columns than there are rows have this many times its curvature.
# Under a stronger one, the descent's preconditioner gains more than it loses.
WEAK_RATIO = 3.0
# Products round away the usual column if all of them together have this many times its squares.
WIDEST_RANGE = 1e10
# Each round starts from the true residual, from which rounding had parted the last one's.
MOST_ROUNDS = 3
# The heaviest columns add only an eigenvalue each, so in a row's length they count as the next.
HEAVY_COLUMNS = 32
# A row is preconditioned as if it had at least this share of the median row's squares.
SHORTEST_ROW = 1e-3


def suits_dual(problem: Problem, data: Centred, strengths: Sequence[float]) -> bool:
    rows, is_ridge = problem.rows, problem.loss.is_quadratic and problem.unit.is_smooth
    if not (is_ridge and strengths and isinstance(rows, Samples)) or problem.has_free_columns:
        return False
    n_rows = rows.n_samples if rows.weight is None else np.count_nonzero(rows.weight)
    if n_rows >= rows.n_features:
        return False
    scales = 2 * rows.total_weight / problem.of_columns(problem.unit.l2)[0]
    usual = np.partition(data.squares * scales, -n_rows - 1)[-n_rows - 1]
    is_in_range = data.mean_square @ scales < WIDEST_RANGE * usual
    return bool(is_in_range and usual > WEAK_RATIO * min(strengths))


def dual_fits(problem: Problem, data: Centred, strengths: Sequence[float]) -> Iterator[Fit]:
    """For one target. It stops before the first fit that it does not prove."""
    dual = _Dual(problem, data)
    for strength in strengths:
        if not (fit := dual.fit(strength)):
            return
        yield fit


def _row_squares(rows: Samples, data: Centred, scales: Array) -> Array:
    """The diagonal of X diag(scales) X', to a factor of 10. Exact values would part the
    eigenvalues that repeated rows have in common."""
    by_column = data.squares * scales
    n_heavy = min(HEAVY_COLUMNS, int(np.count_nonzero(by_column)) - 1)
    most = np.partition(by_column, -n_heavy - 1)[-n_heavy - 1]
    scales = scales * (most / np.maximum(by_column, most))
    squares = rows.for_each_row(
        lambda block: block.matrix.to_array().astype(float) ** 2 @ scales, rows.row_values
    )
    ratios = np.maximum(squares / np.median(squares[squares > 0]), SHORTEST_ROW)
    sizes = 10 ** np.round(np.log10(ratios))
    return np.asarray(sizes * (data.squares @ scales) / sizes.mean())


class _Dual:
    """Vectors are 0 on the rows without a weight. Each fit starts from the last one's coef."""

    def __init__(self, problem: Problem, data: Centred) -> None:
        rows = problem.rows
        assert isinstance(rows, Samples)
        self.problem, self.rows = problem, rows.replacing(offset=None)
        self.weight = np.ones(rows.n_samples) if rows.weight is None else rows.weight.astype(float)
        self.is_kept = self.weight > 0
        self.inverse_weight = np.where(self.is_kept, 1 / self.weight, 0)
        self.unit = problem.of_columns(problem.unit.l2)[0] / 2
        self.row_squares = _row_squares(rows, data, 1 / self.unit)
        y = rows.y.ravel().astype(float) - (0 if rows.offset is None else rows.offset.ravel())
        self.y, self.mean = self._centred(y)
        self.multipliers = np.zeros(rows.n_samples)  # the shares, over the strength

    def _centred(self, values: Array) -> tuple[Array, float]:
        """Less their mean, if the model has an intercept; and that mean."""
        values, mean = np.where(self.is_kept, values, 0), 0.0
        if self.problem.fit_intercept:
            mean = float(values @ self.weight) / self.rows.total_weight
        return values - mean * self.is_kept, mean

    def _model(self, multipliers: Array) -> tuple[Array, Array, float]:
        """coef, its centred scores, and their mean."""
        rows = self.rows.replacing(y=multipliers * self.inverse_weight)
        coef = rows.column_sums("gradient").for_coef / (-2 * self.unit)
        return coef, *self._centred(rows.predict(coef, np.zeros(1), "scores").ravel())

    def _squares(self, residuals: Array) -> float:
        return float(self.weight @ self._centred(residuals)[0] ** 2)

    def fit(self, strength: float) -> Fit | None:
        goal, diagonal, n_iter = self.problem.goal, strength * self.inverse_weight, 0
        for n_rounds in range(MOST_ROUNDS + 1):
            if not np.isfinite(self.multipliers @ self.multipliers + self.y @ self.y):
                return None
            coef, scores, mean = self._model(self.multipliers)
            residuals = self.y - scores - diagonal * self.multipliers
            value = self._squares(self.y - scores) + strength * float(self.unit @ coef[0] ** 2)
            gap = self._squares(residuals)
            if gap <= (goal.tol if n_rounds else goal.aim) * (least := max(value - gap, 0)):
                gap /= max(least, goal.floor)
                return Fit(coef, np.array([self.mean - mean]), n_iter, gap, True)
            if n_rounds < MOST_ROUNDS:
                n_iter = self._descend(strength, residuals, value - gap, n_iter)
        return None

    def _descend(self, strength: float, residuals: Array, least: float, n_iter: int) -> int:
        """From multipliers with those residuals, and that dual value. Returns the new `n_iter`."""
        goal, diagonal = self.problem.goal, strength * self.inverse_weight
        inverse = self.is_kept / (self.row_squares + diagonal)
        balance = self.problem.fit_intercept * inverse / inverse.sum()
        iterates = conjugate_gradients(
            lambda vector: self._model(vector)[1] + diagonal * vector,
            lambda slopes: inverse * (slopes - balance @ slopes),
            -residuals,
        )
        for n_steps, (step, change, _, gain) in enumerate(iterates, n_iter):  # noqa: B007
            gap, lower = self._squares(residuals - change), least + 2 * strength * gain
            if self.problem.on_step:
                self.problem.on_step(n_steps, gap / lower if lower > gap else 1.0)
            if not gap > goal.aim * lower or n_steps >= goal.max_iter:
                break
        self.multipliers = self.multipliers + step
        return n_steps
