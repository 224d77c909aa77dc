"""Decode a label map: a file in which each pixel holds a class's number, or its colour."""

import os
import re
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageColor

from .images import Refused, deep_values, eight_bits, opened, upright

Code = int | str | Sequence[int]  # a stored number, or a colour such as "#804080" or (128, 64, 128)
Colours = Sequence[Code] | Mapping[Any, int]


def read_mask(path: Any, colours: Colours | None = None) -> torch.Tensor:
    """A label map's class ids, int64 `(H, W)`, from a palette, grey or 16-bit file.

    A colour file needs `colours`: a list with each class's colour, or a dict from a colour to a
    class id. A whole number in place of a colour is a stored value, so [0, 255] turns 255 into
    class 1. Each pixel of a JPEG gets the nearest of them.

    A colour is (128, 64, 128), "128,64,128" or "#804080". What is transparent counts as black.
    """
    ids = _ids_by_code(colours)
    with opened(path) as image:
        is_jpeg = image.format in ("JPEG", "MPO")
        if is_jpeg and not ids:
            raise Refused(
                "It is a JPEG, which does not keep exact values. Save label maps as PNG, or pass "
                "the classes' `colours`, such as [0, 255], so that each pixel gets the nearest."
            )
        if is_jpeg:
            return torch.from_numpy(_nearest(_rgb(upright(image)), ids))
        if any(isinstance(code, tuple) for code in ids):
            return torch.from_numpy(_looked_up(_packed(_rgb(upright(image))), ids, as_colours=True))
        stored = _stored_numbers(upright(image))
        return torch.from_numpy(_looked_up(stored, ids, as_colours=False) if ids else stored)


def _ids_by_code(colours: Colours | None) -> dict[Any, int]:
    def plain(code: Any) -> Any:
        if isinstance(code, str):
            code = ImageColor.getrgb(f"rgb({code})" if re.fullmatch(r"[\d, ]+", code) else code)
        code = np.asarray(code, int).tolist()
        return code if isinstance(code, int) else tuple(code[:3])

    if colours is None:
        return {}
    if isinstance(colours, str | os.PathLike):
        raise ValueError(f'`colours` is a list, such as ["0,0,0", "250,50,83"], and not {colours}.')
    pairs = colours.items() if isinstance(colours, Mapping) else zip(colours, count())
    ids = {plain(code): int(number) for code, number in pairs}
    if len(ids) < len(colours):
        raise ValueError("Two classes have the same colour in `colours`. Give each its own.")
    return ids


def _rgb(image: Image.Image) -> np.ndarray:
    """What is transparent counts as black."""
    return np.asarray(eight_bits(image, background="black").convert("RGB"), np.int32)


def _stored_numbers(image: Image.Image) -> np.ndarray:
    if len(image.getbands()) > 1:
        values = _rgb(image)
        if (values != values[..., :1]).any():
            some = _unpacked(np.unique(_packed(values))[:6])
            raise Refused(f"It holds colours, such as {some}. Pass each class's as `colours`.")
        return values[..., 0].astype(np.int64)
    values = deep_values(image)  # of a palette image, its indices
    if values.dtype.kind == "f" and (values % 1).any():
        raise Refused("It holds fractions, and not class ids. Was it resized as an image?")
    return values.astype(np.int64)


def _as_colour(code: Any) -> tuple[int, ...]:
    return code if isinstance(code, tuple) else (code,) * 3


def _packed(rgb: Any) -> np.ndarray:
    """One number for each colour."""
    return rgb[..., 0] << 16 | rgb[..., 1] << 8 | rgb[..., 2]


def _unpacked(numbers: np.ndarray) -> list[tuple[int, ...]]:
    return [tuple(number.to_bytes(3)) for number in numbers.tolist()]


def _looked_up(values: np.ndarray, ids: dict[Any, int], *, as_colours: bool) -> np.ndarray:
    codes = _packed(np.array([*map(_as_colour, ids)])) if as_colours else np.array(list(ids))
    order = codes.argsort()
    places = order[codes[order].searchsorted(values).clip(max=len(codes) - 1)]
    if len(strays := values[codes[places] != values]):
        some = np.unique(strays)[:6]
        raise Refused(
            f"{len(strays):,} pixel(s) hold {_unpacked(some) if as_colours else some.tolist()}, "
            "which `colours` lacks. Add them. If they lie along edges, the file was resized or "
            "smoothed as an image: export it again."
        )
    return np.array(list(ids.values()), np.int64)[places]


def _nearest(rgb: np.ndarray, ids: dict[Any, int]) -> np.ndarray:
    labels, least = np.zeros(rgb.shape[:2], np.int64), np.full(rgb.shape[:2], np.inf)
    for code, number in ids.items():
        distance = np.square(rgb - _as_colour(code)).sum(-1)
        labels[distance < least] = number
        least = np.minimum(least, distance)
    return labels
