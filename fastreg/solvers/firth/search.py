"""Multistart search for other minima of Firth's objective, with all starts in one batch.

By the Cauchy-Binet formula, det(X^T W X) is a sum over the sets of as many rows as parameters, and
each set alone would make the objective convex. Where few rows hold a direction's curvature, as in
separated data, each of several sets can so have a minimum of its own. The search copies the rows
of highest leverage, and takes the other rows' loss as quadratic.
"""

import numpy as np
from scipy.special import expit

from fastreg.data.rows import Array
from fastreg.data.samples import Samples

from ..factor import RESOLVED_PIVOT
from ..whitened import projected
from .loss import SCORE_REACH, PenalisedLoss, Point

# A step takes rows x parameters² products for each start. These trade time for missed minima.
ROWS_PER_PARAMETER, STEP_PRODUCTS, FEWEST_STARTS, MOST_STARTS = 40, 3e6, 8, 64
# Rows that one minimum saturates can hold up another, so up to this many are copied if that costs
# no start.
AMPLE_ROWS = 2000
# A start is a multiple of the known minimum within these, plus up to this many standard errors.
SCALES, SPREAD = (0.5, 4.0), 8.0
# A start is given up once its step promises less than this share of its lead on the lowest.
HOPELESS_SHARE = 0.01
MAX_STEPS, DISTINCT_VALUES = 60, 1e-6


def _count_rows(size: int) -> int:
    affordable = int(STEP_PRODUCTS / max(MOST_STARTS * size**2, 1))
    return max(ROWS_PER_PARAMETER * size, min(affordable, AMPLE_ROWS))


def count_starts(n_samples: int, size: int) -> int:
    """0 for too many parameters."""
    products = max(min(n_samples, _count_rows(size)) * size**2, 1)
    n_starts = min(int(STEP_PRODUCTS / products), MOST_STARTS)
    return n_starts if n_starts >= FEWEST_STARTS else 0


def lower_starts(objective: PenalisedLoss, point: Point, fixed: Array) -> list[Array]:
    """A theta with the same `fixed @ theta` as this minimum that looks lower, if one is found."""
    n_starts = count_starts(objective.data.samples.n_samples, len(point.theta))
    if not n_starts or len(fixed) == len(point.theta):
        return []
    triangle = np.linalg.cholesky(point.information)
    root = np.linalg.inv(triangle).T  # theta = point.theta + root @ move
    free = np.linalg.qr((fixed @ root).T, mode="complete")[0][:, len(fixed) :]
    nearby = _Nearby(objective, point, root, free)

    random, shape = np.random.default_rng(0), (n_starts, 1)
    scales = np.exp(random.uniform(np.log(SCALES[0]), np.log(SCALES[1]), shape))
    moves = (scales - 1) * (point.theta @ triangle @ free)
    moves += random.normal(size=moves.shape) * random.uniform(0, SPREAD, shape)
    moves[0] = 0
    batch = moves, *nearby.evaluate(moves)
    lengths, best, least = np.ones(n_starts), [], batch[1][0] - DISTINCT_VALUES
    for _ in range(MAX_STEPS):
        moves, values, steps, decrements = batch
        if values.min() < least:
            best, least = [point.theta + root @ free @ moves[values.argmin()]], values.min()
        is_kept = lengths * decrements > HOPELESS_SHARE * (values - least) + DISTINCT_VALUES / 10
        if not is_kept.any():
            break
        trials = (moves + lengths[:, None] * steps)[is_kept]
        batch, lengths = (trials, *nearby.evaluate(trials)), lengths[is_kept]
        is_worse = ~(batch[1] < values[is_kept])
        for new, old in zip(batch, (moves, values, steps, decrements), strict=True):
            new[is_worse] = old[is_kept][is_worse]
        lengths = np.where(is_worse, lengths / 4, np.minimum(2 * lengths, 1))
    return best


class _Nearby:
    """The objective at point.theta + root @ free @ move, less a constant."""

    def __init__(self, objective: PenalisedLoss, point: Point, root: Array, free: Array) -> None:
        centre, basis = objective.data.centre, objective.whitened.basis @ root
        model, size = objective.likelihood.model(objective.whitened.basis @ point.theta), len(root)

        def highest(*tables: Array) -> Array:
            table = np.vstack(tables)
            scores, weight, spread = table[:, 0], table[:, 2], table[:, 3:]
            leverage = weight * expit(scores) * expit(-scores) * np.vecdot(spread, spread)
            return table[np.argsort(-leverage, kind="stable")[: _count_rows(size)]]

        def of_block(block: Samples) -> Array:
            weight = block.full_weights()
            columns = block.predict(*model, "scores"), block.y, weight
            return highest(np.column_stack((*columns, projected(block, centre, basis))))

        table = objective.data.samples.reduce(of_block, highest, 3 * (len(basis) + 3))
        self.scores, self.y, self.weight = table.T[:3] * [[1], [1], [objective.unit]]
        self.design, self.free, self.moving = table[:, 3:].copy(), free, table[:, 3:] @ free
        curvature = self.weight * expit(self.scores) * expit(-self.scores)
        # The other rows have the rest of the information, and make the point stationary.
        self.information = np.eye(size) - (self.design.T * curvature) @ self.design
        self.hessian, self.slope = free.T @ self.information @ free, np.zeros(free.shape[1])
        self.slope = -self._derivatives(np.zeros((1, free.shape[1])))[1][0]

    def evaluate(self, moves: Array) -> tuple[Array, Array, Array]:
        """For each move: the value, the step of `minimise`, and the decrease that it promises."""
        values, gradients, hessians, scores = self._derivatives(moves)
        steps = -np.linalg.solve(hessians, gradients[..., None])[..., 0]
        reach = np.abs(steps @ self.moving.T) / (SCORE_REACH + np.abs(scores))
        shortened = steps / reach.max(axis=1, initial=1, keepdims=True)
        return values, shortened, -np.vecdot(steps, gradients) / 2

    def _derivatives(self, moves: Array) -> tuple[Array, Array, Array, Array]:
        design, moving, weight = self.design, self.moving, self.weight
        scores, others = self.scores + moves @ moving.T, moves @ self.hessian
        proba = expit(scores)
        variance = proba * expit(-scores)
        grams = (design.T * (weight * variance)[:, None]) @ design
        sizes, axes = np.linalg.eigh(grams + self.information)
        is_singular = ~(sizes[:, 0] > RESOLVED_PIVOT[np.float64] * np.maximum(sizes[:, -1], 1))
        sizes[is_singular] = 1
        losses = np.logaddexp(0, -np.abs(scores)) + scores * ((scores > 0) - self.y)
        values = losses @ weight - np.log(sizes).sum(axis=1) / 2
        values += np.vecdot(self.slope + others / 2, moves)

        spread = design @ (axes / np.sqrt(sizes[:, None]))
        leverage = weight * variance * np.einsum("kij,kij->ki", spread, spread)
        gradients = (weight * (proba - self.y) + leverage * (proba - 0.5)) @ moving
        hessians = (moving.T * ((weight + leverage) * variance)[:, None]) @ moving + self.hessian
        values[is_singular], hessians[is_singular] = np.inf, np.eye(len(self.slope))
        return values, gradients + self.slope + others, hessians, scores
