"""The worker's side of a race: one contender, holding one case at a time."""

import importlib
from dataclasses import replace
from types import ModuleType

from bench.kernels.answers import Digest, digest
from bench.kernels.contenders import DEFAULT_THREADS, Contender
from bench.kernels.problems import Case, make_data
from bench.memory import peak_rise
from bench.timing import Call, best_seconds, thread_pools, wait_until_idle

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


def _module(library: str) -> ModuleType:
    return importlib.import_module(f"bench.kernels.contenders.with_{library}")


def _use_threads(library: str, n_threads: int) -> None:
    module = _module(library)
    if hasattr(module, "use_threads"):
        module.use_threads(n_threads)
    elif n_threads != DEFAULT_THREADS:
        thread_pools(module).limit(limits=n_threads)
