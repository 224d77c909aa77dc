"""Decode a recording from any sample on, with the library that is right for its format.

soundfile reads what it is quick and exact at, such as WAV and FLAC. PyAV, which brings its own
FFmpeg, reads the rest. That includes MP3, whose length soundfile may only guess.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, islice
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile

from .sources import REPLACE, UnknownFormat, Unreadable, first_bytes

NO_STATED_LENGTH = 2**62  # libsndfile reports the largest 64-bit number for such a file
STREAMED = range(0x7F000000, 2**32)  # a recorder that does not know the size states 2 or 4 GB
HEADER_SLACK = 8  # bytes: some writers count a chunk's header in its size
CODEC_SLACK = 4096  # samples: a lossy codec pads both ends, and a stated length may count that
BLOCK = 2**24  # values decoded at a time
RUN_UP = 1.0  # seconds: a lossy decoder needs some of what came before
MARK_EVERY = 32  # of an MP3's packets, which is about a second
MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
OGG_START = b"OggS\0\2"  # the first page of a recording
SIZES = r"^ *(?:data|SSND|riff|Data Size|Riff size) +: (\d+) \(should be (\d+)\)"
CONTAINERS = "mov,matroska,aac,asf,amr,wv,ac3,caf,mp3,ogg,flac,wav"  # no playlists of other files
CUT_SHORT = f"It is cut short. {REPLACE}."

Blocks = Iterator[np.ndarray]  # each is (frames, channels)


class Stream(NamedTuple):
    """`read(start, stop)` begins at that frame, and may go past `stop`.

    `frames` is what the header states, or zero. A lossy format's figure may not be exact.
    """

    rate: int
    frames: int
    is_exact: bool
    read: Callable[[int, int | None], Blocks]


@contextmanager
def stream_of(file: BinaryIO, name: str, until: float | None) -> Iterator[Stream]:
    """`until` is the last second that will be read, if that is known."""
    if name.lower().endswith(".raw"):
        raise UnknownFormat(name, "A raw file does not state its rate. Convert it to WAV.")
    sound = _exact_soundfile(file, until)
    with _with_pyav(file, name) if sound is None else _with_soundfile(sound, file, name) as stream:
        yield stream


def _exact_soundfile(file: BinaryIO, until: float | None) -> soundfile.SoundFile | None:
    """The file, opened by soundfile, unless that would stop too soon or cannot read it."""
    if MPEG_START.match(first_bytes(file)):
        return None
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError:
        return None
    needs_its_end = until is None or until * sound.samplerate > sound.frames
    is_joined = sound.format == "OGG" and needs_its_end and _has_a_second_start(file)
    if is_joined or sound.subtype.startswith("MPEG") or sound.frames >= NO_STATED_LENGTH:
        sound.close()
        return None
    return sound


def _has_a_second_start(ogg: BinaryIO) -> bool:
    """Ogg recordings can be joined end to end, and soundfile then reads only the first."""
    place, window = ogg.tell(), b""
    ogg.seek(1)
    while OGG_START not in window and (more := ogg.read(2**20)):
        window = window[-len(OGG_START) :] + more
    ogg.seek(place)
    return OGG_START in window


@contextmanager
def _with_soundfile(sound: soundfile.SoundFile, file: BinaryIO, name: str) -> Iterator[Stream]:
    def read(start: int, stop: int | None) -> Blocks:
        if start and sound.seekable():
            sound.seek(start)
        elif start:  # a few telephone codecs cannot seek
            for skipped in range(0, start, BLOCK):
                sound.read(min(BLOCK, start - skipped), "int16")
        left, most = min(stop or sound.frames, sound.frames) - start, BLOCK // sound.channels
        while left and len(block := sound.read(min(left, most), "float32", always_2d=True)):
            left -= len(block)
            yield block
        if left and sound.format == "FLAC":
            raise Unreadable(name, CUT_SHORT)

    with sound:
        if _is_cut(sound, file):
            raise Unreadable(name, CUT_SHORT)
        try:
            yield Stream(sound.samplerate, sound.frames, True, read)
        except soundfile.LibsndfileError as error:
            cause = f"Decoding it failed ({error.error_string}). {REPLACE}."
            raise Unreadable(name, cause) from error


def _is_cut(sound: soundfile.SoundFile, file: BinaryIO) -> bool:
    """libsndfile plays a cut file without complaint. Only its log or the header tells."""
    if sound.format == "NIST":
        place = file.tell()
        file.seek(0)
        stated = re.search(rb"sample_count -i (\d+)", file.read(1024))
        file.seek(place)
        return stated is not None and int(stated[1]) > sound.frames * sound.channels
    if sizes := re.search(SIZES, log := sound.extra_info, re.M):
        return int(sizes[2]) + HEADER_SLACK < int(sizes[1]) and int(sizes[1]) not in STREAMED
    return "Junk after" in log and "lacks an end" in log


@contextmanager
def _with_pyav(file: BinaryIO, name: str) -> Iterator[Stream]:
    import av

    if not first_bytes(file):  # PyAV would print an error of its own
        raise UnknownFormat(name, f"It is empty. {REPLACE}.")
    try:
        container = _container(file)
    except (av.FFmpegError, OSError):
        cause = f"Its format is unknown. {REPLACE}, or convert it to WAV."
        raise UnknownFormat(name, cause) from None
    with container:
        if not container.streams.audio or not (rate := container.streams.audio[0].sample_rate):
            raise UnknownFormat(name, f"It has no sound track. {REPLACE}.")
        stated = round(_stated_seconds(container) * rate)
        try:
            yield Stream(rate, stated, False, partial(_read_pyav, container, file, name, stated))
        except av.FFmpegError as error:
            raise Unreadable(name, f"Decoding it failed ({error.strerror}). {REPLACE}.") from error


def _container(file: Any) -> Any:
    import av

    # Before version 19, PyAV raises on a title that is not in UTF-8, unless it is told not to.
    lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    return av.open(file, "r", container_options={"format_whitelist": CONTAINERS}, **lenient)


def _stated_seconds(container: Any) -> float:
    """Zero, where FFmpeg's figure is only an estimate from the file's size."""
    kind, stream = container.format.name, container.streams.audio[0]
    if kind.startswith("matroska") and len(container.streams) == 1:
        return (container.duration or 0) / 1e6
    # The header that gives an MP3's length also gives the encoder's delay, which is its start.
    is_stated = stream.start_time if kind == "mp3" else kind.startswith(("mov", "flac"))
    return float(stream.duration * stream.time_base) if is_stated and stream.duration else 0


def _read_pyav(
    container: Any, file: BinaryIO, name: str, stated: int, start: int, _: int | None
) -> Blocks:
    import av

    rate, form, to_floats = container.streams.audio[0].sample_rate, None, av.AudioResampler()
    (position, frames), clock = _frames_near(container, file, start), 0.0
    for frame in frames:
        if form != (form := (frame.format.name, frame.layout.name)):  # a broadcast may change
            to_floats = av.AudioResampler("fltp")
        if frame.sample_rate != rate:
            raise Unreadable(name, "Its sampling rate changes midway. Convert it to WAV.")
        clock = (frame.time or 0) * rate + frame.samples  # a browser's recording may have gaps
        for part in to_floats.resample(frame):
            if position + part.samples > start:
                yield part.to_ndarray().T[max(start - position, 0) :]
            position += part.samples
    if max(position, clock) < stated - CODEC_SLACK:
        raise Unreadable(name, CUT_SHORT)


def _frames_near(container: Any, file: BinaryIO, start: int) -> tuple[int, Iterator[Any]]:
    """Decoded frames from a little before the sample `start`, and the first one's position."""
    import av

    stream, kind = container.streams.audio[0], container.format.name
    frames, seconds = container.decode(stream), start / stream.sample_rate - RUN_UP
    # The clock of a joined Ogg file starts again for each recording, so it is read in order.
    if seconds <= RUN_UP or kind == "ogg" or (first := next(frames, None)) is None:
        return 0, frames
    goal = first.pts + round(seconds / stream.time_base)
    if kind == "mp3" and hasattr(file, "name"):
        marks = _marks_in_mp3(file.name, os.fstat(file.fileno()).st_mtime_ns)
        time, place = marks[marks[:, 0].searchsorted(goal, "right") - 1].tolist()
        container.seek(place, unsupported_byte_offset=True)
        # The container takes this for the file's start, and would have the encoder's delay cut off.
        bare = (av.Packet(bytes(packet)) for packet in container.demux(stream) if packet.size)
        frames = chain.from_iterable(map(stream.codec_context.decode, bare))
    else:
        container.seek(goal, stream=stream)
        frames = islice(container.decode(stream), 1, None)  # a first frame may be mistimed
        found = list(islice(frames, 1))
        time, frames = found[0].pts if found else goal, chain(found, frames)
    return round((time - first.pts) * stream.time_base * stream.sample_rate), frames


@lru_cache(maxsize=4096)
def _marks_in_mp3(path: str, _changed: int) -> np.ndarray:
    """Times, with their places in the file. An MP3 has no exact index, so each is scanned once."""
    with open(path, "rb") as file, _container(file) as container:  # noqa: PTH123
        packets = islice(container.demux(audio=0), 0, None, MARK_EVERY)
        return np.array([(packet.pts, packet.pos) for packet in packets if packet.size])
