"""Scratch folders and drafts. Each holds a lock, so that one left by a kill can be swept."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from feedlab.base.paths import cache_dir, digest, explaining_cache_errors

# The user's own files may lie beside ours. Only a lock with this mark makes a path ours.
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
    """For the cache, which kernels share: a draft that becomes `target` only when it is whole."""
    with scratch_folder("draft") as folder:
        yield folder / "draft"
        (folder / "draft").replace(target)


@contextmanager
def whole_or_nothing(target: Path) -> Iterator[BinaryIO]:
    """For any other place: the draft is hidden beside `target`, as a rename stays on one disk."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write in. Make it first.")
    prefix = f".feedlab-{digest(target.name)}-"  # the name itself may leave no room for more
    sweep(target.parent, prefix)
    draft = target.with_name(f"{prefix}{secrets.token_hex(6)}.partial")
    with _held_then_removed(draft):
        with draft.open("xb") as stream:
            yield stream
        draft.replace(target)


def sweep(folder: Path, prefix: str = "") -> None:
    """Remove the scratch folders and drafts that no process holds."""
    for lock in folder.glob(f"{prefix}*{MARK}"):
        if (left := lock.with_suffix("")).exists():
            with suppress(OSError), _held_then_removed(left):  # a held lock raises a timeout
                pass


_sweep_once = cache(sweep)


@contextmanager
def _held_then_removed(path: Path) -> Iterator[None]:
    file = path.with_name(path.name + MARK)
    lock = FileLock(file, timeout=0, thread_local=False)
    lock.acquire()
    owner = os.getpid()
    try:
        yield
    finally:
        # A forked worker gets here too, when Python 3.13 clears its inherited exit handlers.
        if os.getpid() == owner:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                with suppress(OSError):
                    path.unlink()
            lock.release()
            if not path.exists():  # Windows keeps a mapped file, which a later sweep will get
                with suppress(OSError):
                    file.unlink()
