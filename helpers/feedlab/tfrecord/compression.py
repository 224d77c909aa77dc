"""TensorFlow's two kinds of compression, GZIP and ZLIB. Each wraps the whole file."""

import gzip
import io
import zlib
from pathlib import Path
from typing import Any, Literal

Compression = Literal["gzip", "zlib"] | None

ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
BUFFER = 2**18  # a few photographs for each read from the disk


def marked(start: bytes) -> Compression:
    """The compression whose mark a file's first bytes bear."""
    if start.startswith(b"\x1f\x8b"):
        return "gzip"
    # RFC 1950: the method is deflate, no dictionary is named, and the two bytes divide by 31.
    mark = int.from_bytes(start[:2], "big")
    is_zlib = mark & 0x8F20 == 0x0800 and mark % 31 == 0
    # That mark is so weak that a damaged plain file may bear it. Its length's top half is zeros.
    return "zlib" if is_zlib and any(start[4:8]) else None


def opened(path: Path, compression: Compression) -> io.BufferedIOBase:
    """The file's content, decompressed as it is read."""
    if compression == "gzip":
        return gzip.open(path)
    if compression == "zlib":
        return io.BufferedReader(_ZlibFile(path))
    return io.BufferedReader(io.FileIO(path), BUFFER)


class _ZlibFile(io.RawIOBase):
    """What `gzip.open` does for gzip, which the standard library lacks for zlib."""

    def __init__(self, path: Path) -> None:
        self.file, self.inflater = path.open("rb"), zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while not content:
            ended = self.inflater.eof
            left = self.inflater.unused_data if ended else self.inflater.unconsumed_tail
            packed = left or self.file.read(io.DEFAULT_BUFFER_SIZE)
            if ended and not packed:
                return 0
            if ended:  # files were joined
                self.inflater = zlib.decompressobj()
            content = self.inflater.decompress(packed, len(buffer))
            if not (content or packed or self.inflater.eof):
                raise EOFError("the file ends before the stream does")
        buffer[: len(content)] = content
        return len(content)

    def close(self) -> None:
        self.file.close()
        super().close()
