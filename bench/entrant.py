"""The worker's side of a race: one contender, holding one case at a time."""

import ctypes
import importlib
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import ModuleType

from threadpoolctl import ThreadpoolController

from bench.answers import Digest, digest
from bench.contenders import DEFAULT_THREADS, Call, Contender
from bench.problems import Case, make_data
from bench.timing import best_seconds, wait_until_idle

PEAK_MEMORY_RESET = Path("/proc/self/clear_refs")

_calls: dict[int, Call] = {}


def load(contender: Contender, case: Case) -> dict[int, Digest]:
    """Make the data, compile and warm up; return the answer at each thread count."""
    _calls.clear()
    data = make_data(replace(case, start=0) if contender.aligns_arrays else case)
    answers = {}
    for n_threads in contender.thread_counts:
        _use_threads(contender.library, n_threads)
        _calls[n_threads] = _module(contender.library).prepare(case, data, n_threads)
        answers[n_threads] = digest(_calls[n_threads]())
    wait_until_idle()
    return answers


def measure(contender: Contender, n_threads: int, budget: float) -> float:
    _use_threads(contender.library, n_threads)
    seconds = best_seconds(_calls[n_threads], budget)
    if n_threads != 1:
        wait_until_idle()
    return seconds


def extra_memory(case: Case) -> int:
    return peak_rise(_module("fastreg").prepare(case, make_data(case)))


def peak_rise(call: Call) -> int:
    """The bytes by which a call raises resident memory at its peak. Linux only."""
    # Freed memory that is still resident could be reused unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    PEAK_MEMORY_RESET.write_text("5")
    before = _peak_memory()
    call()
    return max(0, _peak_memory() - before)


def _peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


def _module(library: str) -> ModuleType:
    return importlib.import_module(f"bench.contenders.with_{library}")


@cache
def _thread_pools(library: str) -> ThreadpoolController:
    _module(library)  # The controller sees only what is already loaded.
    return ThreadpoolController().select(user_api=["blas", "openmp"])


def _use_threads(library: str, n_threads: int) -> None:
    if hasattr(_module(library), "use_threads"):
        _module(library).use_threads(n_threads)
    elif n_threads != DEFAULT_THREADS:
        _thread_pools(library).limit(limits=n_threads)
