"""Any ordinary recording as mono samples."""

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

from feedlab.decoding.sources import REPLACE, UnknownFormat, Unreadable, first_bytes, open_source

MOST_HOURS, MOST_FRAMES = 12, 2**31
BLOCK = 2**24  # values decoded at a time
# MP4 and M4A, WebM and Matroska, AAC, WMA, AMR, WavPack, and codecs that libsndfile lacks in CAF.
FFMPEG_MARKS = re.compile(
    rb"....ftyp|\x1aE\xdf\xa3|\xff[\xf0\xf1\xf8\xf9]|0&\xb2u|#!AMR|wvpk|caff", re.S
)
FFMPEG_FORMATS = "mov,matroska,aac,asf,amr,wv,caf"  # no playlists, which could name other files


def read_audio(source: Any, sampling_rate: int = 16000) -> torch.Tensor:
    """A path, bytes or a row's value as mono float32 samples `(T,)` at `sampling_rate`."""
    if sampling_rate != int(sampling_rate) or sampling_rate < 1:
        raise ValueError(f"sampling_rate must be a whole number of hertz, not {sampling_rate!r}.")
    samples, rate = read_audio_as_stored(source)
    wanted = int(sampling_rate)
    if len(samples) == 0:
        return samples
    if rate * wanted // math.gcd(rate, wanted) ** 2 <= 2**21:
        return torchaudio.functional.resample(samples, rate, wanted)
    # For rates such as 44,101 Hz, torchaudio's filter would take gigabytes.
    length = math.ceil(len(samples) * wanted / rate)
    return torch.fft.irfft(torch.fft.rfft(samples, norm="forward"), length, norm="forward")


def read_audio_as_stored(source: Any) -> tuple[torch.Tensor, int]:
    """Mono samples at the clip's own rate, and that rate."""
    if hasattr(source, "get_all_samples"):  # a row that `datasets` decodes with FFmpeg
        decoded = source.get_all_samples()
        return decoded.data.mean(0), decoded.sample_rate
    if isinstance(source, Mapping) and "array" in source:
        channels_first = torch.atleast_2d(torch.as_tensor(source["array"], dtype=torch.float32))
        return channels_first.mean(0), source["sampling_rate"]
    with opened(source) as (sound, blocks):
        mono = [torch.from_numpy(block).mean(1) for block in blocks]
        return torch.cat([torch.empty(0), *mono]), sound.samplerate


@contextmanager
def opened(source: Any) -> Iterator[tuple[soundfile.SoundFile, Iterator[np.ndarray]]]:
    """A recording, and its verified samples in blocks of `(frames, channels)`."""
    file, name = open_source(source)
    with file, ExitStack() as stack:
        start = first_bytes(file)
        try:
            sound = soundfile.SoundFile(file, "r")
        except (soundfile.LibsndfileError, TypeError):  # TypeError: it takes ".raw" at its word
            if not FFMPEG_MARKS.match(start):
                cause = "Its format is unknown" if start else "It is empty"
                raise UnknownFormat(name, f"{cause}. {REPLACE}, or convert it to WAV.") from None
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="feedlab-")))
            sound = soundfile.SoundFile(_through_ffmpeg(file, name, folder))
        with sound:
            _check_header(sound, name)
            yield sound, _blocks(sound, name)


def _check_header(sound: soundfile.SoundFile, name: str) -> None:
    # libsndfile plays a cut file without complaint, and only its log tells. A recorder that
    # streams does not know the length, and states about 2 or 4 GB.
    sizes = re.search(r"^ *(?:data|SSND) : (\d+) \(should be (\d+)\)", sound.extra_info, re.M)
    cut_wav = sizes and int(sizes[2]) + 8 < int(sizes[1]) < 0x7F000000
    if cut_wav or (sound.format == "OGG" and "Junk after the last page" in sound.extra_info):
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
        raise Unreadable(name, "Its format needs FFmpeg. Install FFmpeg, or convert it to WAV.")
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
