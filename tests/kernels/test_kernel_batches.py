"""A small batch of wide CSR, accumulated, touches only the columns in which it stores values."""

import mmap
import tracemalloc

import numpy as np
import pytest
from kernel_problems import each_dtype, each_loss, make_problem, with_int64_indices, with_value
from kernel_storage import protect
from scipy import sparse

import fastreg

WIDE = 1 << 14


def widened(loss, dtype=np.float64, n_outputs=None):
    """With unsorted and repeated indices."""
    problem = make_problem(loss, 70, 9, dtype, full=True, n_outputs=n_outputs)
    rng = np.random.default_rng(0)
    X = sparse.csr_array(problem.X)
    columns = rng.choice([0, 1, WIDE - 1, *rng.integers(WIDE, size=60)], X.nnz).astype(np.int32)
    X = sparse.csr_array((X.data, columns, X.indptr), (70, WIDE))
    w = rng.normal(size=(*problem.w.shape[:-1], WIDE)).astype(dtype)
    return problem.but(X=X, w=w, reduction="sum")


def totals_for(problem, fill=0.0, dtype=None):
    dtype = dtype or problem.w.dtype
    return np.full(problem.w.shape, fill, dtype), np.full(np.shape(problem.b), fill, dtype)


@each_loss
@each_dtype
@pytest.mark.parametrize("n_outputs", [None, 5])
def test_the_gradient_is_added(isa, loss, dtype, n_outputs):
    problem = widened(loss, dtype, n_outputs)
    once = problem.run(accumulate=totals_for(problem))
    problem.but(X=sparse.csr_array(problem.X.copy(), dtype=np.longdouble)).check(once)
    for total_dtype in dtype, np.float64:
        totals = totals_for(problem, 3, total_dtype)
        problem.run(X=with_int64_indices(problem.X), accumulate=totals)
        for total, gradient in zip(totals, once[1:], strict=True):
            np.testing.assert_array_equal(total, 3 + gradient.astype(total_dtype))


@pytest.mark.parametrize("n_outputs", [None, 3])
@pytest.mark.parametrize("dtype", ["f2", ">f4", "i2", "g"])
def test_any_dtype_and_strides(n_outputs, dtype):
    problem = widened("logistic", n_outputs=n_outputs)
    w = problem.w.astype(dtype)
    expected = problem.run(w=w.astype(float))
    shapes = [w.shape] if n_outputs else [(WIDE,), (1, WIDE), (WIDE, 1)]
    for shape in shapes:
        strided_w = np.flip(np.asfortranarray(np.flip(w.reshape(shape))))
        totals = np.zeros((*shape, 2))[..., 0], np.zeros(np.shape(problem.b))
        problem.run(w=strided_w, accumulate=totals)
        np.testing.assert_allclose(totals[0].reshape(w.shape), expected.dw, 1e-12, 1e-14)


def test_other_columns_are_neither_read_nor_allocated():
    n_features, page = 1 << 22, mmap.PAGESIZE
    memories = [np.frombuffer(mmap.mmap(-1, 8 * n_features), np.uint8) for _ in range(2)]
    for memory in memories:
        protect(memory[page:-page], 0)
    w, dw = (memory.view(float) for memory in memories)
    X = sparse.csr_array(([1.0, 2.0, 4.0], [n_features - 1, 0, 0], [0, 2, 3]), (2, n_features))
    tracemalloc.start()
    try:
        # Without the guard of the other tests, which would read w.
        kernel = fastreg.kernels._losses.logistic_loss_grad
        kernel(X, [0, 1], w, reduction="sum", accumulate=(dw, np.zeros(())))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
        for memory in memories:
            protect(memory, mmap.PROT_READ)
    assert (dw[0], dw[-1]) == (-1, 0.5)
    assert peak < 100_000


@each_loss
def test_a_batch_without_values(loss):
    problem = widened(loss).but(X=sparse.csr_array((70, WIDE)))
    problem.check(accumulate=totals_for(problem))


def test_extreme_weights():
    problem = widened("logistic", np.float32)
    problem = problem.but(sample_weight=problem.sample_weight.astype(float) * 1e-12)
    result = problem.run(accumulate=totals_for(problem))
    problem.but(X=sparse.csr_array(problem.X.copy(), dtype=np.longdouble)).check(result)


def spoiled(X, part, index, value):
    X = X.copy()
    getattr(X, part)[index] = value
    return X


def test_a_failed_call_writes_nothing():
    problem = widened("logistic")
    X, last = problem.X, int(problem.X.indices[-1])
    for cause, changes in {
        f"X contains NaN at row 69, column {last}": {"X": spoiled(X, "data", -1, np.nan)},
        f"got index {WIDE}": {"X": spoiled(X, "indices", -1, WIDE)},
        "got index -1": {"X": spoiled(X, "indices", -1, -1)},
        "indptr decreases": {"X": spoiled(X, "indptr", 60, 1 << 20)},
        f"w contains infinity at index {last}": {"w": with_value(problem.w, last, np.inf)},
        "y is out of range": {"y": with_value(problem.y, 69, 2)},
    }.items():
        totals = totals_for(problem, 3)
        with pytest.raises(ValueError, match=cause):
            problem.run(accumulate=totals, **changes)
        assert all((total == 3).all() for total in totals)
    for part, index in (0, last), (1, ()):
        totals = totals_for(problem, 3)
        totals[part][index] = np.inf
        with pytest.raises(ValueError, match="accumulate holds NaN or infinity"):
            problem.run(accumulate=totals)
        assert sum(np.count_nonzero(total != 3) for total in totals) == 1
