"""Fits on a LocalCluster of worker processes."""

import contextlib
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from operator import add
from unittest.mock import patch

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import SchedulerPlugin, get_worker, wait, worker_client
from large_problems import assert_same_fit, frame_of, make_problem, misaligned, split
from sklearn.base import clone

from fastreg import LinearRegression, LogisticRegression, LogisticRegressionCV, RidgeCV
from fastreg.data.dask import cluster as dask_cluster
from fastreg.data.dask import partitions
from fastreg.data.samples import Samples
from fastreg.models.training import read_training
from tests.clusters import cluster_client


@pytest.fixture(scope="module")
def shared_client():
    """Its tasks stay where fastreg sends them. Otherwise, once a second, an idle worker may take
    over those that happen to be waiting."""
    with cluster_client(work_stealing=False) as client:
        first = [min(client.nthreads())]

        async def add_resource(dask_worker):
            await dask_worker.set_resources(licence=1)

        client.run(add_resource, workers=first)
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


@pytest.fixture
def submitted(shared_client):
    """The tasks of each graph that the scheduler is given, with their annotations."""
    graphs = []

    class Recorder(SchedulerPlugin):
        def update_graph(self, scheduler, *, tasks, annotations, **others):
            kinds = annotations.items()
            graphs.append({k: {kind: it[k] for kind, it in kinds if k in it} for k in tasks})

    scheduler = shared_client.cluster.scheduler
    scheduler.add_plugin(Recorder(), name="recorder")
    yield graphs
    scheduler.remove_plugin("recorder")


def named(prefix, graph):
    return [key for key in graph if str(key[0] if type(key) is tuple else key).startswith(prefix)]


def wait_until_nothing_is_left(client):
    deadline = time.monotonic() + 120
    while left := named("fastreg", [*client.cluster.scheduler.tasks, *client.futures]):
        assert time.monotonic() < deadline, left
        time.sleep(0.01)


def in_a_pass(action, marker):
    """For `Client.run`: the first worker to start a gradient over a partition does that, once."""

    def install():
        plain = Samples.sum

        def interrupted(part, summand, *arguments, **keywords):
            if summand == "gradient":
                Samples.sum = plain
                with contextlib.suppress(FileExistsError):
                    marker.touch(exist_ok=False)
                    action()
            return plain(part, summand, *arguments, **keywords)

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
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]  # this takes a refined factor
    table = frame_of(X, y=y)
    frame = dd.from_pandas(table, 3)
    data = dask.persist(frame.drop(columns="y"), frame.y)
    for model in (LogisticRegression(C=np.inf), LinearRegression()):
        assert_same_fit(model, data, (table.drop(columns="y"), y), rtol=1e-5)


def test_a_prediction_keeps_its_persisted_input(client, problem):
    X, _, model = problem
    lazy = model.decision_function((X + 1).persist()[:, ::-1])
    client.submit(int, pure=False).result()  # any future that was dropped is released by then
    np.testing.assert_allclose(lazy.compute(), model.decision_function(X.compute()[:, ::-1] + 1))


def test_x_stays_where_it_is_and_nothing_is_left(client, problem):
    first, second = client.nthreads()
    X = client.persist(problem[0] * 1, workers=[first], optimize_graph=False)
    y = client.persist(problem[1] * 1, workers=[second], optimize_graph=False)
    wait([X, y])
    LogisticRegression().fit(X, y)
    moved = client.run(lambda dask_worker: [t["keys"] for t in dask_worker.transfer_incoming_log])
    assert X.name not in str(moved)
    wait_until_nothing_is_left(client)


def test_a_round_on_persisted_data_is_one_task_for_each_thread(client, problem, submitted):
    rows = read_training(LogisticRegression(), *dask.persist(*problem[:2])).rows
    submitted.clear()
    with patch.multiple(client, run=None, who_has=None):
        assert rows.column_sums("curved_X").weight == 60_000
    (graph,) = submitted
    assert 1 <= len(named("fastreg-partitions", graph)) <= 2
    assert not named("fastreg-sum", graph)


def test_a_round_puts_off_the_scheduler_s_idle_timeout(client, problem):
    rows = read_training(LogisticRegression(), *dask.persist(*problem[:2])).rows

    def idle_since(dask_scheduler):
        dask_scheduler.check_idle()  # this one takes note of any work since the last
        return dask_scheduler.check_idle()

    while not (before := client.run_on_scheduler(idle_since)):
        time.sleep(0.01)
    rows.column_sums("curved_X")
    assert client.run_on_scheduler(idle_since) != before


def test_a_task_pins_only_part_of_a_worker_s_memory(client, problem, submitted, monkeypatch):
    monkeypatch.setattr(dask_cluster, "PINNED_SHARE", 1e-9)
    model = LogisticRegression().fit(*dask.persist(*problem[:2]))
    assert len(named("fastreg-partitions", submitted[-1])) == 10
    assert np.array_equal(model.coef_, problem[2].coef_)


def test_large_results_are_combined_on_the_workers(client, problem, submitted):
    rows = read_training(LogisticRegression(), *dask.persist(*problem[:2])).rows
    counts = rows.reduce(lambda block: np.full(300_000, block.n_samples), add, 1)
    assert (counts == 60_000).all()
    assert counts.flags.aligned
    assert named("fastreg-sum", submitted[-1])


def test_large_arguments_arrive_whole_and_without_a_warning(client, problem):
    X, y = problem[0].persist(), problem[1].compute()
    values = misaligned(np.arange(50_000.0))

    def inspect(block):
        return {(values.sum(), values.flags.aligned, values.flags.writeable)}

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "40 kB"}):
        rows = read_training(LogisticRegression(), X, y).rows
        assert rows.reduce(inspect, set.union, 1) == {(values.sum(), True, True)}
        assert rows.reduce(lambda block: int(block.y.sum()), add, 1) == y.sum()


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


@pytest.mark.parametrize("has_seceded", [False, True])
def test_a_fit_inside_a_task(client, has_seceded):
    def fit():
        with worker_client() if has_seceded else contextlib.nullcontext():
            X = da.random.default_rng(0).normal(size=(3000, 3), chunks=(500, -1)).persist()
            return LinearRegression().fit(X, X[:, 1]).coef_

    np.testing.assert_allclose(client.submit(fit).result(120), [0, 1, 0], atol=1e-9)


def test_an_unrelated_worker_that_does_not_answer_holds_up_nothing(client, problem):
    (first, _), (_, pid) = client.run(os.getpid).items()
    X, y = client.persist(problem[0] * 2, workers=[first]), problem[1].compute()
    wait(X)
    with ThreadPoolExecutor(1) as pool:
        os.kill(pid, signal.SIGSTOP)
        try:
            model = pool.submit(LinearRegression().fit, X, y).result(120)
        finally:
            os.kill(pid, signal.SIGCONT)
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X.compute(), y).coef_)


@pytest.mark.parametrize("restriction", ["workers", "resources"])
def test_the_annotations_of_x_are_honoured(client, submitted, tmp_path, restriction):
    X, y = make_problem(n_classes=0)
    first = min(client.nthreads())

    def read(block):
        """Every other attempt fails."""
        assert get_worker().address == first
        marker = tmp_path / str(len(block))
        if not marker.exists():
            marker.touch()
            raise OSError("try again")
        marker.unlink()
        return block

    given = {"retries": 1, "priority": 7}
    given[restriction] = [first] if restriction == "workers" else {"licence": 1}
    source = split(X, (900, 1000, 1100))
    with dask.annotate(**given):
        lazy = source.map_blocks(read, meta=X[:0])
    model = assert_same_fit(LinearRegression(), (lazy, y), (X, y))
    last = submitted[-1]
    keys = named("fastreg-partition", last) + named("read", last)
    assert [given.items() <= last[key].items() for key in keys] == [True] * 6
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(X))
    last = submitted[-1]
    keys = named("fastreg-predict", last) + named("read", last)
    assert [given.items() <= last[key].items() for key in keys] == [True] * 6
    # The scheduler gives retries only to tasks that are new to it, and `compute` may return before
    # it has forgotten the reads, which have used theirs up.
    wait_until_nothing_is_left(client)
    # What is made from a prediction is Dask's own array, whose fusion drops annotations.
    with dask.config.set({"optimization.fuse.active": False}):
        assert model.predict(lazy).mean().compute() == pytest.approx(y.mean())


def test_annotations_around_a_fit_reach_all_its_tasks(client, problem, submitted):
    X, y = problem[0].persist(), problem[1].compute()
    wait(X)
    submitted.clear()
    with dask.annotate(retries=2, resources={"licence": 1}):
        lazy = LinearRegression().fit(X, y).predict(X)
    lazy.compute()
    # The scheduler reports a task's annotations with the first graph that has it.
    found = {key: graph[key] for graph in submitted[::-1] for key in named("fastreg", graph)}
    assert len(named("fastreg-predict", found)) == 10
    for annotations in found.values():
        assert (annotations["retries"], annotations["resources"]) == (2, {"licence": 1})
        assert "allow_other_workers" not in annotations


def test_fits_from_threads_never_set_dask_s_configuration(shared_client):
    X, y = make_problem(n_classes=0)
    table, expected = frame_of(X), LinearRegression().fit(X, y).coef_
    frame = dd.from_pandas(table, 3)
    inputs = [frame, frame + 0, *map(shared_client.persist, (frame, split(X)))]
    with patch.object(dask.config, "set", None), ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda each: LinearRegression().fit(each, y), inputs))
        models[0].predict(frame)
    for model in models:
        np.testing.assert_allclose(model.coef_, expected)


@pytest.mark.parametrize("is_persisted", [True, False])
def test_ctrl_c(client, problem, tmp_path, is_persisted):
    X, y = problem[0].persist() if is_persisted else problem[0], problem[1].compute()
    model, pid, resume = LogisticRegression(), os.getpid(), tmp_path / "resume"
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.

    def interrupt():
        # By then the client waits. Dask's own code may hold a lock, or swallow the exception.
        time.sleep(0.5)
        os.kill(pid, signal.SIGINT)
        while not resume.exists():
            time.sleep(0.01)

    client.run(in_a_pass(interrupt, tmp_path / "interrupted"))
    try:
        with pytest.raises(KeyboardInterrupt) as kept:  # as a notebook keeps its last traceback
            model.fit(X, y)
        wait_until_nothing_is_left(client)
    finally:
        resume.touch()
    assert kept.traceback
    assert not hasattr(model, "coef_")
    assert np.array_equal(model.fit(X, y).coef_, problem[2].coef_)


def test_rows_serve_again_after_a_round_has_failed(client, problem):
    rows = read_training(LogisticRegression(), problem[0].persist(), problem[1].compute()).rows
    with pytest.raises(ZeroDivisionError):
        rows.reduce(lambda block: 1 / 0, add, 1)
    wait_until_nothing_is_left(client)
    assert rows.reduce(lambda block: int(block.y.sum()), add, 1) == problem[1].sum().compute()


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


@pytest.mark.filterwarnings("ignore:.*edge of the grid")
def test_searches_on_persisted_frames_with_factors_and_groups(client):
    X, y = make_problem(300, 2)
    shop, town = np.arange(300) % 17, pd.Categorical(np.arange(300) // 80)
    table, features = frame_of(X, shop=shop.astype(str), town=town, y=y), ["x0", "x1", "town"]
    frame, plain = dd.from_pandas(table, 3), (table[features], table.y)
    X, y, groups = (each.persist() for each in (frame[features], frame.y, frame.shop))
    model = LogisticRegressionCV(Cs=[0.1, 1], cv=2, scoring="f1", tol=1e-14)
    ours = assert_same_fit(model, (X, y, {"groups": groups}), (*plain, {"groups": table.shop}))
    np.testing.assert_allclose(ours.scores_, clone(model).fit(*plain, groups=table.shop).scores_)
    assert ours.score(X, y) == pytest.approx(ours.score(*plain))
    assert_same_fit(RidgeCV(), (X, y), plain)
