"""A round on persisted blocks, asked of their workers with `Client.run`.

That takes about 1 ms, where a graph takes 10 ms and 1 ms more for each partition. It is only a
short cut: after any trouble, such as a lost worker or a bad cell, the round runs as a graph.
"""

import asyncio
import contextlib
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
from dask.typing import Key
from distributed import get_worker, wait

from .dask_graph import DIRECT_BYTES, Job


def _is_in_task() -> bool:
    """A task that waits for its own worker's threads may wait for ever."""
    with contextlib.suppress(ValueError):
        return get_worker() is not None
    return False


def wait_unless_in_task(futures: list[Any]) -> None:
    if not _is_in_task():
        with futures[0].client.as_current():
            wait(futures)


def run_where_held(
    client: Any, jobs: list[Job], homes: Mapping[Key, Sequence[str]]
) -> list[Any] | None:
    """The jobs' results, or None unless each has a worker that holds its blocks and answers."""
    shares: dict[str, dict[int, Job]] = {}
    for i, job in enumerate(jobs):
        able = set.intersection(*(set(homes.get(key, ())) for key in job.keys))
        if not able:
            return None
        least_busy = min(able, key=lambda address: len(shares.get(address, ())))
        shares.setdefault(least_busy, {})[i] = job
    packed = {address: cloudpickle.dumps(share) for address, share in shares.items()}
    if _is_in_task() or len(packed) * sum(map(len, packed.values())) > DIRECT_BYTES:
        return None
    # All workers are asked: to name one that has just died would cost a connection's timeout.
    answers = client.run(_run_share, packed, len(jobs), on_error="ignore")
    results: dict[int, Any] = {}
    for answer in filter(None, answers.values()):
        results |= pickle.loads(answer)
    return [results[i] for i in range(len(jobs))] if len(results) == len(jobs) else None


async def _run_share(shares: dict[str, bytes], n_jobs: int, dask_worker: Any) -> bytes | None:
    """On the worker's own threads, in turn with its tasks."""
    if dask_worker.address not in shares:
        return None
    waiting = iter(pickle.loads(shares[dask_worker.address]).items())
    results, loop = {}, asyncio.get_running_loop()

    async def keep_a_thread_busy() -> None:
        for i, job in waiting:  # one at a time, since a block may have to come back from disk
            blocks = [dask_worker.data[key] for key in job.keys]
            results[i] = await loop.run_in_executor(dask_worker.executor, job.function, *blocks)

    threads = [keep_a_thread_busy() for _ in range(dask_worker.state.nthreads)]
    await asyncio.gather(*threads, return_exceptions=True)  # the graph raises them again
    answer: bytes = cloudpickle.dumps(results)
    return answer if len(answer) <= DIRECT_BYTES * len(results) / n_jobs else None
