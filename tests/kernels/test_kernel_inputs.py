"""Every ordinary form of an argument gives the same result, in the documented type."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from kernel_problems import (
    LAYOUTS,
    bits,
    each_dtype,
    each_layout,
    each_loss,
    make_problem,
    with_int64_indices,
)
from scipy import sparse

import fastreg
from fastreg.result import LossGrad

NUMERIC_DTYPES = [np.dtype(code) for code in "?bBhHiIlLqQefdg"]
PER_SAMPLE = ("y", "sample_weight", "offset")


def whole_problem(loss, dtype=np.float64, n_samples=150):
    """Per-sample values are small whole numbers, which every dtype holds exactly."""
    problem = make_problem(loss, n_samples, 6, dtype, full=True)
    names = ("X", *PER_SAMPLE)
    return problem.but(**{name: abs(getattr(problem, name)).round() for name in names})


def misaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def record_field(array):
    records = np.zeros(array.shape, [("flag", np.uint8), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def in_pandas(array):
    return pd.DataFrame(array) if array.ndim == 2 else pd.Series(array)


DENSE_FORMS = {
    "column-major": np.asfortranarray,
    "every other row": lambda a: np.repeat(a, 2, axis=0)[::2],
    "every other column": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "slice of row-major": lambda a: np.pad(a, 1)[(slice(1, -1),) * a.ndim],
    "slice of column-major": lambda a: np.pad(a.T.copy(), 1)[(slice(1, -1),) * a.ndim].T,
    "reversed rows": lambda a: a[::-1].copy()[::-1],
    "reversed columns": lambda a: np.asfortranarray(a[..., ::-1])[..., ::-1],
    "reversed both": lambda a: np.flip(np.flip(a).copy()),
    "byte-swapped": lambda a: a.astype(a.dtype.newbyteorder()),
    "misaligned": misaligned,
    "record field": record_field,
    "read-only": read_only,
    "list": np.ndarray.tolist,
    "tuple": lambda a: tuple(a.tolist()),
    "object": lambda a: a.astype(object),
    "memoryview": memoryview,
    "matrix": lambda a: a.view(np.matrix),
    "pandas": in_pandas,
    "pandas nullable": lambda a: in_pandas(a).convert_dtypes(),
    "polars": lambda a: pl.DataFrame(a, orient="row") if a.ndim == 2 else pl.Series(a),
}


@each_loss
@each_dtype
@pytest.mark.parametrize("form", DENSE_FORMS)
def test_dense_forms(loss, dtype, form):
    problem = make_problem(loss, 2100, 6, dtype, soft=True, full=True)
    for name in ("X", "w", *PER_SAMPLE):
        problem.check(**{name: DENSE_FORMS[form](getattr(problem, name))})


@pytest.mark.parametrize("form", DENSE_FORMS)
def test_dense_forms_of_class_indices_and_intercepts(form):
    problem = make_problem("softmax")
    problem.check(y=DENSE_FORMS[form](problem.y), b=DENSE_FORMS[form](problem.b))


@each_loss
@each_dtype
@pytest.mark.parametrize("stored", NUMERIC_DTYPES, ids=lambda dtype: dtype.char)
def test_every_dtype(isa, loss, dtype, stored):
    problem = whole_problem(loss, dtype)
    problem = problem.but(**{n: getattr(problem, n).astype(stored) for n in ("X", *PER_SAMPLE)})
    fits_float32 = dtype is np.float32 and np.can_cast(stored, np.float32)
    expected = problem.but(w=problem.w.astype(np.float32 if fits_float32 else np.float64))
    swapped = problem.X.astype(stored.newbyteorder())
    forms = [problem.X, np.asfortranarray(problem.X), swapped]
    for X in forms if stored == np.float16 else [*forms, sparse.csr_array(problem.X)]:
        result = problem.run(X=X)
        assert result.dw.dtype == result.db.dtype == expected.w.dtype
        expected.check(result)


@pytest.mark.parametrize("stored", "bBhHiIqQ")
def test_integers_keep_their_sign_and_range(isa, stored):
    X = np.diag(np.array([np.iinfo(stored).min, np.iinfo(stored).max], stored))
    dw = fastreg.squared_loss_grad(X, [-1, -1], [0.0, 0.0]).dw
    np.testing.assert_array_equal(dw, X.diagonal().astype(np.float64))


def test_every_finite_float16_is_read_exactly(isa):
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)]
    dw = fastreg.squared_loss_grad(values[None], [-0.5], np.zeros(len(values))).dw
    np.testing.assert_array_equal(dw, values)


@each_loss
@pytest.mark.parametrize("stored", [np.float16, np.int8, np.int64, np.longdouble])
def test_coefficients_that_are_not_float32_mean_float64(loss, stored):
    problem = make_problem(loss, dtype=np.float32)
    w = problem.w.astype(stored)
    result = problem.run(w=w)
    assert result.dw.dtype == np.float64
    problem.but(w=w.astype(np.float64)).check(result)


@each_loss
def test_float64_labels_weights_offsets_and_intercept_leave_float32_arithmetic(loss):
    problem = make_problem(loss, dtype=np.float32, soft=True, full=True)
    result = problem.run(**{n: getattr(problem, n).astype(np.float64) for n in ("b", *PER_SAMPLE)})
    assert result.dw.dtype == result.db.dtype == np.float32
    problem.check(result)


@each_loss
def test_frames_with_mixed_columns(loss):
    problem = whole_problem(loss)
    problem.X[:, 0] = problem.X[:, 0] > 0
    frame = pd.DataFrame(problem.X).rename(columns=str)
    plain = frame.astype({"0": bool, "1": np.int8, "2": np.float32, "3": np.uint64})
    nullable = frame.astype({"0": "boolean", "1": "Int64", "2": "Float32"})
    for X in (plain, nullable, pl.DataFrame({name: plain[name].to_numpy() for name in plain})):
        problem.check(X=X)


@each_loss
def test_broadcast_views(loss):
    problem = make_problem(loss)
    weights = np.broadcast_to(2.0, 70)
    for X in (problem.X[:1], problem.X[:, :1]):
        problem.but(X=np.broadcast_to(X, problem.X.shape), sample_weight=weights).check()


def unsorted(X):
    mirrored = sparse.csr_array(X[:, ::-1])
    arrays = mirrored.data, X.shape[1] - 1 - mirrored.indices, mirrored.indptr
    return sparse.csr_array(arrays, shape=X.shape)


def with_duplicates(X):
    halves = sparse.csr_array(X / 2)
    arrays = halves.data.repeat(2), halves.indices.repeat(2), 2 * halves.indptr
    return sparse.csr_array(arrays, shape=X.shape)


def with_stored_zeros(X):
    full = sparse.csr_array(np.ones_like(X))
    full.data = X.ravel()
    return full


def with_buffers(change, names=("data", "indices", "indptr")):
    def convert(X):
        X = sparse.csr_array(X)
        for name in names:
            setattr(X, name, change(getattr(X, name)))
        return X

    return convert


SPARSE_FORMS = {
    f"{name}_{kind}": getattr(sparse, f"{name}_{kind}")
    for name in ("csr", "csc", "coo", "bsr", "lil", "dok", "dia")
    for kind in ("array", "matrix")
} | {
    "bsr blocks": lambda X: sparse.bsr_array(X, blocksize=(2, 3)),
    "int64 indices": with_int64_indices,
    "int64 indptr only": with_buffers(lambda a: a.astype(np.int64), ["indptr"]),
    "int64 indices only": with_buffers(lambda a: a.astype(np.int64), ["indices"]),
    "pandas": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(X.dtype, 0)),
    "unsorted": unsorted,
    "duplicates": with_duplicates,
    "coo duplicates": lambda X: with_duplicates(X).tocoo(),
    "stored zeros": with_stored_zeros,
    "spare capacity": with_buffers(
        lambda a: np.pad(a, (0, 9), constant_values=-7), ["data", "indices"]
    ),
    "read-only": with_buffers(read_only),
    "strided": with_buffers(DENSE_FORMS["every other row"]),
    "misaligned": with_buffers(misaligned),
    "byte-swapped": with_buffers(DENSE_FORMS["byte-swapped"]),
}


@each_loss
@each_dtype
@pytest.mark.parametrize("form", SPARSE_FORMS)
def test_sparse_forms(loss, dtype, form):
    problem = make_problem(loss, 60, 36, dtype, full=True)
    problem.check(X=SPARSE_FORMS[form](problem.X))


@each_loss
@each_dtype
@pytest.mark.parametrize("convert", [with_int64_indices, unsorted, with_duplicates])
def test_csr_index_forms_on_every_instruction_set(isa, loss, dtype, convert):
    problem = make_problem(loss, 300, 70, dtype)
    X = convert(problem.X)
    before = bits([X.data, X.indices])
    problem.check(X=X)
    assert bits([X.data, X.indices]) == before


@each_loss
@pytest.mark.parametrize("filled", [[], [0], [1500], [2999]])
def test_csr_with_empty_rows(isa, loss, filled):
    problem = make_problem(loss, 3000, 4)
    problem.but(X=sparse.csr_array(problem.X * np.isin(np.arange(3000), filled)[:, None])).check()


@each_loss
@pytest.mark.parametrize("shape", [(1, -1), (-1, 1)])
def test_a_single_row_or_column_is_a_vector(loss, shape):
    problem = make_problem(loss, full=True)
    names = ("y", "sample_weight", "b") if loss == "softmax" else (*PER_SAMPLE, "w", "b")
    changes = {name: getattr(problem, name).reshape(shape) for name in names}
    result = problem.run(**changes)
    assert result.dw.shape == changes.get("w", problem.w).shape
    assert bits(result) == bits(problem.run())


@pytest.mark.parametrize("stored", [bool, np.uint8, np.int64, np.float32, np.float64])
@pytest.mark.parametrize("n_samples", [1, 3, 70])
def test_one_hot_rows_equal_class_indices(isa, stored, n_samples):
    problem = make_problem("softmax", n_samples)
    problem.check(y=np.eye(3, dtype=stored)[problem.y])


@pytest.mark.parametrize("b", [2, 2.0, np.float32(2), np.int8(2), np.array(2.0), [2], [[2.0]]])
def test_forms_of_a_scalar_intercept(b):
    make_problem("logistic").but(b=2.0).check(b=b)


@each_loss
@each_dtype
@each_layout
def test_result_types_with_the_default_intercept(loss, dtype, layout):
    problem = make_problem(loss, dtype=dtype)
    function = getattr(fastreg, f"{loss}_loss_grad")
    result = function(LAYOUTS[layout](problem.X), problem.y, problem.w)
    assert type(result) is LossGrad
    assert type(result.loss) is float
    assert (type(result.dw), result.dw.shape) == (np.ndarray, problem.w.shape)
    assert type(result.db) is (np.ndarray if loss == "softmax" else dtype)
    assert result.db.shape == problem.b.shape
    assert result.dw.dtype == result.db.dtype == dtype
    problem.but(b=None).check(result)


def test_results_do_not_share_memory_between_calls():
    problem = make_problem("softmax")
    first = problem.run()
    problem.run(w=-problem.w)
    problem.check(first)
