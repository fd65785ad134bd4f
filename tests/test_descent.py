"""gradient_descent: its steps, its batches, and what it says about divergence.

Warnings are errors in this suite, so a run that returns has also raised no false alarm.
"""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn.datasets import load_breast_cancer, load_iris

import fastreg
from fastreg.descent import gradient_descent
from fastreg.reference import loops, vectorized

logistic, squared = vectorized.logistic_loss_grad, vectorized.squared_loss_grad
backends = pytest.mark.parametrize(
    "backend", [fastreg, vectorized, loops], ids=["kernels", "vectorized", "loops"]
)
batch_sizes = pytest.mark.parametrize("batch_size", [None, 16])
SHORT = {"learning_rate": 0.1, "n_steps": 5}

rng = np.random.default_rng(0)
X = rng.normal(size=(200, 3))
SCORES = X @ [1, -1, 0.5]
Y = (rng.random(200) < expit(SCORES)).astype(float)
WEIGHTS, OFFSET, ZERO = rng.random(200), rng.normal(size=200), np.zeros(3)
for shared in (X, SCORES, Y, WEIGHTS, OFFSET, ZERO):
    shared.flags.writeable = False  # so every test checks that the caller's arrays are left alone


def start_of(model, dtype=float):
    return np.zeros((2, 3) if model == "softmax" else 3, dtype)


def batches_seen(n_samples, **options):
    """The rows of each step. Row i holds i in X, y and offset."""
    seen, rows = [], np.arange(float(n_samples))

    def spy(X, y, w, b, offset, sample_weight=None):
        assert_array_equal(X[:, 0], y)
        assert_array_equal(offset, y)
        seen.append(y.astype(int))
        return 0.0, np.zeros(1), 0.0

    gradient_descent(spy, rows[:, None], rows, [0], learning_rate=1, offset=rows, **options)
    return np.array(seen[1 : 1 + options["n_steps"]])


@backends
@pytest.mark.parametrize("model", ["squared", "logistic", "softmax"])
def test_steps_follow_the_update_rule(backend, model):
    w = start_of(model) + 0.1
    b = w[..., 0] * 2
    per_row = {"sample_weight": WEIGHTS, "offset": np.multiply.outer(OFFSET, b)}
    name = f"{model}_loss_grad"
    result = gradient_descent(getattr(backend, name), X, Y, w, b, **SHORT, **per_row)
    losses = []
    for _ in range(5):
        loss, dw, db = getattr(vectorized, name)(X, Y, w, b, **per_row)
        w, b = w - 0.1 * dw, b - 0.1 * db
        losses.append(loss)
    assert result._fields == ("w", "b", "losses")
    for part, expected in zip(result, (w, b, losses), strict=True):
        assert_allclose(part, expected, rtol=1e-12)


def test_reaches_the_least_squares_solution():
    y = SCORES + 2 + OFFSET
    w, b, _ = gradient_descent(squared, X, y, ZERO, learning_rate=0.3, n_steps=200)
    assert_allclose([*w, b], np.linalg.lstsq(np.c_[X, np.ones(200)], y)[0], rtol=1e-13)


@backends
@batch_sizes
@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_float32_stays_float32(backend, model, batch_size):
    loss_grad, w = getattr(backend, f"{model}_loss_grad"), start_of(model, "f4")
    options = {"learning_rate": np.float64(0.1), "n_steps": 3, "batch_size": batch_size}
    result = gradient_descent(loss_grad, X.astype("f4"), Y, w, **options)
    assert (result.w.dtype, result.b.dtype, result.b.shape) == ("f4", "f4", w.shape[:-1])


@pytest.mark.parametrize("shape", [(3, 1), (1, 3)])
def test_w_keeps_its_shape(shape):
    w, b, _ = gradient_descent(logistic, X, Y, np.zeros(shape, int), **SHORT)
    assert (w.shape, b.shape) == (shape, ())
    assert_array_equal(w.ravel(), gradient_descent(logistic, X, Y, ZERO, [0], **SHORT).w)


def test_softmax_on_one_feature_gets_an_intercept_per_class():
    result = gradient_descent(vectorized.softmax_loss_grad, X[:, :1], Y, np.zeros((2, 1)), **SHORT)
    assert result.b.shape == (2,)


@batch_sizes
def test_no_steps_returns_a_copy_of_the_start(batch_size):
    w, b, losses = gradient_descent(
        logistic, X, Y, ZERO, 2, learning_rate=1, n_steps=0, batch_size=batch_size
    )
    assert (w.tolist(), b, losses.shape) == ([0, 0, 0], 2, (0,))
    assert not np.shares_memory(w, ZERO)


@batch_sizes
@pytest.mark.parametrize(
    ("matrix", "vector"),
    [
        (np.ndarray.tolist, list),
        (lambda X: pd.DataFrame(X).astype({0: object}), lambda v: pd.Series(v, range(200, 0, -1))),
        (sparse.coo_matrix, lambda v: v[None]),
        (sparse.csc_array, lambda v: v[:, None]),
    ],
)
def test_other_forms_are_converted_once(matrix, vector, batch_size):
    seen = []

    def spy(X, y, w, b, **per_row):
        seen.append((X, y, *per_row.values()))
        return fastreg.logistic_loss_grad(X, y, w, b, **per_row)

    options = {"batch_size": batch_size, **SHORT}
    per_row = {"sample_weight": vector(WEIGHTS), "offset": vector(OFFSET)}
    result = gradient_descent(spy, matrix(X), vector(Y), [0, 0, 0], **per_row, **options)
    plain = gradient_descent(logistic, X, Y, ZERO, sample_weight=WEIGHTS, offset=OFFSET, **options)
    assert_allclose(result.w, plain.w, rtol=1e-12)
    for argument in (argument for call in seen[1:] for argument in call):
        assert isinstance(argument, np.ndarray) or argument.format == "csr"
        assert argument.dtype == float


@backends
@batch_sizes
def test_the_backend_checks_the_callers_arguments(backend, batch_size):
    holed = X.copy()
    holed[150, 2] = np.nan
    for args, error, message in [
        ((holed, Y, ZERO), ValueError, "X contains NaN at row 150, column 2"),
        ((X, np.r_[Y, Y], ZERO), ValueError, r"\by\b"),
        ((X, Y, ZERO + np.inf), ValueError, "w contains infinity"),
        ((X * 1e300, Y, ZERO + 1e300), ValueError, "^(?!.*learning_rate).*overflow"),
        ((np.ma.masked_less(X, 0), Y, ZERO), TypeError, "masked"),
        ((X, Y, ZERO + 1j), TypeError, "complex"),
    ]:
        with pytest.raises(error, match=message):
            gradient_descent(backend.logistic_loss_grad, *args, batch_size=batch_size, **SHORT)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("loss_grad", "logistic", TypeError),
        *[("learning_rate", value, ValueError) for value in (0, -1, np.nan, np.inf)],
        *[("learning_rate", value, TypeError) for value in ("0.1", None, 1j, True)],
        ("n_steps", -1, ValueError),
        ("n_steps", 1e3, TypeError),
        ("batch_size", 0, ValueError),
        ("batch_size", 0.5, TypeError),
    ],
)
def test_bad_settings(name, value, error):
    with pytest.raises(error, match=name):
        gradient_descent(X=X, y=Y, w=ZERO, **{"loss_grad": logistic, **SHORT, name: value})


def test_each_epoch_visits_every_row_once_in_a_new_order():
    epochs = batches_seen(10, batch_size=4, n_steps=5).reshape(2, 10)
    assert_array_equal(np.sort(epochs), [range(10)] * 2)
    assert (epochs[0] != epochs[1]).any()


def test_order_follows_the_seed():
    def order(**options):
        return batches_seen(10, batch_size=4, n_steps=3, **options).ravel().tolist()

    assert order() == order() != order(random_state=1)
    assert order(random_state=1) == order(random_state=np.random.default_rng(1))
    assert order(shuffle=False) == [*range(10), 0, 1]


@pytest.mark.parametrize("scale", [1, 2.0**1022, 2.0**-1060])
def test_rows_come_in_proportion_to_their_weight(scale):
    weights = np.array([0, 3, 0, 1, 1, 3, 0]) * scale
    rows = batches_seen(7, batch_size=1, n_steps=4000, sample_weight=weights)
    counts = np.bincount(rows.ravel(), minlength=7)
    assert_allclose(counts, [0, 1500, 0, 500, 500, 1500, 0], rtol=0.1)  # 3 standard deviations


def test_a_batch_of_all_rows_is_full_batch_descent():
    whole = gradient_descent(logistic, X, Y, ZERO, **SHORT)
    assert_array_equal(gradient_descent(logistic, X, Y, ZERO, batch_size=999, **SHORT).w, whole.w)


@backends
@batch_sizes
def test_rows_of_weight_zero_change_nothing(backend, batch_size):
    padded = np.r_[np.full((500, 3), 1e200), X], np.r_[np.ones(500), Y], ZERO
    loss_grad, options = backend.squared_loss_grad, {"batch_size": batch_size, **SHORT}
    result = gradient_descent(loss_grad, *padded, sample_weight=np.arange(700) >= 500, **options)
    expected = gradient_descent(loss_grad, X, Y, ZERO, sample_weight=np.ones(200), **options)
    assert_allclose(result.w, expected.w, rtol=1e-12)


def test_mini_batches_learn_data_sorted_by_label():
    flowers, species = load_iris(return_X_y=True)
    flowers -= flowers.mean(axis=0)
    options = {"learning_rate": 0.3, "n_steps": 450, "batch_size": 10}
    W, b, _ = gradient_descent(
        fastreg.softmax_loss_grad, flowers, species, np.zeros((3, 4)), **options
    )
    assert np.mean((flowers @ W.T + b).argmax(axis=1) == species) > 0.95


@backends
@batch_sizes
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("rate", [50, 1e308])
def test_overflow_is_an_error_that_names_the_rate(backend, batch_size, dtype, rate):
    data = X.astype(dtype), 10 * SCORES, ZERO.astype(dtype)
    options = {"learning_rate": rate, "n_steps": 500, "batch_size": batch_size}
    with pytest.raises(ValueError, match=r"diverged at learning_rate=.*overflow"):
        gradient_descent(backend.squared_loss_grad, *data, **options)


def test_a_custom_loss_may_return_nan_or_raise_its_own_error():
    def returns_nan(X, y, w, b):
        return np.nan if w.any() else 1.0, np.ones(3), 0.0

    def raises(X, y, w, b):
        if w.any():
            raise ValueError("its own error")
        return returns_nan(X, y, w, b)

    with pytest.raises(ValueError, match="learning_rate"):
        gradient_descent(returns_nan, X, Y, ZERO, **SHORT)
    with pytest.raises(ValueError, match=r"^its own error$"):
        gradient_descent(raises, X, Y, ZERO, **SHORT)


@batch_sizes
@pytest.mark.parametrize("n_steps", [1, 2, 50])
@pytest.mark.parametrize(("model", "rate"), [("squared", 5), ("logistic", 1e3), ("softmax", 1e3)])
def test_a_finite_blow_up_warns_at_the_callers_line(model, rate, n_steps, batch_size):
    loss_grad = getattr(fastreg, f"{model}_loss_grad")
    options = {"learning_rate": rate, "n_steps": n_steps, "batch_size": batch_size}
    with pytest.warns(RuntimeWarning, match="learning_rate=.*rose") as caught:
        result = gradient_descent(loss_grad, X, Y, start_of(model), **options)
    assert [warning.filename for warning in caught] == [__file__]
    assert len(result.losses) == n_steps


@pytest.mark.parametrize("batch_size", [None, 150])
@pytest.mark.parametrize("n_steps", [200, 201])
def test_oscillation_below_the_first_loss_warns(n_steps, batch_size):
    options = {"learning_rate": 25, "n_steps": n_steps, "batch_size": batch_size}
    with pytest.warns(RuntimeWarning, match="learning_rate=25.*oscillates"):
        gradient_descent(logistic, X, Y, [-30, 30, 0], **options)


def test_a_cycle_between_equal_losses_warns():
    with pytest.warns(RuntimeWarning, match="oscillates"):
        gradient_descent(logistic, [[1], [1]], [0, 1], [9], learning_rate=6, n_steps=300)


def test_an_early_overshoot_that_settles_is_no_divergence():
    cells, benign = load_breast_cancer(return_X_y=True)
    cells = (cells - cells.mean(axis=0)) / cells.std(axis=0)
    *_, losses = gradient_descent(logistic, cells, benign, [0] * 30, learning_rate=10, n_steps=300)
    assert np.diff(losses).max() > 0
    assert losses[-1] < 0.05


@pytest.mark.parametrize("backend", [fastreg, vectorized], ids=["kernels", "vectorized"])
@pytest.mark.parametrize("batch_size", [None, 1, 16])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("model", "y"),
    [
        ("logistic", Y),
        ("logistic", WEIGHTS > 0.5),
        ("squared", SCORES / 3 + 7),
        ("squared", OFFSET),
    ],
    ids=["signal", "coin flips", "exact fit", "pure noise"],
)
def test_no_alarm_from_a_start_at_the_optimum(backend, model, y, dtype, batch_size):
    loss_grad = getattr(backend, f"{model}_loss_grad")
    w, b, _ = gradient_descent(loss_grad, X, y, ZERO, learning_rate=0.5, n_steps=600)
    data = X.astype(dtype), y, w.astype(dtype), b
    rate = 0.5 if batch_size is None else 0.01
    for seed in range(5):
        options = {"n_steps": 1 + 20 * seed, "batch_size": batch_size, "random_state": seed}
        result = gradient_descent(loss_grad, *data, learning_rate=rate, **options)
        assert_allclose(result.w, w, rtol=0, atol=1e-6 if batch_size is None else 0.4)


def test_a_tall_frame_of_mixed_columns_makes_no_objects():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50_000, 8)), rng.integers(2, size=50_000)
    X[:, 0] = X[:, 0] > 0
    frame, w = pd.DataFrame(X).astype({0: bool}), np.zeros(8)
    tracemalloc.start()
    result = gradient_descent(fastreg.logistic_loss_grad, frame, y, w, **SHORT)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * X.nbytes
    assert_allclose(result.w, gradient_descent(fastreg.logistic_loss_grad, X, y, w, **SHORT).w)
