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


def check_summands(
    loss, n_outputs, shape, layout, dtype, full, subsampling=1, store=in_place, cancelled=0
):
    """`cancelled` is the size of what may cancel within a row's term, as in p - y or 1 - p."""
    n_samples, n_features = shape
    X, coef, intercept, offset, centre = make_model(n_samples, n_features, n_outputs, dtype)
    y, y_columns = make_labels(loss, n_samples, n_outputs, dtype)
    weight = (np.arange(1, n_samples + 1) % 4 / 2 if full else np.ones(n_samples)).astype(dtype)
    optional = (weight, offset, centre) if full else (None, None, None)
    given = map(store, (layout(X), y, *optional[:2], coef, intercept))
    arguments = (*given, optional[2], subsampling)

    read = np.arange(n_samples) // SAMPLED_RUN_ROWS % subsampling == 0
    is_stored = X != 0 if sparse.issparse(arguments[0]) else True
    X = (X - full * is_stored * centre)[read].astype(float)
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
