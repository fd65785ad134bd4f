"""The peak of resident memory during a call. Linux only."""

import ctypes
import re
from pathlib import Path

from bench.timing import Call

PEAK_MEMORY_RESET = Path("/proc/self/clear_refs")


def peak_rise(call: Call) -> int:
    """The bytes by which a call raises resident memory at its peak."""
    # Freed memory that is still resident could be reused unseen.
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
    PEAK_MEMORY_RESET.write_text("5")
    before = _peak_memory()
    call()
    return max(0, _peak_memory() - before)


def _peak_memory() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10
