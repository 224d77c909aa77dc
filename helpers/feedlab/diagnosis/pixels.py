"""Faults in the range of a column of pictures."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from feedlab.diagnosis.columns import is_readable
from feedlab.diagnosis.findings import Finding

NOT_PIXELS = "mask|label|target|seg|depth|flow|heat|weight|noise|feature|spec|mel"
PIXELS = "pixel|image|img"

SHORTEST_SIDE = 8  # less is more likely a list of boxes or points than an image
KEPT_VALUES = 2048  # about so many from each channel of a batch, since every batch is kept
DARK_LEVELS = 8  # a dark image also spans little, but in no more levels than this
BLANK_SPAN = 1e-7  # float32 cannot tell values near 1 that are closer
FEW_ONES = 0.02  # a cast from 0..1 keeps only pure white, where a mask would have more
BYTE_PEAK = 32  # int64 values that stay below it are more likely classes than pixels

# Normalising puts black at -mean / std, and white at (1 - mean) / std. Usual means are 0.4 to 0.5,
# or far less, and usual deviations 0.2 to 0.5.
BLACK = -3, -0.3  # where black lands
UNSCALED_WHITE = 400, 1150  # where 255 lands if it is not rescaled: about 255 / std
BLACK_OF_SMALL_MEAN = -0.6  # above it, black's place says little about the deviation
ONE_LEVEL = 0.021  # one grey level, 1 / (255 × std), at the smallest usual deviation
ONE_LEVEL_PER_BLACK = 0.0105  # the same as a share of black's distance from 0: 1 / (255 × mean)
NOT_FLAT = 0.003  # well under the narrowest such level, 1 / (255 × 0.5)

# The ends of healthy pixels, which a last division by 255 would have shrunk.
NORMALISED_LOW, NORMALISED_HIGH = (-2.2, -0.9), (0.75, 2.7)  # -1..1, up to ImageNet's -2.1..2.6
RESCALED_HIGH = 0.75, 1.1  # near white, with room for an interpolation's overshoot
OFF_STEP = 1e-3  # of a step: float32's rounding, and no more


def sample_pixels(name: str, value: Any) -> torch.Tensor | None:
    """Each channel's extremes and some of its values, if the column looks like pictures."""
    if isinstance(value, list | tuple) and value and is_readable(value[0]) and value[0].ndim == 3:
        value = value[0][None]  # pictures of several sizes, as in detection
    if not is_readable(value) or value.dtype == torch.bool or re.search(NOT_PIXELS, name, re.I):
        return None
    if value.ndim == 3 and re.search(PIXELS, name, re.I):
        value = value[:, None]
    if value.ndim not in (4, 5) or not value.numel():
        return None
    for axis, sides in [(-3, value.shape[-2:]), (-1, value.shape[-3:-1]), (1, value.shape[-2:])]:
        if value.shape[axis] in (1, 3) and min(sides) >= SHORTEST_SIDE:
            pixels = value.detach().movedim(axis, 0).flatten(1)
            ends = torch.stack([pixels.amin(1), pixels.amax(1)], 1)
            return torch.cat([ends, pixels[:, :: pixels.shape[1] // KEPT_VALUES | 1]], 1).cpu()
    return None


def judge_pixels(samples: list[torch.Tensor], name: str) -> Iterator[Finding]:
    dtype, channels = samples[0].dtype, len(samples[0])
    pixels = torch.cat([sample.double() for sample in samples if len(sample) == channels], 1)
    if not pixels.isfinite().all():
        return
    low, high, mean = float(pixels.min()), float(pixels.max()), float(pixels.mean())
    widest = float((pixels.amax(1) - pixels.amin(1)).max())
    named, colour = bool(re.search(PIXELS, name, re.I)), channels == 3
    span = f"`{name}` runs from {low:.4g} to {high:.4g}"
    varied = dtype.is_floating_point and len(pixels[0].unique()) > DARK_LEVELS
    unscaled = _inside(low, BLACK) and _inside(high, UNSCALED_WHITE)
    if varied and (_squashed(pixels) or _within_one_level(pixels, surely_pictures=named or colour)):
        cause = "with each channel in a sliver of its range: the pixels were divided by 255 twice"
        yield Finding("rescaled-twice", f"{span}, {cause}.")
    elif (named or colour) and widest < BLANK_SPAN:
        yield Finding("collapsed", f"{span}, and every picture is blank.")
    elif named and colour and dtype == torch.uint8 and high == 1 and mean < FEW_ONES:
        yield Finding("collapsed", f"`{name}` is 0 with a few 1s, as if it was cast from floats.")
    elif colour and unscaled and not pixels.equal(pixels.round()):
        yield Finding("not-rescaled", f"{span}, as bytes do that are normalised like floats.")
    if dtype == torch.float64 or (dtype == torch.int64 and BYTE_PEAK < high <= 255):
        yield Finding("wide-dtype", f"`{name}` arrives as {dtype}, at 8 bytes for each value.")


def _inside(value: Any, bounds: tuple[float, float]) -> Any:
    return (bounds[0] < value) & (value < bounds[1])


def _squashed(pixels: torch.Tensor) -> bool:
    """Whether every channel sits within one grey level of where normalising puts black."""
    lows = pixels.amin(1)
    highs = pixels.masked_fill(pixels == 0, -torch.inf).amax(1)  # zeros are padding or erased
    widest = torch.where(lows > BLACK_OF_SMALL_MEAN, ONE_LEVEL, ONE_LEVEL_PER_BLACK * lows.abs())
    squashed = _inside(lows, BLACK) & (highs - lows < widest)
    return bool(squashed.all() and (highs - lows).max() > NOT_FLAT)


def _within_one_level(pixels: torch.Tensor, *, surely_pictures: bool) -> bool:
    """Whether the second division came last, with or without normalising before it."""

    def in_steps_of(count: int) -> bool:
        return bool(((pixels * count).round() - pixels * count).abs().max() < OFF_STEP)

    low, high = 255 * float(pixels.min()), 255 * float(pixels.max())
    if low < 0:
        return surely_pictures and _inside(low, NORMALISED_LOW) and _inside(high, NORMALISED_HIGH)
    dark_sixteen_bits = in_steps_of(65535)
    near_white = _inside(high, RESCALED_HIGH)
    return near_white and not dark_sixteen_bits and (surely_pictures or in_steps_of(255**2))
