"""Temporary folders in the cache. Each holds a lock, so that one left by a kill can be swept."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from feedlab.base.paths import cache_dir, explaining_cache_errors

# FEEDLAB_CACHE may name a folder that holds other things. Only this mark makes a folder ours.
MARK = ".feedlab-lock"


@contextmanager
def scratch_folder(prefix: str) -> Iterator[Path]:
    """A new folder that is removed afterwards, or by a later process if this one is killed."""
    _sweep_once(cache_dir())
    folder = cache_dir() / f"{prefix.rstrip('-')}-{secrets.token_hex(6)}"
    with ExitStack() as stack:
        with explaining_cache_errors():
            stack.enter_context(_held_then_removed(folder))
            folder.mkdir()  # after the lock, so that a sweep never finds it unheld
        yield folder


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft that becomes `target` only when it is whole, so that kernels can share the cache."""
    with scratch_folder("draft") as folder:
        yield folder / "draft"
        (folder / "draft").replace(target)


def sweep(cache_folder: Path) -> None:
    """Remove the scratch folders that no process holds."""
    for lock in cache_folder.glob(f"*{MARK}"):
        if (folder := lock.with_suffix("")).is_dir():
            with suppress(OSError), _held_then_removed(folder):  # a held lock raises a timeout
                pass


_sweep_once = cache(sweep)


@contextmanager
def _held_then_removed(folder: Path) -> Iterator[None]:
    file = folder.with_name(folder.name + MARK)
    lock = FileLock(file, timeout=0, thread_local=False)
    lock.acquire()
    owner = os.getpid()
    try:
        yield
    finally:
        # A forked worker gets here too, when Python 3.13 clears its inherited exit handlers.
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)
            lock.release()
            if not folder.exists():  # Windows keeps a mapped file, which a later sweep will get
                with suppress(OSError):
                    file.unlink()
