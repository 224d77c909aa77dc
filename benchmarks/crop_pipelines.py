"""The stock pipeline of PyTorch's ImageNet example, and our two, behind one interface.

This needs only torch, torchvision and what they bring.
"""

import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from harness import feedlab

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
NORMALISE = feedlab.recipes.Normalise(MEAN, STD)


@dataclass(frozen=True)
class Job:
    """Batches of random crops, flipped half of the time, from a folder of class folders."""

    folder: Path
    batch: int = 32
    size: int = 224
    scale: tuple[float, float] = (0.08, 1.0)

    @cached_property
    def listing(self) -> tuple[list[str], list[int]]:
        """The files, and their labels."""
        found = ImageFolder(self.folder)
        return [file for file, _ in found.samples], found.targets


Pipeline = Callable[[Job], Iterable[Any]]


def stock(job: Job, **options: Any) -> DataLoader:
    steps = [
        transforms.RandomResizedCrop(job.size, job.scale),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return DataLoader(ImageFolder(job.folder, transforms.Compose(steps)), job.batch, **options)


def ours(job: Job, **options: Any) -> DataLoader:
    return feedlab.recipes.cropped_loader(
        *job.listing, job.size, scale=job.scale, batch_size=job.batch, **options
    )


def cached(job: Job, side: int | None = None, **options: Any) -> DataLoader:
    images = cache_of(job, side)
    return DataLoader(images, job.batch, collate_fn=images.collate_samples, **options)


@cache
def cache_of(job: Job, side: int | None) -> Any:
    """The cache is written beside the folder, on first use."""
    path = job.folder.with_name(f"{uuid.uuid4()}.bin")
    return feedlab.recipes.CachedImages(
        *job.listing, job.size, path=path, side=side, scale=job.scale
    )


def as_pair(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
    if not isinstance(batch, Mapping):
        return tuple(batch)
    return batch["pixels" if "pixels" in batch else "pixel_values"], batch["labels"]


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    """What the model is given. Floats are normalised already."""
    return pixels if pixels.is_floating_point() else NORMALISE({"pixels": pixels})["pixel_values"]
