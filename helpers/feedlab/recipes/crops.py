"""Random crops for training, which decode no more of a JPEG than the crop needs."""

import math
import random
from typing import Any

import torch
from PIL import Image
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader, default_collate

from .images import Colour, as_tensor, eight_bits, opened, upright
from .labels import Names
from .loader import plain_loader
from .samples import DecodedImages, Sample, Transform

Box = tuple[int, int, int, int]


def choose_crop(
    width: int, height: int, rng: random.Random, scale: tuple[float, float] = (0.08, 1.0)
) -> Box:
    """A box (left, top, right, bottom), chosen as RandomResizedCrop chooses it."""
    for _ in range(10):
        area, ratio = width * height * rng.uniform(*scale), (4 / 3) ** rng.uniform(-1, 1)
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            left, top = rng.randint(0, width - w), rng.randint(0, height - h)
            return left, top, left + w, top + h
    w, h = min(width, round(height * 4 / 3)), min(height, round(width * 4 / 3))
    left, top = (width - w) // 2, (height - h) // 2  # nothing fitted, so take the centre
    return left, top, left + w, top + h


def decode_crop(image: Image.Image, box: Box, size: int, **decoding: Any) -> torch.Tensor:
    """That box of an image that is not yet decoded, as upright uint8 (3, H, W)."""
    (left, top, right, bottom), (width, height) = box, image.size
    enough = math.ceil(width * size / (right - left)), math.ceil(height * size / (bottom - top))
    if drafted := image.draft("RGB", enough):  # None for other formats than JPEG
        _, (_, _, drafted_width, _) = drafted
        left, top, right, bottom = (round(edge * drafted_width / width) for edge in box)
    return as_tensor(upright(eight_bits(image, **decoding).crop((left, top, right, bottom))))


def to_square(crop: torch.Tensor, size: int) -> torch.Tensor:
    """uint8 (3, H, W), stretched to (3, size, size)."""
    batch_of_one = crop.permute(1, 2, 0)[None].permute(0, 3, 1, 2)  # channels last: the fast case
    return interpolate(batch_of_one, (size, size), mode="bilinear", antialias=True)[0]


def channels_last(samples: list[Sample]) -> Sample:
    """Collates, and leaves each pixel's three values side by side in memory, as decoded."""
    batch = default_collate([{**s, "pixels": s["pixels"].permute(1, 2, 0)} for s in samples])
    return {**batch, "pixels": batch["pixels"].permute(0, 3, 1, 2)}


class CroppedImages(DecodedImages):
    """The dataset of `cropped_loader`, which has its arguments."""

    collate_samples = staticmethod(channels_last)

    def __init__(
        self,
        files: Any,
        labels: Any = None,
        size: int = 224,
        threads: int | None = None,
        *,
        scale: tuple[float, float] = (0.08, 1.0),
        flip: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(files, labels, size, threads, **options)
        self.scale, self.flip = scale, flip

    def crop(self, file: Any, rng: random.Random) -> torch.Tensor:
        with opened(file) as image:
            box = choose_crop(*image.size, rng, self.scale)
            return decode_crop(image, box, self.size, white=self.white, background=self.background)

    def decode(self, file: Any, rng: random.Random) -> torch.Tensor:
        pixels = to_square(self.crop(file, rng), self.size)
        return pixels.flip(-1) if self.flip and rng.random() < 0.5 else pixels


def cropped_loader(
    files: Any,
    labels: Any = None,
    size: int = 224,
    threads: int | None = None,
    *,
    transform: Transform | None = None,
    scale: tuple[float, float] = (0.08, 1.0),
    flip: bool = True,
    names: Names = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Training batches of uint8 `pixels` (N, 3, size, size) and `labels`: a random crop and flip.

    A crop covers `scale` of the area, with sides from 3:4 to 4:3, and is stretched to a square.
    `transform` then gets each sample, as uint8 (3, size, size). `options` go to the DataLoader.
    """
    reading = {"transform": transform, "names": names, "white": white, "background": background}
    images = CroppedImages(files, labels, size, threads, scale=scale, flip=flip, **reading)
    return plain_loader(images, **options)
