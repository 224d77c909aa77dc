"""What this process may use of the machine."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")


def usable_cores() -> int:
    """The cores that this process may use, which on a shared server is fewer than it has."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    cores = len(allowed) or os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or no limit on it
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def usable_memory() -> int:
    """In bytes: the machine's, or a container's limit if that is lower."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(total, int(MEMORY_LIMIT.read_text()))
    return total
