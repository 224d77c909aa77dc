"""Faults in the range of a column of pictures."""

import re
from collections.abc import Iterator
from typing import Any

import torch

from feedlab.diagnosis.columns import is_readable
from feedlab.diagnosis.findings import Finding

NOT_PIXELS = "mask|label|target|seg|depth|flow|heat|weight|noise|feature|spec|mel"
PIXELS = "pixel|image|img"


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
        if value.shape[axis] in (1, 3) and min(sides) >= 8:
            pixels = value.detach().movedim(axis, 0).flatten(1)
            ends = torch.stack([pixels.amin(1), pixels.amax(1)], 1)
            return torch.cat([ends, pixels[:, :: pixels.shape[1] // 2048 | 1]], 1).cpu()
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
    # A dark picture also spans little, but in few levels.
    varied = dtype.is_floating_point and len(pixels[0].unique()) > 8
    if varied and (_squashed(pixels) or _within_one_level(pixels, surely_pictures=named or colour)):
        cause = "with each channel in a sliver of its range: the pixels were divided by 255 twice"
        yield Finding("rescaled-twice", f"{span}, {cause}.")
    elif (named or colour) and widest < 1e-7:
        yield Finding("collapsed", f"{span}, and every picture is blank.")
    elif named and colour and dtype == torch.uint8 and high == 1 and mean < 0.02:
        yield Finding("collapsed", f"`{name}` is 0 with a few 1s, as if it was cast from floats.")
    elif colour and -3 < low < -0.3 and 400 < high < 1150 and not pixels.equal(pixels.round()):
        yield Finding("not-rescaled", f"{span}, as bytes do that are normalised like floats.")
    if dtype == torch.float64 or (dtype == torch.int64 and 32 < high <= 255):
        yield Finding("wide-dtype", f"`{name}` arrives as {dtype}, at 8 bytes for each value.")


def _squashed(pixels: torch.Tensor) -> bool:
    """Whether every channel sits within one grey level of where normalising puts black."""
    lows = pixels.amin(1)
    highs = pixels.masked_fill(pixels == 0, -torch.inf).amax(1)  # zeros are padding or erased
    # White lands 1 / (255 × std) above black, at -mean / std. Means are 0.4 to 0.5, or far less.
    widest = torch.where(lows > -0.6, 0.021, 0.0105 * lows.abs())
    squashed = (lows < -0.3) & (lows > -3) & (highs - lows < widest)
    return bool(squashed.all() and (highs - lows).max() > 0.003)


def _within_one_level(pixels: torch.Tensor, *, surely_pictures: bool) -> bool:
    """Whether the second division came last, with or without normalising before it."""

    def in_steps_of(count: int) -> bool:
        return bool(((pixels * count).round() - pixels * count).abs().max() < 1e-3)

    low, high = 255 * float(pixels.min()), 255 * float(pixels.max())
    if low < 0:
        return surely_pictures and -2.2 < low < -0.9 and 0.75 < high < 2.7
    dark_sixteen_bits = in_steps_of(65535)
    return 0.75 < high < 1.1 and not dark_sixteen_bits and (surely_pictures or in_steps_of(255**2))
