"""The one decoder for audio: any ordinary recording becomes mono samples, or is refused.

soundfile reads what it is quick and exact at, such as WAV and FLAC. PyAV, which brings its own
FFmpeg, reads the rest. That includes MP3, whose length soundfile may only guess.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import soundfile
import soxr
import torch

from .sources import REPLACE, UnknownFormat, Unreadable, first_bytes, name_of, open_source

MOST_HOURS, MOST_FRAMES = 12, 2**31  # a header that states more is wrong, or would fill the memory
NO_STATED_LENGTH = 2**62  # libsndfile reports the largest 64-bit number for such a file
STREAMED_WAV = 0x7F000000  # bytes: a recorder that does not know the length states about 2 or 4 GB
WAV_SLACK = 8  # bytes: some writers count a chunk's header in its size
CODEC_SLACK = 4096  # samples: a lossy codec pads both ends, and a stated length may count that
BLOCK = 2**24  # values decoded at a time
MPEG_START = re.compile(rb"ID3|\xff[\xe0-\xff]")
CONTAINERS = "mov,matroska,aac,asf,amr,wv,ac3,caf,mp3,ogg,flac,wav"  # no playlists of other files
CUT_SHORT = f"It is cut short. {REPLACE}."


class Recording(NamedTuple):
    """An open recording. `frames` is None unless the header states the length exactly."""

    rate: int
    frames: int | None
    blocks: Iterator[np.ndarray]  # each is (frames, channels)


def read_audio(source: Any, sampling_rate: int = 16000) -> torch.Tensor:
    """Decode any ordinary recording into what a model takes: mono float32 samples `(T,)`.

    `source` is a path, bytes or a row's value. It is resampled to `sampling_rate`.
    """
    if sampling_rate != int(sampling_rate) or sampling_rate < 1:
        raise ValueError(f"sampling_rate must be a whole number of hertz, not {sampling_rate!r}.")
    samples, rate = read_audio_as_stored(source)
    if rate == sampling_rate:
        return samples
    return torch.from_numpy(soxr.resample(samples.numpy(), rate, sampling_rate))


def read_audio_as_stored(source: Any) -> tuple[torch.Tensor, int]:
    """Mono samples at the clip's own rate, and that rate."""
    with opened(source) as recording:
        mono = [_mono(block) for block in recording.blocks]
    return torch.from_numpy(np.concatenate(mono)), recording.rate


def seconds_of(source: Any) -> float:
    """A clip's duration. It is decoded only if its header does not state that exactly."""
    with opened(source) as recording:
        return (recording.frames or sum(map(len, recording.blocks))) / recording.rate


@contextmanager
def opened(source: Any) -> Iterator[Recording]:
    """A recording whose blocks are checked as they are decoded."""
    name = name_of(source)
    if decoded := _already_decoded(source):
        yield decoded._replace(blocks=_checked(decoded, name))
        return
    with open_source(source) as file:
        sound = _exact_soundfile(file, name)
        with _with_soundfile(sound, name) if sound is not None else _with_pyav(file, name) as found:
            yield found._replace(blocks=_checked(found, name))


def _mono(block: np.ndarray) -> np.ndarray:
    """The mean of the channels. NumPy's own mean is slow along so short an axis."""
    return np.add.reduce(np.ascontiguousarray(block.T)) / block.shape[1]


def _checked(recording: Recording, name: str) -> Iterator[np.ndarray]:
    frames = 0
    for block in recording.blocks:
        frames += len(block)
        _check_length(frames, recording.rate, name)
        if not np.isfinite(block).all():
            raise Unreadable(name, f"Some of its samples are not numbers. {REPLACE}.")
        yield block
    if not frames:
        raise Unreadable(name, "It holds no samples. Leave it out.")


def _check_length(frames: float, rate: int, name: str) -> None:
    if frames > min(MOST_FRAMES, MOST_HOURS * 3600 * rate):
        limit = f"the limit of {MOST_HOURS} hours or {MOST_FRAMES:,} samples"
        raise Unreadable(name, f"Its length is past {limit}. Cut it into shorter clips.")


def _already_decoded(source: Any) -> Recording | None:
    """A row that `datasets` decodes itself, or an array with its rate."""
    if hasattr(source, "get_all_samples"):
        decoded = source.get_all_samples()
        return Recording(decoded.sample_rate, None, iter([decoded.data.numpy().T]))
    if not (isinstance(source, Mapping) and "array" in source):
        return None
    values = np.asarray(source["array"])
    if values.dtype in (np.int16, np.int32):
        values = values / -float(np.iinfo(values.dtype).min)
    block = np.atleast_2d(values).astype(np.float32)
    channels_first = values.ndim == 1 or block.shape[0] < block.shape[1]
    return Recording(source["sampling_rate"], None, iter([block.T if channels_first else block]))


def _exact_soundfile(file: BinaryIO, name: str) -> soundfile.SoundFile | None:
    """The file, opened by soundfile, unless that would stop before its end or cannot read it."""
    if name.lower().endswith(".raw"):
        raise UnknownFormat(name, "A raw file does not state its rate. Convert it to WAV.")
    if MPEG_START.match(first_bytes(file)):
        return None
    try:
        sound = soundfile.SoundFile(file)
    except soundfile.LibsndfileError:
        return None
    if sound.subtype.startswith("MPEG") or sound.frames >= NO_STATED_LENGTH:
        sound.close()
        return None
    return sound


@contextmanager
def _with_soundfile(sound: soundfile.SoundFile, name: str) -> Iterator[Recording]:
    def blocks() -> Iterator[np.ndarray]:
        left, most = sound.frames, BLOCK // sound.channels
        while left and len(block := sound.read(min(left, most), "float32", always_2d=True)):
            left -= len(block)
            yield block
        if left and sound.format == "FLAC":
            raise Unreadable(name, CUT_SHORT)

    with sound:
        if _logs_a_cut(sound.extra_info):
            raise Unreadable(name, CUT_SHORT)
        _check_length(sound.frames, sound.samplerate, name)
        try:
            yield Recording(sound.samplerate, sound.frames, blocks())
        except soundfile.LibsndfileError as error:
            cause = f"Decoding it failed ({error.error_string}). {REPLACE}."
            raise Unreadable(name, cause) from error


def _logs_a_cut(log: str) -> bool:
    """libsndfile plays a cut WAV, AIFF or Ogg file without complaint, and only its log tells."""
    if sizes := re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", log, re.M):
        return int(sizes[2]) + WAV_SLACK < int(sizes[1]) < STREAMED_WAV
    return "Junk after" in log and "lacks an end" in log


@contextmanager
def _with_pyav(file: BinaryIO, name: str) -> Iterator[Recording]:
    import av

    def blocks() -> Iterator[np.ndarray]:
        frames, form, to_floats = 0, None, av.AudioResampler()
        for frame in container.decode(stream):
            if form != (form := (frame.format.name, frame.layout.name)):  # a broadcast may change
                to_floats = av.AudioResampler("fltp")
            if frame.sample_rate != rate:
                raise Unreadable(name, "Its sampling rate changes midway. Convert it to WAV.")
            frames += frame.samples
            yield from (part.to_ndarray().T for part in to_floats.resample(frame))
        if frames < stated - CODEC_SLACK:
            raise Unreadable(name, CUT_SHORT)

    # Before version 19, PyAV raises on a title that is not in UTF-8, unless it is told not to.
    lenient: Any = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
    cause = "Its format is unknown" if first_bytes(file) else "It is empty"
    try:
        options = {"format_whitelist": CONTAINERS}
        container: Any = av.open(file, "r", container_options=options, **lenient)
    except (av.FFmpegError, OSError):
        raise UnknownFormat(name, f"{cause}. {REPLACE}, or convert it to WAV.") from None
    with container:
        if not container.streams.audio or not (rate := container.streams.audio[0].sample_rate):
            raise UnknownFormat(name, f"It has no sound track. {REPLACE}.")
        stream = container.streams.audio[0]
        stated = _stated_seconds(container.format.name, stream) * rate
        _check_length(stated, rate, name)
        try:
            yield Recording(rate, None, blocks())
        except av.FFmpegError as error:
            raise Unreadable(name, f"Decoding it failed ({error.strerror}). {REPLACE}.") from error


def _stated_seconds(container: str, stream: Any) -> float:
    """Zero, where FFmpeg's figure is only an estimate from the file's size."""
    # The header that gives an MP3's length also gives the encoder's delay, which is its start.
    is_stated = stream.start_time if container == "mp3" else container.startswith(("mov", "flac"))
    return float(stream.duration * stream.time_base) if is_stated and stream.duration else 0
