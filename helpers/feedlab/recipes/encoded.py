"""Training crops that the device decodes: workers only read the files, and choose the boxes.

The GPU's decoder is used only for plain colour JPEGs. Any other file is cropped in the worker, by
the ordinary decoder, and joins the same batch.
"""

import random
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from PIL import Image, JpegImagePlugin
from torch.nn.functional import interpolate
from torch.utils.data._utils.collate import default_collate, default_collate_fn_map

from .crops import Box, CroppedImages, choose_crop
from .images import opened, read_image
from .labelled import orientation_of
from .sources import name_of, open_source
from .streams import has_streams

MOST_PIXELS = 4_200_000  # a larger JPEG is better decoded at a reduced size, which a GPU cannot do
AT_ONCE = 64  # files whose whole images are in the device's memory together
MOST_DIFFERENCE = 5  # levels of 255, on average: decoders interpolate colour in different ways


class Order(NamedTuple):
    """What to make of one JPEG."""

    name: str
    length: int  # in bytes
    box: Box
    flip: bool


def is_plain_jpeg(image: Any, content: bytes) -> bool:
    """Whether a GPU's decoder takes this file quickly, and makes of it what Pillow does."""
    if image.format != "JPEG" or image.mode != "RGB" or orientation_of(image) != 1:
        return False
    is_usual = JpegImagePlugin.get_sampling(image) >= 0 and image.info.get("adobe_transform") != 0
    is_whole = content.endswith(b"\xff\xd9")
    is_small = image.width * image.height <= MOST_PIXELS
    return is_usual and is_whole and is_small and not image.info.get("progressive")


@cache
def _jpeg_decoder() -> Any:
    try:
        return import_module("torchcodec.decoders").decode_jpeg
    except (ImportError, RuntimeError, AttributeError):  # older releases have none
        return import_module("torchvision.io").decode_jpeg


def decode_jpegs(files: list[torch.Tensor], device: torch.device) -> list[torch.Tensor]:
    """uint8 (3, H, W) for each file's bytes. Only an NVIDIA GPU has a decoder of its own."""
    if not has_streams(device) or torch.version.hip:
        device = torch.device("cpu")
    else:
        # nvJPEG does not wait for queued kernels, and can overwrite memory that they still read.
        torch.cuda.current_stream(device).synchronize()
    with warnings.catch_warnings(action="ignore"):  # torchvision's decoder is deprecated
        return _jpeg_decoder()(files, device=device)


@dataclass
class EncodedCrops:
    """A batch's `pixels` before they are decoded. Moving it to a device decodes it there."""

    content: torch.Tensor  # all the JPEGs in one, since each tensor from a worker costs a file
    orders: list[Order | None]  # None stands for the next of the `finished` crops
    finished: torch.Tensor
    checked: ClassVar[set[torch.device]] = set()

    def __len__(self) -> int:
        return len(self.orders)

    def to(self, device: torch.device | str, non_blocking: bool = True) -> torch.Tensor:
        """uint8 (N, 3, size, size)."""
        device, size = torch.device(device), self.finished.shape[-1]
        finished = iter(self.finished.to(device, non_blocking=True).float())
        images, crops = self.decoded(device), []
        for order in self.orders:
            crops.append(_crop(next(images), order, size, device) if order else next(finished))
        return torch.stack(crops).round_().to(torch.uint8, memory_format=torch.channels_last)

    def decoded(self, device: torch.device) -> Iterator[torch.Tensor]:
        orders = [order for order in self.orders if order]
        files = self.content.split([order.length for order in orders])
        for start in range(0, len(files), AT_ONCE):
            some, named = list(files[start : start + AT_ONCE]), orders[start : start + AT_ONCE]
            try:
                images = decode_jpegs(some, device)
            except torch.OutOfMemoryError:
                raise
            except RuntimeError:
                if device not in self.checked:  # the decoder itself may be what is broken
                    _with_pillow(some, named)
                    raise
                images = _with_pillow(some, named)  # one odd file fails all, and is not named
            if device not in self.checked:
                _check(images, _with_pillow(some, named), named, device)
                self.checked.add(device)
            yield from images


def _crop(image: torch.Tensor, order: Order, size: int, device: torch.device) -> torch.Tensor:
    left, top, right, bottom = order.box
    crop = image[None, :, top:bottom, left:right].to(device, non_blocking=True)
    square = interpolate(crop.float(), size, mode="bilinear", antialias=True)[0]
    return square.flip(-1) if order.flip else square


def _with_pillow(files: list[torch.Tensor], orders: list[Order]) -> list[torch.Tensor]:
    pairs = zip(files, orders, strict=True)
    return [read_image({"bytes": file.numpy().tobytes(), "path": o.name}) for file, o in pairs]


def _check(
    images: list[torch.Tensor], wanted: list[torch.Tensor], orders: list[Order], device: Any
) -> None:
    """The first files that a device decodes are held against the ordinary decoder."""
    for image, right, order in zip(images, wanted, orders, strict=True):
        if (
            image.shape != right.shape
            or (image.cpu() - right.float()).abs().mean() > MOST_DIFFERENCE
        ):
            raise RuntimeError(
                f"The decoder on {device} does not agree with Pillow on {order.name}. Use "
                "CroppedImages in place of EncodedImages."
            )


class EncodedImages(CroppedImages):
    """`CroppedImages` with the decoding left to the device: the same arguments and boxes.

    Its batches' `pixels` are still encoded. `OnDevice` turns them into uint8 (N, 3, size, size).

    Only whole, upright, baseline colour JPEGs of up to 4.2 megapixels go to the device, 64 at a
    time. A worker crops the rest. Without an NVIDIA GPU, the main process decodes. Decoding waits
    for the current stream, so use `ahead=True`, where that is not the model's.

    Crops differ from those of `CroppedImages` by about 1 level of 255 on average, or up to 8 where
    that decodes a finely detailed crop at a reduced size.
    """

    collate_samples = staticmethod(default_collate)  # type: ignore[assignment]

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if self.transform:
            raise ValueError(
                "A `transform` needs pixels, and workers never see those. Give it to OnDevice as a "
                "stage, or use CroppedImages."
            )

    def decode(self, file: Any, rng: random.Random) -> Any:
        if not isinstance(file, Image.Image):
            with open_source(file) as stored:
                file = {"bytes": stored.read(), "path": name_of(file)}
            with opened(file) as image:
                size, is_plain = image.size, is_plain_jpeg(image, file["bytes"])
            if is_plain:
                box, flip = choose_crop(*size, rng, self.scale), self.flip and rng.random() < 0.5
                order = Order(file["path"], len(file["bytes"]), box, flip)
                return OneCrop(self.size, file["bytes"], order)
        return OneCrop(self.size, finished=super().decode(file, rng))


@dataclass
class OneCrop:
    """A sample's `pixels`: a JPEG with its order, or else a crop that the worker has finished."""

    size: int
    content: bytes = b""
    order: Order | None = None
    finished: torch.Tensor | None = None


def _collate_crops(crops: list[OneCrop], **_: Any) -> EncodedCrops:
    content = np.frombuffer(bytearray().join(crop.content for crop in crops), np.uint8)
    finished = [crop.finished for crop in crops if crop.finished is not None]
    none = torch.empty(0, 3, crops[0].size, crops[0].size, dtype=torch.uint8)
    orders = [crop.order for crop in crops]
    return EncodedCrops(
        torch.from_numpy(content), orders, torch.stack(finished) if finished else none
    )


default_collate_fn_map[OneCrop] = _collate_crops  # so that any DataLoader can batch them
