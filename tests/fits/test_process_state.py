"""A fit leaves the process as it found it, under threads, fork and Ctrl-C too."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import fastreg
from fastreg.data.blas import one_blas_thread
from fastreg.data.caching import cached_property
from fastreg.data.samples import Samples

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

# Indented like the snippets that follow it. The fits are just large enough to limit BLAS.
PRELUDE = """
        import os, signal, threading, time, warnings
        import numpy as np, threadpoolctl
        import fastreg
        rng = np.random.default_rng(0)
        X = rng.normal(size=(400, 70))
        y = X[:, 0] > rng.logistic(size=400)
        fastreg.Ridge().fit(X, y)
        blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
        blas.limit(limits=3)
        def limits():
            return {library.num_threads for library in blas.lib_controllers}
"""


@pytest.fixture
def limits():
    """Reads BLAS's limits, which start at 3."""
    blas = ThreadpoolController().select(user_api="blas")
    if not blas.lib_controllers:
        pytest.skip("threadpoolctl cannot limit this BLAS")
    with blas.limit(limits=3):
        yield lambda: {library.num_threads for library in blas.lib_controllers}


def fit(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2000, 150))
    return fastreg.LogisticRegression().fit(X, X[:, 0] > rng.logistic(size=2000)).coef_.tobytes()


def test_the_last_fit_to_end_lifts_the_limit_whichever_thread_set_it(limits):
    first, second = one_blas_thread(), one_blas_thread()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__).result()
        assert other.submit(limits).result() == {1}
        other.submit(second.__exit__).result()
    assert limits() == {3}


def test_overlapping_fits_give_the_serial_bits_and_restore_the_limit(limits):
    expected = [fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit, [0, 1, 2, 3] * 5)) == expected * 5
        assert limits() == {3}


def test_a_limit_that_is_set_during_a_fit_stays(limits):
    with one_blas_thread():
        ThreadpoolController().limit(limits=2, user_api="blas")
    assert limits() == {2}


def test_other_threads_can_still_set_limits(run_python):
    code = """
        import threading
        import numpy as np, threadpoolctl, fastreg
        X = np.random.default_rng(0).normal(size=(400, 70))
        fastreg.Ridge().fit(X, X[:, 0])
        def limit():
            blas = threadpoolctl.ThreadpoolController().select(user_api="blas")
            with blas.limit(limits=3):
                print(all(library.num_threads == 3 for library in blas.lib_controllers))
        threading.Thread(target=limit).start()
    """
    assert run_python(code) == "True"


@posix_only
def test_ctrl_c_at_any_moment_restores_the_limit(run_python):
    code = """
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        model, kept, seen = fastreg.Ridge(), [], set()
        for delay in rng.uniform(1e-5, 1e-3, 1500):
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                for _ in range(1000):
                    model.fit(X, y)
            except KeyboardInterrupt as interrupt:
                kept.append(interrupt)  # as a notebook keeps the frames
            seen |= limits()
        print(seen <= {3}, len(kept) > 1000)
    """
    assert run_python(PRELUDE + code) == "True True"


@posix_only
def test_a_child_forked_beside_a_search_has_the_limit_back_and_can_search(run_python):
    code = """
        warnings.simplefilter("ignore")
        def search():
            return fastreg.LogisticRegressionCV(Cs=3, cv=2).fit(X, y).coef_.tobytes()
        def keep_searching():
            while len(results) < 30:
                search()
        expected, results = search(), []
        (thread := threading.Thread(target=keep_searching)).start()
        for delay in rng.uniform(0, 0.005, 30):
            time.sleep(delay)
            if (child := os.fork()) == 0:
                signal.alarm(30)
                os._exit(not (limits() <= {3} and search() == expected and limits() <= {3}))
            results.append(os.waitpid(child, 0)[1])
        thread.join()
        print(set(results), limits() <= {3})
    """
    assert run_python(PRELUDE + code) == "{0} True"


def test_a_cached_property_does_not_wait_for_another_objects():
    both_inside = threading.Barrier(2, timeout=30)

    class Holder:
        @cached_property
        def arrival(self):
            return both_inside.wait()

    holders = Holder(), Holder()
    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(lambda holder: holder.arrival, holders)) == {0, 1}
    assert {holder.arrival for holder in holders} == {0, 1}


def test_threads_may_pass_over_the_same_rows():
    rng = np.random.default_rng(0)
    samples = Samples(rng.normal(size=(3000, 200)), rng.integers(2, size=3000))
    coefs = list(rng.normal(size=(4, 1, 200)) / 10)

    def gram(coef):
        return samples.sum("gram", "logistic", coef, np.zeros(1)).for_coef.tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(gram, coefs * 10)) == list(map(gram, coefs)) * 10
