"""Read, write and index TFRecord files of `tf.train.Example`, without TensorFlow."""

import gzip
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from feedlab.base.scratch import whole_or_nothing
from feedlab.recipes.tf_example import Record, decode, encode
from feedlab.tfrecord import framing
from feedlab.tfrecord.framing import TFRecordError

__all__ = ["TFRecordError", "decode", "index", "read", "write"]

AnyPath = str | os.PathLike[str]
GZIP_LEVEL = 6  # zlib's own default. Python's, 9, takes longer for little gain.


def read(
    path: AnyPath, *, index: AnyPath | None = None, shard: int = 0, num_shards: int = 1
) -> Iterator[Record]:
    """Yield each record as a dict of feature name → list of values. Checksums are verified.

    A file may be compressed with gzip or zlib, whatever its name.
    With an `index`, read only part number `shard` of `num_shards`, without passing over the rest.
    """
    if not 0 <= shard < num_shards:
        raise ValueError(f"shard must be from 0 to num_shards - 1, but is {shard} of {num_shards}.")
    if index is None and num_shards > 1:
        raise ValueError("Reading a shard needs an index. Pass index=tfrecord.index(path).")
    file = Path(path)
    records = (
        framing.payloads(file) if index is None else _shard(file, Path(index), shard, num_shards)
    )
    for number, payload in records:
        try:
            yield decode(payload)
        except ValueError as error:
            raise TFRecordError(file, number, str(error)) from None


def write(path: AnyPath, records: Iterable[Mapping[str, Any]]) -> int:
    """Write dicts of bytes, text, integers or floats (or lists of one of them), and count them.

    Text is read back as UTF-8 bytes, and floats keep 32 bits. A name that ends in `.gz` is
    compressed. If anything fails, `path` stays as it was. A write that is killed leaves a hidden
    draft, which the next write to the same path removes.
    """
    if isinstance(records, Mapping):
        raise TypeError("write takes many records. Put a single one in a list: [record].")
    file, count = Path(path), 0
    with whole_or_nothing(file) as raw:
        packed = file.suffix.lower() == ".gz"
        packer = gzip.GzipFile("", "wb", GZIP_LEVEL, raw, mtime=0) if packed else nullcontext(raw)
        with packer as stream:
            for record in records:
                try:
                    stream.write(framing.frame(encode(record)))
                except (TypeError, ValueError) as error:
                    raise TFRecordError(file, count, f"{error} Nothing was written.") from None
                count += 1
    return count


def index(path: AnyPath, index_path: AnyPath | None = None) -> Path:
    """Verify every record, and write its offset and size as DALI expects. Returns the index's path.

    The default is the file's own name with `.idx` added.
    """
    file = Path(path)
    target = Path(f"{file}.idx" if index_path is None else index_path)
    _refuse_compressed(file)
    if target.exists() and target.samefile(file):
        raise ValueError(f"The index would overwrite {file} itself. Give it another name.")
    with whole_or_nothing(target) as lines:
        offset = 0
        for _, payload in framing.payloads(file):
            lines.write(b"%d %d\n" % (offset, len(payload) + framing.OVERHEAD))
            offset += len(payload) + framing.OVERHEAD
    return target


def _shard(file: Path, index: Path, shard: int, num_shards: int) -> Iterator[tuple[int, bytes]]:
    _refuse_compressed(file)
    count = end = 0
    for _, offset, size in _entries(file, index):
        if offset != end:
            raise _outdated(file, index, count, "it leaves a gap or an overlap before this record")
        count, end = count + 1, offset + size
    if end != file.stat().st_size:
        mismatch = f"it covers {end:,} bytes and the file has {file.stat().st_size:,}"
        raise _outdated(file, index, count, mismatch)
    span = count * shard // num_shards, count * (shard + 1) // num_shards
    with file.open("rb") as stream:
        for number, offset, size in islice(_entries(file, index), *span):
            stream.seek(offset)
            if framing.stated_length(stream.read(framing.HEADER.size)) != size - framing.OVERHEAD:
                raise _outdated(file, index, number, f"no record of {size:,} bytes starts there")
            stream.seek(offset)
            yield number, framing.next_payload(stream, file, number) or b""


def _entries(file: Path, index: Path) -> Iterator[tuple[int, int, int]]:
    with index.open("rb") as lines:
        for number, line in enumerate(filter(bytes.strip, lines)):
            words = line.split()
            if len(words) != 2 or not all(word.isdigit() for word in words):
                raise _outdated(file, index, number, "its line is not an offset and a size")
            yield number, int(words[0]), int(words[1])


def _outdated(file: Path, index: Path, number: int, evidence: str) -> TFRecordError:
    cause = f"the index {index.name} is outdated or belongs to another file: {evidence}."
    return TFRecordError(file, number, f"{cause} Build it again with tfrecord.index.")


def _refuse_compressed(file: Path) -> None:
    if kind := framing.compression_of(file):
        cause = f"the file is compressed with {kind}, so its records have no offsets to index."
        raise TFRecordError(file, 0, f"{cause} Decompress it first.")
