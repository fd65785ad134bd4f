"""The machine's limits: how fast it reads memory, and how fast it multiplies and adds."""

import ctypes
import itertools
import os
import platform
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.environment import last_level_cache_bytes, n_cores
from bench.kernels.problems import CACHE_LINE, Case
from bench.timing import Call, best_seconds

STREAM_COUNTS = (1, 2, 4, 8, 16)
PREFETCH_DISTANCES = (0, 1024, 4096)
FMA_STEPS = 5_000_000  # Tens of milliseconds, which hides the start of the threads.


@dataclass(frozen=True)
class Limits:
    """Bytes per second and flops per second, on all cores."""

    bandwidth: float
    float32_flops: float
    float64_flops: float
    cache_bytes: int

    def read_seconds(self, case: Case) -> float:
        return case.n_bytes / self.bandwidth

    def fma_seconds(self, case: Case) -> float:
        return case.flops / (self.float32_flops if case.real == "float32" else self.float64_flops)

    def seconds(self, case: Case) -> float:
        """The least time that the case can take, unless X is already in cache."""
        return max(self.read_seconds(case), self.fma_seconds(case))

    def best_with(self, other: "Limits") -> "Limits":
        return Limits(*map(max, astuple(self), astuple(other)))

    def describe(self) -> dict[str, str]:
        return {
            "Read bandwidth": f"{self.bandwidth / 1e9:.1f} GB/s",
            "FMA rate": f"{self.float32_flops / 1e9:.0f} GFLOP/s in float32, "
            f"{self.float64_flops / 1e9:.0f} in float64",
        }


def measure_limits() -> Limits:
    loops = _compile_loops()
    return Limits(
        read_bandwidth(),
        _fma_rate(loops.multiply_add_float32),
        _fma_rate(loops.multiply_add_float64),
        last_level_cache_bytes(),
    )


@cache
def _compile_loops() -> ctypes.CDLL:
    native = "-mcpu=native" if platform.machine() in ("arm64", "aarch64") else "-march=native"
    flags = ["-O3", native, "-ffp-contract=fast", "-shared", "-fPIC"]
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "machine.so")
        source = Path(__file__).with_suffix(".c")
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        loops = ctypes.CDLL(str(library))
    loops.read_streams.argtypes = [ctypes.c_void_p] + 3 * [ctypes.c_size_t]
    for multiply_add in (loops.multiply_add_float32, loops.multiply_add_float64):
        multiply_add.argtypes = [ctypes.c_size_t]
        multiply_add.restype = ctypes.c_double
    return loops


def _parallel_seconds(tasks: Sequence[Call], budget: float) -> float:
    """Time the tasks side by side, each thread on its own core; ctypes releases the GIL."""
    pin = None
    if hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        pin = lambda: os.sched_setaffinity(0, {cores.pop()})  # noqa: E731
    with ThreadPoolExecutor(len(tasks), initializer=pin) as pool:
        return best_seconds(lambda: list(pool.map(lambda task: task(), tasks)), budget)


@cache
def _large_array() -> NDArray[np.uint8]:
    return np.ones(max(1 << 30, 8 * last_level_cache_bytes()), np.uint8)


def _read_rate(n_threads: int, n_streams: int, ahead: int) -> float:
    array = _large_array()
    start = array.ctypes.data + -array.ctypes.data % CACHE_LINE
    # Slightly short of a power of two, so that the streams fall in different cache sets.
    stream_bytes = (array.size // (n_threads * n_streams * CACHE_LINE) - 69) * CACHE_LINE
    share = n_streams * stream_bytes
    read = _compile_loops().read_streams
    tasks = [
        partial(read, start + thread * share, stream_bytes, n_streams, ahead)
        for thread in range(n_threads)
    ]
    return n_threads * share / _parallel_seconds(tasks, budget=0.03)


@cache
def _best_read_pattern() -> tuple[int, int, int]:
    thread_counts = {max(1, n_cores() // 2), n_cores()}
    patterns = itertools.product(thread_counts, STREAM_COUNTS, PREFETCH_DISTANCES)
    return max(patterns, key=lambda pattern: min(_read_rate(*pattern) for _ in range(2)))


def read_bandwidth() -> float:
    """Bytes per second right now: it changes as a host moves a virtual machine's cores."""
    return _read_rate(*_best_read_pattern())


def _fma_rate(multiply_add: Callable[[int], float]) -> float:
    task = partial(multiply_add, FMA_STEPS)
    return n_cores() * task() / _parallel_seconds(n_cores() * [task], budget=0.3)
