"""L-BFGS for many models of one output on one X, which share passes and a preconditioner.

Model m takes  s_m (Gram matrix) + penalty  for its Hessian, where s_m is its curvature along its
last step. In the Gram matrix's eigenvectors that is a diagonal for every model, so a step of all
of them is a few array operations. Like the tiny Newton, it proves an answer or leaves it to the
driver. The proof is the plain duality gap, with the residuals moved along the intercept.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from fastreg.data.costs import cholesky_seconds, gram_seconds, largest_factor, pass_seconds
from fastreg.data.rows import Array
from fastreg.data.samples import Samples
from fastreg.problem.layout import uncentred
from fastreg.problem.settings import Fit, Model

from .descents import Problem
from .least_squares.spectrum import FEWEST_STRENGTHS
from .line_search import VALUE_NOISE

# More pairs save steps, and cost array operations at each.
N_PAIRS = 8
# The eigenvectors may cost this many passes for each model.
BASIS_PASSES = 10
# A model is left to the driver after so many steps in all, or so many that gain nothing.
MOST_STEPS, MOST_IDLE_STEPS = 150, 4
# The gap must be expected to be this far within `tol`, since there is one attempt at a proof.
PROOF_MARGIN = 1.5
# A step of the intercept that moves no probability by more than half of itself.
SAFE_SHIFT = 0.5


def is_worth_a_basis(problem: Problem, n_models: int) -> bool:
    rows = problem.rows
    seconds = gram_seconds(rows) + FEWEST_STRENGTHS * cholesky_seconds(rows.n_features)
    is_cheap = seconds < BASIS_PASSES * n_models * pass_seconds(rows, 1)
    is_ridged = problem.unit.is_smooth and not problem.has_free_columns
    return is_cheap and is_ridged and rows.n_features < largest_factor(rows)


class Points(NamedTuple):
    """A line for each model."""

    theta: Array
    value: Array
    slopes: Array


class SharedCurvature:
    """theta is in a basis in which the penalty is |theta|^2 / 2, intercept aside, and the Gram
    matrix is `spectrum`. The problem's `unit` is the penalty of every model."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.data = problem, problem.centred()
        n_features, roots = problem.rows.n_features, np.sqrt(problem.unit.l2[:-1])
        gram = self.data.squares_gram()
        gram = np.nan_to_num(gram[:-1, :-1] / gram[-1, -1] / roots / roots[:, None], posinf=0)
        values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        self.spectrum = np.append(np.maximum(values, 0), 1)
        self.basis = np.zeros((n_features + 1, n_features + 1))
        self.basis[:-1, :-1], self.basis[-1, -1] = vectors.T / roots, problem.fit_intercept
        self.l2 = np.append(np.ones(n_features), 0)

    def fit(self, members: Sequence[Samples], starts: Sequence[Model | None]) -> list[Fit]:
        """The members are the problem's rows, with labels and weights of their own."""
        goal, centre = self.problem.goal, self.data.centre
        parameters = np.zeros((len(members), len(self.basis)))
        for line, member, start in zip(parameters, members, starts, strict=True):
            if start and np.isfinite(np.column_stack(start)).all():
                line[:-1], line[-1] = start[0][0] * self.problem.unit.l2[:-1], start[1][0]
                line[-1] += start[0][0] @ centre
            else:
                line[-1] = self.problem.loss.link(np.average(member.y, weights=member.weight))
        theta = parameters @ self.basis.T
        ends, n_iter = self._descend(members, theta)
        gaps = self._gaps(members, ends) / ends.value
        coef, intercept = uncentred(ends.theta @ self.basis, centre)
        is_proved = gaps <= goal.tol
        reports = zip(n_iter.tolist(), gaps.tolist(), is_proved.tolist(), strict=True)
        return [Fit(coef[m, None], intercept[m, None], *each) for m, each in enumerate(reports)]

    def _at(self, members: Sequence[Samples], theta: Array) -> Points:
        """The values are NaN if the pass met trouble."""
        given = members, "gradient", self.problem.loss.name, (theta @ self.basis)[:, None]
        losses, gradients = self.data.for_models(*given)
        ridge = self.l2 * theta
        return Points(theta, losses + np.vecdot(ridge, theta) / 2, gradients @ self.basis.T + ridge)

    def _descend(self, members: Sequence[Samples], theta: Array) -> tuple[Points, Array]:
        """A step that fails still adds its pair, which shortens the next."""
        goal, noise, loss = self.problem.goal, VALUE_NOISE[self.data.dtype], self.problem.loss
        ends, n_iter = self._at(members, theta), np.zeros(len(members), int)
        weights = np.array([each.given_weight for each in members])
        scales = weights / self.problem.rows.weight_unit * loss.curvatures(theta[:, -1])
        here, active = Points(*map(np.copy, ends)), np.arange(len(members))
        pairs: deque[tuple[Array, Array, Array]] = deque(maxlen=N_PAIRS)
        lengths, n_idle = np.ones(len(members)), np.zeros(len(members), int)
        for n_steps in range(min(goal.max_iter, MOST_STEPS) + 1):
            steps = _directions(here.slopes, pairs, scales[:, None] * self.spectrum + self.l2)
            descents = -np.vecdot(steps, here.slopes)
            expected = PROOF_MARGIN * self._expected_gaps(here.slopes)
            is_far = (descents > goal.aim * here.value) | (expected > goal.tol * here.value)
            goes_on = is_far & (n_idle < MOST_IDLE_STEPS) & np.isfinite(descents)
            goes_on &= n_steps < min(goal.max_iter, MOST_STEPS)
            if not goes_on.all():
                for of_all, of_active in zip(ends, here, strict=True):
                    of_all[active] = of_active
                n_iter[active], here = n_steps, Points(*(each[goes_on] for each in here))
                pairs = deque([(s[goes_on], y[goes_on], r[goes_on]) for s, y, r in pairs], N_PAIRS)
                active, scales, steps = active[goes_on], scales[goes_on], steps[goes_on]
                lengths, n_idle, descents = lengths[goes_on], n_idle[goes_on], descents[goes_on]
            if not len(active):
                break
            steps *= lengths[:, None]
            trial = self._at([members[m] for m in active.tolist()], here.theta + steps)
            changes = trial.slopes - here.slopes
            curvatures = np.vecdot(steps, changes)
            of_loss = curvatures - np.vecdot(steps[:, :-1], steps[:, :-1])
            along = of_loss / np.vecdot(steps * self.spectrum, steps)
            scales = np.where(along > 0, along, scales)
            pairs.append((steps, changes, 1 / np.where(curvatures > 0, curvatures, np.inf)))
            # Where the values drown in rounding, the slopes tell.
            rise, is_short = trial.value - here.value, curvatures < 2 * lengths * descents
            is_better = np.where(np.abs(rise) > noise * here.value, rise < 0, is_short)
            for of_here, of_trial in zip(here, trial, strict=True):
                of_here[is_better] = of_trial[is_better]
            lengths, n_idle = np.where(is_better, 1, lengths / 2), (n_idle + 1) * ~is_better
        return ends, n_iter

    def _expected_gaps(self, slopes: Array) -> Array:
        """The intercept's correction moves the other slopes by up to a typical row."""
        moved = np.abs(slopes[:, -1]) * np.sqrt(self.spectrum[:-1].sum())
        return np.asarray((np.linalg.norm(slopes[:, :-1], axis=1) + moved) ** 2 / 2)

    def _gaps(self, members: Sequence[Samples], ends: Points) -> Array:
        """The move is linear in the shift. While that is safe, it costs at most twice the
        quadratic term."""
        slopes, costs = ends.slopes, np.zeros(len(members))
        if self.problem.fit_intercept:
            stack = np.zeros((len(members), 2, len(self.basis)))
            stack[:, 0, -1], stack[:, 1] = SAFE_SHIFT, ends.theta @ self.basis
            changes = self.data.for_models(members, "dual_step", self.problem.loss.name, stack)[1]
            shares = np.where(changes[:, -1] > 0, slopes[:, -1] / changes[:, -1], np.inf)
            costs = np.where(np.abs(shares) <= 1, SAFE_SHIFT * shares * slopes[:, -1], np.inf)
            slopes = slopes - shares[:, None] * (changes @ self.basis.T)
        return np.asarray(costs + np.vecdot(slopes[:, :-1], slopes[:, :-1]) / 2)


def _directions(slopes: Array, pairs: deque[tuple[Array, Array, Array]], diagonals: Array) -> Array:
    """The two-loop recursion. A pair is a step, its change of slopes, and 1 / their product."""
    direction, shares, spare = -slopes, [], np.empty_like(slopes)
    for step, change, inverse in reversed(pairs):
        shares.append(np.vecdot(step, direction) * inverse)
        direction -= np.multiply(shares[-1][:, None], change, out=spare)
    direction /= diagonals
    for step, change, inverse in pairs:
        share = shares.pop() - np.vecdot(change, direction) * inverse
        direction += np.multiply(share[:, None], step, out=spare)
    return np.asarray(direction)
