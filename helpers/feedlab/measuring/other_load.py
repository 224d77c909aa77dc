"""How much of the cores other programs took while something was timed."""

import os
from contextlib import suppress
from time import monotonic

import psutil

from feedlab.base.machine import GLANCE, usable_cores

SPARE = 0.5  # cores: while this much stood idle, nothing of ours had to wait for one


class OtherLoad:
    """Made at the start of a timing, and asked at its end.

    It sees other programs on Linux only. Other systems do not keep the time of workers that have
    exited, which would then be blamed on others.
    """

    def __init__(self) -> None:
        self._start = _reading()

    def share(self) -> float:
        """The share of the usable cores that others held, or 0 if there were cores to spare."""
        seconds, busy, ours = (
            now - then for now, then in zip(_reading(), self._start, strict=True)
        )
        if seconds < GLANCE or not psutil.LINUX:
            return 0.0
        idle = len(_allowed()) - busy / seconds
        left_to_us = idle + ours / seconds
        return max(0.0, min(1.0, 1 - left_to_us / usable_cores())) if idle < SPARE else 0.0


def _allowed() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()


def _reading() -> tuple[float, float, float]:
    """In seconds: the clock, the work of our cores, and that of this process and its workers."""
    if not psutil.LINUX:
        return monotonic(), 0.0, 0.0
    ours, this, allowed = 0.0, psutil.Process(), _allowed()
    for process in [this, *this.children(recursive=True)]:
        with suppress(psutil.Error):  # it has just exited
            used = process.cpu_times()
            ours += used.user + used.system + used.children_user + used.children_system
    cores = [core for n, core in enumerate(psutil.cpu_times(percpu=True)) if n in allowed]
    busy = sum(c.user + c.nice + c.system + c.irq + c.softirq + c.steal for c in cores)
    return monotonic(), busy, ours
