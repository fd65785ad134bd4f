"""The private passes behind the solvers and the fitted models, against plain NumPy."""

import numpy as np
import pytest
from kernel_problems import LAYOUTS, bits, each_dtype, each_layout
from scipy import special

from fastreg.kernels._reductions import THINNED_RUN_ROWS, predict, sum_over_rows

pytestmark = pytest.mark.usefixtures("isa")

MODELS = [("logistic", 1), ("softmax", 3), ("softmax", 7), ("squared", 1), ("squared", 4)]
# Samples, features and thinning: less than a vector, ragged tiles, and many chunks.
SIZES = [(1, 1, 1), (77, 37, 1), (700, 18, 2), (5003, 5, 1), (5003, 5, 3)]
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


@each_dtype
@each_layout
@pytest.mark.parametrize(("loss", "n_outputs"), MODELS)
@pytest.mark.parametrize("full", [False, True], ids=["plain", "weights-offset-centre"])
def test_summands(loss, n_outputs, layout, dtype, full):
    for n_samples, n_features, thinning in SIZES:
        X, coef, intercept, offset, centre = make_model(n_samples, n_features, n_outputs, dtype)
        y, y_columns = make_labels(loss, n_samples, n_outputs, dtype)
        weight = (np.arange(1, n_samples + 1) % 4 / 2 if full else np.ones(n_samples)).astype(dtype)
        optional = (weight, offset, centre) if full else (None, None, None)
        arguments = (LAYOUTS[layout](X), y, *optional[:2], coef, intercept, optional[2], thinning)

        read = np.arange(n_samples) // THINNED_RUN_ROWS % thinning == 0
        is_stored = X != 0 if layout == "csr" else True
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

        for summand, (combine, factors, values, for_intercept) in cases.items():
            result = sum_over_rows(summand, loss, *arguments, 1)
            assert bits(result) == bits(sum_over_rows(summand, loss, *arguments, 3))
            total = losses.sum() if summand == "gradient" else 0
            expected = total, weight.sum(), combine(factors, values), for_intercept.sum(axis=0)
            sizes = total, 0, combine(abs(factors), abs(values)), abs(for_intercept).sum(axis=0)
            for actual, exact, size in zip(result, expected, sizes, strict=True):
                assert np.shape(actual) == np.shape(exact)
                assert np.all(abs(actual - exact) <= TOLERANCE[dtype] * size), (summand, X.shape)


@each_dtype
@each_layout
@pytest.mark.parametrize(
    ("n_outputs", "has_offset"), [(1, False), (1, True), (3, True), (19, False)]
)
def test_predictions(n_outputs, has_offset, layout, dtype):
    for n_samples, n_features in sorted({size[:2] for size in SIZES}):
        X, coef, intercept, offset, _ = make_model(n_samples, n_features, n_outputs, dtype)
        scores = X.astype(float) @ coef.T + intercept + has_offset * offset
        by_class = scores if n_outputs > 1 else np.column_stack([np.zeros(n_samples), scores])
        expected = {
            "scores": scores if n_outputs > 1 else scores[:, 0],
            "proba": special.softmax(by_class, axis=1),
            "log_proba": special.log_softmax(by_class, axis=1),
            "class": by_class.argmax(axis=1),
        }
        for kind, exact in expected.items():
            actual = predict(
                LAYOUTS[layout](X), coef, intercept, kind, offset if has_offset else None
            )
            np.testing.assert_allclose(actual, exact, rtol=0, atol=1e-13, strict=True)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_a_tie_goes_to_the_first_class(n_outputs):
    classes = predict(np.ones((5, 2)), np.zeros((n_outputs, 2)), np.zeros(n_outputs), "class")
    assert not classes.any()
