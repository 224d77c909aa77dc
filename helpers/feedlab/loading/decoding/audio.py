"""Any ordinary recording as mono samples."""

import io
import math
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import soundfile
import torch
import torchaudio

from feedlab.loading.decoding.sources import (
    REPLACE,
    UnknownFormat,
    Unreadable,
    first_bytes,
    open_source,
)

MOST_HOURS, MOST_FRAMES = 12, 2**31  # a header that states more is wrong, or would fill the memory
NO_STATED_LENGTH = 2**62  # libsndfile reports the largest 64-bit number for such a file
STREAMED_WAV = 0x7F000000  # bytes: a recorder that does not know the length states about 2 or 4 GB
WAV_SLACK = 8  # bytes: some writers count a chunk's header in its size
LONGEST_TAIL = 2000  # bytes after an MP3's last sample: a frame and a short tag, but no more sound
LARGEST_FILTER = 2**21  # values. For rates such as 44,101 Hz, torchaudio's would take gigabytes.
BLOCK = 2**24  # values decoded at a time
# MP4 and M4A, WebM, AAC, WMA, AMR, WavPack, AC-3, and containers whose codec libsndfile may lack.
FFMPEG_MARKS = re.compile(
    rb"....ftyp|\x1aE\xdf\xa3|\xff[\xe0-\xfb]|0&\xb2u|#!AMR|wvpk|\x0bw|caff|ID3|OggS|fLaC|RIFF....WAVE",
    re.S,
)
FFMPEG_FORMATS = (
    "mov,matroska,aac,asf,amr,wv,ac3,caf,mp3,ogg,flac,wav"  # no playlists of other files
)


def read_audio(source: Any, sampling_rate: int = 16000) -> torch.Tensor:
    """Decode any ordinary recording into what a model takes: mono float32 samples `(T,)`.

    `source` is a path, bytes or a row's value. It is resampled to `sampling_rate`.
    """
    if sampling_rate != int(sampling_rate) or sampling_rate < 1:
        raise ValueError(f"sampling_rate must be a whole number of hertz, not {sampling_rate!r}.")
    samples, rate = read_audio_as_stored(source)
    wanted = int(sampling_rate)
    if len(samples) == 0:
        return samples
    if rate * wanted // math.gcd(rate, wanted) ** 2 <= LARGEST_FILTER:
        return torchaudio.functional.resample(samples, rate, wanted)
    length = math.ceil(len(samples) * wanted / rate)
    return torch.fft.irfft(torch.fft.rfft(samples, norm="forward"), length, norm="forward")


def read_audio_as_stored(source: Any) -> tuple[torch.Tensor, int]:
    """Mono samples at the clip's own rate, and that rate."""
    if hasattr(source, "get_all_samples"):  # a row that `datasets` decodes with FFmpeg
        decoded = source.get_all_samples()
        return decoded.data.mean(0), decoded.sample_rate
    if isinstance(source, Mapping) and "array" in source:
        return _mono(torch.as_tensor(source["array"])), source["sampling_rate"]
    with opened(source) as (sound, blocks):
        mono = [torch.from_numpy(block).mean(1) for block in blocks]
        return torch.cat([torch.empty(0), *mono]), sound.samplerate


def _mono(samples: torch.Tensor) -> torch.Tensor:
    """Decoded samples, as floats or whole numbers, with their channels on either axis."""
    if samples.dtype in (torch.int16, torch.int32):
        samples = samples / -torch.iinfo(samples.dtype).min
    return (
        samples.float()
        if samples.ndim == 1
        else samples.float().mean(int(np.argmin(samples.shape)))
    )


@contextmanager
def opened(source: Any) -> Iterator[tuple[soundfile.SoundFile, Iterator[np.ndarray]]]:
    """A recording, and its verified samples in blocks of `(frames, channels)`."""
    file, name = open_source(source)
    with file, ExitStack() as stack:
        start = first_bytes(file)
        try:
            whole = _soundfile_reads_it_all(file, name)
        except soundfile.LibsndfileError:
            if not FFMPEG_MARKS.match(start):
                cause = "Its format is unknown" if start else "It is empty"
                raise UnknownFormat(name, f"{cause}. {REPLACE}, or convert it to WAV.") from None
            whole = False
        file.seek(0)
        if whole:
            sound = soundfile.SoundFile(file)
        else:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="feedlab-")))
            sound = soundfile.SoundFile(_through_ffmpeg(file, name, folder))
        with sound:
            _check_header(sound, name)
            yield sound, _blocks(sound, name)


def _soundfile_reads_it_all(file: BinaryIO, name: str) -> bool:
    """It stops at the stated length, which some files lack, and which it guesses for some MP3s."""
    if name.lower().endswith(".raw"):
        raise UnknownFormat(name, "A raw file does not state its rate. Convert it to WAV.")
    with soundfile.SoundFile(file) as sound:
        if sound.format != "MP3" or not sound.frames:
            return sound.frames < NO_STATED_LENGTH
        frames = sound.frames
        sound.seek(frames - 1)
        reached_the_end = len(sound.read(1))
        read_up_to, size = file.tell(), file.seek(0, 2)
    if not reached_the_end and _states_its_length(file, frames):
        raise Unreadable(name, f"It is cut short. {REPLACE}.")
    file.seek(read_up_to)
    return size - read_up_to < LONGEST_TAIL or b"APETAGEX" in file.read(2 * LONGEST_TAIL)


def _states_its_length(mp3: BinaryIO, frames: int) -> bool:
    """A guess is made from the file's size, so padding changes it. A stated length stays."""
    mp3.seek(0)
    return soundfile.info(io.BytesIO(mp3.read() + bytes(2 * LONGEST_TAIL))).frames == frames


def _check_header(sound: soundfile.SoundFile, name: str) -> None:
    # libsndfile plays a cut file without complaint, and only its log tells.
    sizes = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info, re.M)
    cut_wav = sizes and int(sizes[2]) + WAV_SLACK < int(sizes[1]) < STREAMED_WAV
    if cut_wav or (
        sound.format == "OGG" and re.search("(?s)(?=.*Junk after).*lacks an end", sound.extra_info)
    ):
        raise Unreadable(name, f"It is cut short. {REPLACE}.")
    if sound.frames > min(MOST_FRAMES, MOST_HOURS * 3600 * sound.samplerate):
        limit = f"the limit of {MOST_HOURS} hours or {MOST_FRAMES:,} samples"
        raise Unreadable(name, f"Its stated length is past {limit}. Cut it into shorter clips.")


def _blocks(sound: soundfile.SoundFile, name: str) -> Iterator[np.ndarray]:
    left = sound.frames
    try:
        while left and len(
            block := sound.read(min(left, BLOCK // sound.channels), "float32", True)
        ):
            if not np.isfinite(block).all():
                raise Unreadable(name, f"Some of its samples are not numbers. {REPLACE}.")
            left -= len(block)
            yield block
    except soundfile.LibsndfileError as error:
        raise Unreadable(name, f"Decoding it failed ({error.error_string}). {REPLACE}.") from error
    if left and sound.format == "FLAC":  # an MP3's stated length can be a mere estimate
        raise Unreadable(name, f"It is cut short. {REPLACE}.")


def _through_ffmpeg(file: BinaryIO, name: str, folder: Path) -> Path:
    if not (ffmpeg := shutil.which("ffmpeg")):
        raise Unreadable(
            name, f"soundfile cannot decode it. Install FFmpeg, or convert it to WAV. {REPLACE}."
        )
    file.seek(0)
    with (folder / "in").open("wb") as copy:
        shutil.copyfileobj(file, copy)
    command = [ffmpeg, "-nostdin", "-xerror", "-format_whitelist", FFMPEG_FORMATS, "-i", "in"]

    def run(*output: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*command, *output], cwd=folder, capture_output=True, text=True, errors="replace"
        )

    stated = re.search(r"Duration: (\d+):", run().stderr)
    if stated and int(stated[1]) >= MOST_HOURS:
        raise Unreadable(name, f"It is past the limit of {MOST_HOURS} hours. Cut it into clips.")
    longest = str(MOST_HOURS * 3600 + 1)
    done = run("-v", "error", "-vn", "-t", longest, "-c:a", "pcm_f32le", "-rf64", "auto", "out.wav")
    if done.returncode:
        complaint = done.stderr.strip().rpartition("\n")[2]
        raise Unreadable(name, f"FFmpeg could not decode it ({complaint}). {REPLACE}.")
    return folder / "out.wav"
