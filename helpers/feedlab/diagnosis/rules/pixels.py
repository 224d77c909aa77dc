"""Faults in the values of pictures."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.pictures import USUAL, candidates, held_statistics
from feedlab.diagnosis.evidence.roles import PIXELS, says
from feedlab.diagnosis.parts import attributes_of
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice, fault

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

TWICE_LOW, TWICE_HIGH = -30, 25  # normalising twice with a deviation of 0.15 or more stays inside
BELOW_ANY_BLACK, FAR_BELOW, ABOVE_ANY_WHITE = -2.7, -5, 4
ROUNDED = 0.02  # people round the usual statistics
HARD_FLOOR = 0.05  # of the span: black is a limit that many pixels near, and noise has a long tail
OFF_CENTRE, WIDE = -0.5, 2  # a mean and a deviation that the data's own statistics would not give
AT_THE_LIMIT = 0.05  # of the values
LEVELS_LEFT = 16, 150  # of the 256, when 0..1 is cut out of normalised pixels
SCRAMBLED, FEWEST_TRIED = 0.7, 4  # the share of the pictures that were tried


class Pixels:
    """The pictures' values, as (channels, values)."""

    def __init__(self, evidence: Evidence, pictures: Any) -> None:
        self.evidence, self.name, self.dtype = evidence, pictures.name, pictures.dtype
        self.values = pictures.values
        self.low, self.high = float(self.values.min()), float(self.values.max())
        self.named, self.colour = says(self.name, PIXELS), pictures.channels == 3
        self.levels = len(self.values[0].unique())
        self.varied = self.dtype.is_floating_point and self.levels > DARK_LEVELS
        self.span = f"`{self.name}` runs from {self.low:.4g} to {self.high:.4g}"


def of_pixels(test: Callable[[Pixels], Messages]) -> Callable[[Evidence], Messages]:
    @wraps(test)
    def of_evidence(evidence: Evidence) -> Messages:
        pictures = evidence.seen.pictures
        if pictures and pictures.values.isfinite().all():
            yield from test(Pixels(evidence, pictures))

    return of_evidence


@fault(
    "rescaled-twice",
    "02",
    "Divide by 255 once, as `ToTensor` does, and use statistics from 0 to 1.",
    at="normalise",
)
@of_pixels
def rescaled_twice(pixels: Pixels) -> Messages:
    """the images span one grey level, at the value of black"""
    if not _rescaled_twice(pixels):
        return
    evidence, found = pixels.evidence, f"{pixels.span}, with each channel in a sliver of its range"
    twice, places = f"{found}: the pixels were divided by 255 twice", evidence.calls.places
    if means := [float(m.max()) for m, _ in held_statistics(evidence.parts) if m.max() > 1]:
        cause = f"a mean of {means[0]:.4g}, on the scale of 0 to 255, met pixels from 0 to 1"
        yield Tailored(f"{found}: {cause}.", "Divide the mean and the deviation by 255.")
    elif "processor" in places:
        fix = "Give the processor uint8 images, or pass `do_rescale=False`."
        yield Tailored(f"{twice}.", fix, place=places["processor"])
    elif any(attributes_of(part).get("max_pixel_value") == 255 for part in evidence.parts):
        yield Tailored(f"{twice}.", "Albumentations' `Normalize` divides too. Give it uint8.")
    else:
        yield f"{twice}, or their mean is on the scale of 0 to 255."


@fault("not-rescaled", "02", "Divide by 255 before you subtract the mean.", at="normalise")
@of_pixels
def not_rescaled(pixels: Pixels) -> Messages:
    """normalised images run into the hundreds"""
    unscaled = _inside(pixels.high, UNSCALED_WHITE) and pixels.low > BLACK[0]
    normalised = pixels.low < BLACK[1] or "normalise" in pixels.evidence.calls.places
    if pixels.colour and unscaled and normalised and not _in_steps_of(pixels.values, 1):
        yield f"{pixels.span}, as bytes do that are normalised like floats."


@advice(
    "not-rescaled", "02", "Divide by 255, unless your model does. `ToTensor` divides only uint8."
)
@of_pixels
def floats_to_255(pixels: Pixels) -> Messages:
    """images are floats from 0 to 255, as a few models want them"""
    is_bytes = pixels.low >= 0 and BYTE_PEAK < pixels.high <= 255
    if pixels.varied and is_bytes and (pixels.colour or pixels.named):
        yield f"{pixels.span}, as floats."


@fault("statistics-swapped", "02", "Give the mean first, and then the deviation.", at="normalise")
@of_pixels
def statistics_swapped(pixels: Pixels) -> Messages:
    """black lies where well-known statistics put it if they change places, or the deviation is impossible for its mean"""
    lows, highs = pixels.values.amin(1), pixels.values.amax(1)
    for mean, std in (torch.tensor(pair).double() for pair in USUAL if len(pair[0]) == 3):
        fits = pixels.colour and lows.allclose(-std / mean, rtol=ROUNDED)
        if fits and (highs < (1 + ROUNDED - std) / mean).all():
            yield f"{pixels.span}, as with a mean of {std[0]:.3g} and a deviation of {mean[0]:.3g}."
    for mean, std in held_statistics(pixels.evidence.parts):
        are_measured = len(std.unique()) == 3 and ((mean > 0) & (mean < std)).all()
        if are_measured and _is_too_wide(mean, std) and not _is_too_wide(std, mean):
            given = f"The mean is {mean[0, 0]:.3g} and the deviation {std[0, 0]:.3g}"
            yield f"{given}. No pixels from 0 to 1 spread so far around such a mean."


def _is_too_wide(mean: torch.Tensor, std: torch.Tensor) -> bool:
    """Pure black and white spread the most, with a variance of mean × (1 - mean)."""
    return bool((std > (1 + ROUNDED) * (mean * (1 - mean)).clamp(0).sqrt()).any())


@fault(
    "collapsed", "04", "Print the range after each step. Keep pixels uint8 until you scale them."
)
@of_pixels
def collapsed(pixels: Pixels) -> Messages:
    """every image is blank, or was cast from floats to 0 and 1"""
    widest = (pixels.values.amax(1) - pixels.values.amin(1)).max()
    cast = pixels.dtype == torch.uint8 and pixels.high == 1 and pixels.values.mean() < FEW_ONES
    if (pixels.named or pixels.colour) and widest < BLANK_SPAN and not _rescaled_twice(pixels):
        yield f"{pixels.span}, and every image is blank."
    elif pixels.named and pixels.colour and cast:
        yield f"`{pixels.name}` is 0 with a few 1s, as if it was cast from floats."


@fault(
    "normalised-twice",
    "02",
    "Normalise once. An image processor has done it already.",
    at="normalise",
)
@of_pixels
def normalised_twice(pixels: Pixels) -> Messages:
    """black lies where a second normalising would put it"""
    if pixels.varied and (_at_twice_black(pixels) or _far_below_black(pixels)):
        yield f"{pixels.span}, where normalising once leaves black at about -1 or -2."


@fault(
    "clipped",
    "12",
    "Change colours on uint8, or on floats from 0 to 1, and normalise last.",
    at="clip",
)
@of_pixels
def clipped(pixels: Pixels) -> Messages:
    """a colour transform gets floats far outside 0 to 1, or normalised images are cut to it"""
    calls = pixels.evidence.calls.images
    if calls.clipping:
        function, low, high = calls.clipping
        yield f"`{function}` got values from {low:.3g} to {high:.3g}, and clips them to 0..1."
    zeros = float((pixels.values == 0).double().mean())
    if pixels.varied and pixels.low == 0 and pixels.high <= 1 and zeros > AT_THE_LIMIT:
        inside = pixels.values[(pixels.values > 0) & (pixels.values < 1)]
        stretched = pixels.colour and _inside(pixels.levels, LEVELS_LEFT) and pixels.high == 1
        if (calls.normalised or stretched) and not _in_steps_of(inside, 255):
            yield f"{pixels.span} after it was normalised, and {zeros:.0%} of it is exactly 0."


@fault("scrambled-axes", "02", "Reorder axes with `permute`. `reshape` and `view` only recut them.")
def scrambled_axes(evidence: Evidence) -> Messages:
    """undoing a `reshape` between (H, W, 3) and (3, H, W) makes the images smoother"""
    if pictures := evidence.seen.pictures:
        tried = pictures.smoother_if_reordered
        if len(tried) >= FEWEST_TRIED and sum(tried) >= SCRAMBLED * len(tried):
            share = f"{sum(tried)} of {len(tried)} images of `{pictures.name}`"
            yield f"In {share}, the colours are mixed up with the rows and columns."


@advice("wide-dtype", "04", "Keep pixels uint8 in the loader, and make them float32 on the device.")
@of_pixels
def wide_dtype(pixels: Pixels) -> Messages:
    """images arrive as `int64` or `float64`"""
    bytes_as_int64 = pixels.dtype == torch.int64 and BYTE_PEAK < pixels.high <= 255
    if pixels.dtype == torch.float64 or bytes_as_int64:
        yield f"`{pixels.name}` arrives as {pixels.dtype}, at 8 bytes for each value."


def _rescaled_twice(pixels: Pixels) -> bool:
    sure = pixels.named or pixels.colour
    return pixels.varied and (
        _squashed(pixels.values) or _within_one_level(pixels.values, surely_pictures=sure)
    )


def _at_twice_black(pixels: Pixels) -> bool:
    lows, highs = pixels.values.amin(1, keepdim=True), pixels.values.amax(1, keepdim=True)
    for mean, std in candidates(pixels.evidence.parts, len(lows)):
        black, white = (((end - mean) / std - mean) / std for end in (0, 1))
        fits = (
            lows.allclose(black, rtol=ROUNDED) and (highs < white + ROUNDED * (white - black)).all()
        )
        unlike_once = (lows < BELOW_ANY_BLACK).all() or (highs > ABOVE_ANY_WHITE).all()
        if fits and unlike_once and _is_off_centre(pixels.values):
            return True
    return False


def _far_below_black(pixels: Pixels) -> bool:
    values, low, high = pixels.values, pixels.low, pixels.high
    # A spectrogram has such values too, but neither 8-bit levels nor three like colours.
    kinship = torch.corrcoef(values).min() if pixels.colour else 1
    is_photograph = pixels.levels <= 256 or bool(0.5 < kinship < 0.9999)
    if not (is_photograph and low > TWICE_LOW and -OFF_CENTRE < high < min(TWICE_HIGH, -1.5 * low)):
        return False
    darkest, dark = values.quantile(torch.tensor([0.01, 0.05]).double())
    below = dark < FAR_BELOW or (
        dark < BELOW_ANY_BLACK and darkest - low < HARD_FLOOR * (high - low)
    )
    return bool(below) and _is_off_centre(values)


def _is_off_centre(values: torch.Tensor) -> bool:
    return bool(values.mean() < OFF_CENTRE or values.std() > WIDE)


def _in_steps_of(values: torch.Tensor, count: int) -> bool:
    return bool((((values * count).round() - values * count).abs() < OFF_STEP).all())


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
    low, high = 255 * float(pixels.min()), 255 * float(pixels.max())
    if low < 0:
        return surely_pictures and _inside(low, NORMALISED_LOW) and _inside(high, NORMALISED_HIGH)
    dark_sixteen_bits = _in_steps_of(pixels, 65535)
    near_white = _inside(high, RESCALED_HIGH)
    return (
        near_white and not dark_sixteen_bits and (surely_pictures or _in_steps_of(pixels, 255**2))
    )
