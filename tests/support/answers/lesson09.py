import io
import math
import struct

import numpy as np

from feedlab.tfrecord.framing import masked_crc


def frame_from_integers(payload, checksum):
    record = bytearray(len(payload).to_bytes(8, "little"))
    record += checksum(bytes(record)).to_bytes(4, "little")
    return record + payload + checksum(payload).to_bytes(4, "little")


def frame_in_one_call(payload, checksum):
    size = len(payload)
    first = checksum(np.uint64(size).tobytes())
    return struct.pack(f"<QI{size}sI", size, first, payload, checksum(payload))


def frame_ignoring_its_argument(payload, checksum):
    return frame_in_one_call(payload, masked_crc)


def index_yielded(file):
    while header := file.read(12):
        start = file.tell() - 12
        file.seek(struct.unpack("<QI", header)[0], io.SEEK_CUR)
        file.read(4)
        yield [start, file.tell() - start]


def index_up_to_the_size(file):
    entries, header = [], bytearray(8)
    while (offset := file.tell()) < len(file.getvalue()):
        file.readinto(header)
        entries.append((offset, np.frombuffer(header, "<i8")[0] + 16))
        file.seek(sum(entries[-1]))
    return tuple(entries)


def index_from(content_of):
    def build_index(file):
        content, entries, offset = content_of(file), [], 0
        while offset < len(content):
            entries.append((offset, struct.unpack_from("<Q", content, offset)[0] + 16))
            offset += entries[-1][1]
        return entries

    return build_index


def longer_runs_first(count, ranks, rank):
    size, spare = divmod(count, ranks)
    start = rank * size + min(rank, spare)
    return range(start, start + size + (rank < spare))


def runs_from_numpy(count, ranks, rank):
    ends = np.linspace(0, count, ranks + 1).round().astype(int)
    return range(ends[rank], ends[rank + 1])


def runs_rounded_up(count, ranks, rank):
    size = math.ceil(count / ranks)
    return range(rank * size, min(count, (rank + 1) * size))


RUN = "count * rank // ranks, count * (rank + 1) // ranks"

WRONG = {
    "09-frame": [
        ('"<Q"', '">Q"', "Put the lowest byte first"),
        ("len(payload))", "len(payload) + 16)", "That is not the payload's length"),
        ("len(payload))", "5)", "For a payload of 300 bytes"),
        ("checksum(length)", "checksum(payload)", "It is the checksum of the payload"),
        ("checksum(payload)", "checksum(length)", "It is the checksum of the length"),
        ("checksum(payload)", "checksum(header + payload)", "all that comes before it"),
        ('"<I", checksum(payload)', '">I", checksum(payload)', "Put its lowest byte first"),
        ("checksum(length)", "0", "Your first checksum reads as 0"),
        ('"<Q"', '"<I"', "of 5 bytes you return 17"),
        ("header + payload", "header + payload[::-1]", "or has changed"),
        (frame_ignoring_its_argument, "the check passed another `checksum`"),
    ],
    "09-index": [
        ("(offset, size))", "(offset, size - 16))", "includes the frame"),
        ("(offset, size))", "(offset + 12, size))", "the payloads' offsets"),
        ("(offset, size))", "(offset + size, size))", "the records' ends"),
        ("(offset, size))", "(size, offset))", "(5016, 0) in place of (0, 5016)."),
        ("(offset, size))", "offset)", "not an (offset, size) pair"),
        ("return entries", "return entries[:1]", "4 record(s) you give 1 pair(s)"),
        ('"<Q", header', '"<H", header[:2]', "with a payload of 70,000 bytes"),
        ("file.seek(offset)", "file.seek(0)", "Move forward each time"),
        ("file.seek(offset)", "file.read(size - 8)", "you read the payloads"),
        ("file.seek(offset)", "file.readinto(bytearray(size - 8))", "you read the payloads"),
        (index_from(lambda file: file.getvalue()), "you read the payloads"),
        (index_from(b"".join), "you read the payloads"),
        (lambda file: [(0, 5016)], "For record 0, with a payload of 300 bytes"),
    ],
    "09-shard": [
        (RUN, "count // ranks * rank, count // ranks * (rank + 1)", "No rank reads record 224"),
        (RUN, "rank, count, ranks", "should be contiguous"),
        (RUN, "count", "Two ranks read record 0"),
        (RUN, "count if rank == 0 else 0", "differ by more than one"),
        (RUN, f"{RUN} + 1", "There is no record 12"),
        (RUN, "count * (ranks - rank - 1) // ranks, count * (ranks - rank) // ranks", "the rank before"),
        (runs_rounded_up, "from 1 to 3, differ by more than one"),
        (lambda count, ranks, rank: (0, count), "should be a `range`"),
    ],
}  # fmt: skip

RIGHT = {
    "09-frame": [frame_from_integers, frame_in_one_call],
    "09-index": [index_yielded, index_up_to_the_size, index_from(lambda file: file.getbuffer())],
    "09-shard": [longer_runs_first, runs_from_numpy],
}
