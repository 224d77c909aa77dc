"""Files of any kind that have the same bytes."""

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, BinaryIO

from .sources import open_source

GLIMPSE = 4096  # bytes: most files of one length differ within them


def identical_groups(files: Any, sides: Sequence[Any] | None = None) -> list[list[int]]:
    """The positions of files with the same bytes. Only files of equal length are read.

    With `sides`, such as each file's split, only groups that lie on several sides are followed.
    """

    def once(measure: Callable[[BinaryIO], Any]) -> Callable[[int], Any]:
        known: dict[str, Any] = {}  # many rows may name one long recording

        def of_position(position: int) -> Any:
            file = files[position]
            path = file["path"] if isinstance(file, Mapping) and not file.get("bytes") else file
            name = str(path) if isinstance(path, str | os.PathLike) else f"row {position}"
            if name not in known:
                with open_source(file) as content:
                    known[name] = measure(content)
            return known[name]

        return of_position

    groups = [list(range(len(files)))]
    for key in map(once, (_length, _middle, _digest)):
        alike = defaultdict(list)
        for number, group in enumerate(groups):
            for position in group:
                alike[number, key(position)].append(position)
        groups = [g for g in alike.values() if len({sides[n] for n in g} if sides else g) > 1]
    return groups


def _length(content: BinaryIO) -> int:
    return content.seek(0, os.SEEK_END)


def _middle(content: BinaryIO) -> int:
    content.seek(_length(content) // 2)  # past any header, and any silence at the start
    return zlib.crc32(content.read(GLIMPSE))


def _digest(content: Any) -> bytes:
    return hashlib.file_digest(content, "sha256").digest()
