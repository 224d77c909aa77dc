"""Any ordinary image as upright 8-bit pixels."""

import io
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps

from feedlab.loading.decoding.deep_colour import has_deep_colour, keep_low_bytes
from feedlab.loading.decoding.sources import (
    REPLACE,
    UnknownFormat,
    Unreadable,
    first_bytes,
    open_source,
)

MOST_PIXELS = 300_000_000  # phones reach 200 million, and an A3 scan at 1,200 dpi 278 million
RAW_SUFFIXES = {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".raf", ".rw2"}
PLUG_INS = {
    "pillow-heif": (b"ftyphei", b"ftyphev", b"ftypmif1"),
    "pillow-jxl-plugin": (b"\xff\x0a", b"JXL \r\n"),
}
TAG = ExifTags.Base
SEPARATE_PLANES, ZERO_IS_WHITE, UNCOMPRESSED, UNSIGNED = 2, 0, 1, 1  # values of TIFF's tags
MISSING_MARK = -9999  # maps mark a missing value with this, or with the lowest number there is
FAIR_USE = 1 / 16  # of a scale: values that stay below it would fit in one that has 4 bits fewer
Scale = tuple[float, float]  # the stored values that mean black and white

_limit_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a worker could inherit the lock while a thread holds it
    os.register_at_fork(
        before=_limit_lock.acquire,
        after_in_parent=_limit_lock.release,
        after_in_child=_limit_lock.release,
    )


def read_image(source: Any, *, white: float | None = None) -> torch.Tensor:
    """Decode any ordinary image into what a transform takes: upright RGB uint8 `(3, H, W)`.

    `source` is a path, bytes or a row's value. Transparent parts are laid over white. `white` is
    the stored value that means full brightness in a 16-bit or floating-point image; where it has
    to be guessed, a warning says so.
    """
    check_white(white)
    image, deep = decode(source)
    if deep is not None:
        span, floats = span_of(deep), deep.dtype.kind == "f"
        scale = (0, white) if white else guess_scale(span, floats=floats)
        if not white and scale != full_scale(floats=floats):
            warnings.warn(
                f"This image does not state its scale, so {describe(scale)}. "
                "Pass white=... to use one scale for a whole dataset.",
                stacklevel=2,
            )
        image = to_eight_bits(deep, scale)
    return torch.from_numpy(np.array(flatten(image).convert("RGB"))).permute(2, 0, 1).contiguous()


def check_white(white: float | None) -> None:
    """Refuse a `white` that no image could be scaled by."""
    if white is not None and not white > 0:
        raise ValueError(f"white must be above zero, not {white}.")


def decode(source: Any) -> tuple[Image.Image, np.ndarray | None]:
    """The upright image, and its values too if they have more than eight bits."""
    if isinstance(source, Image.Image):
        image = ImageOps.exif_transpose(source)
    else:
        with opened(source) as image:
            low_bytes = _low_bytes(source) if has_deep_colour(image) else None
            unsigned = image.mode == "I" and image.format == "TIFF" and _is_unsigned(image)
            image = ImageOps.exif_transpose(image)
        if unsigned:  # Pillow holds 32 bits only with a sign
            return image, np.asarray(image).view(np.uint32)
        if low_bytes is not None:
            values = np.asarray(image).astype(np.uint16) << 8 | low_bytes
            opaque = image.mode == "RGB" or np.ptp(values[..., 3]) == 0
            return image, values[..., :3] if opaque else None
    return image, np.asarray(image) if image.mode[0] in "IF" else None


@contextmanager
def opened(source: Any) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever goes wrong in the block names the file."""
    file, name = open_source(source)
    with file:
        try:
            image = _identify(file, name)
            if image.width * image.height > MOST_PIXELS:
                size, limit = f"{image.width:,} × {image.height:,}", f"{MOST_PIXELS:,}"
                raise Unreadable(name, f"{size} pixels is past the limit of {limit}. Shrink it.")
            if image.format == "TIFF" and _pillow_misreads(image.tag_v2):  # type: ignore[attr-defined]
                raise Unreadable(name, "Pillow misreads this kind of TIFF. Save it as 16-bit PNG.")
            if image.width * image.height > (Image.MAX_IMAGE_PIXELS or MOST_PIXELS):
                with _without_pillows_limit():  # TIFF checks it again on loading
                    yield image
            else:
                yield image
        except (Unreadable, MemoryError):
            raise
        except Exception as error:  # Pillow's decoders report damage with many kinds of error
            raise Unreadable(name, f"Decoding it failed ({error}). {REPLACE}.") from error


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Pillow refuses a phone's largest photographs, and its limit can only be set globally."""
    with _limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _identify(file: BinaryIO, name: str) -> Image.Image:
    start = first_bytes(file)
    if Path(name).suffix.lower() in RAW_SUFFIXES:  # Pillow would return the embedded thumbnail
        raise Unreadable(name, "It is a camera's raw file. Export it as JPEG or TIFF.")
    needed = [
        p for p, marks in PLUG_INS.items() if start.startswith(marks, 4 * (start[:1] == b"\0"))
    ]
    if needed:
        with suppress(ImportError):
            import_module("pillow_heif").register_heif_opener()
        with suppress(ImportError):
            import_module("pillow_jxl")
    Image.init()
    try:
        with _without_pillows_limit():  # EPS is a program, which Pillow would hand to Ghostscript
            return Image.open(file, formats=[kind for kind in Image.ID if kind != "EPS"])
    except Image.UnidentifiedImageError:
        if needed:
            cause = f"Its format needs a plug-in. Run `pip install {needed[0]}`."
            raise Unreadable(name, cause) from None
        cause = "Its format is unknown to Pillow" if start else "It is empty"
        raise UnknownFormat(name, f"{cause}. {REPLACE}, or convert it to PNG or JPEG.") from None


def _pillow_misreads(tags: Any) -> bool:
    """Deep values in separate planes, with zero for white, or big-endian and compressed."""
    bits = max(tags.get(TAG.BitsPerSample, (1,)))
    in_planes = tags.get(TAG.PlanarConfiguration) == SEPARATE_PLANES
    inverted = tags.get(TAG.PhotometricInterpretation) == ZERO_IS_WHITE
    compressed = tags.get(TAG.Compression, UNCOMPRESSED) != UNCOMPRESSED
    swapped = bits == 32 and tags.prefix == b"MM" and compressed
    return bits > 8 and (
        (in_planes and tags.get(TAG.SamplesPerPixel, 1) > 1) or inverted or swapped
    )


def _is_unsigned(tiff: Any) -> bool:
    return tiff.tag_v2.get(TAG.SampleFormat, (UNSIGNED,))[0] == UNSIGNED


def _low_bytes(source: Any) -> np.ndarray:
    with opened(source) as image:
        keep_low_bytes(image)
        return np.asarray(ImageOps.exif_transpose(image))


def flatten(image: Image.Image) -> Image.Image:
    """An 8-bit image in mode L or RGB, with nothing transparent."""
    grey = image.mode in ("1", "L", "LA")
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        with suppress(ImageCms.PyCMSError):  # a broken profile leaves the plain conversion
            screen: Any = ImageCms.createProfile("sRGB")
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), screen, outputMode="RGB")
                or image
            )
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("L" if grey else "RGB")


def to_eight_bits(values: np.ndarray, scale: Scale) -> Image.Image:
    """Scale deep values down. Pillow's own conversion clips them, which turns the image white."""
    black, white = scale
    shares = np.nan_to_num((values.astype(np.float32) - black) / (white - black))
    return Image.fromarray((shares.clip(0, 1) * 255).round().astype(np.uint8))


def span_of(values: np.ndarray) -> Scale:
    """The darkest and brightest values, with zero between them and missing ones left out."""
    known = (
        np.isfinite(values) & (values > MISSING_MARK) if values.dtype.kind != "u" else slice(None)
    )
    finite = values[known]
    return float(finite.min(initial=0)), float(finite.max(initial=0))


def full_scale(*, floats: bool) -> Scale:
    """The scale that a reader takes for granted, so that using it needs no warning."""
    return 0, 1 if floats else 65535


def guess_scale(span: Scale, *, floats: bool) -> Scale:
    """The usual scale that these values make fair use of, or else their own range."""
    darkest, brightest = span
    if darkest == brightest:
        return full_scale(floats=floats)
    for white in (1, 255, 4095, 65535) if floats else (255, 4095, 65535):
        if darkest > -white * FAIR_USE and white * FAIR_USE < brightest <= white:
            return 0, white
    return span


def describe(scale: Scale) -> str:
    """A guessed scale, in the words of a warning."""
    black, white = scale
    return f"{white:g} was taken as white" + (f" and {black:g} as black" if black else "")
