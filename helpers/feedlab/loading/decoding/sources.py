"""What the image and audio readers share: opening a source, and saying why it is unreadable."""

import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

REPLACE = "Replace the file if it is damaged"


class Unreadable(ValueError):
    """`cause` is a sentence or two that end in the remedy."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name, self.cause = name, cause

    def __str__(self) -> str:
        return f"Cannot read {self.name}. {self.cause}"


class UnknownFormat(Unreadable):
    """The content is not of this kind at all, as opposed to damaged or too large."""


def open_source(source: Any) -> tuple[BinaryIO, str]:
    """The encoded bytes as an open file, and what to call them in an error."""
    if isinstance(source, Mapping) and source.get("bytes") is not None:
        return io.BytesIO(source["bytes"]), source.get("path") or "this row"
    if isinstance(source, Mapping) and source.get("path"):
        source = source["path"]
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source), "these bytes"
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().open("rb"), str(source)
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
