"""What the image and audio decoders share: opening a source, and saying why it is unreadable."""

import io
import os
from collections.abc import Mapping
from typing import Any, BinaryIO, NamedTuple

REPLACE = "Replace the file if it is damaged"
RAW_SUFFIXES = (".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2")
# By these a folder's samples are told from its other files. A decoder goes by the content.
IMAGE_SUFFIXES = (
    ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpeg", ".jpg", ".jxl", ".pgm",
    ".png", ".ppm", ".tif", ".tiff", ".webp", *RAW_SUFFIXES,
)  # fmt: skip
AUDIO_SUFFIXES = (
    ".3gp", ".aac", ".aif", ".aiff", ".amr", ".au", ".caf", ".flac", ".m4a", ".mp3", ".mp4", ".oga",
    ".ogg", ".opus", ".sph", ".wav", ".webm", ".wma",
)  # fmt: skip


class Unreadable(ValueError):
    """`cause` is a sentence or two that end in the remedy."""

    def __init__(self, name: str, cause: str = "") -> None:
        # A DataLoader rebuilds a worker's error from the whole message alone.
        super().__init__(f"Cannot read {name}. {cause}" if cause else name)
        self.cause = cause


class UnknownFormat(Unreadable):
    """The content is not of this kind at all, as opposed to damaged or too large."""


class Part(NamedTuple):
    """A recording from `start` to `end`, in seconds. With no `end`, it is the rest of it."""

    source: Any
    start: float
    end: float | None


def name_of(source: Any) -> str:
    """What to call a path, bytes, a row's value or a part in an error."""
    if isinstance(source, Part):
        end = "its end" if source.end is None else f"{source.end:g} s"
        return f"{name_of(source.source)} from {source.start:g} s to {end}"
    if isinstance(source, Mapping):
        return str(source.get("path") or "this row")
    if isinstance(source, str | os.PathLike):
        return str(source)
    return getattr(source, "filename", "") or "this sample"


def open_source(source: Any) -> BinaryIO:
    """The encoded bytes as an open file."""
    if isinstance(source, Mapping) and source.get("bytes") is not None:
        return io.BytesIO(source["bytes"])
    if isinstance(source, Mapping) and source.get("path"):
        source = source["path"]
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    if isinstance(source, str | os.PathLike):
        return open(os.path.expanduser(source), "rb")  # noqa: PTH111, PTH123 (a Path is slow to make)
    raise TypeError(
        f"Expected a path, bytes or one value of a row, but got {type(source).__name__}. "
        'For a row, pass row["image"] or row["audio"].'
    )


def first_bytes(file: BinaryIO) -> bytes:
    """Enough of a file's start to tell its format by. The file is left rewound."""
    file.seek(0)
    start = file.read(16)
    file.seek(0)
    return start
