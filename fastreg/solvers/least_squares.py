"""Linear regression and ridge: Newton's step from one factor, refined against X."""

import math
from functools import partial

import numpy as np

from fastreg.data.centred import Centred
from fastreg.data.columns import check_not_tiny
from fastreg.data.rows import Array, Row, Rows, add_each
from fastreg.data.samples import Samples
from fastreg.kernels._exact import add_squared_gradient

from .factor import factorise
from .objective import Objective, check_loss
from .penalty import Strength, is_absent, is_on_all
from .quasi_newton import Descent, State
from .schedule import CALL_SECONDS, LARGEST_FACTOR, cholesky_seconds, gram_seconds, pass_seconds
from .settings import VALUE_FLOOR, Fit, Goal, Model, Settings, goal_for
from .span import at_hand_if_dense, on_span, reduce_to_span

# Ridge iterates where a factor would cost more passes than this for each target, dense or sparse.
DIRECT_PASSES = {False: 120, True: 50}
# Extended precision is used up to this many multiply-adds, and wherever a solve errs by more.
EXACT_PRODUCTS, EXACT_ERROR = 10_000, 1e-7
EXACT_GAP = 1e-36  # an intercept far smaller than y still gets all its digits
MAX_REFINEMENTS = 12
# A refinement is one pass, so it goes on until the gap is this share of the aim.
SPARE_DIGITS = 1e-6
# Beyond this many features, the singular values would cost more than the fit.
SINGULAR_FEATURES = 256


def fit_least_squares(
    given: Rows | Centred, l2: Strength, settings: Settings, start: Model | None = None
) -> Fit:
    """`start` is for one target."""
    samples = given.samples if isinstance(given, Centred) else given
    n_targets, is_free = samples.n_targets, is_absent(l2)
    goal = goal_for(samples, n_targets, settings)
    is_wide = samples.n_samples < min(samples.n_features, LARGEST_FACTOR)
    wide = at_hand_if_dense(samples, is_free) if is_wide and (is_free or is_on_all(l2)) else None
    data = wide or given
    if not isinstance(data, Centred):
        data = Centred(data, settings.fit_intercept)
    if is_free:
        check_not_tiny(data.samples, data.mean_square)
    if wide:
        span = reduce_to_span(wide, data, l2)
        reduced = Centred(span.samples, settings.fit_intercept)
        fit = _fit_centred(reduced, n_targets, on_span(l2), goal, settings, None)
        coef, intercept = span.expand(fit.coef, fit.intercept)
        fit = fit._replace(coef=coef, intercept=intercept)
    else:
        fit = _fit_centred(data, n_targets, l2, goal, settings, start)
    if fit.singular is not None:
        singular = np.zeros(min(samples.n_samples, samples.n_features))
        singular[: fit.rank] = fit.singular[: fit.rank] * np.sqrt(samples.weight_unit)
        fit = fit._replace(singular=singular)
    return fit


def _fit_centred(
    data: Centred, n_targets: int, l2: Strength, goal: Goal, settings: Settings, start: Model | None
) -> Fit:
    samples = data.samples
    factor_seconds = gram_seconds(samples) + cholesky_seconds(samples.n_features)
    n_passes = DIRECT_PASSES[samples.is_sparse] * n_targets
    affordable = n_passes * (pass_seconds(samples, 1) + CALL_SECONDS)
    if samples.n_features < LARGEST_FACTOR and (not is_on_all(l2) or factor_seconds < affordable):
        fit = _solve_directly(data, n_targets, l2, goal)
        if settings.on_step:
            settings.on_step(fit.n_iter, fit.gap)
        return fit
    return joined(
        [_iterate(data, target, l2, goal, settings, start) for target in range(n_targets)]
    )


def joined(fits: list[Fit]) -> Fit:
    """Of one fit for each target."""
    coef, intercept, n_iter, gap, converged, *_ = zip(*fits, strict=True)
    return Fit(np.vstack(coef), np.hstack(intercept), max(n_iter), max(gap), all(converged))


def intercept_near(row: Row) -> Array:
    """With it, a large mean of y does not swamp the first loss."""
    guess = np.array(row.y, np.float64, ndmin=1)
    if row.offset is not None:
        guess -= row.offset
    return guess if math.isfinite(sum(guess)) else np.zeros(len(guess))


def first_guess(data: Centred) -> Array:
    samples = data.samples
    return intercept_near(samples.row()) if data.fit_intercept else np.zeros(samples.n_targets)


def _solve_directly(data: Centred, n_targets: int, l2: Strength, goal: Goal) -> Fit:
    samples, n_features = data.samples, data.samples.n_features
    # The intercept is the uncentred one, or its digits would be lost in uncentring.
    coef, intercept = np.zeros((n_targets, n_features)), first_guess(data)
    sums = gram = None
    if n_targets == 1 and data.dtype is np.float64:
        sums, gram = data.gradient_and_gram("squared", coef, intercept)
    factor = factorise(data, l2, gram)
    is_float64 = not data.use_float64()
    size, centre = len(factor.order), data.centre
    is_exact = samples.n_values * n_targets <= EXACT_PRODUCTS
    is_exact |= is_float64 and factor.error > EXACT_ERROR
    first_loss, last_decrement, gap = 0.0, np.inf, np.inf
    for n_iter in range(1, MAX_REFINEMENTS + 1):
        if is_exact and n_iter > 1:
            loss, gradient = _exact_gradient(data, coef, intercept)
        else:
            loss, _, *parts = sums or data.gradient("squared", coef, intercept + coef @ centre)
            gradient, sums = np.column_stack(parts), None
        check_loss(loss, "squared")
        gradient[:, :-1] += l2 * coef
        steps = factor.solve(gradient[:, :size])
        decrement = float(np.vdot(steps, gradient[:, :size])) / 2
        first_loss = first_loss or loss
        value = loss + float(np.vdot(l2 * coef, coef)) / 2 - decrement
        reference = max(value, VALUE_FLOOR * first_loss, 1e-300)
        steps = factor.with_least_norm(steps, n_features)
        coef -= steps[:, :n_features]
        if data.fit_intercept:
            intercept -= steps[:, -1] - steps[:, :-1] @ centre
        if decrement > last_decrement / 4:  # what is left is the rounding of coef
            gap = decrement / reference
            break
        gap, last_decrement = decrement * min(factor.error, 1) ** 2 / reference, decrement
        is_checked = n_iter > 1 or not (is_exact or factor.rank < size)
        is_done = is_checked and gap < (EXACT_GAP if is_exact else SPARE_DIGITS * goal.aim)
        if is_done or decrement == 0:
            break
    rank = factor.rank - data.fit_intercept if is_absent(l2) else None
    has_singular = is_absent(l2) and n_features <= SINGULAR_FEATURES
    singular = factor.singular_values(n_features) if has_singular else None
    return Fit(coef, intercept, n_iter, gap, gap <= goal.tol, None, rank, singular)


def _exact_gradient(data: Centred, coef: Array, intercept: Array) -> tuple[float, Array]:
    of_block = partial(_exact_sums, coef, intercept, data.centre)
    loss, pairs = data.samples.reduce(of_block, _add_exactly, coef.shape[1])
    return loss, 2 * (pairs[..., 0] + pairs[..., 1])


def _exact_sums(
    coef: Array, intercept: Array, centre: Array, block: Samples
) -> tuple[float, Array]:
    """The loss, and half the gradient as sums of two doubles."""
    X, pairs, loss = block.dense(), np.zeros((len(coef), coef.shape[1] + 1, 2)), 0.0
    y, weight, offset = (
        None if part is None else np.asarray(part, np.float64).reshape(len(X), -1).T
        for part in (block.y, block.weight, block.offset)
    )
    assert y is not None
    for k in range(len(coef)):
        loss += add_squared_gradient(
            X,
            y[k],
            None if weight is None else weight[0],
            None if offset is None else offset[k],
            coef[k],
            intercept[k],
            centre,
            pairs[k],
        )
    return loss, pairs


def _add_exactly(first: tuple[float, Array], second: tuple[float, Array]) -> tuple[float, Array]:
    loss, pairs = add_each(first, second)
    a, b, total = first[1][..., 0], second[1][..., 0], pairs[..., 0]
    pairs[..., 1] += (a - (total - (total - a))) + (b - (total - a))  # what the sum rounded away
    return loss, pairs


def one_target(target: int, part: Samples) -> Samples:
    y, offset = (
        each if each is None or each.ndim == 1 else each[:, target]
        for each in (part.y, part.offset)
    )
    return part.replacing(y=y, offset=offset)


def _iterate(
    data: Centred, target: int, l2: Strength, goal: Goal, settings: Settings, warm: Model | None
) -> Fit:
    """For one target."""
    samples = data.samples
    if samples.n_targets > 1:
        data = data.on(samples.mapped(partial(one_target, target)))
    data.use_float64()  # y may have a mean that float32 would round its spread away with
    objective = Objective(data, "squared", 1, l2)
    cold = np.append(np.zeros(samples.n_features), first_guess(data))
    start = objective.at(objective.centred(*warm) if warm and not is_absent(l2) else cold)
    check_loss(start.value, "squared")

    def report(state: State) -> bool:
        if settings.on_step:
            settings.on_step(state.n_iter, state.gap)
        return False

    if not is_on_all(l2):
        goal = goal._replace(floor=max(VALUE_FLOOR * start.value, goal.floor))
    result = Descent(objective, start, goal).run(report)
    if is_absent(l2):  # unpreconditioned steps end at the least norm, if they get there at all
        value = objective.at(result.theta).value
        objective.keeps_to_span = True
        limited = goal._replace(max_iter=min(goal.max_iter, 20 * result.n_iter + 500))
        shortest = Descent(objective, start, limited).run(report)
        excess = (objective.at(shortest.theta).value - value) / max(value, goal.floor)
        if (gap := result.gap + max(excess, 0)) <= 2 * goal.tol:
            result = shortest._replace(gap=min(gap, max(shortest.gap, result.gap)))
    coef, intercept = objective.uncentred(result.theta)
    return Fit(coef, intercept, result.n_iter, result.gap, result.gap <= goal.tol)
