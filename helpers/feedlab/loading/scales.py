"""Guess which stored value is white in a deep image, where the user has not said."""

import warnings
from typing import Any

import numpy as np
import torch

from feedlab.recipes.images import (
    Colour,
    as_tensor,
    deep_values,
    eight_bits,
    is_deep,
    opened,
    upright,
)

MISSING_MARK = -9999  # maps mark a missing value with this, or with the lowest number there is
FAIR_USE = 1 / 16  # of a scale: values that stay below it would fit in one that has 4 bits fewer
Scale = tuple[float, float]  # the stored values that mean black and white


def read_image(
    source: Any, *, white: float | None = None, background: Colour = "white"
) -> torch.Tensor:
    """Decode any ordinary image to look at it: upright RGB uint8 `(3, H, W)`.

    `source` is a path, bytes or a row's value. Transparent parts are laid over `background`.
    `white` is the stored value that means full brightness in a 16-bit or floating-point image;
    where it has to be guessed, a warning says so. For training, `recipes.read_image` never guesses.
    """
    check_white(white)
    black, white = (0, white) if white else _scale_of(source)
    with opened(source) as image:
        return as_tensor(upright(eight_bits(image, white, background, black=black))).contiguous()


def _scale_of(source: Any) -> Scale:
    with opened(source) as image:
        if not is_deep(image):
            return 0, 255
        values = deep_values(image)
    floats = values.dtype.kind == "f"
    scale = guess_scale(span_of(values), floats=floats)
    if scale != full_scale(floats=floats):
        warnings.warn(
            f"This image does not state its scale, so {describe(scale)}. "
            "Pass white=... to use one scale for a whole dataset.",
            stacklevel=3,
        )
    return scale


def check_white(white: float | None) -> None:
    """Refuse a `white` that no image could be scaled by."""
    if white is not None and not white > 0:
        raise ValueError(f"white must be above zero, not {white}.")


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
