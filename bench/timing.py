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
TURN_SECONDS = 0.03
SLOW_SECONDS = 0.3  # A call this long averages out interruptions by itself, and is timed once.
SERIAL_SECONDS = 1e-4  # A call this short gains nothing from threads.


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


def seconds_of(call: Call) -> float:
    """One turn, for contenders that share a process."""
    wait_until_idle()
    first = best_seconds(call, 0)
    return first if first > SLOW_SECONDS else best_seconds(call, TURN_SECONDS)


def peer_seconds(call: Call, library: ModuleType) -> float:
    """At the better of one thread and all."""
    with thread_pools(library).limit(limits=1):
        serial = seconds_of(call)
    return serial if serial < SERIAL_SECONDS else min(serial, seconds_of(call))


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
