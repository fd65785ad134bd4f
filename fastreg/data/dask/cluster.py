"""Runs rounds on a cluster, through its scheduler.

A task costs the scheduler about a millisecond. So if X is persisted, one task takes all the
partitions that fall to a thread of the worker that holds them.
"""

import asyncio
import math
import pickle
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import dask
import dask.config
from dask.highlevelgraph import HighLevelGraph
from dask.sizeof import sizeof
from dask.task_spec import DataNode, Task, TaskRef
from dask.typing import Key
from dask.utils import parse_bytes
from distributed import get_worker, rejoin, secede

from .rounds import Combine, Job, Payload, Tasks, combine_as_tree, leaf_tasks, new_name, tree_tasks
from .sources import Sources, annotated_layer

# Partitions share a task only if all their results may come to the client, to be combined there.
GATHERED_BYTES = 1 << 24
# The blocks of a running task cannot spill to disk, so they take at most this much of the memory.
PINNED_SHARE = 0.25
# A function that carries more than this goes to each worker once, not with each task.
INLINED_BYTES = 1 << 16


class Location(NamedTuple):
    """The worker that holds a block."""

    address: str
    n_threads: int
    memory: float


class Cluster:
    """What the graph holds as data, and what it is told to `keep`, is sent once, as tasks. Unlike
    scattered data, those outlive the worker that holds them."""

    def __init__(self, client: Any, sources: Sources) -> None:
        self._client, self._sources = client, sources
        self._to_keep: Tasks = {}
        self._kept: dict[Key, Any] = {}
        self._last_round: list[Any] = []
        self._locations: dict[Key, Location] = {}
        self._sizes: dict[Key, int] = {}
        self._lock = threading.Lock()

    def keep(self, tasks: Tasks) -> None:
        """They run with the next round."""
        self._to_keep |= tasks

    def reduce(self, work: Payload, jobs: Sequence[Job], combine: Combine, n_bytes: int) -> Any:
        with self._lock, _outside_the_worker_s_pool():
            try:
                return self._reduce(work, jobs, combine, n_bytes)
            except BaseException:
                # A traceback may live long, and with it this object. A later round starts afresh.
                _release([*self._last_round, *self._kept.values()])
                self._kept, self._last_round, self._locations = {}, [], {}
                raise

    def _reduce(self, work: Payload, jobs: Sequence[Job], combine: Combine, n_bytes: int) -> Any:
        locations = self._settle(jobs)
        shared: Payload | TaskRef = work
        if len(work.pickled) > INLINED_BYTES:
            shared = TaskRef(key := new_name("work"))
            self._upload({key: DataNode(key, work)}, {key: locations[0]} if locations else {})
        results = None
        if locations and len(jobs) * n_bytes <= GATHERED_BYTES:
            results = self._run_in_shares(shared, jobs, locations)
        if results:
            result = combine_as_tree(results, combine)
        else:
            leaves = leaf_tasks(shared, jobs)
            tasks, root = tree_tasks(leaves, combine)
            (result,) = self._gather(tasks, [root], dict(zip(leaves, jobs, strict=True)), locations)
        if isinstance(shared, TaskRef):
            self._kept.pop(shared.key).release()
        return result

    def _settle(self, jobs: Sequence[Job]) -> list[Location]:
        """Send what is still to be sent, and return each job's location if all have one."""
        firsts = [job.keys[0] for job in jobs]
        data = {key: node for key, node in self._sources.data.items() if key not in self._kept}
        self._upload({key: data.pop(key) for key in firsts if key in data}, {})
        locations = self._locations_of(firsts)
        beside = {
            key: location
            for job, location in zip(jobs, locations, strict=False)
            for key in job.keys
        }
        self._upload(data, beside)
        if tasks := {key: task for key, task in self._to_keep.items() if key not in self._kept}:
            self._kept |= zip(tasks, self._submit(tasks, list(tasks), beside), strict=True)
        return locations

    def _locations_of(self, keys: list[Key]) -> list[Location]:
        # Our preference for a worker is loose, and would loosen the caller's restrictions with it.
        in_force = dask.get_annotations()  # type: ignore[attr-defined]
        if {"workers", "resources"} & {*self._sources.annotations, *in_force}:
            return []
        futures = [self._sources.futures.get(key) or self._kept.get(key) for key in keys]
        if all(futures) and not all(key in self._locations for key in keys):
            self._locate(futures)
        return [self._locations[key] for key in keys] if self._locations.keys() >= set(keys) else []

    def _locate(self, futures: list[Any]) -> None:
        for future in futures:
            if not future.done():
                future.exception()  # `distributed.wait` needs a default client
        holders = self._client.who_has(futures)
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        self._sizes |= self._client.nbytes(list(holders), summary=False)
        load: Counter[str] = Counter()
        for future in futures:
            if able := sorted(workers.keys() & holders[future.key]):
                address = min(able, key=load.__getitem__)
                load[address] += 1
                memory = workers[address]["memory_limit"] or math.inf
                self._locations[future.key] = Location(
                    address, workers[address]["nthreads"], memory
                )

    def _run_in_shares(
        self, work: Payload | TaskRef, jobs: Sequence[Job], locations: list[Location]
    ) -> list[Any] | None:
        """The jobs' results, or None if they turn out too large."""
        name, shares = new_name("partitions"), list(self._shares(jobs, locations))
        tasks: Tasks = {}
        for i, share in enumerate(shares):
            own = [jobs[k] for k in share]
            blocks = (TaskRef(key) for job in own for key in job.keys)
            budget = GATHERED_BYTES * len(share) / len(jobs)
            tasks[name, i] = Task((name, i), _run_share, work, own, budget, *blocks)
        leaders = {key: jobs[share[0]] for key, share in zip(tasks, shares, strict=True)}
        answers = self._gather(
            tasks, list(tasks), leaders, [locations[share[0]] for share in shares]
        )
        results: dict[int, Any] = {}
        for share, (address, found) in zip(shares, answers, strict=True):
            results |= zip(share, found, strict=False)
            if address != locations[share[0]].address:  # that worker has gone
                self._locations = {}
        return [results[k] for k in range(len(jobs))] if len(results) == len(jobs) else None

    def _shares(self, jobs: Sequence[Job], locations: list[Location]) -> Iterator[list[int]]:
        by_location = defaultdict(list)
        for k, location in enumerate(locations):
            by_location[location].append(k)
        for location, numbers in by_location.items():
            n_bytes = sum(self._sizes[jobs[k].keys[0]] for k in numbers)
            n_waves = max(1, math.ceil(n_bytes / (PINNED_SHARE * location.memory)))
            n_tasks = min(len(numbers), n_waves * location.n_threads)
            yield from (numbers[first::n_tasks] for first in range(n_tasks))

    def _gather(
        self, tasks: Tasks, keys: list[Key], jobs: dict[Key, Job], locations: list[Location]
    ) -> list[Any]:
        """`jobs` and their `locations` say where the tasks that read X belong."""
        inherited = self._sources.inherited({key: job.keys[0] for key, job in jobs.items()})
        futures = self._submit(tasks, keys, dict(zip(jobs, locations, strict=False)), inherited)
        # A client sends at most one batch in 10 ms, so a release would hold up the next round.
        before, self._last_round = self._last_round, futures
        _release(before)
        values = [payload.value for payload in self._client.gather(futures)]
        if not locations:
            # The scheduler must forget how X is read before it is told again, or the reads would
            # not get their retries anew. A release takes a turn of the client's loop to set off.
            _release(futures)
            self._client.sync(asyncio.sleep, 0)
        return values

    def _submit(
        self,
        tasks: Tasks,
        keys: list[Key],
        locations: dict[Key, Location],
        inherited: dict[str, dict[Key, Any]] | None = None,
    ) -> list[Any]:
        needed = {key for task in tasks.values() for key in task.dependencies}
        if not needed.isdisjoint(self._sources.tasks):
            tasks = self._sources.tasks | tasks
        annotations = self._sources.annotations_of(tasks, inherited or {})
        # Left alone, the scheduler may move a block of X to the worker with its labels
        if locations:
            annotations["workers"] = {
                key: [locations[key].address] for key in locations if key in tasks
            }
            annotations["allow_other_workers"] = dict.fromkeys(annotations["workers"], True)
        layer = annotated_layer(tasks, annotations)
        name = new_name("round")
        # Dask would hash a plain dict, which takes longer than the rest of the call.
        graph = HighLevelGraph({name: layer}, {name: set()})
        futures: list[Any] = self._client.get(graph, keys, sync=False)
        return futures

    def _upload(self, data: Tasks, locations: dict[Key, Location]) -> None:
        """In graphs of a size that the scheduler takes without complaint."""
        limit = parse_bytes(dask.config.get("distributed.admin.large-graph-warning-threshold")) // 2
        for batch in _batches(data, limit):
            (key, node), *others = batch.items()
            pieces: list[Key] = []
            if not others and sizeof(node.value) > limit:
                pickled = Payload(node.value).pickled
                for start in range(0, len(pickled), limit):
                    pieces.append(piece := new_name("data"))
                    tasks: Tasks = {piece: DataNode(piece, pickled[start : start + limit])}
                    beside: dict[Key, Location] = (
                        {piece: locations[key]} if key in locations else {}
                    )
                    (self._kept[piece],) = self._submit(tasks, [piece], beside)
                batch = {key: Task(key, _unpickle, *map(TaskRef, pieces))}
            self._kept |= zip(batch, self._submit(batch, list(batch), locations), strict=True)
            _release(map(self._kept.pop, pieces))


def _batches(data: Tasks, limit: int) -> Iterator[Tasks]:
    batch: Tasks = {}
    n_bytes = 0
    for key, node in data.items():
        size = sizeof(node.value)
        if batch and n_bytes + size > limit:
            yield batch
            batch, n_bytes = {}, 0
        batch[key] = node
        n_bytes += size
    if batch:
        yield batch


def _release(futures: Iterable[Any]) -> None:
    for future in futures:
        future.release()


@contextmanager
def _outside_the_worker_s_pool() -> Iterator[None]:
    """A fit that is itself a task would otherwise wait for the thread that it occupies."""
    with ExitStack() as stack:
        with suppress(ValueError, KeyError):  # it is no task, or has seceded already
            secede()
            stack.callback(rejoin)
        yield


def _run_share(work: Payload, jobs: list[Job], budget: float, *blocks: Any) -> Payload:
    """The worker's address and the jobs' results, as far as they fit the budget of bytes."""
    results, waiting = [], iter(blocks)
    for job in jobs:
        result = work.value(job, *islice(waiting, len(job.keys)))
        if (budget := budget - sizeof(result)) < 0:
            break
        results.append(result)
    return Payload((get_worker().address, results))


def _unpickle(*pieces: bytes) -> Any:
    return pickle.loads(b"".join(pieces))
