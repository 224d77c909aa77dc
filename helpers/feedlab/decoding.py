"""Turn an image or audio file into a tensor, whatever its mode, depth or rate."""

import io
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import torchaudio
from PIL import Image, ImageOps


def read_image(source: Any, *, white: float | None = None) -> torch.Tensor:
    """A path, bytes or a row's value as an upright RGB uint8 tensor `(3, H, W)`.

    Transparent parts are laid over white. `white` is the stored value that means full brightness
    in a 16-bit or floating-point greyscale image; where it has to be guessed, a warning says so.
    """
    if isinstance(source, Image.Image):
        return _to_rgb_tensor(source, white)
    content, name = _contents(source)
    try:
        image = Image.open(io.BytesIO(content))
        image.load()
    except (OSError, SyntaxError) as error:  # Pillow reports some broken PNGs as a SyntaxError
        cause = (
            "its format is unknown" if isinstance(error, Image.UnidentifiedImageError) else error
        )
        raise ValueError(
            f"Cannot read {name} as an image: {cause}. "
            "Replace the file if it is damaged, or convert it to PNG or JPEG."
        ) from error
    return _to_rgb_tensor(image, white)


def read_audio(source: Any, sampling_rate: int = 16000) -> torch.Tensor:
    """A path, bytes or a row's value as mono float32 samples `(T,)` at `sampling_rate`."""
    if sampling_rate != int(sampling_rate) or sampling_rate < 1:
        raise ValueError(f"sampling_rate must be a whole number of hertz, not {sampling_rate!r}.")
    samples, rate = read_audio_as_stored(source)
    if len(samples) == 0:
        return samples
    return torchaudio.functional.resample(samples, rate, int(sampling_rate))


def read_audio_as_stored(source: Any) -> tuple[torch.Tensor, int]:
    """Mono samples at the clip's own rate, and that rate."""
    if hasattr(source, "get_all_samples"):  # a row that `datasets` decodes with FFmpeg
        decoded = source.get_all_samples()
        return decoded.data.mean(0), decoded.sample_rate
    if isinstance(source, Mapping) and "array" in source:
        channels_first = torch.atleast_2d(torch.as_tensor(source["array"], dtype=torch.float32))
        return channels_first.mean(0), source["sampling_rate"]
    content, name = _contents(source)
    try:
        frames, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise ValueError(
            f"Cannot read {name} as audio: {error.error_string} "
            "Replace the file if it is damaged, or convert it to WAV, FLAC, MP3 or OGG "
            "(FFmpeg converts M4A and AAC)."
        ) from error
    return torch.from_numpy(frames).mean(1), rate


def _contents(source: Any) -> tuple[bytes, str]:
    """The encoded bytes, and what to call them in an error."""
    if isinstance(source, Mapping) and source.get("bytes") is not None:
        return source["bytes"], source.get("path") or "this row"
    if isinstance(source, Mapping) and source.get("path"):
        source = source["path"]
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source), "these bytes"
    if isinstance(source, str | os.PathLike):
        return Path(source).expanduser().read_bytes(), str(source)
    raise TypeError(
        f"Expected a path, bytes or one value of a row, but got {type(source).__name__}. "
        'For a row, pass row["image"] or row["audio"].'
    )


def _to_rgb_tensor(image: Image.Image, white: float | None) -> torch.Tensor:
    image = ImageOps.exif_transpose(image)
    if image.mode == "F" or image.mode.startswith("I"):
        image = _to_eight_bits(np.asarray(image), white)
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous()


def _to_eight_bits(values: np.ndarray, white: float | None) -> Image.Image:
    """Scale deep greyscale down. Pillow's own conversion clips it, which turns it white."""
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if white is None:
        white = _guess_white(values)
    elif white <= 0:
        raise ValueError(f"white must be above zero, not {white}.")
    return Image.fromarray((values / white * 255).round().clip(0, 255).astype(np.uint8))


def _guess_white(values: np.ndarray) -> float:
    brightest = float(values.max())
    nominal = 1.0 if values.dtype.kind == "f" else 65535.0
    if brightest <= 0 or nominal / 16 < brightest <= nominal:
        return nominal
    twelve_bits = nominal > 1 and 255 < brightest <= 4095
    white = 4095.0 if twelve_bits else brightest
    warnings.warn(
        f"This image does not state its scale, so {white:g} was taken as white. "
        "Pass white=... to use one scale for a whole dataset.",
        stacklevel=5,
    )
    return white
