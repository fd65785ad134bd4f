"""What may differ between operating systems: threads, signals, files and the sizes of C's types."""

import os
from fractions import Fraction

import joblib
import numpy as np
import pytest
import scipy.sparse
import threadpoolctl

import fastreg
from fastreg.data.blas import one_blas_thread
from fastreg.kernels._exact import add_squared_gradient
from fastreg.reference import vectorized

# Windows has two 32-bit integers, and a long double that is a double for NumPy and not for MinGW.
DTYPES = "?" + np.typecodes["AllInteger"] + np.typecodes["Float"]


@pytest.fixture(scope="module")
def problem():
    """Long enough to be cut into chunks."""
    rng = np.random.default_rng(0)
    X, coef = rng.normal(size=(30_001, 17)), rng.normal(size=(3, 17))
    return X, np.argmax(X @ coef.T + rng.gumbel(size=(len(X), 3)), axis=1), coef


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_workers_give_the_callers_bits(isa, problem, dtype):
    # A worker's stack need not be aligned as the caller's is.
    X, y, coef = problem
    arguments = X.astype(dtype), y, coef.astype(dtype)
    expected = fastreg.softmax_loss_grad(*arguments, n_threads=1).dw
    for n_threads in (2, 3, 8):
        found = fastreg.softmax_loss_grad(*arguments, n_threads=n_threads).dw
        np.testing.assert_array_equal(found, expected)


def test_sleeping_workers_are_woken_and_let_python_exit(run_python):
    code = """
        import time, numpy as np, fastreg
        X, y, W = np.ones((20_000, 100)), np.zeros(20_000), np.zeros((1000, 100))
        fastreg.softmax_loss_grad(X, y, W, n_threads=2)
        def time_of_others():
            return time.process_time() - time.thread_time()
        time.sleep(0.5)
        before, deadline = time_of_others(), time.monotonic() + 40
        while time_of_others() - before < 0.1 and time.monotonic() < deadline:
            fastreg.softmax_loss_grad(X, y, W, n_threads=2)
        print(time.monotonic() < deadline)
    """
    assert run_python(code, OPENBLAS_NUM_THREADS="1") == "True"


def test_ctrl_c_stops_a_pass_and_the_pool_goes_on(run_python):
    # Uninterrupted, the call would outlast the process's time limit.
    code = """
        import signal, threading, numpy as np, fastreg
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = np.broadcast_to(1.0, (10**8, 100)), np.broadcast_to(0, 10**8)
        W = np.zeros((1000, 100))
        expected = fastreg.softmax_loss_grad(X[:2000], y[:2000], W, n_threads=2).loss
        try:
            threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
            fastreg.softmax_loss_grad(X, y, W, n_threads=2)
        except KeyboardInterrupt:
            print(fastreg.softmax_loss_grad(X[:2000], y[:2000], W, n_threads=2).loss == expected)
    """
    assert run_python(code) == "True"


def test_the_default_follows_the_environment_as_python_changes_it(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert 1 <= fastreg.info()["n_threads"] <= os.cpu_count()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert fastreg.info()["n_threads"] == 1


def test_threadpoolctl_finds_the_pool():
    with threadpoolctl.threadpool_limits(5, user_api="fastreg"):
        assert fastreg.info()["n_threads"] == 5


def test_blas_is_held_to_one_thread_and_let_go():
    def limits():
        return {each["num_threads"] for each in blas.info()}

    blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
    if not len(blas):
        pytest.skip("threadpoolctl cannot limit this BLAS, such as Apple's")
    with blas.limit(limits=2):
        with one_blas_thread():
            assert limits() == {1}
        assert limits() == {2}


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("code", DTYPES)
def test_every_c_type_is_read(code, order):
    rng = np.random.default_rng(0)
    X, y, w = rng.integers(2, size=(37, 5)), rng.integers(2, size=37), rng.normal(size=5)
    dtype = np.dtype(code).newbyteorder(order)
    found = fastreg.logistic_loss_grad(X.astype(dtype), y.astype(dtype), w)
    np.testing.assert_allclose(found.dw, vectorized.logistic_loss_grad(X, y, w).dw, rtol=1e-13)


@pytest.mark.parametrize("layout", [scipy.sparse.csr_array, scipy.sparse.csc_array])
@pytest.mark.parametrize("code", "ilq")
def test_sparse_indices_of_every_c_type(problem, code, layout):
    X, y = problem[0][:200].clip(0), problem[1][:200]
    sparse = layout(X)
    sparse.indices, sparse.indptr = sparse.indices.astype(code), sparse.indptr.astype(code)
    found, expected = (fastreg.Lasso(0.01, tol=1e-14).fit(each, y).coef_ for each in (sparse, X))
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_more_rows_than_32_bits_count():
    n_rows = 2**31 + 5
    X, y = np.broadcast_to(np.float32(1), (n_rows, 1)), np.broadcast_to(np.float32(1), n_rows)
    found = fastreg.squared_loss_grad(X, y, np.zeros(1, np.float32), reduction="sum")
    assert found.loss == n_rows


def test_rows_that_lie_more_than_32_bits_apart(problem):
    X, y, coef = problem
    memory = np.empty(2**29 + 17)  # which takes no room until it is written
    apart = np.lib.stride_tricks.as_strided(memory, (2, 17), (2**32, 8))
    apart[:] = X[:2]
    found, expected = (fastreg.softmax_loss_grad(each, y[:2], coef).dw for each in (apart, X[:2]))
    np.testing.assert_allclose(found, expected, rtol=1e-13)


def test_the_c_librarys_fma_is_exact():
    one_value = np.zeros(1, np.int32), np.arange(2, dtype=np.int64)
    for x, y in np.random.default_rng(0).normal(size=(200, 2, 1)):
        pairs, zero = np.zeros((2, 2)), np.zeros(1)
        add_squared_gradient(x, *one_value, y, None, None, zero, 0, zero, pairs)
        assert sum(map(Fraction, pairs[0])) == -Fraction(x[0]) * Fraction(y[0])


def test_a_mapped_file_can_be_deleted_after_a_fit(problem, tmp_path):
    # Windows refuses while anything still refers to the map.
    X, y, _ = problem
    np.save(path := tmp_path / "X.npy", X)
    model = fastreg.LogisticRegression().fit(np.load(path, mmap_mode="r"), y)
    path.unlink()
    np.testing.assert_array_equal(model.coef_, fastreg.LogisticRegression().fit(X, y).coef_)


def test_a_model_is_fitted_in_another_process(problem):
    X, y = problem[0][:300], problem[1][:300]
    model = fastreg.Ridge()
    (found,) = joblib.Parallel(2)([joblib.delayed(fastreg.Ridge.fit)(model, X, y)])
    np.testing.assert_allclose(found.coef_, model.fit(X, y).coef_, rtol=1e-12)
