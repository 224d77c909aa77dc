"""Lesson 12's crops with the JPEGs decoded on the device: the loader only reads and draws."""

import io
import random
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch.nn.functional import interpolate
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder

from crop_pipelines import Job
from feedlab.recipes import choose_crop


def jpeg_decoder() -> Callable[..., list[torch.Tensor]]:
    """torchcodec's has replaced torchvision's, but its older releases have none."""
    try:
        from torchcodec.decoders import decode_jpeg
    except (ImportError, RuntimeError):
        from torchvision.io import decode_jpeg

        warnings.filterwarnings("ignore", ".*image decoding.*")
    return decode_jpeg


class DecodedOnDevice:
    def __init__(self, job: Job, device: torch.device, **options: Any) -> None:
        self.job, self.device, self.decode = job, device, jpeg_decoder()
        files = ImageFolder(job.folder, loader=self.read)
        options["pin_memory"] = False  # the decoder takes its bytes from ordinary memory
        self.loader = DataLoader(files, job.batch, collate_fn=joined, **options)

    def read(self, file: str) -> tuple[bytes, tuple[int, ...]]:
        encoded = Path(file).read_bytes()
        with Image.open(io.BytesIO(encoded)) as header:
            return encoded, choose_crop(*header.size, random, self.job.scale)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for encoded, lengths, boxes, labels in self.loader:
            images = self.decode(list(encoded.split(lengths)), device=self.device)
            crops = torch.cat([*map(self.crop, images, boxes)]).round().to(torch.uint8)
            flipped = torch.rand(len(crops), 1, 1, 1, device=self.device) < 0.5
            yield torch.where(flipped, crops.flip(-1), crops), labels

    def crop(self, image: torch.Tensor, box: tuple[int, ...]) -> torch.Tensor:
        left, top, right, bottom = box
        floats = image[None, :, top:bottom, left:right].float()  # a GPU cannot resize uint8
        return interpolate(floats, self.job.size, mode="bilinear", antialias=True)


def joined(samples: list[Any]) -> tuple[Any, ...]:
    """One tensor for all the bytes, since each tensor from a worker costs a shared file."""
    read, labels = zip(*samples, strict=True)
    files, boxes = zip(*read, strict=True)
    encoded = torch.frombuffer(bytearray(b"".join(files)), dtype=torch.uint8)
    return encoded, [*map(len, files)], boxes, torch.tensor(labels)
