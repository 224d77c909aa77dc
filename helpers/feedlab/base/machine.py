"""What this process may use of the machine."""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
MEMORY_USE = Path("/sys/fs/cgroup/memory.stat")
GLANCE = 0.25  # seconds: some systems count a core's time in steps of 10 ms


def usable_cores() -> int:
    """The cores that this process may use, which on a shared server is fewer than it has."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    cores = len(allowed) or os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or no limit on it
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def free_cores() -> int:
    """How many of the usable cores other programs leave idle just now, and at least one."""
    started = time.process_time()
    loads = psutil.cpu_percent(GLANCE, percpu=True)
    ours = (time.process_time() - started) / GLANCE
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(loads))
    idle = len(allowed) - sum(load for core, load in enumerate(loads) if core in allowed) / 100
    return max(1, min(usable_cores(), round(idle + ours)))


def usable_memory() -> int:
    """In bytes: the machine's, or a container's limit if that is lower."""
    total = psutil.virtual_memory().total
    with suppress(OSError, ValueError):
        return min(total, int(MEMORY_LIMIT.read_text()))
    return total


def free_memory() -> int:
    """In bytes: what could still be allocated, within a container's limit if there is one."""
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError, KeyError):
        use = dict(line.split() for line in MEMORY_USE.read_text().splitlines())
        held = int(use["anon"]) + int(use["shmem"])  # cached files give way, so they do not count
        return max(0, min(available, int(MEMORY_LIMIT.read_text()) - held))
    return available
