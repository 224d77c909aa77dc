"""Checks for lesson 09."""

import io
import random
import zlib
from collections.abc import Callable, Iterable
from itertools import accumulate, pairwise, product
from typing import Any

from feedlab.exercises.judging import Answer, Wrong, expect, expect_type
from feedlab.tfrecord import framing

MOST_READS = 1000  # many times what the longest file here needs
PEEK = 64  # bytes that may be read for each record: its frame twice over, and a little more


def frame(answer: Answer) -> str:
    rng = random.Random(0)
    payloads = [b"hello", *(rng.randbytes(length) for length in (300, 70_000, 0))]
    checksums: list[Callable[[bytes], int]] = [framing.masked_crc, zlib.crc32]
    for checksum, payload in product(checksums, payloads):
        got = answer(payload, checksum)
        expect_type(got, bytes | bytearray | memoryview, "bytes")
        got, length = bytes(got), len(payload).to_bytes(8, "little")
        expect(
            len(got) == len(payload) + framing.OVERHEAD,
            f"For a payload of {len(payload):,} bytes you return {len(got):,}. "
            "A frame should add 8, 4 and 4 bytes.",
        )
        expect(
            got[:8] == length,
            f"For a payload of {len(payload):,} bytes, your first 8 bytes are {got[:8].hex(' ')}. "
            + (
                "Put the lowest byte first."
                if got[:8] == length[::-1]
                else "That is not the payload's length."
            ),
        )
        expect(got[12:-4] == payload, "The payload does not start after 12 bytes, or has changed.")
        _expect_checksum("first", got[8:12], checksum, length, "the 8 length bytes", got)
        _expect_checksum("last", got[-4:], checksum, payload, "the payload alone", got)
    return "TensorFlow would accept these records."


def _expect_checksum(
    which: str, got: bytes, checksum: Callable[[bytes], int], of: bytes, name: str, record: bytes
) -> None:
    value, wanted = int.from_bytes(got, "little"), checksum(of)
    causes = {
        checksum(record[:8]): "It is the checksum of the length.",
        checksum(record[12:-4]): "It is the checksum of the payload.",
        checksum(record[:-4]): "It is the checksum of all that comes before it.",
        framing.masked_crc(
            of
        ): "It comes from `masked_crc`, but the check passed another `checksum`.",
        int.from_bytes(wanted.to_bytes(4, "big"), "little"): "Put its lowest byte first.",
    }
    found = f"Your {which} checksum reads as {value}, but `checksum` of {name} is {wanted}."
    expect(value == wanted, f"{found} {causes.get(value, '')}".strip())


class _CountingFile(io.BytesIO):
    """Counts the bytes that are read from it, in any of a file's ways."""

    bytes_read = reads = 0
    copied = False

    def _counted(self, method: str, *arguments: Any) -> Any:
        self.reads, before = self.reads + 1, self.tell()
        expect(
            self.reads < MOST_READS,
            f"You have read {MOST_READS:,} times, and are at byte {before:,} of "
            f"{self.getbuffer().nbytes:,}. Move forward each time, and stop at the end.",
        )
        result = getattr(io.BytesIO, method)(self, *arguments)
        self.bytes_read += self.tell() - before
        return result

    def read(self, size: int | None = -1, /) -> bytes:
        return self._counted("read", size)

    def read1(self, size: int | None = -1, /) -> bytes:
        return self._counted("read1", size)

    def readinto(self, buffer: Any, /) -> int:
        return self._counted("readinto", buffer)

    def readline(self, size: int | None = -1, /) -> bytes:
        return self._counted("readline", size)

    def readlines(self, hint: int | None = -1, /) -> list[bytes]:
        return self._counted("readlines", hint)

    def __next__(self) -> bytes:
        return self._counted("__next__")

    def getvalue(self) -> bytes:
        self.copied = True
        return super().getvalue()


def index(answer: Answer) -> str:
    rng = random.Random(0)
    several = [rng.randrange(3000) for _ in range(40)]
    for lengths in ([5000], [300, 0, 70_000, 41], [900, 0], several, []):
        records = [framing.frame(rng.randbytes(length)) for length in lengths]
        file = _CountingFile(b"".join(records))
        got = answer(file)
        expect_type(got, Iterable, "a list of pairs")
        _expect_index(list(got), lengths)
        # `getvalue` is fair as a way to learn the file's size, but not in place of reading.
        took_all = file.bytes_read > PEEK * (len(lengths) + 1) or (file.copied and not file.reads)
        expect(
            not (lengths and took_all),
            "The index is right, but you read the payloads. Seek past them.",
        )
    return "It is the index that DALI's tool would write."


def _expect_index(got: list[Any], lengths: list[int]) -> None:
    for entry in got:
        is_pair = isinstance(entry, Iterable) and len(list(entry)) == 2
        expect(is_pair, f"Your list holds {entry!r:.60}, which is not an (offset, size) pair.")
    pairs = [tuple(pair) for pair in got]
    sizes = [length + framing.OVERHEAD for length in lengths]
    offsets = [0, *accumulate(sizes)][:-1]
    wanted = list(zip(offsets, sizes, strict=True))
    if pairs == wanted:
        return
    cause = ""
    if pairs == list(zip(offsets, lengths, strict=True)):
        cause = " Those are the payloads' sizes. A size includes the frame."
    elif pairs == [(offset + framing.HEADER.size, size) for offset, size in wanted]:
        cause = " Those are the payloads' offsets. An offset is where a record starts."
    elif pairs == [(offset + size, size) for offset, size in wanted]:
        cause = " Those offsets are the records' ends. An offset is where a record starts."
    both = enumerate(zip(pairs, wanted, strict=False))
    first = next((number for number, (yours, right) in both if yours != right), None)
    if first is None:
        raise Wrong(f"For a file of {len(wanted)} record(s) you give {len(pairs)} pair(s).")
    raise Wrong(
        f"For record {first}, with a payload of {lengths[first]:,} bytes, you give "
        f"{pairs[first]} in place of {wanted[first]}.{cause}"
    )


def shard(answer: Answer) -> str:
    telling = [(12, 3), (225, 2), (10, 4), (23, 6), (2, 3), (7, 1), (1_281_167, 64)]
    for count, ranks in [*telling, *product(range(1, 50), range(1, 13))]:
        runs = [answer(count, ranks, rank) for rank in range(ranks)]
        for run in runs:
            expect_type(run, range, "a `range`")
        shown = ", ".join(map(str, runs[:6])) + ", …" * (ranks > 6)
        given = f"For {count:,} records and {ranks} rank(s) you give {shown}."
        filled = [run for run in runs if run]
        unbroken = all(run[-1] - run[0] == len(run) - 1 for run in filled)
        expect(unbroken, f"{given} Each range should be contiguous, with no gaps.")
        for run in filled:
            expect(run[0] >= 0, f"{given} There is no record {run[0]}.")
            expect(run[-1] < count, f"{given} There is no record {run[-1]:,}.")
        ordered = sorted(filled, key=lambda run: run[0])
        for before, after in pairwise([range(-1, 0), *ordered, range(count, count + 1)]):
            expect(after[0] > before[-1], f"{given} Two ranks read record {after[0]:,}.")
            expect(after[0] == before[-1] + 1, f"{given} No rank reads record {before[-1] + 1:,}.")
        expect(filled == ordered, f"{given} Each range should follow that of the rank before.")
        shortest, longest = min(map(len, runs)), max(map(len, runs))
        expect(
            longest - shortest <= 1,
            f"{given} Their lengths, from {shortest:,} to {longest:,}, differ by more than one.",
        )
    return "Every record has one reader. DALI may place the longer ranges differently."


CHECKS = {"09-frame": frame, "09-index": index, "09-shard": shard}
