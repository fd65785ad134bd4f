"""Finds PyTorch's OpenMP threads, for the kernel to run on.

After each operation they spin for milliseconds, on the very cores that fastreg's pool would use.
"""

import contextlib
import ctypes
from pathlib import Path

import torch

from ..inputs.forks import register_at_fork

_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC, among the flags in proc_pid_stat(5)


def _find_openmp() -> int:
    """The address of GOMP_parallel; 0 where there is none, or GNU's would hang after a fork."""
    with contextlib.suppress(OSError, AttributeError):
        flags = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6])
        if torch.backends.openmp.is_available() and not flags & _FORKED_WITHOUT_EXEC:
            return ctypes.cast(ctypes.CDLL(None).GOMP_parallel, ctypes.c_void_p).value or 0
    return 0


def _leave_openmp() -> None:
    global parallel
    parallel = 0


parallel = _find_openmp()
register_at_fork(after_in_child=_leave_openmp)
