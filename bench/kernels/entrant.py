"""The worker's side of a race: one contender, holding one case at a time."""

import importlib
from dataclasses import replace
from types import ModuleType

from bench.kernels.answers import Digest, digest
from bench.kernels.contenders import DEFAULT_THREADS, FASTREG, Contender
from bench.kernels.problems import Case, make_data
from bench.memory import peak_rise
from bench.timing import Call, best_seconds, thread_pools, wait_until_idle

_calls: dict[int, Call] = {}


def load(contender: Contender, case: Case) -> dict[int, Digest]:
    """Make the data, compile and warm up; return the answer at each thread count."""
    _calls.clear()
    data = make_data(replace(case, start=0) if contender.aligns_arrays else case)
    if contender.library != "fastreg" and case.dtype != case.real:  # its best is a copy, made once
        case, data = replace(case, dtype=case.real), data._replace(X=data.X.astype(case.real))
    answers = {}
    for n_threads in contender.thread_counts:
        _use_threads(contender, n_threads)
        if call := getattr(_module(contender), contender.function)(case, data, n_threads):
            _calls[n_threads], answers[n_threads] = call, digest(call())
    wait_until_idle()
    return answers


def measure(contender: Contender, n_threads: int, budget: float) -> float:
    _use_threads(contender, n_threads)
    seconds = best_seconds(_calls[n_threads], budget)
    if n_threads != 1:
        wait_until_idle()
    return seconds


def extra_memory(case: Case) -> int:
    return peak_rise(_module(FASTREG).prepare(case, make_data(case)))


def _module(contender: Contender) -> ModuleType:
    name = contender.module or contender.library
    return importlib.import_module(f"bench.kernels.contenders.with_{name}")


def _use_threads(contender: Contender, n_threads: int) -> None:
    module = _module(contender)
    if n_threads == DEFAULT_THREADS:
        return
    if hasattr(module, "use_threads"):
        module.use_threads(n_threads)
    else:
        thread_pools(module).limit(limits=n_threads)
