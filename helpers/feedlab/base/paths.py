"""Where the course's files lie, and where the workbook may write."""

import errno
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


def course_dir() -> Path:
    """The folder that holds `notebooks` and `data`: inside the wheel, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "course", package.parents[1]):
        if (folder / "notebooks").is_dir() and (folder / "data").is_dir():
            return folder
    raise FileNotFoundError(
        f"The lessons and sample data are missing from {package}. "
        "Install feedlab again from a complete clone."
    )


def cache_dir() -> Path:
    """The workbook's own cache folder, made if need be. FEEDLAB_CACHE moves it."""
    chosen = os.environ.get("FEEDLAB_CACHE") or platformdirs.user_cache_dir("feedlab", False)
    folder = Path(chosen).expanduser().resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise OSError(
            f"Cannot make the cache folder {folder}: {error.strerror}. "
            "Set FEEDLAB_CACHE to a folder that you can write to."
        ) from error
    return folder


@contextmanager
def explaining_cache_errors() -> Iterator[None]:
    """Around code that writes to the cache: say what to do when it is full or read-only."""
    try:
        yield
    except Exception as error:
        if explained := explain_cache_error(error):
            raise explained from error
        raise


def explain_cache_error(error: BaseException | None) -> OSError | None:
    """A clearer error, if this one or its cause comes from a full or read-only cache."""
    if error is None or "FEEDLAB_CACHE" in str(error):
        return None
    if not isinstance(error, OSError):
        return explain_cache_error(error.__cause__)  # `datasets` wraps what its writer raises
    folder = cache_dir()
    is_ours = Path(str(error.filename or folder)).is_relative_to(folder)
    # `datasets` tests for room before it writes, and its refusal has no number.
    if is_ours and (error.errno in NO_ROOM or "Not enough disk space" in str(error)):
        cause = "is on a disk that is full. Free some space (the cache can be deleted), or set"
    elif is_ours and error.filename and error.errno in NOT_WRITABLE:
        cause = "cannot be written to. Set"
    else:
        return None
    advice = f"The cache folder {folder} {cause} FEEDLAB_CACHE to another folder and restart."
    return OSError(error.errno or errno.ENOSPC, advice)


def datasets_cache_dir() -> Path:
    return cache_dir() / "datasets"


def digest(*things: object) -> str:
    return hashlib.sha256(ascii(things).encode()).hexdigest()[:24]
