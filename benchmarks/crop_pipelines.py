"""The stock pipeline of PyTorch's ImageNet example, and lesson 12's two, behind one interface.

This needs only torch, torchvision and what they bring.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

from lesson_code import recipe, taught

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CACHE_SIDE = 256
LESSON = recipe("12")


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
    return LESSON["cropped_loader"](
        *job.listing, job.size, scale=job.scale, batch_size=job.batch, **options
    )


def cached(job: Job, side: int = CACHE_SIDE, **options: Any) -> DataLoader:
    """The cache is written beside the folder, on first use."""
    names = {**LESSON, "Path": Path, "choose_crop": partial(LESSON["choose_crop"], scale=job.scale)}
    images = taught("12", "CachedImages", **names)["CachedImages"]
    dataset = images(*write_cache(job.folder, side), job.listing[1], job.size)
    return DataLoader(dataset, job.batch, collate_fn=LESSON["channels_last"], **options)


@cache
def write_cache(folder: Path, side: int) -> tuple[Path, Any]:
    path = folder.with_name(f"{folder.name}-{side}.bin")
    write = taught("12", "write_cache", Path=Path, **LESSON)["write_cache"]
    return path, write(Job(folder).listing[0], path, side)


def as_pair(batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
    return (batch["pixels"], batch["label"]) if isinstance(batch, Mapping) else tuple(batch)


@cache
def statistics_on(device: torch.device) -> torch.Tensor:
    """The mean and the deviation, in levels. Sent once, since each sending waits for a GPU."""
    return 255 * torch.tensor([MEAN, STD], device=device).reshape(2, 3, 1, 1)


def normalised(pixels: torch.Tensor) -> torch.Tensor:
    """What the model is given. Floats are normalised already."""
    if pixels.is_floating_point():
        return pixels
    mean, std = statistics_on(pixels.device)
    return pixels.float().sub_(mean).div_(std)
