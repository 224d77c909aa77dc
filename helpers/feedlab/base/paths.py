"""Where the course's files lie, and where the workbook may write."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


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


def datasets_cache_dir() -> Path:
    return cache_dir() / "datasets"


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A draft that becomes `target` only when it is whole, so that kernels can share the cache."""
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        yield Path(folder, "draft")
        Path(folder, "draft").replace(target)


def digest(*things: object) -> str:
    return hashlib.sha256(ascii(things).encode()).hexdigest()[:24]
