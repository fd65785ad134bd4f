"""Local Dask clusters for tests, and a check that none outlives its test."""

import contextlib
import os
import sys
from unittest.mock import patch

import pytest

# On a busy machine a worker may take long to start or to answer, which is no failure.
PATIENT = {
    "distributed.comm.timeouts.connect": "120s",
    "distributed.comm.timeouts.tcp": "120s",
    "distributed.scheduler.worker-ttl": None,
}
# Even without a dashboard a scheduler serves HTTP, by default on a port that another may hold.
LOOPBACK = {
    "host": "127.0.0.1",
    "dashboard_address": None,
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
}


@contextlib.contextmanager
def cluster_client(n_workers=2, threads_per_worker=1, work_stealing=True, **options):
    """Not the default scheduler, so that it reaches only the tests that ask for it."""
    import dask
    from distributed import Client, LocalCluster

    with (
        patch.dict(os.environ),  # a cluster sets the thread variables of this process too
        dask.config.set(PATIENT | {"distributed.scheduler.work-stealing": work_stealing}),
        LocalCluster(
            n_workers=n_workers,
            threads_per_worker=threads_per_worker,
            **LOOPBACK,
            **options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        client.wait_for_workers(n_workers)
        yield client


def open_clients_and_clusters():
    if (distributed := sys.modules.get("distributed")) is None:
        return []
    known = [*distributed.Client._instances, *distributed.SpecCluster._instances]
    return [each for each in known if getattr(each.status, "name", each.status) != "closed"]


def dask_scheduler():
    return sys.modules["dask"].config.get("scheduler", None) if "dask" in sys.modules else None


@contextlib.contextmanager
def leaving_no_cluster():
    """Closes what was left open, so that later tests do not run on it, and then fails."""
    before, scheduler = open_clients_and_clusters(), dask_scheduler()
    yield
    left = [each for each in open_clients_and_clusters() if each not in before]
    for each in left:
        with contextlib.suppress(Exception):
            each.close()
    if dask_scheduler() is not scheduler:
        left.append(f"scheduler={dask_scheduler()}")
        sys.modules["dask"].config.set(scheduler=scheduler)
    if left:
        pytest.fail(f"The test left behind: {left}")


@pytest.fixture(autouse=True)
def no_cluster_outlives_a_test():
    with leaving_no_cluster():
        yield
