"""A fit leaves the process as it found it, under threads, fork and Ctrl-C too."""

import contextvars
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from threadpoolctl import ThreadpoolController

import fastreg
from fastreg.data.blas import one_blas_thread
from fastreg.data.caching import cached_property
from fastreg.data.samples import Samples
from fastreg.inputs import locking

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


def public_calls():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(90, 2)), columns=["a", "b"])
    y = X.a > rng.logistic(size=90)
    ridge, search = fastreg.Ridge().fit(X, y), fastreg.LogisticRegressionCV(Cs=1, scoring="f1")
    plain, firth = (fastreg.LogisticRegression(C=np.inf, firth=each) for each in (False, True))
    tables = [fastreg.summary(model.fit(X, y), X, y) for model in (plain, firth)]
    csc, w = scipy.sparse.csc_array(X.to_numpy()), np.ones(2, np.float32)
    return [
        lambda: fastreg.Lasso(0.1).fit(X, y),
        lambda: fastreg.LogisticRegression(class_weight="balanced").fit(X, y),
        lambda: fastreg.ElasticNetCV(alphas=[0.1], scoring="r2").fit(X, y),
        lambda: search.fit(X, y).score(X, y),
        lambda: fastreg.regularization_path(ridge, X, y, penalties=2),
        lambda: (ridge.predict(X), ridge.score(X, y)),
        lambda: fastreg.summary(plain, X, y),
        lambda: [table.to_frame() for table in tables],
        lambda: fastreg.logistic_loss_grad(X, y, w, 0.0),
        lambda: fastreg.logistic_loss_grad(csc, y, w, 0.0, offset=np.ones(90)),
        lambda: fastreg.reference.vectorized.logistic_loss_grad(X, y, w, 0.0),
        lambda: fastreg.gradient_descent(
            fastreg.logistic_loss_grad, X, y, w, 0.0, learning_rate=0.1, n_steps=2
        ),
    ]


def test_no_call_sets_numpys_error_handling_in_its_callers_context():
    """So Ctrl-C cannot leave it set, wherever it lands."""
    seen = []

    def watch(frame, event, function):
        if event == "c_return" and function.__name__ == "set":
            seen.append(dict(caller))

    for call in public_calls():
        before, caller = dict(contextvars.copy_context()), contextvars.copy_context()
        sys.setprofile(watch)
        try:
            caller.run(call)
        finally:
            sys.setprofile(None)
        assert all(each == before for each in seen)
    assert len(seen) > 20


def test_ctrl_c_inside_a_librarys_temporary_settings_leaves_none_of_them():
    def interrupted(model, X, y):
        for each in settings:
            each.__enter__()
        warnings.simplefilter("ignore")
        raise KeyboardInterrupt

    def state():
        return sklearn.get_config(), np.geterr(), list(warnings.filters)

    before = state()
    settings = [
        sklearn.config_context(skip_parameter_validation=True),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ]
    X = np.random.default_rng(0).normal(size=(30, 2))
    with pytest.raises(KeyboardInterrupt):
        fastreg.ElasticNetCV(alphas=2, scoring=interrupted).fit(X, X[:, 0])
    assert state() == before


@pytest.mark.parametrize("n_rows", [30, 5000])
@pytest.mark.parametrize(
    "dtypes",
    [
        [float, float, float],
        [float, int, bool],
        ["Float64", "Int64", "boolean"],
        ["double[pyarrow]", "int8[pyarrow]", float],
        [pd.SparseDtype(kind, 0) for kind in (float, float, int)],
        [pd.SparseDtype(kind, 1) for kind in (float, float, int)],
    ],
    ids=str,
)
def test_pandas_changes_the_warning_filters_only_under_the_lock(n_rows, dtypes, monkeypatch):
    values = np.random.default_rng(0).integers(2, size=(n_rows, 3))
    X = pd.DataFrame(values).astype(dict(enumerate(dtypes)))
    model, held, enter = fastreg.Ridge(), [], warnings.catch_warnings.__enter__

    def watched(self):
        held.append(locking._lock._is_owned())
        return enter(self)

    monkeypatch.setattr(warnings.catch_warnings, "__enter__", watched)
    model.fit(X, values[:, 0]).predict(X)
    assert all(held)


def test_ctrl_c_under_the_lock_leaves_no_warning_filter():
    def interrupted():
        warnings.catch_warnings(action="ignore").__enter__()
        raise KeyboardInterrupt

    before = list(warnings.filters)
    with pytest.raises(KeyboardInterrupt):
        locking.locked(interrupted)
    assert warnings.filters == before
