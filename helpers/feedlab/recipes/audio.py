"""The one decoder for audio: a recording or a part of it becomes mono samples, or is refused."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import numpy as np
import soxr
import torch

from .audio_formats import Blocks, Stream, stream_of
from .sources import REPLACE, Part, Unreadable, name_of, open_source
from .times import part_of

MOST_HOURS, MOST_FRAMES = 12, 2**31  # a header that states more is wrong, or would fill the memory
OVERSHOOT = 0.25  # seconds: a recording's last part is often marked a little past its end


class Recording(NamedTuple):
    """An open recording. `frames` is None unless the header states the length exactly."""

    rate: int
    frames: int | None
    blocks: Blocks


def read_audio(
    source: Any, sampling_rate: int = 16000, *, start: float | None = None, end: float | None = None
) -> torch.Tensor:
    """Decode any ordinary recording into what a model takes: mono float32 samples `(T,)`.

    `source` is a path, bytes or a row's value. It is resampled to `sampling_rate`. With `start` or
    `end`, in seconds, only that part is read.

    The channels are averaged. A part is found by seeking, and is exact to the sample, or in WebM to
    a millisecond. It may end up to 0.25 s past its recording. Each process scans an MP3 once. Raw
    AAC, GSM and joined Ogg files are gone through up to the part each time: convert long ones to
    FLAC.
    """
    if sampling_rate != int(sampling_rate) or sampling_rate < 1:
        raise ValueError(f"sampling_rate must be a whole number of hertz, not {sampling_rate!r}.")
    samples, rate = read_audio_as_stored(part_of(source, start, end))
    if rate == sampling_rate:
        return samples
    return torch.from_numpy(soxr.resample(samples.numpy(), rate, sampling_rate))


def read_audio_as_stored(source: Any) -> tuple[torch.Tensor, int]:
    """Mono samples at the clip's own rate, and that rate."""
    with opened(source) as recording:
        mono = [_mono(block) for block in recording.blocks]
    return torch.from_numpy(np.concatenate(mono)), recording.rate


def seconds_of(source: Any, *, start: float | None = None, end: float | None = None) -> float:
    """A clip's duration. It is decoded only if its header does not state that exactly."""
    with opened(part_of(source, start, end)) as recording:
        return (recording.frames or sum(map(len, recording.blocks))) / recording.rate


@contextmanager
def opened(source: Any) -> Iterator[Recording]:
    """A recording, or a `Part` of one, whose blocks are checked as they are decoded."""
    name, part = name_of(source), source if isinstance(source, Part) else Part(source, 0, None)
    with ExitStack() as stack:
        if not (stream := _already_decoded(part.source)):
            file = stack.enter_context(open_source(part.source))
            stream = stack.enter_context(stream_of(file, name, part.end))
        start, stop = _frames_of(part, stream.rate, name)
        stated = max(min(stop or stream.frames, stream.frames) - start, 0)
        _check_limit(stated, stream.rate, name)
        if stream.is_exact:
            _check_extent(stated, start, stop, stream.rate, name)
        blocks = _checked(stream, start, stop, name)
        yield Recording(stream.rate, stated if stream.is_exact else None, blocks)


def _frames_of(part: Part, rate: int, name: str) -> tuple[int, int | None]:
    start, stop = round(part.start * rate), None if part.end is None else round(part.end * rate)
    if start < 0 or (stop is not None and stop <= start):
        raise Unreadable(name, "A part must start at 0 or later, and end after it starts.")
    return start, stop


def _checked(stream: Stream, start: int, stop: int | None, name: str) -> Blocks:
    frames = 0
    for whole in stream.read(start, stop):
        block = whole if stop is None else whole[: stop - start - frames]
        frames += len(block)
        _check_limit(frames, stream.rate, name)
        if not np.isfinite(block).all():
            raise Unreadable(name, f"Some of its samples are not numbers. {REPLACE}.")
        yield block
        if start + frames == stop:
            break
    _check_extent(frames, start, stop, stream.rate, name)


def _check_extent(frames: int, start: int, stop: int | None, rate: int, name: str) -> None:
    if (start and not frames) or (stop and start + frames < stop - OVERSHOOT * rate):
        raise Unreadable(
            name,
            "The recording ends before that part does. Give `start` and `end` in seconds, and "
            "not in milliseconds or samples. If the clip is already cut, remove those columns.",
        )
    if not frames:
        raise Unreadable(name, "It holds no samples. Leave it out.")


def _check_limit(frames: float, rate: int, name: str) -> None:
    if frames > min(MOST_FRAMES, MOST_HOURS * 3600 * rate):
        limit = f"the limit of {MOST_HOURS} hours or {MOST_FRAMES:,} samples"
        raise Unreadable(name, f"Its length is past {limit}. Cut it into shorter clips.")


def _mono(block: np.ndarray) -> np.ndarray:
    """The mean of the channels. NumPy's own mean is slow along so short an axis."""
    return np.add.reduce(np.ascontiguousarray(block.T)) / block.shape[1]


def _already_decoded(source: Any) -> Stream | None:
    """A row that `datasets` decodes itself, or an array with its rate."""
    if hasattr(source, "get_all_samples"):
        decoded = source.get_all_samples()
        rate, block = decoded.sample_rate, decoded.data.numpy().T
    elif isinstance(source, Mapping) and "array" in source:
        values = np.asarray(source["array"])
        if values.dtype in (np.int16, np.int32):
            values = values / -float(np.iinfo(values.dtype).min)
        rate, block = source["sampling_rate"], np.atleast_2d(values).astype(np.float32)
        block = block.T if values.ndim == 1 or block.shape[0] < block.shape[1] else block
    else:
        return None
    return Stream(rate, len(block), True, lambda start, stop: iter([block[start:stop]]))
