"""The one decoder for images: any ordinary file becomes upright 8-bit pixels, or is refused."""

import io
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
import torch
from PIL import ExifTags, Image, ImageChops, ImageOps, ImageSequence

from .deep_colour import deep_colour, has_deep_colour
from .sources import (
    RAW_SUFFIXES,
    REPLACE,
    UnknownFormat,
    Unreadable,
    first_bytes,
    name_of,
    open_source,
)

Colour = str | tuple[int, int, int]

MOST_PIXELS = 300_000_000  # phones reach 200 million, and an A3 scan at 1,200 dpi 278 million
PLUG_INS = {
    "pillow-heif": (b"ftyphei", b"ftyphev", b"ftypmif1"),
    "pillow-jxl-plugin": (b"\xff\x0a", b"JXL \r\n"),
}
TAG = ExifTags.Base
SEPARATE_PLANES, ZERO_IS_WHITE, UNCOMPRESSED, UNSIGNED = 2, 0, 1, 1  # values of TIFF's tags
FAINT, PLAIN_TO_SEE = 16, 64  # differences, in levels of 255

_limit_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # or a worker could inherit the lock while a thread holds it
    os.register_at_fork(
        before=_limit_lock.acquire,
        after_in_parent=_limit_lock.release,
        after_in_child=_limit_lock.release,
    )


class Refused(ValueError):
    """Why an open image cannot be used. `opened` adds the file's name."""


def read_image(
    source: Any, *, white: float | None = None, background: Colour = "white"
) -> torch.Tensor:
    """Decode a path, bytes or a row's value into upright RGB uint8 `(3, H, W)`.

    A 16-bit or floating-point image needs `white`, the stored value that means full brightness.
    Transparent parts are laid over `background`.
    """
    with opened(source) as image:
        return as_tensor(upright(eight_bits(image, white, background))).contiguous()


@contextmanager
def opened(source: Any) -> Iterator[Image.Image]:
    """The image with only its header read. Whatever goes wrong in the block names the file."""
    name = name_of(source)
    with io.BytesIO() if isinstance(source, Image.Image) else open_source(source) as file:
        try:
            image = _copy_of(source) if isinstance(source, Image.Image) else _identify(file, name)
            if image.width * image.height > (Image.MAX_IMAGE_PIXELS or MOST_PIXELS):
                with _without_pillows_limit():  # loading and cropping check it again
                    yield image
            else:
                yield image
        except (Unreadable, MemoryError):
            raise
        except Refused as cause:
            raise Unreadable(name, str(cause)) from None
        except Exception as error:  # Pillow's decoders report damage with many kinds of error
            raise Unreadable(name, f"Decoding it failed ({error}). {REPLACE}.") from error


def eight_bits(
    image: Image.Image,
    white: float | None = None,
    background: Colour = "white",
    *,
    black: float = 0,
) -> Image.Image:
    """An image that was just opened, in mode L or RGB, with nothing transparent."""
    if image.mode in ("L", "RGB") and not (has_deep_colour(image) or image.has_transparency_data):
        return image
    plain = _scaled(image, black, white) if is_deep(image) else _without_profile(image)
    if plain.has_transparency_data:
        plain = _laid_over(background, plain.convert("RGBA"))
    is_grey = image.mode in ("1", "LA") and background in ("white", "black")
    plain = plain.convert("L" if is_grey or plain.mode == "L" else "RGB")
    plain.info = {key: value for key, value in image.info.items() if key != "transparency"}
    return plain


def upright(image: Image.Image) -> Image.Image:
    """The image, turned as its EXIF tag says. It is changed in place."""
    ImageOps.exif_transpose(image, in_place=True)
    return image


def as_tensor(image: Image.Image, mode: str = "RGB") -> torch.Tensor:
    """uint8 `(C, H, W)`. In memory a pixel's values stay together, which makes resizing quick."""
    content = bytearray((image if image.mode == mode else image.convert(mode)).tobytes())
    values = torch.frombuffer(content, dtype=torch.uint8)
    return values.view(image.height, image.width, len(mode)).permute(2, 0, 1)


def is_deep(image: Image.Image) -> bool:
    """Whether the values of an image that was just opened have more than eight bits."""
    return image.mode[0] in "IF" or has_deep_colour(image)


def deep_values(image: Any) -> np.ndarray:
    """The stored values of a deep image that was just opened."""
    if has_deep_colour(image):
        return deep_colour(image)
    is_tiff = image.mode == "I" and image.format == "TIFF"
    if is_tiff and image.tag_v2.get(TAG.SampleFormat, (UNSIGNED,))[0] == UNSIGNED:
        return np.asarray(image).view(np.uint32)  # Pillow holds 32 bits only with a sign
    return np.asarray(image)


def _scaled(image: Image.Image, black: float, white: float | None) -> Image.Image:
    """Pillow's own conversion clips deep values, which turns the image white."""
    values = deep_values(image)
    if white is None or not white > black:
        raise Refused(
            f"It has more than 8 bits a value, and its largest is {np.nanmax(values):g}. Pass "
            "`white`, the value above zero that means full brightness in your whole dataset: "
            "often 65535 for 16 bits, 4095 for 12 bits, or 1.0 for floats."
        )
    shares = np.nan_to_num((values.astype(np.float32) - black) / (white - black))
    scaled = Image.fromarray((shares.clip(0, 1) * 255).round().astype(np.uint8))
    if image.mode == "RGBA":
        scaled.putalpha(image.getchannel("A"))
    return scaled


def _without_profile(image: Image.Image) -> Image.Image:
    """CMYK values mean little without the printer's profile."""
    if image.mode != "CMYK" or not image.info.get("icc_profile"):
        return image
    from PIL import ImageCms

    profile, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
    with suppress(ImageCms.PyCMSError):  # a broken profile leaves the plain conversion
        return ImageCms.profileToProfile(image, profile, screen, outputMode="RGB") or image
    return image


def _laid_over(background: Colour, picture: Image.Image) -> Image.Image:
    ground = Image.new("RGBA", picture.size, background)
    laid = Image.alpha_composite(ground, picture)
    if max(most for _, most in _extrema(ImageChops.difference(laid, ground))) > FAINT:
        return laid
    *colours, (clearest, most_opaque) = _extrema(picture)
    if most_opaque - clearest > PLAIN_TO_SEE:
        other = "black" if ground.convert("L").getpixel((0, 0)) else "white"
        raise Refused(
            f"Its picture is drawn on transparency, and would vanish against {background!r}. "
            f"Pass another `background`, such as {other!r}."
        )
    if not most_opaque and any(most - least > PLAIN_TO_SEE for least, most in colours):
        raise Refused("Its picture is wholly transparent. Save it without its alpha channel.")
    return laid


def _extrema(image: Any) -> list[tuple[int, int]]:
    return list(image.getextrema())


def _copy_of(image: Image.Image) -> Image.Image:
    """Pillow's own copy forgets an orientation that was set after the image was opened."""
    copy, tags = image.copy(), Image.Exif()
    tags[TAG.Orientation] = image.getexif().get(TAG.Orientation, 1)
    copy.info["exif"] = tags.tobytes()
    return copy


def _identify(file: BinaryIO, name: str) -> Image.Image:
    if name.lower().endswith(RAW_SUFFIXES):  # Pillow would return the embedded thumbnail
        raise Refused("It is a camera's raw file. Export it as JPEG or TIFF.")
    start = first_bytes(file)
    mark_at = 4 if start.startswith(b"\0") else 0  # after the length of a container's first box
    needed = [package for package, marks in PLUG_INS.items() if start.startswith(marks, mark_at)]
    try:
        with _without_pillows_limit():
            image = Image.open(file, formats=_formats(with_plug_ins=bool(needed)))
    except Image.UnidentifiedImageError:
        if needed:
            command = f"{sys.executable} -m pip install {needed[0]}"  # `pip` may be another's
            raise Refused(f"Its format needs a plug-in. Run `{command}`.") from None
        cause = "Its format is unknown to Pillow" if start else "It is empty"
        raise UnknownFormat(name, f"{cause}. {REPLACE}, or convert it to PNG or JPEG.") from None
    if image.width * image.height > MOST_PIXELS:
        size = f"{image.width:,} × {image.height:,}"
        raise Refused(f"{size} pixels is past the limit of {MOST_PIXELS:,}. Shrink it.")
    if image.format == "TIFF" and _pillow_misreads(image):
        raise Refused("Pillow misreads this kind of TIFF. Save it as 16-bit PNG.")
    if image.format == "TIFF" and _is_a_stack(image):
        raise Refused("It is a stack of several pages. Save each page as a file of its own.")
    return image


def _formats(*, with_plug_ins: bool) -> list[str]:
    if with_plug_ins:
        with suppress(ImportError):
            import_module("pillow_heif").register_heif_opener()
        with suppress(ImportError):
            import_module("pillow_jxl")
    Image.init()
    return _in_order(tuple(Image.ID))


@cache
def _in_order(formats: tuple[str, ...]) -> list[str]:
    """The commonest first. EPS is left out: it is a program, which Pillow would run."""
    return sorted((kind for kind in formats if kind != "EPS"), key=lambda kind: kind != "JPEG")


@contextmanager
def _without_pillows_limit() -> Iterator[None]:
    """Pillow refuses a phone's largest photographs, and its limit can only be set globally."""
    with _limit_lock:
        before, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = before


def _is_a_stack(tiff: Any) -> bool:
    """A later page that is at most half as wide is only a preview of the first."""
    if not tiff.is_animated:
        return False
    width, widths = tiff.width, [page.width for page in islice(ImageSequence.Iterator(tiff), 1, 4)]
    tiff.seek(0)
    return 2 * max(widths) > width + 1


def _pillow_misreads(tiff: Any) -> bool:
    """Deep values in separate planes, with zero for white, or big-endian and compressed."""
    tags = tiff.tag_v2
    bits = max(tags.get(TAG.BitsPerSample, (1,)))
    in_planes = tags.get(TAG.PlanarConfiguration) == SEPARATE_PLANES
    inverted = tags.get(TAG.PhotometricInterpretation) == ZERO_IS_WHITE
    compressed = tags.get(TAG.Compression, UNCOMPRESSED) != UNCOMPRESSED
    swapped = bits == 32 and tags.prefix == b"MM" and compressed
    return bits > 8 and (
        (in_planes and tags.get(TAG.SamplesPerPixel, 1) > 1) or inverted or swapped
    )
