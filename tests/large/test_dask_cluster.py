"""Fits on a LocalCluster of worker processes."""

import contextlib
import os
import signal
import threading
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import wait
from large_problems import assert_same_fit, frame_of, make_problem, split

from fastreg import LinearRegression, LogisticRegression, summary
from fastreg.data import partitions
from fastreg.data.samples import Samples
from fastreg.models.training import read_training
from tests.clusters import cluster_client


@pytest.fixture(scope="module")
def shared_client():
    with cluster_client() as client:
        yield client


@pytest.fixture
def client(shared_client):
    with dask.config.set(scheduler=shared_client), shared_client.as_current():
        yield shared_client


@pytest.fixture(scope="module")
def problem():
    """X and y in 10 partitions, and their fit on local threads."""
    X, y = make_problem(60_000, 8)
    data = da.from_array(X, (6000, -1)) + 0, da.from_array(y, 6000) + 0
    with dask.config.set(scheduler="threads"):
        return *data, LogisticRegression().fit(*data)


def in_a_pass(action, marker):
    """For `Client.run`: the first worker to start a gradient over a partition does that, once."""

    def install():
        plain = Samples.sum

        def interrupted(part, summand, *arguments):
            if summand == "gradient":
                Samples.sum = plain
                with contextlib.suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    action()
            return plain(part, summand, *arguments)

        Samples.sum = interrupted

    return install


@pytest.mark.parametrize("form", ["lazy", "persisted", "X persisted", "y in memory"])
def test_the_bits_are_those_of_local_threads(client, problem, form):
    X, y, expected = problem
    X = X if form == "lazy" else X.persist()
    y = y.persist() if form == "persisted" else y.compute() if form == "y in memory" else y
    model = LogisticRegression().fit(X, y)
    assert np.array_equal(model.coef_, expected.coef_)
    assert model.score(X, y) == (model.predict(X) == y).mean().compute()


def test_frames_and_closures(client):
    X, y = make_problem()
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]  # this takes a QR factor, and a rotation
    table = frame_of(X, y=y)
    frame = dd.from_pandas(table, 3)
    data = dask.persist(frame.drop(columns="y"), frame.y)
    for model in (LogisticRegression(C=np.inf), LinearRegression()):
        assert_same_fit(model, data, (table.drop(columns="y"), y), rtol=1e-5)


def test_l1_and_a_summary(client, problem):
    X, y = dask.persist(*problem[:2])
    plain, groups = dask.compute(X, y), np.arange(60_000) % 41
    assert_same_fit(LogisticRegression(C=1e-3, l1_ratio=1.0), (X, y), plain, rtol=1e-3)
    model = LogisticRegression(C=np.inf).fit(X, y)
    ours, expected = (
        summary(model, *data, cov_type="cluster", groups=groups) for data in ((X, y), plain)
    )
    np.testing.assert_allclose(ours.std_err, expected.std_err, rtol=1e-6)


def test_a_prediction_keeps_its_persisted_input(client, problem):
    X, _, model = problem
    lazy = model.decision_function((X + 1).persist()[:, ::-1])
    time.sleep(0.05)  # for the release of any future that was dropped
    np.testing.assert_allclose(lazy.compute(), model.decision_function(X.compute()[:, ::-1] + 1))


def test_x_stays_where_it_is_and_nothing_is_left(client, problem):
    first, second = client.nthreads()
    X = client.persist(problem[0] * 1, workers=[first], optimize_graph=False)
    y = client.persist(problem[1] * 1, workers=[second], optimize_graph=False)
    wait([X, y])
    LogisticRegression().fit(X, y)
    moved = client.run(lambda dask_worker: [t["keys"] for t in dask_worker.transfer_incoming_log])
    assert X.name not in str(moved)
    deadline = time.monotonic() + 10
    while "fastreg" in str(dict(client.who_has())):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_bad_cell(client):
    X, y = make_problem(60_000)
    X[50_017, 2] = np.nan
    with pytest.raises(ValueError, match="partition 1: X contains NaN at row 17, column 2"):
        LogisticRegression().fit(split(X, (50_000, 10_000)).persist(), y)


def test_tasks_use_one_thread_of_a_worker_s_own(client, problem):
    def threads(block):
        import threadpoolctl

        blas = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        limits = block.n_threads, *(each["num_threads"] for each in blas)
        return {(os.getpid(), threading.current_thread().name, max(limits))}

    rows = read_training(LogisticRegression(n_jobs=8), *dask.persist(*problem[:2])).rows
    found = rows.reduce(threads, set.union, 1)
    assert len(found) <= 2
    for pid, name, limit in found:
        assert (pid != os.getpid(), "Dask-Default-Threads" in name, limit) == (True, True, 1)


def test_local_threads_are_shared_out(problem):
    for n_partitions, expected in ((1, 4), (2, 2), (10, 1)):
        X = problem[0].rechunk((60_000 // n_partitions, -1))
        rows = read_training(LogisticRegression(n_jobs=4), X, problem[1]).rows
        assert rows.reduce(lambda block: {block.n_threads}, set.union, 1) == {expected}


def test_the_sample_is_bounded(problem, monkeypatch):
    monkeypatch.setattr(partitions, "SAMPLE_VALUES", 8000)
    rows = read_training(LogisticRegression(), *problem[:2]).rows
    assert 900 < rows.spread_rows(60_000).n_samples < 1100


def test_a_fit_inside_a_task(client, problem):
    def fit():
        X = da.random.default_rng(0).normal(size=(3000, 3), chunks=(500, -1)).persist()
        return LinearRegression().fit(X, X[:, 1]).coef_

    np.testing.assert_allclose(client.submit(fit).result(30), [0, 1, 0], atol=1e-9)


def test_ctrl_c(client, problem, tmp_path):
    X, y = dask.persist(*problem[:2])
    model, pid = LogisticRegression(), os.getpid()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def interrupt():
        # By then the client waits. Dask's own code may hold a lock, or swallow the exception.
        time.sleep(0.5)
        os.kill(pid, signal.SIGINT)
        time.sleep(0.2)

    client.run(in_a_pass(interrupt, tmp_path / "interrupted"))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert not hasattr(model, "coef_")
    assert np.array_equal(model.fit(X, y).coef_, problem[2].coef_)


def test_a_worker_is_killed_in_mid_fit(problem, tmp_path):
    with cluster_client() as client, dask.config.set(scheduler=client), client.as_current():
        # No worker takes its place, so the cluster never closes with one half started.
        client.run(lambda dask_worker: dask_worker.close_gracefully(), nanny=True)
        X, y = problem[0].persist(), problem[1].compute()
        wait(X)
        client.run(in_a_pass(lambda: os.kill(os.getpid(), signal.SIGKILL), tmp_path / "killed"))
        assert len(client.nthreads()) == 2
        assert np.array_equal(LogisticRegression().fit(X, y).coef_, problem[2].coef_)
        assert len(client.nthreads()) == 1
