"""Linear regression and ridge: Newton's step from one factor, refined against X."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.costs import (
    CALL_SECONDS,
    gram_seconds,
    pass_seconds,
)
from fastreg.data.rows import Array, Sums, add_each
from fastreg.data.samples import Samples
from fastreg.kernels._exact import add_squared_gradient
from fastreg.problem.losses import check_loss
from fastreg.problem.settings import VALUE_FLOOR, Fit, Model

from ..absorbed import Absorbed, absorbs, cheapest_factor, factor_seconds, is_factor_affordable
from ..descents import Problem
from ..factor import GRAM_ERROR, Factor, factorise

# A descent has this many passes' worth of work besides its usual steps.
OTHER_PASSES = 25
# Extended precision is used up to this many multiply-adds, and wherever a solve errs by more.
# It costs many passes, so a path, which needs it only for the gap, waits for larger errors.
EXACT_PRODUCTS, EXACT_ERROR = 10_000, 1e-7
EXACT_GAP = 1e-36  # an intercept far smaller than y still gets all its digits
MAX_REFINEMENTS = 12
# A refinement is one pass, so it goes on until the gap is this share of the aim.
SPARE_DIGITS = 1e-6
# With this many targets it costs many, and the aim will do. Their first pass may be in float32.
MANY_TARGETS = 16
# Beyond this many features, the singular values would cost more than the fit.
SINGULAR_FEATURES = 256


def is_worth_a_factor(problem: Problem) -> bool:
    """Without a penalty on every column, the factor is worth its rank alone."""
    rows = problem.rows
    if problem.has_free_columns:
        return is_factor_affordable(rows)
    n_passes = (rows.storage.diagonal_steps + OTHER_PASSES) * rows.n_targets
    return gram_seconds(rows) + factor_seconds(rows) < n_passes * (
        pass_seconds(rows, 1) + CALL_SECONDS
    )


def first_guess(problem: Problem) -> Array:
    rows = problem.rows
    return (
        problem.loss.first_intercept(rows.row())
        if problem.fit_intercept
        else np.zeros(rows.n_targets)
    )


def solve_directly(problem: Problem, data: Centred, strengths: Sequence[float]) -> Iterator[Fit]:
    # The intercept is the uncentred one, or its digits would be lost in uncentring.
    coef, intercept = np.zeros((problem.rows.n_targets, len(data.centre))), first_guess(problem)
    sums = gram = None
    is_shared = len(coef) == 1 and data.kept_grams is None and not absorbs(problem.rows)
    if is_shared and (data.dtype is np.float64 or len(strengths) > 1):
        data = data.in_float64()
        sums, gram = data.gradient_and_gram("squared", coef, intercept)
    elif len(strengths) > 1:
        data = data.keeping_grams()
    for strength in strengths:
        l2 = strength * problem.of_columns(problem.unit.l2)[0]
        if gram is None:
            factor = cheapest_factor(data, l2)
        else:
            factor = factorise(data, l2, gram if len(strengths) == 1 else gram.copy())
        is_exact = problem.rows.n_values * len(coef) <= EXACT_PRODUCTS
        is_exact |= factor.dtype is np.float64 and factor.error > EXACT_ERROR * len(strengths) ** 2
        start = coef.copy(), intercept.copy()
        fit = _refined(problem, data, l2, factor, sums, start, is_exact)
        if problem.on_step:
            problem.on_step(fit.n_iter, fit.gap)
        yield fit


def _refined(
    problem: Problem,
    data: Centred,
    l2: Array,
    factor: Factor | Absorbed,
    sums: Sums | None,
    start: Model,
    is_exact: bool,
) -> Fit:
    """From a model whose `sums` may be known, and which is changed."""
    coef, intercept = start
    samples, goal, n_features = data.samples, problem.goal, coef.shape[1]
    size, centre = factor.size, data.centre
    has_many = len(coef) >= MANY_TARGETS
    if not (has_many and factor.dtype is np.float32 and not samples.has_offset):
        data = data.in_float64()
    wanted = EXACT_GAP if is_exact else goal.aim * (1 if has_many else SPARE_DIGITS)
    last_decrement = np.inf
    losses: Any  # a number, or one for each target
    for n_iter in range(1, MAX_REFINEMENTS + 1):
        if is_exact and n_iter > 1:
            losses, gradient = _exact_gradient(data, coef, intercept)
        else:
            model = coef, intercept + coef @ centre
            losses, _, *parts = sums or data.gradient("squared", *model, "gradient_by_output")
            gradient, sums = np.column_stack(parts), None
        if data.dtype is np.float32 and not np.sum(losses) < np.inf:
            return _refined(problem, data.in_float64(), l2, factor, None, start, is_exact)
        check_loss(np.sum(losses), problem.loss)
        ridge = l2 * coef
        gradient[:, :-1] += ridge
        steps = factor.solve(gradient[:, :size])
        decrements = np.vecdot(steps, gradient[:, :size]) / 2
        if n_iter == 1:
            floors = VALUE_FLOOR * losses + 1e-300
        references = np.maximum(losses + np.vecdot(ridge, coef) / 2 - decrements, floors)
        left = decrements * min(factor.error, 1) ** 2
        if data.dtype is np.float32:  # y is rounded too, and so is the gradient
            squares = 2 * (losses + data.total_weight * intercept**2)
            left += GRAM_ERROR[np.float32] * factor.error * size * squares
            data = data.in_float64()
        steps = factor.with_least_norm(steps, n_features)
        coef -= steps[:, :n_features]
        if data.fit_intercept:
            intercept -= steps[:, -1] - steps[:, :-1] @ centre
        decrement = float((decrements / references).max())
        if decrement > last_decrement / 4:  # what is left is the rounding of coef
            gap = decrement
            break
        gap, last_decrement = float((left / references).max()), decrement
        is_checked = n_iter > 1 or not (is_exact or factor.rank < size)
        if (is_checked and gap < wanted) or decrement == 0:
            break
    rank = singular = None
    if not l2.any():
        rank = factor.rank - data.fit_intercept
    if rank is not None and n_features <= SINGULAR_FEATURES and isinstance(factor, Factor):
        singular = (
            factor.singular_values(n_features)[: samples.n_samples] * samples.weight_unit**0.5
        )
    return Fit(coef, intercept, n_iter, gap, gap <= goal.tol, None, rank, singular)


def _exact_gradient(data: Centred, coef: Array, intercept: Array) -> tuple[Array, Array]:
    of_block, samples = partial(_exact_sums, coef, intercept, data.centre), data.samples
    loss, pairs = samples.reduce(of_block, _add_exactly, samples.row_values)
    return loss, 2 * (pairs[..., 0] + pairs[..., 1])


def _exact_sums(
    coef: Array, intercept: Array, centre: Array, block: Samples
) -> tuple[Array, Array]:
    """Each target's loss, and half the gradient as sums of two doubles."""
    X, pairs = block.matrix.stored(), np.zeros((len(coef), coef.shape[1] + 1, 2))
    loss = np.zeros(len(coef))
    y, weight, offset = (
        None if part is None else np.asarray(part, np.float64).reshape(block.n_samples, -1).T
        for part in (block.y, block.weight, block.offset)
    )
    assert y is not None
    for k in range(len(coef)):
        loss[k] = add_squared_gradient(
            *X,
            y[k],
            None if weight is None else weight[0],
            None if offset is None else offset[k],
            coef[k],
            intercept[k],
            centre,
            pairs[k],
        )
    return loss, pairs


def _add_exactly(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    loss, pairs = add_each(first, second)
    a, b, total = first[1][..., 0], second[1][..., 0], pairs[..., 0]
    pairs[..., 1] += (a - (total - (total - a))) + (b - (total - a))  # what the sum rounded away
    return loss, pairs
