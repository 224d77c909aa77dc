"""Checks for lesson 09."""

import io
import random
from itertools import accumulate

from feedlab.exercises.judging import Answer, expect, expect_type
from feedlab.tfrecord import framing


def frame(answer: Answer) -> str:
    for payload in (b"hello", random.Random(0).randbytes(70_000), b""):
        got, wanted = answer(payload, framing.masked_crc), framing.frame(payload)
        expect_type(got, bytes | bytearray, "bytes")
        expect(
            len(got) == len(wanted),
            f"Your frame adds {len(got) - len(payload)} bytes. It should add 8, 4 and 4.",
        )
        expect(
            got[:8] == wanted[:8], "The first 8 bytes should be the payload's length, lowest first."
        )
        expect(
            got[8:12] == wanted[8:12], "The first checksum should be that of the 8 length bytes."
        )
        expect(got[12:-4] == payload, "The payload should follow the first checksum, unchanged.")
        expect(got[-4:] == wanted[-4:], "The last checksum should be that of the payload alone.")
    return "TensorFlow would accept these records."


class _CountingFile(io.BytesIO):
    bytes_read = reads = 0

    def read(self, size: int | None = -1, /) -> bytes:
        content = super().read(size)
        self.bytes_read, self.reads = self.bytes_read + len(content), self.reads + 1
        expect(self.reads < 1000, "You keep on reading. Move on each time, and stop at the end.")
        return content


def index(answer: Answer) -> str:
    for lengths in ([5000], [300, 0, 7000, 41], []):
        records = [framing.frame(bytes(length)) for length in lengths]
        sizes = [len(record) for record in records]
        file = _CountingFile(b"".join(records))
        got = answer(file)
        expect_type(got, list, "a list of pairs")
        pairs, wanted = (
            [tuple(pair) for pair in got],
            list(zip(accumulate([0, *sizes]), sizes, strict=False)),
        )
        given = f"For payloads of {lengths} bytes you give {pairs[:5]}."
        expect(not lengths or pairs[:1] != [(0, lengths[0])], f"{given} A size includes the frame.")
        expect(not pairs or pairs[0][0] == 0, f"{given} An offset is where a record starts.")
        expect(pairs == wanted, f"{given} The index is {wanted}.")
        expect(
            file.bytes_read <= 16 * len(lengths),
            "Right, but you read the payloads. Seek past them.",
        )
    return "It is the index that DALI's tool would write."


def shard(answer: Answer) -> str:
    for count, ranks in [(12, 3), (225, 2), (10, 4), (23, 6), (2, 3), (7, 1)]:
        runs = [answer(count, ranks, rank) for rank in range(ranks)]
        expect_type(runs[0], range, "a range")
        given = f"For {count} records and {ranks} ranks you give {runs}."
        expect(all(run.step == 1 for run in runs), f"{given} Each should be an unbroken run.")
        covered = [number for run in runs for number in run]
        missed = sorted(set(range(count)) - set(covered))
        expect(not missed, f"{given} Nobody reads the records {missed}.")
        expect(
            covered == list(range(count)), f"{given} They should cover each record once, in order."
        )
        lengths = [len(run) for run in runs]
        expect(
            max(lengths) - min(lengths) <= 1, f"{given} Their lengths, {lengths}, are too uneven."
        )
    return "Every record has one reader. DALI may place the longer runs differently."


CHECKS = {"09-frame": frame, "09-index": index, "09-shard": shard}
