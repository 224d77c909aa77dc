"""A record's frame: its length, a checksum of that, the payload, and a checksum of that."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from feedlab.recipes.tf_example import masked_crc
from feedlab.tfrecord import compression

HEADER, FOOTER = struct.Struct("<QI"), struct.Struct("<I")
OVERHEAD = HEADER.size + FOOTER.size
LONGEST = 2**31 - 1  # protobuf's own limit on a message
PIECE = 2**24  # the most memory that a false length can reserve
REMEDY = "Copy or write the file again."


class TFRecordError(ValueError):
    """What is wrong with which record. Records are numbered from 0."""

    def __init__(self, path: Path, record: int, cause: str) -> None:
        super().__init__(path, record, cause)
        self.path, self.record, self.cause = path, record, cause

    def __str__(self) -> str:
        return f"{self.path.name}, record {self.record}: {self.cause}"


def frame(payload: bytes) -> bytes:
    length_crc = masked_crc(len(payload).to_bytes(8, "little"))
    return HEADER.pack(len(payload), length_crc) + payload + FOOTER.pack(masked_crc(payload))


def stated_length(header: bytes) -> int | None:
    """The payload's length, if this is a whole header with a right checksum."""
    if len(header) != HEADER.size:
        return None
    length, crc = HEADER.unpack(header)
    return length if crc == masked_crc(header[:8]) else None


def compression_of(path: Path) -> compression.Compression:
    """Told by the content, since TensorFlow gives such files no special name."""
    with path.open("rb") as stream:
        start = stream.read(HEADER.size)
    # A plain record of 35,615 bytes starts with gzip's mark too, and one of 376 with zlib's.
    return compression.marked(start) if stated_length(start) is None else None


def payloads(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each record's number and verified payload."""
    kind = compression_of(path)
    with compression.opened(path, kind) as stream:
        for number in count():
            try:
                payload = next_payload(stream, path, number)
            except compression.ERRORS as error:
                cause = f"the {kind} stream is damaged or truncated ({error}). {REMEDY}"
                raise TFRecordError(path, number, cause) from None
            if payload is None:
                return
            yield number, payload


def next_payload(stream: Any, path: Path, number: int) -> bytes | None:
    """The record at the stream's position, or None at its end."""
    header = stream.read(HEADER.size)
    if not header:
        return None
    length = stated_length(header)
    if len(header) < HEADER.size:
        cause = "the file is truncated in the middle of this record's header."
    elif length is None:
        damage = "is damaged" if number else "is damaged, or this is not a TFRecord file"
        cause = f"the checksum of its length field is wrong, so the field {damage}."
    elif length > LONGEST:
        cause = f"its length field claims {length:,} bytes, which is more than a record can hold."
    else:
        payload = stream.read(length) if length <= PIECE else _read_in_pieces(stream, length)
        footer = stream.read(FOOTER.size)
        if len(footer) < FOOTER.size:
            cause = f"the file is truncated: it ends inside this record of {length:,} bytes."
        elif FOOTER.unpack(footer)[0] != masked_crc(payload):
            cause = "the checksum of its payload is wrong, so the payload is damaged."
        else:
            return payload
    raise TFRecordError(path, number, f"{cause} {REMEDY}")


def _read_in_pieces(stream: Any, length: int) -> bytes:
    """So that a false length reserves no more memory than the file has bytes."""
    pieces = []
    while length and (piece := stream.read(min(length, PIECE))):
        pieces.append(piece)
        length -= len(piece)
    return b"".join(pieces)
