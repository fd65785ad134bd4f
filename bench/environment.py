"""The hardware and software that a measurement ran on."""

import os
import platform
import shlex
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from numpy.lib.introspect import opt_func_info
from threadpoolctl import threadpool_info

ASSUMED_CACHE_BYTES = 64 << 20  # Where the system does not say.


def n_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


THREAD_COUNTS = tuple(sorted({1, n_cores()}))  # A peer runs at the better of these.


def cpu_name() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (s.partition(":") for s in lines)}
    if "model name" in fields and "cpu family" in fields:
        return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"
    return platform.processor() or platform.machine()


def last_level_cache_bytes() -> int:
    sizes = Path("/sys/devices/system/cpu/cpu0/cache").glob("index*/size")
    return max(
        (int(size.read_text().strip().removesuffix("K")) << 10 for size in sizes),
        default=ASSUMED_CACHE_BYTES,
    )


def instruction_sets() -> dict[str, str]:
    """The code that fastreg, NumPy's exp and OpenBLAS have chosen in this process."""
    import fastreg  # Not at the top: a peer's process should not load it.

    exp_loops = opt_func_info("^exp$").get("exp", {})
    kernels = {pool["architecture"] for pool in threadpool_info() if pool.get("architecture")}
    return {
        "fastreg instruction set": fastreg.info()["isa"],
        "NumPy instruction set": exp_loops.get("dd", {}).get("current", "baseline"),
        "BLAS kernel": ", ".join(sorted(kernels)) or "unknown",
    }


def _blas_warning() -> str | None:
    if core_type := os.environ.get("OPENBLAS_CORETYPE"):
        return f"OPENBLAS_CORETYPE={core_type} is set, so BLAS may not run its fastest kernels."
    return None


def describe(packages: Iterable[str] = ()) -> dict[str, str]:
    """The lines of a report's environment table, with the versions of NumPy and `packages`."""
    import fastreg

    info = fastreg.info()
    blas = {
        f"{pool['internal_api']} {pool['version']} on {pool['num_threads']} threads"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    versions = [f"fastreg {info['version']}", f"Python {platform.python_version()}"]
    versions += [f"{package} {version(package)}" for package in sorted({"numpy", *packages})]
    warning = _blas_warning()
    return {
        "CPU": f"{cpu_name()}, {n_cores()} cores, {last_level_cache_bytes() >> 20} MiB cache",
        "System": f"{platform.system()} {platform.machine()}",
        **instruction_sets(),
        "BLAS": ", ".join(sorted(blas)) or "unknown",
        "fastreg threads": str(info["n_threads"]),
        "Compiler": info["compiler"],
        "Versions": ", ".join(versions),
        **({"Warning": warning} if warning else {}),
    }


def describe_run(module: str, argv: list[str], packages: Iterable[str]) -> dict[str, str]:
    """With the command. A long run is about to start, so any warning is printed too."""
    if warning := _blas_warning():
        print(warning, file=sys.stderr)
    return {"Command": f"`{shlex.join(['python', '-m', module, *argv])}`", **describe(packages)}
