"""Checks of the private passes against plain NumPy. `store` puts each input where it is read."""

import numpy as np
from kernel_problems import bits
from scipy import sparse, special

from fastreg.kernels._rearrange import pick_columns
from fastreg.kernels._reductions import SAMPLED_RUN_ROWS, predict, sum_over_rows

MODELS = [("logistic", 1), ("softmax", 3), ("softmax", 7), ("squared", 1), ("squared", 4)]
# Relative to the sum of absolute terms, with room for the rounding of the scores.
TOLERANCE = {np.float64: 1e-13, np.float32: 1e-5}


def make_model(n_samples, n_features, n_outputs, dtype):
    """X, of which a third is 0, then coef, intercept, offset and centre."""
    rng = np.random.default_rng([n_samples, n_features, n_outputs])
    X = rng.normal(size=(n_samples, n_features)) * (rng.random((n_samples, n_features)) < 2 / 3)
    coef = rng.normal(size=(n_outputs, n_features)) / np.sqrt(n_features)
    others = (rng.normal(size=shape) for shape in (n_outputs, (n_samples, n_outputs), n_features))
    return [array.astype(dtype) for array in (X, coef, *others)]


def make_labels(loss, n_samples, n_outputs, dtype):
    """y as the pass takes it, and with one column for each output."""
    rng = np.random.default_rng(n_samples)
    if loss == "softmax":
        y = rng.integers(n_outputs, size=n_samples)
        return y, np.eye(n_outputs)[y]
    y = rng.random((n_samples, n_outputs)).astype(dtype)
    return y, y


def derivatives(loss, scores, y):
    """Each sample's loss, and its first and second derivatives in each score."""
    if loss == "squared":
        return (scores - y) ** 2, 2 * (scores - y), np.full_like(scores, 2)
    if loss == "logistic":
        p = special.expit(scores)
        return np.logaddexp(0, scores) - y * scores, p - y, p * (1 - p)
    p = special.softmax(scores, axis=1)
    return -y * special.log_softmax(scores, axis=1), p - y, p * (1 - p)


def grams(factors, X):
    with_ones = np.column_stack([X, np.ones(len(X))])
    return (factors.T[:, None, :] * with_ones.T) @ with_ones


def products(factors, X):
    return factors.T @ X


def gram_and_gradient(factors, X):
    gradient = np.append(factors[:, 1] @ X, 0)
    return np.vstack([grams(factors[:, :1], X)[0], gradient])[None]


def in_place(array):
    return array


def make_weights(n_samples, dtype, full):
    return (np.arange(1, n_samples + 1) % 4 / 2 if full else np.ones(n_samples)).astype(dtype)


def rows_read(n_samples, subsampling):
    return np.arange(n_samples) // SAMPLED_RUN_ROWS % subsampling == 0


def centred(X, layout, centre):
    is_stored = X != 0 if sparse.issparse(layout(X)) else True
    return (X - is_stored * centre).astype(float)


def check_summands(
    loss, n_outputs, shape, layout, dtype, full, subsampling=1, store=in_place, cancelled=0
):
    """`cancelled` is the size of what may cancel within a row's term, as in p - y or 1 - p."""
    n_samples, n_features = shape
    X, coef, intercept, offset, centre = make_model(n_samples, n_features, n_outputs, dtype)
    y, y_columns = make_labels(loss, n_samples, n_outputs, dtype)
    weight = make_weights(n_samples, dtype, full)
    optional = (weight, offset, centre) if full else (None, None, None)
    given = map(store, (layout(X), y, *optional[:2], coef, intercept))
    arguments = (*given, optional[2], subsampling)

    read = rows_read(n_samples, subsampling)
    X = centred(X, layout, full * centre)[read]
    weight = weight[read, None].astype(float)
    scores = X @ coef.T + intercept + full * offset[read]
    losses, first, second = (weight * a for a in derivatives(loss, scores, y_columns[read]))
    cases = {
        "gradient": (products, first, X, first),
        "curved_X": (products, second, X, second),
        "curved_squares": (products, second, X**2, second),
        "gram": (grams, second.sum(axis=1, keepdims=True), X, second),
    }
    if loss == "softmax":
        p, pairs = special.softmax(scores, axis=1), np.tril_indices(n_outputs, -1)
        cases["pair_grams"] = (grams, weight * p[:, pairs[0]] * p[:, pairs[1]], X, second)
    if n_outputs == 1 and dtype == np.float64:
        cases["gram_and_gradient"] = (gram_and_gradient, np.c_[second, first], X, first)

    for summand, (combine, factors, values, for_intercept) in cases.items():
        result = sum_over_rows(summand, loss, *arguments, 1)
        assert bits(result) == bits(sum_over_rows(summand, loss, *arguments, 3))
        total = losses.sum() if "gradient" in summand else 0
        expected = total, weight.sum(), combine(factors, values), for_intercept.sum(axis=0)
        total_size, factor_sizes, intercept_sizes = (
            abs(part) + cancelled * weight for part in (losses, factors, for_intercept)
        )
        for_total = total_size.sum() if total else 0
        sizes = for_total, 0, combine(factor_sizes, abs(values)), intercept_sizes.sum(axis=0)
        for actual, exact, size in zip(result, expected, sizes, strict=True):
            assert np.shape(actual) == np.shape(exact)
            assert np.all(abs(actual - exact) <= TOLERANCE[dtype] * size), (summand, X.shape)


def class_shares(loss, scores):
    """One output is the log-odds of the second of two classes."""
    return special.softmax(np.pad(scores, [(0, 0), (int(loss == "logistic"), 0)]), axis=1)


def residual_moves(loss, anchor, change, sign=-1):
    """The curvature at the `anchor` scores times a change of the scores, for each class. With a
    positive `sign`, the size of its terms."""
    if loss == "squared":
        return 2 * change
    p, change = class_shares(loss, anchor), np.pad(change, [(0, 0), (int(loss == "logistic"), 0)])
    differences = change[:, :, None] + sign * change[:, None, :]
    return p * (differences * p[:, None, :] * (1 - np.eye(p.shape[1]))).sum(axis=2)


def divergence(p, moves):
    """Each class's part of KL(p + moves, p), and by how much the pass may overstate it."""
    x = (moves / p).astype(np.longdouble)
    series = x**2 * (1 / 2 - x * (1 / 6 - x * (1 / 12 - x / 20)))
    return p * np.where(abs(x) < 1e-4, series, (1 + x) * np.log1p(x) - x), p * x**4 / 16


def check_dual_step(loss, n_outputs, shape, layout, dtype, full, subsampling=1, store=in_place):
    """With and without an anchor: a step that is just short enough, and one that is too long for
    about half of the rows. The rows of weight 0 are so large that their scores overflow."""
    X, coef, intercept, offset, centre = make_model(*shape, n_outputs, dtype)
    weight = make_weights(len(X), dtype, full)
    huge = np.where(weight[:, None], X, np.sign(X) * np.finfo(dtype).max)
    optional = (weight, offset, centre) if full else (None, None, None)
    given = *map(store, (layout(huge), None, *optional[:2])), optional[2], subsampling
    read = rows_read(len(X), subsampling) & (weight > 0)
    X = np.column_stack([centred(X, layout, full * centre), np.ones(len(X))])[read]
    weight, offset = weight[read, None].astype(float), full * offset[read]

    def run(stack):
        summand, stack = "anchored_" * (len(stack) == 3) + "dual_step", np.vstack(stack)
        model = (store(part.copy()) for part in (stack[:, :-1], stack[:, -1]))
        arguments = summand, loss, *given[:4], *model, *given[4:]
        result = sum_over_rows(*arguments, 1)
        assert bits(result) == bits(sum_over_rows(*arguments, 3))
        return *result[:2], np.column_stack(result[2:])

    rng, now = np.random.default_rng(shape), np.column_stack([coef, intercept])
    direction, drift = rng.normal(size=(2, *now.shape)) / np.sqrt(X.shape[1])
    p = 2 if loss == "squared" else class_shares(loss, X @ now.T + offset)
    for models in [now], [(now + drift / 2).astype(dtype), now]:
        anchor = X @ models[0].T + offset
        reaches = abs(residual_moves(loss, anchor, X @ direction.T) / p).max(axis=1)
        ends = np.r_[reaches.min() / 2, np.unique(reaches)]
        middle = ends[len(ends) // 3 : len(ends) * 2 // 3 + 2]
        widest = (middle[1:] / middle[:-1]).argmax()  # so that rounding decides no row
        for limit in 1.02 * reaches.max(), middle[widest : widest + 2].mean():
            step = (direction / limit / 2).astype(dtype)
            cost, n_too_far, change = run([step, *models])
            moves = residual_moves(loss, anchor, X @ step.T)
            slack = TOLERANCE[dtype] * residual_moves(loss, anchor, abs(X) @ abs(step.T), 1)
            exact = products(weight * moves[:, -n_outputs:], X)
            assert change.shape == exact.shape
            assert np.all(abs(change - exact) <= products(weight * slack[:, -n_outputs:], abs(X)))
            assert n_too_far == (loss != "squared") * np.count_nonzero(reaches > limit)
            if not n_too_far:
                least, excess = (moves**2 / 4, 0) if loss == "squared" else divergence(p, moves)
                slack *= (abs(moves) + slack) / p
                assert (weight * (least - slack)).sum() <= cost
                assert cost <= (weight * (least + excess + slack)).sum()


def check_predictions(n_outputs, shape, layout, dtype, has_offset, store=in_place):
    n_samples, n_features = shape
    X, coef, intercept, offset, _ = make_model(n_samples, n_features, n_outputs, dtype)
    scores = X.astype(float) @ coef.T + intercept + has_offset * offset
    by_class = scores if n_outputs > 1 else np.column_stack([np.zeros(n_samples), scores])
    expected = {
        "scores": scores if n_outputs > 1 else scores[:, 0],
        "proba": special.softmax(by_class, axis=1),
        "log_proba": special.log_softmax(by_class, axis=1),
        "class": by_class.argmax(axis=1),
    }
    *arguments, offset = map(store, (layout(X), coef, intercept, offset if has_offset else None))
    for kind, exact in expected.items():
        actual = predict(*arguments, kind, offset)
        np.testing.assert_allclose(actual, exact, rtol=0, atol=1e-13, strict=True)


def check_picked_columns(shape, dtype, index_dtype, step, store):
    X = make_model(*shape, 1, dtype)[0]
    whole, expected = sparse.csr_array(X), sparse.csr_array(X[:, step // 2 :: step])
    places = np.full(shape[1], -1)
    places[step // 2 :: step] = np.arange(expected.shape[1])
    indices = (store(array.astype(index_dtype)) for array in (whole.indices, whole.indptr, places))
    aligned = (np.require(array, requirements="A") for array in indices)  # as `Csr` holds them
    parts = pick_columns(store(whole.data), *aligned)
    for actual, exact in zip(
        parts, (expected.data, expected.indices, expected.indptr), strict=True
    ):
        np.testing.assert_array_equal(actual, exact)
