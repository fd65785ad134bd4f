"""The graph behind a fit's Dask collections, and the scheduler that runs its rounds."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import dask
import dask.config
import dask.threaded
from dask.typing import Key

from fastreg.kernels._runtime import get_num_threads

from ..caching import cached_property
from .rounds import Combine, Job, Payload, Tasks, block_task, leaf_tasks, new_name, tree_tasks
from .sources import Sources

if TYPE_CHECKING:
    from .cluster import Cluster


class Graph:
    """Each job of a round is `work(job, *blocks)`."""

    def __init__(self, sources: Sources, n_threads: int | None) -> None:
        self.sources = sources
        self.n_threads = n_threads or get_num_threads()

    @cached_property
    def _cluster(self) -> "Cluster | None":
        # The client of persisted data need not be the default one.
        owners = (getattr(future, "client", None) for future in self.sources.futures.values())
        if (client := next(owners, None) or _configured_client()) is None:
            return None
        from .cluster import Cluster

        return Cluster(client, self.sources)

    def kernel_threads(self, n_partitions: int) -> int:
        """A task has one thread of its worker. On local threads, few partitions share them all."""
        is_threaded = _scheduler() in (None, "threads", "threading", dask.threaded.get)
        return max(1, self._n_workers // n_partitions) if is_threaded and not self._cluster else 1

    @property
    def _n_workers(self) -> int:
        return min(self.n_threads, dask.config.get("num_workers", None) or self.n_threads)

    def reduce(
        self, work: Callable[..., Any], jobs: Sequence[Job], combine: Combine, n_bytes: int
    ) -> Any:
        """One round. A job's result takes about `n_bytes`."""
        if self._cluster:
            return self._cluster.reduce(Payload(work), jobs, combine, n_bytes)
        tasks, root = tree_tasks(leaf_tasks(Payload(work), jobs), combine)
        return self._run_here(tasks, [root])[0].value

    def persist(self, work: Callable[..., Any], jobs: Sequence[Job]) -> list[Key]:
        """Keep each job's result beside its block of X, for as long as this graph lives."""
        name, payload = new_name("labels"), Payload(work)
        tasks: Tasks = {
            (name, i): block_task((name, i), payload, job) for i, job in enumerate(jobs)
        }
        if not self._cluster:
            return list(map(self.sources.add_data, self._run_here(tasks, list(tasks))))
        self._cluster.keep(tasks)
        return list(tasks)

    def _run_here(self, tasks: Tasks, keys: list[Key]) -> Any:
        # An executor that stands in for a scheduler has a size of its own.
        options = {} if isinstance(_scheduler(), Executor) else {"num_workers": self._n_workers}
        results = _Results(self.sources.tasks | self.sources.data | tasks, keys)
        return dask.compute(results, **options)[0]  # type: ignore[attr-defined, no-untyped-call]


class _Results:
    """Keys of a graph as a Dask collection, which `dask.compute` gives to the current scheduler."""

    __dask_optimize__ = None
    __dask_scheduler__ = staticmethod(dask.threaded.get)

    def __init__(self, tasks: Tasks, keys: list[Key]) -> None:
        self._tasks, self._keys = tasks, keys

    def __dask_graph__(self) -> Tasks:
        return self._tasks

    def __dask_keys__(self) -> list[Key]:
        return self._keys

    def __dask_tokenize__(self) -> Key:
        return self._keys[0]

    def __dask_postcompute__(self) -> tuple[Any, tuple[()]]:
        return list, ()


def _scheduler() -> Any:
    scheduler = dask.config.get("scheduler", None)
    return scheduler.lower() if isinstance(scheduler, str) else scheduler


def _configured_client() -> Any:
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    scheduler = _scheduler()
    if scheduler in (None, "distributed", "dask.distributed"):
        with suppress(ValueError):  # there is none
            return distributed.get_client()
    client = getattr(scheduler, "__self__", scheduler)  # it may be named by its `get`
    return client if isinstance(client, distributed.Client) else None
