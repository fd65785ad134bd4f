"""Memory or threads run out. Each test has a process of its own."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and RLIMIT_AS")

# Indented like the snippets that follow it.
PRELUDE = """
        import contextlib, mmap, os, resource
        import numpy as np, pytest
        from scipy import sparse
        import fastreg
        from fastreg.kernels._reductions import predict, sum_over_rows

        @contextlib.contextmanager
        def room_for(n_bytes):
            before = resource.getrlimit(resource.RLIMIT_AS)
            with open("/proc/self/statm") as file:
                used = int(file.read().split()[0]) * mmap.PAGESIZE
            resource.setrlimit(resource.RLIMIT_AS, (used + n_bytes, before[1]))
            try:
                yield
            finally:
                resource.setrlimit(resource.RLIMIT_AS, before)

        def ones(*shape):
            return np.broadcast_to(1.0, shape)

        def bits(result):
            return [np.asarray(part).tobytes() for part in result]
"""


def test_each_large_allocation_may_fail(run_python):
    code = """
        n = 2**19
        wide, w, y = ones(2, n), ones(n), np.zeros(2)
        long_rows = sparse.csr_array((ones(4 * n), np.zeros(4 * n, int), [0, n, 4 * n]))
        model = y, None, None, np.ones((1, 1000)), np.ones(1), None, 1, 1
        for call in [
            lambda: fastreg.logistic_loss_grad(wide, y, w),
            lambda: fastreg.squared_loss_grad(long_rows, y, w[:1]),
            lambda: fastreg.softmax_proba(ones(n // 4, 2), ones(4, 2)),
            lambda: fastreg.softmax(ones(n // 16, 16), axis=0),
            lambda: predict(wide, w[None], ones(1), "proba"),
            lambda: sum_over_rows("gram", "squared", wide[:, :1000], *model),
        ]:
            for megabytes in range(1, 1000, 2):
                with room_for(megabytes << 20), contextlib.suppress(MemoryError):
                    result = call()
                    break
            assert 1 < megabytes < 999 and bits(result[:3]) == bits(call()[:3])
    """
    # Else glibc keeps what was freed, and the next call needs no new memory.
    run_python(PRELUDE + code, MALLOC_MMAP_THRESHOLD_="65536")


def test_each_small_allocation_may_fail(run_python):
    pytest.importorskip("_testcapi")
    code = """
        import _testcapi
        X = np.random.default_rng(0).random((3000, 40))
        csr, y, W, b = sparse.csr_array(X), np.arange(3000) % 3, X[:3].copy(), np.ones(3)
        totals = np.zeros(40), np.zeros(())
        for call in [
            lambda: fastreg.softmax_loss_grad(X, y, W),
            lambda: fastreg.softmax_loss_grad(csr, y, W, b, n_threads=3),
            lambda: fastreg.squared_loss_grad(X, y, W[0], reduction="sum", accumulate=totals),
            lambda: fastreg.logistic_proba(csr, W[0]),
            lambda: fastreg.log_softmax(X, axis=0),
            lambda: sum_over_rows("gram", "softmax", csr, y, None, None, W, b, None, 1, 1, []),
        ]:
            expected, n_failures = bits(call()[:3]), 0
            for failing in range(100):
                totals[0][...] = totals[1][...] = 0
                _testcapi.set_nomemory(failing, failing + 1)
                try:
                    result = call()
                except MemoryError:
                    result = None
                finally:
                    _testcapi.remove_mem_hooks()
                n_failures += result is None
                if result is None:
                    assert not totals[0].any() and not totals[1].any()
                else:
                    assert bits(result[:3]) == expected
            assert n_failures and result is not None
    """
    run_python(PRELUDE + code)


def test_a_call_goes_on_without_the_threads_that_cannot_start(run_python):
    code = """
        X = np.random.default_rng(0).random((200_000, 17))
        def call(n_threads):
            result = fastreg.logistic_loss_grad(X, X[:, 0], X[0], n_threads=n_threads)
            return bits(result), len(os.listdir("/proc/self/task"))
        expected, n_before = call(1)
        with room_for(1 << 20):  # less than a thread's stack
            assert call(4) == (expected, n_before)
        assert call(4) == (expected, n_before + 3)
    """
    run_python(PRELUDE + code)


def test_sizes_past_the_limits_are_refused_before_any_work(run_python):
    code = """
        X, y, W = ones(2**40, 1), ones(2**40), ones(2**24 + 1, 1)
        with room_for(1 << 22):
            for call in [
                lambda: fastreg.softmax_loss_grad(X, y, W),
                lambda: fastreg.softmax_proba(X, W),
                lambda: predict(X, W, W[:, 0], "class"),
            ]:
                with pytest.raises(ValueError, match="1 to 16777216 rows"):
                    call()
            for n in (2**31, 2**32, 2**58):  # sizes in bytes that wrap around
                for call in [
                    lambda: fastreg.logistic_loss_grad(ones(2, n), y[:2], ones(n)),
                    lambda: fastreg.logistic_loss_grad(sparse.csr_array((2, n)), y[:2], ones(n)),
                    lambda: fastreg.logistic_proba(ones(2, n), ones(n)),
                    lambda: fastreg.logistic_proba(ones(n, 2), ones(2)),
                    lambda: fastreg.softmax(ones(n)),
                ]:
                    with pytest.raises(MemoryError):
                        call()
    """
    run_python(PRELUDE + code)
