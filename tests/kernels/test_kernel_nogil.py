"""fastreg.cython_kernels, called through its C interface, against the Python functions."""

import ctypes
import gc
import weakref
from functools import cache

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import fastreg
from fastreg import cython_kernels
from fastreg.cython_kernels import Dataset, Dtype, Reduction, Status, status_message

LOSSES = ["logistic", "squared", "softmax"]
REALS = [np.float32, np.float64]
ARRAYS = ["X", "y", "sample_weight", "offset", "indices", "indptr"]
FIELDS = ["data", "dtype", "n_rows", "n_columns", "row_step", "column_step"]
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
    "csr": sparse.csr_array,
    "csr64": lambda X: with_indices(sparse.csr_array(X), np.int64),
}
UNTOUCHED = -7.0


def with_indices(X, dtype):
    X.indices, X.indptr = X.indices.astype(dtype), X.indptr.astype(dtype)
    return X


@cache
def kernel(loss, dtype):
    capsule = cython_kernels.__pyx_capi__[f"__pyx_fuse_{REALS.index(dtype)}{loss}_loss_grad"]
    pointer, size, integer = ctypes.c_void_p, ctypes.c_int64, ctypes.c_int
    name_of = ctypes.PYFUNCTYPE(pointer, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
    open_capsule = ctypes.PYFUNCTYPE(pointer, ctypes.py_object, pointer)
    address = open_capsule(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name_of(capsule))
    return ctypes.CFUNCTYPE(integer, pointer, size, size, *[pointer] * 5, integer, integer)(address)


def call(name, X, y, w, b, *, sample_weight=None, offset=None, edit=None, **replaced):
    """The status, and (loss, dw, db). `edit` changes fields of the description."""
    data = Dataset(X, y, sample_weight=sample_weight, offset=offset)
    samples = data.descriptor.copy()
    for (array, field), value in (edit or {}).items():
        samples[ARRAYS.index(array), FIELDS.index(field)] = value
    n_outputs, n_features = np.atleast_2d(w).shape
    b = np.array(b, w.dtype, ndmin=1)
    outputs = np.full(1, UNTOUCHED), np.full_like(w, UNTOUCHED), np.full_like(b, UNTOUCHED)
    arguments = {"samples": samples, "n_outputs": n_outputs, "n_features": n_features}
    arguments |= {"W": w, "intercept": b, **dict(zip(["loss", "dW", "db"], outputs, strict=True))}
    arguments |= {"reduction": Reduction.MEAN, "n_threads": 0} | replaced
    values = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments.values()]
    status = Status(kernel(name, w.dtype.type)(*values))
    if status != Status.OK:
        assert all((output == UNTOUCHED).all() for output in outputs)
    return status, outputs


def problem(loss, dtype=np.float64, n=300, d=7, k=None, extras=True):
    rng = np.random.default_rng([n, d])
    k = k or (3 if loss == "softmax" else None)
    rows = () if k is None else (k,)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.6)
    y = rng.integers(k, size=n) if loss == "softmax" else rng.random((n, *rows))
    found = {"X": X.astype(dtype), "y": y}
    found |= {
        "w": rng.normal(size=(*rows, d)).astype(dtype),
        "b": rng.normal(size=rows).astype(dtype),
    }
    if extras:
        found |= {"sample_weight": rng.random(n), "offset": rng.normal(size=(n, *rows))}
    return found


def in_python(loss, X, y, w, b, **keywords):
    return getattr(fastreg, f"{loss}_loss_grad")(X, y, w, b, **keywords)


def assert_same_bits(loss, given, reduction="mean", **replaced):
    status, outputs = call(loss, **given, reduction=Reduction[reduction.upper()], **replaced)
    assert status == Status.OK
    expected = in_python(loss, **given, reduction=reduction)
    assert [each.tobytes() for each in outputs] == [np.array(each).tobytes() for each in expected]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("loss", LOSSES)
def test_same_bits_as_python(isa, loss, dtype, layout):
    for n, d, extras in [(1, 1, False), (1, 5, True), (67, 1, True), (130, 700, False)]:
        given = problem(loss, dtype, n, d, extras=extras)
        given["X"] = LAYOUTS[layout](given["X"])
        assert_same_bits(loss, given)
        assert_same_bits(loss, given, "sum")


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
@pytest.mark.parametrize("loss", LOSSES)
def test_same_bits_on_any_number_of_threads(loss, layout):
    given = problem(loss, np.float32, 20_001, 17)
    given["X"] = LAYOUTS[layout](given["X"])
    for n_threads in (0, 1, 3, 2**31 - 1):
        assert_same_bits(loss, given, n_threads=n_threads)


@pytest.mark.parametrize("loss", LOSSES)
def test_y_with_a_column_for_each_output(loss):
    given = problem(loss, k=4) | {"y": np.random.default_rng(0).dirichlet(np.ones(4), 300)}
    assert_same_bits(loss, given)


@pytest.mark.parametrize("name", ["y", "sample_weight", "offset"])
@pytest.mark.parametrize("layout", ["C", "csr"])
def test_a_single_row_serves_as_a_vector(layout, name):
    given = problem("logistic")
    assert_same_bits(
        "logistic", given | {"X": LAYOUTS[layout](given["X"]), name: given[name][None]}
    )


@pytest.mark.parametrize("dtype", [*"?bhilBHILefdg", ">f8", ">i2", ml_dtypes.bfloat16])
def test_every_dtype_of_x(dtype):
    given = problem("logistic")
    signed = np.dtype(dtype).kind not in "u"
    given["X"] = (40 * (given["X"] if signed else abs(given["X"]))).clip(-127, 127).astype(dtype)
    given["w"] /= 40
    status, outputs = call("logistic", **given)
    assert status == Status.OK
    for found, expected in zip(outputs, in_python("logistic", **given), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-13)


@pytest.mark.parametrize("layout", ["C", "csr"])
def test_no_features_and_no_stored_values(layout):
    for d in (0, 3):
        given = problem("softmax", d=d)
        assert_same_bits("softmax", given | {"X": LAYOUTS[layout](0 * given["X"])})


@pytest.mark.parametrize("reduction", ["mean", "sum"])
@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("loss", LOSSES)
def test_valid_input_of_extreme_size(loss, dtype, reduction):
    given = problem(loss, dtype)
    assert_same_bits(loss, given | {"sample_weight": given["sample_weight"] * 1e-30}, reduction)
    assert_same_bits(loss, given | {"sample_weight": given["sample_weight"] * 1e307})
    given["X"][5], given["sample_weight"][5] = np.finfo(dtype).max / 64, 0
    assert_same_bits(loss, given, reduction)


def test_float32_that_overflows_on_the_way_is_redone():
    given = problem("squared", np.float32, extras=False)
    assert_same_bits("squared", given | {"y": given["y"] * 1e25})
    assert call("squared", **given | {"y": given["y"] * 1e45})[0] == Status.RESULT_OVERFLOWS


def test_the_intercept_and_its_gradient_may_be_left_out():
    given = problem("softmax")
    status, (loss, dW, db) = call("softmax", **given, intercept=None, db=None)
    expected = in_python("softmax", **given | {"b": None})
    assert (status, loss[0], dW.tolist()) == (Status.OK, expected.loss, expected.dw.tolist())
    assert (db == UNTOUCHED).all()


def test_the_gradient_may_replace_the_coefficients():
    given = problem("logistic")
    expected = in_python("logistic", **given).dw
    assert call("logistic", **given, dW=given["w"])[0] == Status.OK
    assert given["w"].tolist() == expected.tolist()


@pytest.mark.parametrize("layout", ["C", "F", "csr"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("name", ["X", "y", "w", "b", "sample_weight", "offset"])
def test_nan_and_infinity(name, value, layout):
    for loss in LOSSES:
        given = problem(loss, np.float32)
        given["y"], given["X"][:, -1] = given["y"].astype(float), 0
        given[name].flat[-1] = value
        given["X"] = LAYOUTS[layout](given["X"])
        assert call(loss, **given)[0] == Status.NOT_FINITE


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("loss", "name", "value", "status"),
    [
        ("logistic", "y", -0.1, Status.BAD_LABELS),
        ("logistic", "y", 1.1, Status.BAD_LABELS),
        ("softmax", "y", -1, Status.BAD_LABELS),
        ("softmax", "y", 3, Status.BAD_LABELS),
        ("softmax", "y", 1 + 1e-12, Status.BAD_LABELS),
        ("squared", "sample_weight", -1e-300, Status.BAD_WEIGHTS),
    ],
)
def test_a_value_out_of_range(loss, name, value, status, dtype):
    given = problem(loss, dtype)
    given[name] = given[name].astype(float)
    given[name][-1] = value
    assert call(loss, **given)[0] == status


def test_zero_weights_and_rows_that_are_not_probabilities():
    given = problem("softmax")
    assert call("softmax", **given | {"sample_weight": np.zeros(300)})[0] == Status.BAD_WEIGHTS
    for last_row in ([0.5, 0.5, 0.1], [0.6, 0.5, -0.1]):
        y = np.vstack([np.full((299, 3), 1 / 3), last_row])
        assert call("softmax", **given | {"y": y})[0] == Status.BAD_LABELS


@pytest.mark.parametrize(
    ("array", "at", "value"),
    [
        ("indices", -1, 7),
        ("indices", 0, -1),
        ("indptr", 0, 1),
        ("indptr", 9, 0),
        ("indptr", -1, 9999),
    ],
)
def test_corrupt_sparse_structure(array, at, value):
    given = problem("logistic")
    given["X"] = sparse.csr_array(given["X"])
    corrupt = getattr(given["X"], array).copy()
    corrupt[at] = value
    edit = {(array, "data"): corrupt.ctypes.data}
    assert call("logistic", **given, edit=edit)[0] == Status.BAD_INDICES


@pytest.mark.parametrize(
    ("change", "status"),
    [
        *(({name: None}, Status.BAD_ARGUMENT) for name in ("samples", "W", "loss", "dW")),
        ({"reduction": 2}, Status.BAD_ARGUMENT),
        ({"n_threads": -1}, Status.BAD_ARGUMENT),
        *(({"n_outputs": n}, Status.BAD_SHAPE) for n in (-1, 0, 2, 2**24 + 1)),
        *(({"n_features": n}, Status.BAD_SHAPE) for n in (-1, 6, 2**62)),
        *(({"edit": {(a, "data"): 0}}, Status.BAD_ARGUMENT) for a in ("X", "y", "indices")),
        *(({"edit": {(a, "n_rows"): 5}}, Status.BAD_SHAPE) for a in ARRAYS),
        *(({"edit": {(a, "n_columns"): 2}}, Status.BAD_SHAPE) for a in ARRAYS),
        *(({"edit": {(a, "dtype"): n}}, Status.BAD_DTYPE) for a in ARRAYS for n in (0, 14)),
        ({"edit": {("indptr", "n_rows"): 1}}, Status.BAD_SHAPE),
        ({"edit": {("indices", "dtype"): Dtype.INT16}}, Status.BAD_DTYPE),
        ({"edit": {("X", "dtype"): Dtype.INT32}}, Status.BAD_DTYPE),
        ({"edit": {("indices", "row_step"): 16}}, Status.BAD_INDICES),
    ],
)
def test_a_bad_description(change, status):
    given = problem("logistic", np.float32)
    assert call("logistic", **given | {"X": sparse.csr_array(given["X"])}, **change)[0] == status


def test_a_dataset_takes_frames_lists_and_other_sparse_formats():
    given = problem("logistic")
    frame = pd.DataFrame(given["X"]).astype({0: "Float64"})
    for X in (
        frame,
        given["X"].tolist(),
        sparse.csc_array(given["X"]),
        sparse.coo_array(given["X"]),
    ):
        status, (_, dw, _) = call("logistic", **given | {"X": X, "y": given["y"].tolist()})
        assert status == Status.OK
        np.testing.assert_allclose(dw, in_python("logistic", **given).dw, rtol=1e-12)
    with pytest.raises(ValueError, match="order"):
        Dataset(frame, pd.Series(given["y"])[::-1])
    with pytest.raises(ValueError, match="y must have 1 or 2 dimensions"):
        Dataset(frame, 1.0)


def test_the_descriptor_keeps_the_arrays_alive_and_uncopied():
    X = np.ones((4, 6))[:, ::2]
    alive, address = weakref.ref(X.base), X.ctypes.data
    descriptor = Dataset(X, np.ones(4)).descriptor
    del X
    gc.collect()
    assert alive() is not None
    assert descriptor[0].tolist() == [address, Dtype.FLOAT64, 4, 3, 48, 16]
    del descriptor
    assert alive() is None


def test_each_status_has_its_message():
    assert len({status_message(status) for status in Status}) == len(Status)
    with pytest.raises(ValueError, match="not a status"):
        status_message(len(Status))
