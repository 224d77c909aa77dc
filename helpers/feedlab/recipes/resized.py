"""Images at one size, with nothing random about it: quick ones, and those for evaluation."""

import random
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision.transforms.v2 import functional as F

from .images import Colour, as_tensor, eight_bits, opened, upright
from .labels import Names
from .loader import plain_loader
from .samples import DecodedImages, Transform

FITS = ["squash", "crop", "pad"]


def check_fit(fit: str) -> None:
    if fit not in FITS:
        raise ValueError(f"fit must be one of {FITS}, not {fit!r}.")


def fitted(pixels: torch.Tensor, size: tuple[int, int], fit: str) -> torch.Tensor:
    """At this height and width: stretched to it, cropped at two edges, or padded with black."""
    (height, width), resized = pixels.shape[1:], list(size)
    if (height, width) == size:
        return pixels
    if fit != "squash":
        scale = (max if fit == "crop" else min)(size[0] / height, size[1] / width)
        resized = [max(1, round(side * scale)) for side in (height, width)]
    return F.center_crop(F.resize(pixels, resized, F.InterpolationMode.BICUBIC), list(size))


class ThreadedImages(DecodedImages):
    """The dataset of `threaded_loader`, which has its arguments."""

    def __init__(
        self,
        files: Any,
        labels: Any = None,
        size: int = 224,
        threads: int | None = None,
        *,
        fit: str = "squash",
        **options: Any,
    ) -> None:
        check_fit(fit)
        super().__init__(files, labels, size, threads, **options)
        self.fit = fit

    def decode(self, file: Any, rng: random.Random) -> torch.Tensor:
        with opened(file) as image:
            image.draft("RGB", (self.size, self.size))  # does nothing to other formats than JPEG
            pixels = as_tensor(upright(eight_bits(image, self.white, self.background)))
        return fitted(pixels, (self.size, self.size), self.fit)


def threaded_loader(
    files: Any,
    labels: Any = None,
    size: int = 224,
    threads: int | None = None,
    *,
    fit: str = "squash",
    transform: Transform | None = None,
    names: Names = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches of uint8 `pixels` (N, 3, size, size) and `labels`, decoded small and on threads.

    `fit` is "squash", "crop" or "pad". `transform` gets each sample, as uint8 (3, size, size).
    `options` go to the DataLoader.
    """
    reading = {"transform": transform, "names": names, "white": white, "background": background}
    return plain_loader(ThreadedImages(files, labels, size, threads, fit=fit, **reading), **options)


class EvaluationImages(DecodedImages):
    """The centre of each image, as uint8 `pixels`, at the scale that a checkpoint expects.

    The shorter side is resized to `size / crop_pct`. `names` is the training set's, so that a
    class has one number in both sets: it may be None only if the labels are numbers already.
    """

    def __init__(
        self,
        files: Any,
        labels: Any = None,
        size: int = 224,
        threads: int | None = None,
        *,
        names: Names,
        crop_pct: float = 0.875,
        interpolation: str = "bilinear",
        **options: Any,
    ) -> None:
        super().__init__(files, labels, size, threads, names=names, **options)
        if names is None and self.names is not None:
            raise ValueError(
                "These labels have names. Pass the training set's `.names` as `names`."
            )
        self.shorter = int(size / crop_pct)
        self.interpolation = F.InterpolationMode(interpolation)

    def decode(self, file: Any, rng: random.Random) -> torch.Tensor:
        with opened(file) as image:
            pixels = as_tensor(upright(eight_bits(image, self.white, self.background)))
        return F.center_crop(F.resize(pixels, [self.shorter], self.interpolation), [self.size])
