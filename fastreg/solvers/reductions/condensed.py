"""Replaces tall least squares by as many rows as it has columns, for a path under L1.

With A'A the Gram matrix and A't = X'y, the loss is |t - A theta|^2 plus the least sum of squares.
The compiled method then takes the whole path, where the driver would spend its time in Python.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Rows
from fastreg.data.samples import Samples
from fastreg.problem.losses import Loss, check_loss
from fastreg.problem.settings import Fit

from ..descents import Problem
from ..factor import factorise, solve_upper
from ..least_squares.direct import first_guess
from ..tiny.lasso import fit_lasso, has_plain_l1

# A shorter path does not repay the factor, and with more columns Python's share is small.
FEWEST_STRENGTHS, MOST_FEATURES = 8, 200
# With fewer rows for each column, or values over all the strengths, X itself is as quick.
FEWEST_ROWS, FEWEST_VALUES = 5, 1_000_000
# The factor's error may cost the objective this share of `tol`.
ERROR_SHARE = 1e-4


def is_tall_least_squares(rows: Rows, loss: Loss) -> bool:
    is_narrow = rows.n_features <= min(MOST_FEATURES, rows.n_samples // FEWEST_ROWS)
    return is_narrow and loss.is_quadratic


def suits_condensing(problem: Problem, n_strengths: int) -> bool:
    rows = problem.rows
    is_long = n_strengths >= FEWEST_STRENGTHS and n_strengths * rows.n_values >= FEWEST_VALUES
    return is_long and is_tall_least_squares(rows, problem.loss) and has_plain_l1(problem)


def condensed_fits(problem: Problem, data: Centred, strengths: Sequence[float]) -> Iterator[Fit]:
    """For the first of the strengths, as far as they are proved and the factor has the digits. A
    nearly exact fit needs more of them as its penalty fades."""
    data, n_features, guess = data.in_float64(), len(data.centre), first_guess(problem)
    at_guess = "squared", np.zeros((1, n_features)), guess
    if data.kept_grams is None:
        sums, gram = data.gradient_and_gram(*at_guess)
    else:
        sums, gram = data.gradient(*at_guess), None
    check_loss(sums.loss, problem.loss)
    factor = factorise(data, 0.0, gram)
    kept, scales = factor.order[: factor.rank], factor.scales[: factor.rank]
    slopes = np.append(sums.for_coef, sums.for_intercept)[kept] / scales
    y = solve_upper(factor.triangle[:, : factor.rank], slopes, transposed=True) / -np.sqrt(2)
    least = max(sums.loss - y @ y, 0.0)
    resolved = factor.error * sums.loss / np.sqrt(ERROR_SHARE * problem.goal.tol)  # an objective
    if not resolved < sums.loss:
        return
    # The last row has no values, and so keeps the least sum of squares as its loss.
    lines = np.zeros((factor.rank + 1, factor.size + 1))
    lines[:-1, :-1], lines[:, -1] = factor.condensed(), np.append(y, np.sqrt(least))
    means = np.zeros(factor.size + 1)
    if problem.fit_intercept:
        ones = lines[:, n_features]
        means = ones @ lines / (ones @ ones)
        lines -= np.outer(ones, means)
    rows = Samples(lines[:, :n_features].copy(), lines[:, -1].copy(), n_threads=1)
    small = problem._replace(rows=rows, fit_intercept=False)
    centre, intercept = data.centre + means[:n_features], guess + means[-1]
    fits, l1 = fit_lasso(small, small.centred(), strengths, None), problem.unit.l1[:-1]
    for strength, fit in zip(strengths, fits, strict=False):
        # Without a penalty to pay, the objective is the loss of no model, which is resolved.
        if least < resolved and 0 < strength * (l1 @ np.abs(fit.coef[0])) < resolved - least:
            return
        yield fit._replace(intercept=intercept - fit.coef @ centre)
