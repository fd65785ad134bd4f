"""The tasks of a round, which applies a function to each partition and combines the results.

They are combined in a tree whose shape depends on the number of partitions alone, so the bits do
not depend on who computes what.
"""

import pickle
import uuid
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Protocol

import cloudpickle  # type: ignore[import-untyped]
from dask.sizeof import sizeof
from dask.task_spec import Task, TaskRef
from dask.typing import Key

from fastreg.inputs.slabs import slices

from ..blas import one_blas_thread
from ..caching import cached_property

Tasks = dict[Key, Any]
Combine = Callable[[Any, Any], Any]

# Results that one task combines: more make fewer tasks, but a worker holds them all at once.
FAN_IN = 8


class Job(Protocol):
    """One partition's part in a round, which is `work(job, *blocks)`."""

    @property
    def keys(self) -> Sequence[Key]:
        """Of the blocks. X's is the first."""


class Payload:
    """A value whose arrays reach another process aligned and writable.

    Dask would leave them wherever they lie in its message. Within a process nothing is pickled,
    and a scheduler passes the bytes on unread.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @cached_property
    def value(self) -> Any:
        return pickle.loads(self.pickled)

    @cached_property
    def pickled(self) -> bytes:
        pickled: bytes = cloudpickle.dumps(self.value, protocol=4)  # 5 keeps arrays read-only
        return pickled

    def __getstate__(self) -> dict[str, bytes]:
        return {"pickled": self.pickled}

    def __sizeof__(self) -> int:
        return len(self.pickled) if "pickled" in vars(self) else int(sizeof(self.value))


def new_name(purpose: str) -> str:
    return f"fastreg-{purpose}-{uuid.uuid4().hex}"


def block_task(key: Key, work: Payload, job: Job) -> Task:
    """Makes a block for other tasks to read."""
    return Task(key, _apply, work, job, *map(TaskRef, job.keys))


def leaf_tasks(work: Payload | TaskRef, jobs: Sequence[Job]) -> Tasks:
    name = new_name("partition")
    return {
        (name, i): Task((name, i), _leaf, work, job, *map(TaskRef, job.keys))
        for i, job in enumerate(jobs)
    }


def tree_tasks(leaves: Tasks, combine: Combine) -> tuple[Tasks, Key]:
    """With the key of the root, which gives a `Payload`."""
    tasks, name, payload = dict(leaves), new_name("sum"), Payload(combine)

    def join(*keys: Key) -> Key:
        key = name, len(tasks)
        tasks[key] = Task(key, _branch, payload, *map(TaskRef, keys))
        return key

    return tasks, _up_the_tree(list(leaves), join)


def combine_as_tree(results: list[Any], combine: Combine) -> Any:
    with one_blas_thread():
        return _up_the_tree(results, lambda *some: reduce(combine, some))


def combine_if_both(combine: Any, first: tuple[Any, ...], second: tuple[Any, ...]) -> Any:
    """For results that are empty where a partition has no weight, and else hold one value."""
    return (combine(*first, *second),) if first and second else first or second


def _up_the_tree(level: list[Any], join: Callable[..., Any]) -> Any:
    while len(level) > 1:
        level = [join(*level[some]) for some in slices(len(level), FAN_IN)]
    return level[0]


def _apply(work: Payload, job: Job, *blocks: Any) -> Any:
    return work.value(job, *blocks)


def _leaf(work: Payload, job: Job, *blocks: Any) -> Payload:
    return Payload(work.value(job, *blocks))


def _branch(combine: Payload, *results: Payload) -> Payload:
    return Payload(combine_as_tree([each.value for each in results], combine.value))
