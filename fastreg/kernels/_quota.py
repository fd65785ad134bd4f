"""The CPU quota of the container that this process runs in."""

import math
from contextlib import suppress

# Where a container sees its quota and the period that it is for, under cgroup v2 and v1.
QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def cpu_quota(cgroup: str = "/sys/fs/cgroup") -> int:
    """In CPUs, rounded up; 0 if there is none. More threads than that would be paused in turn."""
    for names in QUOTA_FILES:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = (int(word) for name in names for word in _words(f"{cgroup}/{name}"))
            return max(math.ceil(quota / period), 0)
    return 0


def _words(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().split()
