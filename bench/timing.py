"""Time a call on a noisy machine."""

import math
import time
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

from threadpoolctl import ThreadpoolController

Call = Callable[[], Any]

BATCH_SECONDS = 5e-4  # Long enough to hide the clock, short enough to fit between interruptions.
IDLE_PROBE_SECONDS = 0.01  # Another thread's CPU time may be booked only once per scheduler tick.
IDLE_PROBES = 50


def best_seconds(call: Call, budget: float) -> float:
    """The time of one call in the fastest batch within `budget` seconds: noise only adds time."""
    deadline = time.perf_counter() + budget
    best, n_calls = math.inf, 1
    while True:
        start = time.perf_counter()
        for _ in range(n_calls):
            call()
        end = time.perf_counter()
        best = min(best, (end - start) / n_calls)
        if end >= deadline:
            return best
        n_calls = math.ceil(BATCH_SECONDS / max(best, 1e-7))


def wait_until_idle() -> None:
    """Return once this process's thread pools stop spinning, so that they slow nobody down."""
    for _ in range(IDLE_PROBES):
        used = time.process_time()
        time.sleep(IDLE_PROBE_SECONDS)
        if time.process_time() - used < IDLE_PROBE_SECONDS / 10:
            return


@cache
def thread_pools(library: ModuleType) -> ThreadpoolController:
    """Once for each library, after its import: a controller sees only what is already loaded."""
    return ThreadpoolController().select(user_api=["blas", "openmp"])
