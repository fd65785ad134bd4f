"""The loops and NumPy backends: accuracy, accepted forms, and refusals."""

import inspect
import math
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastreg
from fastreg.reference import loops, vectorized
from fastreg.result import LossGrad

N_SAMPLES, N_FEATURES, N_CLASSES = 12, 5, 3


@pytest.fixture(params=[loops, vectorized], ids=["loops", "vectorized"])
def backend(request):
    return request.param


@pytest.fixture(params=["squared", "logistic", "softmax"])
def model(request):
    return request.param


@pytest.fixture
def args(model):
    """Arguments of a valid call. X holds small whole numbers, which every dtype keeps."""
    rng = np.random.default_rng(0)
    classes = (N_CLASSES,) if model == "softmax" else ()
    return {
        "X": rng.integers(3, size=(N_SAMPLES, N_FEATURES)).astype(float),
        "y": rng.integers(N_CLASSES if classes else 2, size=N_SAMPLES).astype(float),
        "w": rng.normal(size=(*classes, N_FEATURES)),
        "b": rng.normal(size=classes),
        "sample_weight": rng.integers(1, 4, size=N_SAMPLES).astype(float),
        "offset": rng.normal(size=(N_SAMPLES, *classes)),
    }


@pytest.fixture
def call(backend, model, args):
    """Call the backend on `args`, with some of them changed."""

    def call(backend=backend, **changes):
        given = args | changes
        positional = [given.pop(name) for name in ("X", "y", "w", "b")]
        return getattr(backend, f"{model}_loss_grad")(*positional, **given)

    return call


def assert_same(result, expected, dtype=np.float64):
    for part, expected_part in zip(result, expected, strict=True):
        scale = np.abs(expected_part).max()
        assert_allclose(part, expected_part, rtol=0, atol=32 * np.finfo(dtype).eps * scale)


def test_signature_is_the_kernels(backend, model):
    def parameters(module):
        signature = inspect.signature(getattr(module, f"{model}_loss_grad"))
        return [(p.name, p.kind, p.default) for p in signature.parameters.values()]

    assert parameters(backend) == parameters(fastreg)


@pytest.mark.parametrize(
    ("X_dtype", "w_dtype", "dtype"),
    [
        ("f8", "f8", "f8"),
        ("f4", "f4", "f4"),
        ("f4", "f8", "f8"),
        ("f8", "f4", "f8"),
        ("f2", "f4", "f4"),
        ("u1", "f4", "f4"),
        ("i8", "f4", "f8"),
        (">f4", ">f4", "f4"),
        ("i8", "i8", "f8"),
    ],
)
def test_result_types(call, args, X_dtype, w_dtype, dtype):
    w = args["w"].astype(w_dtype)
    result = call(X=args["X"].astype(X_dtype), w=w, n_threads=2)
    assert type(result) is LossGrad
    assert type(result.loss) is float
    assert (result.dw.shape, result.dw.dtype) == (w.shape, dtype)
    assert (result.db.shape, result.db.dtype) == (args["b"].shape, dtype)
    assert isinstance(result.db, np.ndarray if w.ndim == 2 else np.floating)
    assert_same(result, call(loops, w=w.astype(float)), dtype)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "Int64", 1: object}),
        sparse.csr_array,
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_matrix,
        sparse.lil_array,
    ],
)
def test_forms_of_X(call, args, form):
    assert_same(call(X=form(args["X"])), call())


@pytest.mark.parametrize("form", [list, pd.Series, lambda v: v[None], lambda v: v[:, None]])
def test_forms_of_vectors(call, args, form):
    vectors = {name: form(value) for name, value in args.items() if value.ndim == 1}
    result = call(**vectors)
    assert result.dw.shape == np.shape(vectors.get("w", args["w"]))
    assert_same(result._replace(dw=result.dw.reshape(args["w"].shape)), call())


def test_defaults_and_read_only_inputs(backend, model, call, args):
    for array in args.values():
        array.flags.writeable = False
    result = getattr(backend, f"{model}_loss_grad")(args["X"], args["y"], args["w"])
    neutral = call(b=0 * args["b"], offset=0 * args["offset"], sample_weight=np.ones(N_SAMPLES))
    assert_same(result, neutral)


def test_whole_weights_repeat_rows(call, args):
    rows = np.repeat(np.arange(N_SAMPLES), args["sample_weight"].astype(int))
    repeated = {name: args[name][rows] for name in ("X", "y", "offset")}
    assert_same(call(), call(**repeated, sample_weight=None))
    assert_same(call(reduction="sum"), [len(rows) * part for part in call()])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1022])
def test_a_mean_ignores_the_scale_of_the_weights(call, args, dtype, scale):
    narrow = {name: args[name].astype(dtype) for name in ("X", "w")}
    assert_same(call(**narrow, sample_weight=args["sample_weight"] * scale), call(**narrow), dtype)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("huge", [1e200, 1.7e308])
def test_rows_of_weight_zero_are_dropped(call, args, form, huge):
    expected = call(**{name: args[name][2:] for name in ("X", "y", "offset", "sample_weight")})
    args["X"][:2], args["sample_weight"][:2] = huge, 0
    assert_same(call(X=form(args["X"])), expected)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_accumulate_adds_batches_in_place(call, args, dtype):
    totals = (np.ones(args["w"].shape, order="F"), np.ones(args["b"].shape))
    args.update(X=args["X"].astype(dtype), w=args["w"].astype(dtype), reduction="sum")
    loss = 0
    for rows in (slice(5), slice(5, None)):
        batch = {name: args[name][rows] for name in ("X", "y", "offset", "sample_weight")}
        result = call(**batch, accumulate=totals)
        loss += result.loss
        assert result.dw is totals[0]
        assert result.db is totals[1]
    assert_same((loss, totals[0] - 1, totals[1] - 1), call(), dtype)


def test_unfit_accumulate_is_refused_and_left_alone(call, args):
    dw, db = np.ones(args["w"].shape), np.ones(args["b"].shape)
    with pytest.raises(ValueError, match="reduction='sum'"):
        call(accumulate=(dw, db))
    for unfit in [(dw, 0.0), (dw,), dw]:
        with pytest.raises(TypeError, match="accumulate"):
            call(accumulate=unfit, reduction="sum")
    read_only = np.broadcast_to(dw, dw.shape)
    for unfit in [dw[1:], dw.astype("f4"), read_only, args["w"], dw * np.nan]:
        with pytest.raises(ValueError, match="accumulate"):
            call(accumulate=(unfit, db), reduction="sum")
    with pytest.raises(ValueError, match="overlap"):
        call(accumulate=(dw, dw[..., 0]), reduction="sum")
    with pytest.raises(ValueError, match="NaN"):
        call(X=args["X"] * np.nan, accumulate=(dw, db), reduction="sum")
    assert_array_equal(dw, 1)
    assert_array_equal(db, 1)


def exact_softmax(scores, y):
    with mpmath.workdps(400):
        odds = [mpmath.exp(score) for score in scores]
        a = [each / sum(odds) for each in odds]
        loss = -sum(y_k * mpmath.log(a_k) for y_k, a_k in zip(y, a, strict=True))
        return float(loss), [
            float(a_k * mpmath.fsum(y) - y_k) for y_k, a_k in zip(y, a, strict=True)
        ]


def assert_relatively_exact(result, loss, residual):
    limits = np.finfo(result.dw.dtype)
    tolerance = {"rtol": 4 * limits.eps, "atol": limits.smallest_normal}
    assert_allclose(result.loss, loss, **tolerance)
    assert_allclose(result.db, residual, **tolerance)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("y", [0, 0.25, 1])
def test_logistic_keeps_relative_accuracy(backend, dtype, y):
    for score in [0.0, -0.0, 3, -3, 40, -40, 50, -50, 600, -600, 800, -800, 1e4, -1e4]:
        result = backend.logistic_loss_grad(np.ones((1, 1), dtype), [y], np.array([score], dtype))
        loss, residual = exact_softmax([0, score], [1 - y, y])
        assert_relatively_exact(result, loss, residual[1])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    "scores",
    [(40, 0, -3), (0, 50, 0), (7, 7, 7), (5, 5, -60), (-1000, -1001, -999), (1e4, -1e4, 800)],
)
def test_softmax_keeps_relative_accuracy(backend, dtype, scores):
    X, W = np.ones((1, 1), dtype), np.array(scores, dtype)[:, None]
    one_hot = np.eye(3).tolist()
    for k, y in enumerate(one_hot):
        assert_relatively_exact(backend.softmax_loss_grad(X, [k], W), *exact_softmax(scores, y))
    for y in [*one_hot, [1, 2.0**-80, 0]]:
        assert_relatively_exact(backend.softmax_loss_grad(X, [y], W), *exact_softmax(scores, y))


def test_no_features_leaves_the_intercept(call, args):
    result = call(X=args["X"][:, :0], w=args["w"][..., :0])
    assert result.dw.size == 0
    assert_same(result[::2], call(w=0 * args["w"])[::2])


@pytest.mark.parametrize("name", ["y", "w", "b", "sample_weight", "offset"])
def test_nothing_broadcasts(call, args, name):
    value = np.atleast_1d(args[name])
    shorter = [value[..., :1], value.flat[0]] if value.size > 1 else []
    stacked = np.stack([np.atleast_2d(value) if name == "w" else value] * 2)  # w may have rows
    for wrong in [*shorter, np.concatenate([value, value], axis=-1), stacked]:
        with pytest.raises(ValueError, match=f"(?i)^{name} must have shape"):
            call(**{name: wrong})


@pytest.mark.parametrize("name", ["X", "y", "w", "b", "sample_weight", "offset"])
def test_only_real_numbers_pass(call, args, name):
    value = args[name]
    text = value.astype(str)
    for wrong in [value + 0j, np.ma.masked_array(value, True), text, text.astype(object)]:
        with pytest.raises(TypeError, match=f"(?i)^{name} "):
            call(**{name: wrong})


@pytest.mark.parametrize("name", ["X", "y", "w", "b", "sample_weight", "offset"])
@pytest.mark.parametrize("first_weight", [None, 0])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
def test_non_finite_values_are_refused(call, args, name, first_weight, bad):
    args["sample_weight"][0] = 0
    args[name].flat[0] = bad
    if first_weight is None and name != "sample_weight":
        args["sample_weight"] = None
    word = "NaN" if math.isnan(bad) else "infinity"
    with pytest.raises(ValueError, match=f"(?i)^{name} contains {word}"):
        call()


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_bad_cell_is_located(call, args, form):
    args["X"][3, 1] = np.nan
    with pytest.raises(ValueError, match="X contains NaN at row 3, column 1"):
        call(X=form(args["X"]))


def test_other_refusals(call, args):
    X, weights = args["X"], args["sample_weight"]
    for changes, message in [
        ({"X": X.T}, r"X\.T"),
        ({"X": X[0]}, "X must have shape"),
        ({"X": X[:0]}, "no samples"),
        ({"X": [[1, 2], [3]]}, "X is not a rectangular"),
        ({"X": X * 1e300, "w": args["w"] * 1e300}, "overflow"),
        ({"reduction": "none"}, "reduction"),
        ({"sample_weight": -weights}, "negative at row 0"),
        ({"sample_weight": 0 * weights}, "all zero"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(**changes)


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("logistic", [-1, 1], r"-1/\+1"),
        ("logistic", [0, 2], r"\[0, 1\]"),
        ("softmax", [0, 3], "from 0 to 2"),
        ("softmax", [-1, 0], "from 0 to 2"),
        ("softmax", [0, 1.5], "whole .* row 1"),
        ("softmax", [[1, 0, 0], [1, 1, 0]], "sum to 1, but row 1"),
        ("softmax", [[1, 0, 0], [2, -1, 0]], r"\[0, 1\]"),
    ],
)
def test_labels_out_of_range(backend, name, y, message):
    w = np.zeros((3, 4) if name == "softmax" else 4)
    with pytest.raises(ValueError, match=message):
        getattr(backend, f"{name}_loss_grad")(np.ones((2, 4)), y, w)


@pytest.mark.parametrize("order", "CF")
def test_numpy_neither_copies_nor_scans_X(model, order):
    X = np.ones((2000, 500), np.float32, order=order)
    y, w = np.ones(2000), np.zeros((3, 500) if model == "softmax" else 500, np.float32)
    tracemalloc.start()
    try:
        getattr(vectorized, f"{model}_loss_grad")(X, y, w, sample_weight=np.arange(2000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.size / 4  # even a boolean mask of X takes X.size bytes
