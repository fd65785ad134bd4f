"""Runs several fits on one X in lockstep, so that they share its passes.

Each fit is the ordinary solver, as a coroutine: it runs until it needs a pass, and once all of
them wait, their passes are made together. The coroutines are threads, since the passes are asked
for from deep within the solver. Only one runs at a time, in a fixed order, so the results repeat.
Fits that take few passes, and release the GIL, run side by side instead.
"""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import copy
from itertools import islice
from queue import SimpleQueue
from typing import Any, NamedTuple

from .rows import Array, Result, Rows

Job = Callable[[Rows, Callable[..., None] | None], Result]


class _Ended(NamedTuple):
    result: Any
    error: BaseException | None = None


class _Coroutine:
    def __init__(self, job: Job[Any], rows: Rows, centres: list[Array], n_jobs: int) -> None:
        self.requests: SimpleQueue[Any] = SimpleQueue()
        self.answers: SimpleQueue[Any] = SimpleQueue()
        self.is_cancelled, rows = False, copy(rows)
        rows.ask, rows.shared_centres, rows.n_in_lockstep = self._ask, centres, n_jobs
        self.thread = threading.Thread(target=copy_context().run, args=(self._run, job, rows))

    def _run(self, job: Job[Any], rows: Rows) -> None:
        try:
            self._wait()
            self.requests.put(_Ended(job(rows, self._check)))
        except BaseException as error:
            self.requests.put(_Ended(None, error))

    def _check(self, *_: object) -> None:
        if self.is_cancelled:
            raise GeneratorExit

    def _wait(self) -> Any:
        answer = self.answers.get()
        self._check()
        return answer

    def _ask(self, request: Any) -> Any:
        self._check()
        self.requests.put(request)
        return self._wait()

    def resume(self, answer: Any) -> Any:
        """Return its next request, or its end."""
        self.answers.put(answer)
        request = self.requests.get()
        if isinstance(request, _Ended) and request.error:
            raise request.error
        return request

    def cancel(self) -> None:
        self.is_cancelled = True
        self.answers.put(None)


def in_batches(items: Iterable[Result], size: int) -> Iterator[list[Result]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


def in_lockstep(jobs: Sequence[Job[Result]], rows: Sequence[Rows]) -> list[Result]:
    """Each job gets its rows, which are all of one X, and a function to call now and then, which
    ends it after Ctrl-C or another job's error."""
    if len(jobs) == 1:
        return [jobs[0](rows[0], None)]
    centres: list[Array] = []
    coroutines = [_Coroutine(*pair, centres, len(jobs)) for pair in zip(jobs, rows, strict=True)]
    try:
        for each in coroutines:
            each.thread.start()
        latest = [each.resume(None) for each in coroutines]
        while waiting := [k for k, each in enumerate(latest) if not isinstance(each, _Ended)]:
            for place, answer in rows[0].serve([latest[k] for k in waiting]).items():
                latest[waiting[place]] = coroutines[waiting[place]].resume(answer)
        return [each.result for each in latest]
    finally:
        for each in coroutines:
            each.cancel()
        for each in coroutines:
            if each.thread.ident:
                each.thread.join()


def in_parallel(jobs: Sequence[Job[Result]], rows: Sequence[Rows], n_threads: int) -> list[Result]:
    """As `in_lockstep`, but each job makes its own passes, and several run at once."""
    is_over = False

    def check(*_: object) -> None:
        if is_over:
            raise GeneratorExit

    pool, rows = ThreadPoolExecutor(n_threads), [*map(copy, rows)]
    for own in rows:  # or the passes' threads would compete with the other jobs
        own.n_threads = max(n_threads // len(jobs), 1)
    try:
        pairs = zip(jobs, rows, strict=True)
        futures = [pool.submit(copy_context().run, job, own, check) for job, own in pairs]
        return [each.result() for each in futures]
    finally:
        is_over = True
        pool.shutdown(cancel_futures=True)
