"""The graph behind a fit's Dask collections, and how one round of work runs on it.

A round applies a function to each partition and combines the results in a tree, whose shape
depends on the number of partitions alone.
"""

import functools
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.array
import dask.threaded
from dask.base import annotate, collections_to_expr, get_scheduler
from dask.core import flatten, iskey, istask
from dask.sizeof import sizeof
from dask.task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from dask.typing import Key

from fastreg.kernels._runtime import get_num_threads

from .blas import one_blas_thread

# Results that one task combines: more make fewer tasks, but a worker holds them all at once.
FAN_IN = 8
# A round may skip the scheduler's queue if the client can well hold all its results.
DIRECT_PARTITIONS, DIRECT_BYTES = 512, 1 << 24
# Data of this size in a graph goes to a cluster once, not with each round.
UPLOADED_BYTES = 1 << 10

# Dask's configuration is global, and concurrent fits would restore each other's changes.
_config_lock = threading.Lock()


class Job(NamedTuple):
    """`function(*blocks)` for one partition. X's block is the first."""

    function: Callable[..., Any]
    keys: Sequence[Key]

    def task(self, key: Key) -> Task:
        return Task(key, self.function, *map(TaskRef, self.keys))


def is_dask_array(data: Any) -> bool:
    return isinstance(data, dask.array.Array)


def new_name(purpose: str) -> str:
    return f"fastreg-{purpose}-{uuid.uuid4().hex}"


def _as_node(key: Key, entry: Any, graph: dict[Key, Any]) -> Any:
    """A graph may also hold plain data, and a plain key as another name for a block."""
    if isinstance(entry, GraphNode | list) or istask(entry):
        return entry
    return Alias(key, entry) if iskey(entry) and entry in graph else DataNode(key, entry)


def _fold(combine: Callable[[Any, Any], Any], *results: Any) -> Any:
    with one_blas_thread():
        return functools.reduce(combine, results)


def _up_the_tree(level: list[Any], join: Callable[..., Any]) -> Any:
    while len(level) > 1:
        level = [join(*level[start : start + FAN_IN]) for start in range(0, len(level), FAN_IN)]
    return level[0]


class Graph:
    """`tasks` makes the blocks, but for those that are `futures` on a cluster."""

    def __init__(self, n_threads: int | None) -> None:
        self.tasks: dict[Key, Any] = {}
        self.futures: dict[Key, Any] = {}
        self.n_threads = n_threads or get_num_threads()

    def add(self, collections: list[Any]) -> list[Any]:
        """Return the keys of each. They are optimised together, so that they share their reads."""
        # `dask.optimize` fails on merges, so this makes the call that `dask.compute` makes.
        # Tuning would merge small Parquet files into partitions that the caller does not know.
        with _config_lock, dask.config.set({"optimization.tune.active": False}):
            together: Any = collections_to_expr(collections).optimize()
            graph = dict(together.__dask_graph__())
        # Optimising an array's graph may drop the futures in it, though it still refers to them.
        array_graphs = [each.__dask_graph__() for each in collections if is_dask_array(each)]
        for sources in (graph, *array_graphs):
            self.futures |= {key: it for key, it in sources.items() if isinstance(it, TaskRef)}
        for key, entry in graph.items():
            if not isinstance(entry, TaskRef):
                self.tasks[key] = _as_node(key, entry, graph)
            elif entry.key != key:
                self.tasks[key] = Alias(key, entry.key)
        keys = list(together.__dask_keys__())
        self._check_whole(keys)
        return keys

    def _check_whole(self, keys: list[Any]) -> None:
        """A persisted frame names each partition by an alias, and may list more than it has."""
        inputs = (getattr(task, "dependencies", ()) for task in self.tasks.values())
        needed = set(flatten(keys)).union(*inputs)
        for key in needed - self.tasks.keys() - self.futures.keys():
            if isinstance(key, tuple) and isinstance(self.tasks.get((key[0], 0)), Alias):
                raise ValueError(
                    "A persisted DataFrame lacks partitions that it lists. Dask does that when it "
                    "merges Parquet files of which few columns are read. Persist it again under "
                    'dask.config.set({"optimization.tune.active": False})'
                )

    def add_data(self, data: Any) -> Key:
        key = new_name("data")
        self.tasks[key] = DataNode(key, data)
        return key

    def resolved(self, key: Key) -> Key:
        while isinstance(task := self.tasks.get(key), Alias):
            key = task.target
        return key

    def is_held(self, key: Key) -> bool:
        """Whether the block is data, not a way to make it."""
        return key in self.futures or isinstance(self.tasks.get(key), DataNode)

    @functools.cached_property
    def _get(self) -> Any:
        if self.futures:  # their client need not be the default one
            return next(iter(self.futures.values())).client.get
        return get_scheduler() or dask.threaded.get

    @property
    def _client(self) -> Any:
        owner = getattr(self._get, "__self__", None)
        return owner if hasattr(owner, "who_has") else None

    def kernel_threads(self, n_partitions: int) -> int:
        """A task has one thread of its worker. On local threads, few partitions share them all."""
        return max(1, self._n_workers // n_partitions) if self._get is dask.threaded.get else 1

    @property
    def _n_workers(self) -> int:
        return min(self.n_threads, dask.config.get("num_workers", None) or self.n_threads)

    def reduce(self, jobs: list[Job], combine: Callable[[Any, Any], Any], n_bytes: int) -> Any:
        """One round. A job's result takes about `n_bytes`."""
        fold = functools.partial(_fold, combine)
        homes = self._homes(jobs)
        if homes and len(jobs) <= min(DIRECT_PARTITIONS, DIRECT_BYTES / n_bytes):
            from .dask_direct import run_where_held

            if results := run_where_held(self._client, jobs, homes):
                return _up_the_tree(results, fold)

        tasks, name = self._tasks_for(jobs), new_name("sum")
        leaves = list(tasks)

        def join(*keys: Key) -> Key:
            key = name, len(tasks)
            tasks[key] = Task(key, fold, *map(TaskRef, keys))
            return key

        return self._run(tasks, [_up_the_tree(leaves, join)], homes)[0]

    def hold(self, jobs: list[Job]) -> list[Key]:
        """Keep each job's result beside its block of X, for as long as this graph lives."""
        tasks = self._tasks_for(jobs)
        if self._client is None:
            return [self.add_data(result) for result in self._run(tasks, list(tasks), {})]
        from .dask_direct import wait_unless_in_task

        futures = self._run(tasks, list(tasks), self._homes(jobs), sync=False)
        self.futures |= zip(tasks, futures, strict=True)
        wait_unless_in_task(futures)
        return list(tasks)

    @staticmethod
    def _tasks_for(jobs: list[Job]) -> dict[Key, Task]:
        name = new_name("partition")
        return {(name, i): job.task((name, i)) for i, job in enumerate(jobs)}

    def _homes(self, jobs: list[Job]) -> dict[Key, Sequence[str]]:
        """The workers that hold each block, if X is persisted on a cluster."""
        if self._client is None:
            return {}
        self._upload()
        if not all(job.keys[0] in self.futures for job in jobs):
            return {}
        futures = [self.futures[key] for job in jobs for key in job.keys if key in self.futures]
        return dict(self._client.who_has(futures))

    def _upload(self) -> None:
        """As tasks, which unlike scattered data outlive the worker that holds them."""
        data = {
            key: task
            for key, task in self.tasks.items()
            if isinstance(task, DataNode) and sizeof(task.value) >= UPLOADED_BYTES
        }
        if data:
            with (
                _config_lock,
                dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}),
            ):
                futures = self._client.get(data, list(data), sync=False)
            self.futures |= zip(data, futures, strict=True)
            self.tasks = {key: task for key, task in self.tasks.items() if key not in data}

    def _run(self, tasks: dict[Key, Any], keys: list[Key], homes: Any, **options: Any) -> Any:
        if self._client is None:
            # An executor that stands in for a scheduler has a size of its own.
            is_executor = isinstance(self._get, functools.partial)
            options = {} if is_executor else {"num_workers": self._n_workers}
            return self._get(self.tasks | tasks, keys, **options)
        # Left alone, the scheduler may move a block of X to the worker that has its labels.
        workers: dict[Key, list[str]] = defaultdict(list)
        for key, task in tasks.items():
            workers[key] += homes.get(task.args[0].key, ())
        with annotate(workers=workers.__getitem__, allow_other_workers=True):
            return self._get(self.tasks | tasks, keys, **options)
