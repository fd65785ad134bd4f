"""Threads, processes and signals change the time a fit takes, and nothing else."""

import importlib.util
import os
import sys

import joblib
import pytest
import threadpoolctl
from fit_problems import (
    Shape,
    bits,
    each_dtype,
    each_kind,
    each_layout,
    make_model,
    plain_problem,
    random_problem,
)

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

# Indented like the snippets that follow it. The fits are large enough to be worth many threads.
PRELUDE = """
        import os, signal, threading
        import numpy as np, threadpoolctl
        import fastreg
        rng = np.random.default_rng(0)
        X, y = rng.random((100_000, 17)), rng.integers(3, size=100_000)
        def fit(n_jobs=None):
            models = fastreg.LogisticRegression(n_jobs=n_jobs), fastreg.Ridge(n_jobs=n_jobs)
            return [model.fit(X, y).coef_.tobytes() for model in models]
"""


def assert_same_bits_at_any_thread_count(model, **arguments):
    expected = bits(model.set_params(n_jobs=1).fit(**arguments))
    for n_jobs in (2, 3, 8):
        assert bits(model.set_params(n_jobs=n_jobs).fit(**arguments)) == expected
    with threadpoolctl.threadpool_limits(1):  # BLAS too.
        assert bits(model.set_params(n_jobs=None).fit(**arguments)) == expected


@each_kind
@each_layout
@each_dtype
def test_same_bits_at_any_thread_count(kind, layout, dtype):
    Z, y = plain_problem(kind, 50_001, 17)
    assert_same_bits_at_any_thread_count(make_model(kind), X=layout(Z.astype(dtype)), y=y)


@pytest.mark.parametrize(
    "shape",
    [Shape(2000, 100, 15), Shape(100, 3000, 2), Shape(3000, 300, 0), Shape(5000, 20_000, 3, True)],
    ids=str,
)
def test_same_bits_with_many_parameters(shape):
    model, arguments, _ = random_problem(shape, seed=0)
    assert_same_bits_at_any_thread_count(model, **arguments)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_many_small_fits_under_joblib(backend):
    problems = [(kind, *plain_problem(kind, 500, 10)) for kind in ("binary", "softmax", "squared")]
    expected = [bits(make_model(kind, 1).fit(X, y)) for kind, X, y in problems]
    limits = threadpoolctl.threadpool_info()
    fits = [joblib.delayed(make_model(kind, 1).fit)(X, y) for kind, X, y in problems * 67]
    assert [bits(model) for model in joblib.Parallel(2, backend=backend)(fits)] == expected * 67
    assert threadpoolctl.threadpool_info() == limits


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_outer_thread_limit_is_respected_unless_n_jobs_overrides_it(run_python):
    code = """
        fit(1)
        before = len(os.listdir("/proc/self/task"))
        with threadpoolctl.threadpool_limits(1, user_api="fastreg"):
            for n_jobs in (None, 3):
                fit(n_jobs)
                print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(PRELUDE + code).split() == ["0", "2"]


@posix_only
@pytest.mark.parametrize("torch", ["absent", "before", "after"])
def test_fit_in_a_forked_child(run_python, torch):
    if torch != "absent" and importlib.util.find_spec("torch") is None:
        pytest.skip("needs PyTorch")
    use_torch = "import torch; torch.ones(300, 300) @ torch.ones(300, 300)"
    code = f"""
        expected = fit(2)
        {use_torch * (torch == "after")}
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(fit(2) != expected)
        print(os.waitpid(child, 0)[1], fit(2) == expected, flush=True)
        os._exit(0)
    """
    assert run_python(f"        {use_torch * (torch == 'before')}" + PRELUDE + code) == "0 True"


@posix_only
def test_ctrl_c_interrupts_a_long_fit_and_keeps_the_earlier_one(run_python):
    # The long X is a view of a short vector. Uninterrupted, each fit of it takes minutes.
    code = """
        signal.signal(signal.SIGINT, signal.default_int_handler)
        expected = fit()
        long_X = np.lib.stride_tricks.sliding_window_view(rng.random(10_000_000), 1000)
        long_y = rng.integers(100, size=len(long_X), dtype=np.int8)
        for model, before in zip([fastreg.LogisticRegression(), fastreg.Ridge()], expected):
            model.fit(X, y)
            try:
                threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
                model.fit(long_X, long_y)
            except KeyboardInterrupt:
                print(model.coef_.tobytes() == before, len(model.predict(X)), fit() == expected)
    """
    assert run_python(PRELUDE + code).splitlines() == ["True 100000 True"] * 2
