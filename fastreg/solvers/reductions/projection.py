"""The part of a model that some rows feel: an orthogonal projection, by conjugate gradients."""

from itertools import islice

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.rows import Array, Rows
from fastreg.problem.objective import Objective
from fastreg.problem.penalty import Penalty

from ..curvature.block import Block, BlockFactor
from ..curvature.conjugate_gradients import conjugate_gradients
from ..planning import Planner

# Conjugate gradients diverge on a singular matrix once they meet its rounding, so a projection is
# made in several rounds, each of which shrinks the squared residual by this much.
ROUNDS, ROUND_SHRINKING, MAX_PRODUCTS = 3, 1e-8, 700
# What it leaves of a coefficient is rounding if it changes a typical score by less than this.
ROUNDED_SCORE = 1e-8


def felt_part(
    objective: Objective, rows: Rows, metric: Rows, may_move: Array, theta: Array, spent: float
) -> Array:
    """What those coordinates need of theta to give these rows the same margins: a least-squares
    fit, under the Hessian where all the classes that are left are equally likely. Of all such
    fits it is the one that the rows of `metric` feel least, as their Hessian preconditions it."""
    indices, data = np.flatnonzero(may_move), Centred(rows, objective.data.fit_intercept, True)
    zeros = np.zeros(objective.size)
    whole = Objective(data.in_float64(), objective.loss, Penalty(zeros, zeros), objective.places)
    probe, given = whole.restricted(indices), whole.theta(objective.model(theta))
    planner, origin = Planner(probe), np.zeros(probe.size)
    planner.spent = spent
    measure = Objective(whole.data.on(metric), whole.loss, whole.penalty, whole.places)
    product, measure = probe.hessian_product(origin), measure.restricted(indices)
    block = Block(measure, origin, planner.newton(None)[0])
    solve = BlockFactor(block, measure, None, measure.hessian_product(origin)).solve
    unfelt = given * may_move
    for _ in range(ROUNDS):
        slopes = product(unfelt[None, indices])[0]
        iterates = conjugate_gradients(lambda vector: product(vector[None])[0], solve, slopes)
        last = first = next(iterates)
        for last in islice(iterates, MAX_PRODUCTS):
            if last.size <= ROUND_SHRINKING * first.size:
                break
        unfelt[indices] += last.step
    is_felt = whole.by_coordinate(data.squares, 1) > 0
    unfelt[is_felt & (np.abs(unfelt) * whole.spreads < ROUNDED_SCORE)] = 0
    return np.asarray(theta - objective.theta(whole.model(unfelt)))
