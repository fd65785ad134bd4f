"""Threads, memory, forks and Ctrl-C."""

import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from head_problems import (
    KINDS,
    MANY_CLASSES,
    MANY_ROWS,
    assert_same_bits,
    fused,
    loss_and_gradients,
    make_problem,
)

from fastreg.torch import _threads


@pytest.fixture(params=["PyTorch's threads", "the pool"])
def either_threads(request, monkeypatch):
    torch.set_num_threads(2)
    if request.param == "the pool":
        monkeypatch.setattr(_threads, "parallel", 0)


@pytest.mark.usefixtures("either_threads")
@pytest.mark.parametrize("shape", [MANY_ROWS, MANY_CLASSES])
def test_same_bits_at_any_thread_count(shape):
    problems = [make_problem(kind, *shape, torch.float32) for kind in KINDS[1::2]]
    results = []
    for n_threads in (1, 2, 3, 8):
        torch.set_num_threads(n_threads)
        results.append(
            [each for problem in problems for each in loss_and_gradients(fused, problem)]
        )
        assert_same_bits(results[-1], results[0])


@pytest.mark.usefixtures("either_threads")
def test_calls_from_several_python_threads():
    problems = [make_problem("smoothed", *shape) for shape in (MANY_ROWS, MANY_CLASSES)] * 3
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda problem: loss_and_gradients(fused, problem), problems))
    for problem, result in zip(problems, results, strict=True):
        assert_same_bits(result, loss_and_gradients(fused, problem))


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_follows_set_num_threads_and_survives_a_fork(run_python):
    code = """
        import os, torch
        torch.set_num_threads(1)
        x, w, y = torch.randn(2000, 8), torch.randn(500, 8), torch.randint(500, (2000,))

        def loss():
            from fastreg.torch import linear_cross_entropy
            return linear_cross_entropy(x, w, y).item()

        def threads_started():
            before = len(os.listdir("/proc/self/task"))
            loss()
            return len(os.listdir("/proc/self/task")) - before

        def child_finishes():
            if (child := os.fork()) == 0:
                os._exit(int(not loss() > 0))
            return os.waitpid(child, 0)[1] == 0

        torch.set_num_threads(2)
        torch.ones(1_000_000).sum()
        print(child_finishes())  # it is the first to import fastreg
        torch.set_num_threads(1)
        print(threads_started())
        torch.set_num_threads(2)
        print(threads_started())  # PyTorch has a second thread already
        torch.set_num_threads(4)
        print(threads_started(), child_finishes())
    """
    assert run_python(code).split() == ["True", "0", "0", "2", "True"]


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize(("n_classes", "most_bytes"), [(500, 2e6), (5000, 14e6)])
@pytest.mark.usefixtures("either_threads")
def test_scratch_does_not_grow_with_the_samples(n_classes, most_bytes, reduction):
    """The kernel takes all its memory from NumPy, which tracemalloc sees."""
    n_samples = 50_000_000 // n_classes
    problem = make_problem("indices", n_samples, 2, n_classes, torch.float32)
    # The first backward pass of a process makes PyTorch import SymPy.
    loss_and_gradients(fused, make_problem("indices", 3, 2, 3, torch.float32), reduction=reduction)
    tracemalloc.start()
    try:
        loss_and_gradients(fused, problem, reduction=reduction)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert problem["input"].nbytes < peak < most_bytes  # the logits would take 200 MB


@pytest.mark.usefixtures("either_threads")
@pytest.mark.parametrize("n_classes", [200, 20_000])
def test_ctrl_c_stops_a_long_call(n_classes):
    problem = make_problem("sigmoid", 1, 64, n_classes, torch.float32)
    endless = {name: problem[name].expand(10**10, -1) for name in ("input", "target")}
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    expected = fused(**problem)  # A first call imports modules, which must not be cut short.
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        timer.start()  # On a busy machine the signal may come before this returns.
        fused(**problem | endless)
    timer.join()
    assert expected.isfinite()
    assert fused(**problem) == expected
