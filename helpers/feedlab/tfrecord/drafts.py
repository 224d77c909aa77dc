"""Write a file whole or not at all, and clear away the drafts of writers that were killed."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from feedlab.base.paths import digest

ANY_UUID = "[0-9a-f]" * 32


@contextmanager
def whole_or_nothing(target: Path) -> Iterator[BinaryIO]:
    """A hidden draft beside `target`, which takes its place if the block succeeds."""
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {target.parent} to write in. Make it first.")
    prefix = f".feedlab-{digest(target.name)}-"  # the name itself may leave no room for more
    for earlier in list(target.parent.glob(f"{prefix}{ANY_UUID}.partial")):
        with suppress(OSError), _held(earlier):  # it may have a live writer, or be another user's
            pass
    draft = target.with_name(f"{prefix}{uuid.uuid4().hex}.partial")
    with _held(draft):  # from before it exists, so nobody finds it unheld
        with draft.open("xb") as stream:
            yield stream
        draft.replace(target)


@contextmanager
def _held(draft: Path) -> Iterator[None]:
    """Lock a draft, and remove it afterwards. The system frees the lock of a killed process."""
    lock = FileLock(draft.with_suffix(".lock"))
    lock.acquire(blocking=False)
    try:
        yield
    finally:
        try:
            draft.unlink(missing_ok=True)
        finally:
            lock.release()
            with suppress(OSError):  # some releases of filelock remove it themselves
                Path(lock.lock_file).unlink()
