"""Threads change the time a call takes, and nothing else."""

import importlib.util
import inspect
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import threadpoolctl
from kernel_problems import LAYOUTS, bits, each_dtype, each_layout, each_loss, make_problem

import fastreg
from fastreg.kernels._quota import cpu_quota

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and CPU affinity")
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

long_problem = cache(make_problem)

# Indented like the snippets that follow it. The call is large enough to be worth many threads.
PRELUDE = """
        import os, signal, threading
        import numpy as np, threadpoolctl
        import fastreg
        X = np.random.default_rng(0).random((200_000, 17))
        def call(n_threads=None):
            result = fastreg.logistic_loss_grad(X, X[:, 0], X[0], n_threads=n_threads)
            return result.loss, result.dw.tobytes()
"""


@each_loss
@each_dtype
@each_layout
def test_same_bits_at_any_thread_count(isa, loss, dtype, layout):
    for shape, full in [((50_001, 17), False), ((1500, 400), True)]:
        problem = long_problem(loss, *shape, dtype, full=full)
        problem = problem.but(X=LAYOUTS[layout](problem.X))
        expected = bits(problem.run(n_threads=1))
        for n_threads in (2, 3, np.int64(8), None):
            assert bits(problem.run(n_threads=n_threads)) == expected
        if loss != "squared":
            assert np.array_equal(problem.proba(n_threads=1), problem.proba(n_threads=3))


@each_dtype
def test_activations_give_the_same_bits_at_any_thread_count(isa, dtype):
    x = np.random.default_rng(0).standard_normal((1001, 301)).astype(dtype)
    for function in (fastreg.sigmoid, fastreg.log_sigmoid):
        assert np.array_equal(function(x, n_threads=1), function(x, n_threads=3))
    for function in (fastreg.softmax, fastreg.log_softmax):
        for axis in (None, 0, 1):
            assert np.array_equal(function(x, axis, n_threads=1), function(x, axis, n_threads=3))


def test_more_threads_than_any_machine_has():
    problem = make_problem("logistic", 50_001, 17)
    assert bits(problem.run(n_threads=10**6)) == bits(problem.run(n_threads=1))


def test_several_python_threads_at_once():
    problems = [make_problem(loss, 50_001, 17) for loss in ("logistic", "softmax", "squared")]
    expected = [bits(problem.run(n_threads=1)) for problem in problems]

    def call(index):
        problem = problems[index % 3]
        if index % 5 == 0:  # One caller's failure must not reach the others.
            with pytest.raises(ValueError, match="NaN"):
                problem.run(y=problem.y * np.nan, n_threads=2)
        return bits(problem.run(n_threads=1 + index % 4))

    with ThreadPoolExecutor(6) as executor:
        assert list(executor.map(call, range(120))) == expected * 40


@each_loss
def test_python_runs_while_a_kernel_reads_X(loss):
    # Another thread keeps writing a counter into the first and the last row. All residuals are
    # equal, so the gradient tells which count each row held when it was read.
    X, y = np.zeros((1_000_000, 2)), np.ones(1_000_000)
    w = np.zeros((2, 2) if loss == "softmax" else 2)
    function = inspect.unwrap(getattr(fastreg, f"{loss}_loss_grad"))  # as X is meant to change
    stop = threading.Event()

    def count():
        while not stop.is_set():
            X[0, 0] = X[-1, 1] = X[0, 0] + 1

    def counts_during_a_call():
        _, dw, db = function(X, y, w, n_threads=1)
        first, last = dw.ravel()[:2] / np.ravel(db)[0] * len(X)
        return last - first

    counter = threading.Thread(target=count)
    counter.start()
    try:
        assert any(counts_during_a_call() > 10 for _ in range(100))
    finally:
        stop.set()
        counter.join()


def test_threadpoolctl_sees_and_limits_the_pool():
    default = fastreg.info()["n_threads"]
    (pool,) = [pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "fastreg"]
    assert pool["num_threads"] == default
    for user_api in ("fastreg", None):
        with threadpoolctl.threadpool_limits(1, user_api=user_api):
            assert fastreg.info()["n_threads"] == 1
        assert fastreg.info()["n_threads"] == default
    with threadpoolctl.threadpool_limits(1, user_api="blas"):
        assert fastreg.info()["n_threads"] == default


@linux_only
@pytest.mark.parametrize(
    ("value", "limit"),
    [("1", 1), ("2", 2), ("1,4", 1), ("9999", 9999), ("", None), ("0", None), ("many", None)],
)
def test_omp_num_threads_is_capped_by_affinity(run_python, value, limit):
    n_cpus = min(len(os.sched_getaffinity(0)), cpu_quota() or 9999)
    output = run_python("import fastreg; print(fastreg.info()['n_threads'])", OMP_NUM_THREADS=value)
    assert int(output) == min(limit or n_cpus, n_cpus)


@pytest.mark.parametrize(
    ("files", "n_cpus"),
    [
        ({}, 0),
        ({"cpu.max": "max 100000"}, 0),
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "5000 100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 0),
        ({"cpu.max": "", "cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "50000"}, 4),
    ],
)
def test_a_containers_quota_is_read_in_whole_cpus(tmp_path, files, n_cpus):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert cpu_quota(str(tmp_path)) == n_cpus


def test_a_containers_quota_caps_the_default_and_not_a_limit(run_python):
    code = """
        import builtins, io, threadpoolctl
        real_open = builtins.open
        def open_in_container(path, *rest, **keywords):
            is_quota = path == "/sys/fs/cgroup/cpu.max"
            return io.BytesIO(b"50000 100000") if is_quota else real_open(path, *rest, **keywords)
        builtins.open = open_in_container
        import fastreg
        with threadpoolctl.threadpool_limits(2, user_api="fastreg"):
            print(fastreg.info()["n_threads"])
        print(fastreg.info()["n_threads"])
    """
    assert run_python(code).split() == ["2", "1"]


@linux_only
@pytest.mark.parametrize(
    ("limit", "environment"),
    [
        ("threadpoolctl.threadpool_limits(1, user_api='fastreg')", {}),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}),
        ("", {"OMP_NUM_THREADS": "1"}),
    ],
    ids=["threadpoolctl", "affinity", "OMP_NUM_THREADS"],
)
def test_a_limit_starts_no_thread_unless_n_threads_overrides_it(run_python, limit, environment):
    code = f"""
        {limit}
        before = len(os.listdir("/proc/self/task"))
        for n_threads in (None, 3, 3, 2):
            call(n_threads)
            print(len(os.listdir("/proc/self/task")) - before)
    """
    assert run_python(PRELUDE + code, **environment).split() == ["0", "2", "2", "2"]


@posix_only
@pytest.mark.parametrize("busy", [False, True], ids=["idle pool", "busy pool"])
def test_fork_after_threads(run_python, busy):
    code = f"""
        expected = call(3)
        stop = threading.Event()
        def keep_busy():
            while {busy} and not stop.is_set():
                call(3)
        threading.Thread(target=keep_busy).start()
        for _ in range(10):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(call(3) != expected)
            print(os.waitpid(child, 0)[1])
        stop.set()
        assert call(3) == expected
    """
    assert run_python(PRELUDE + code).split() == ["0"] * 10


@posix_only
@pytest.mark.skipif(importlib.util.find_spec("torch") is None, reason="needs PyTorch")
@pytest.mark.parametrize("first", ["torch", "fastreg"])
def test_beside_pytorch(run_python, first):
    code = """
        expected = call(2)
        import torch
        torch.ones(300, 300) @ torch.ones(300, 300)
        if (child := os.fork()) == 0:
            signal.alarm(20)
            os._exit(call(2) != expected)
        print(os.waitpid(child, 0)[1], call(2) == expected, flush=True)
        os._exit(0)
    """
    assert run_python(f"        import {first}" + PRELUDE + code) == "0 True"


@posix_only
@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_interrupts_a_long_call(run_python, n_threads):
    # Uninterrupted, the call takes minutes and then writes to db.
    code = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        expected = call(2)
        long_X, y = np.zeros((4_000_000, 100)), np.zeros(4_000_000, np.int8)
        W, dW, db = np.zeros((5000, 100)), np.zeros((5000, 100)), np.zeros(5000)
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            fastreg.softmax_loss_grad(
                long_X, y, W, reduction="sum", accumulate=(dW, db), n_threads={n_threads}
            )
        except KeyboardInterrupt:
            print(db.any(), call(2) == expected)
    """
    assert run_python(PRELUDE + code) == "False True"


def test_exit_while_daemon_threads_are_in_a_call(run_python):
    run_python("""
        import sys, threading, time, types
        import numpy as np
        import fastreg

        X, W, y = np.ones((60_000, 200)), np.zeros((2000, 200)), np.zeros(60_000)

        def train():
            while True:
                fastreg.softmax_loss_grad(X, y, W, n_threads=2)

        class SlowExit:
            def __del__(self, sleep=time.sleep):
                sleep(0.5)

        for _ in range(4):
            threading.Thread(target=train, daemon=True).start()
        sys.modules["slow"] = types.ModuleType("slow")
        sys.modules["slow"].keep = SlowExit()
        time.sleep(0.2)
    """)
