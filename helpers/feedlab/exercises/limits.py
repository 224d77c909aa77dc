"""Keep an answer that runs away from taking the kernel with it."""

import ctypes
import io
import sys
import threading
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import TypeVar

import psutil

from feedlab.base.machine import free_memory

# A check needs a second or two. Computing is counted in processor time, which a busy machine
# does not stretch. Waiting has a limit of its own, below the 15 minutes that nbgrader allows.
COMPUTING_SECONDS = 30
WAITING_SECONDS = 600
MOST_GROWTH, LEAST_GROWTH = 2e9, 0.5e9  # bytes; between them, half of the memory that is free
MOST_PRINTED = 5000  # characters: a check calls an answer hundreds of times
LOOK_EVERY, STOP_AGAIN_AFTER = 0.05, 0.5  # seconds

Result = TypeVar("Result")


class Stopped(BaseException):
    """Not an `Exception`, so that it passes the answer's own `except Exception`."""

    reason = ""


def within_limits(work: Callable[[], Result]) -> Result:
    """Call `work` on this thread, and raise `Stopped` inside it once it passes a limit."""
    watchdog = _Watchdog()
    watchdog.start()
    try:
        with redirect_stdout(_Capped()):
            return work()
    except Stopped as stopped:
        stopped.reason = watchdog.reason
        raise
    finally:
        watchdog.finished.set()
        watchdog.join()


class _Watchdog(threading.Thread):
    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.watched, self.process = threading.get_ident(), psutil.Process()
        self.finished, self.reason = threading.Event(), ""
        self.growth = min(MOST_GROWTH, max(LEAST_GROWTH, free_memory() / 2))
        self.at_start = time.process_time(), time.monotonic(), self.process.memory_info().rss

    def run(self) -> None:
        while not self.finished.wait(STOP_AGAIN_AFTER if self.reason else LOOK_EVERY):
            self.reason = self.reason or self._limit_passed()
            if self.reason:  # again and again, since a bare `except` swallows one
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self.watched), ctypes.py_object(Stopped)
                )

    def _limit_passed(self) -> str:
        computed, waited, resident = self.at_start
        if self.process.memory_info().rss - resident > self.growth:
            return (
                f"it had taken over {self.growth / 1e9:.1f} GB of memory, which is the limit. "
                "Does something grow without end?"
            )
        if time.process_time() - computed > COMPUTING_SECONDS:
            return (
                f"it had computed for {COMPUTING_SECONDS:g} s, which is the limit. "
                "Is there a loop that never ends?"
            )
        if time.monotonic() - waited > WAITING_SECONDS:
            return f"it had not returned after {WAITING_SECONDS:g} s, which is the limit."
        return ""


class _Capped(io.TextIOBase):
    """Passes on what an answer prints, until that would swamp the page."""

    def __init__(self) -> None:
        self.stream, self.room = sys.stdout, MOST_PRINTED

    def write(self, text: str) -> int:
        if self.room > 0:
            self.stream.write(text[: self.room])
            self.room -= len(text)
            if self.room <= 0:
                self.stream.write("\n(The rest of what your answer printed is left out.)\n")
        return len(text)
