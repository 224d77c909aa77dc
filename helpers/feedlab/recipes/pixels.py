"""Stages for `OnDevice` that take uint8 `pixels` to what a model trains on."""

from collections.abc import Sequence

import torch
from torchvision.transforms import v2

Batch = dict[str, torch.Tensor]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet's red, green and blue


def to_model_range(pixels: torch.Tensor, device: torch.device | str) -> torch.Tensor:
    """uint8 pixels as floats from -1 to 1, converted after the copy to `device`."""
    return pixels.to(device, non_blocking=pixels.is_cpu) / 127.5 - 1


class Normalise:
    """Turns a batch's `pixels` into `pixel_values`. `mean` and `std` are on a scale of 0 to 1."""

    def __init__(self, mean: Sequence[float] = MEAN, std: Sequence[float] = STD) -> None:
        if max(*mean, *std) > 1:
            raise ValueError("Give `mean` and `std` on a scale of 0 to 1: divide them by 255.")
        self.levels = 255 * torch.tensor([list(mean), list(std)]).reshape(2, -1, 1, 1)

    def __call__(self, batch: Batch) -> Batch:
        rest = dict(batch)
        pixels = _take(rest, "pixels", "After a processor, leave Normalise out")
        if isinstance(pixels, list):
            raise ValueError("These images differ in size. A detector normalises them by itself.")
        if pixels.dtype != torch.uint8:
            raise ValueError(f"`pixels` must be uint8, not {pixels.dtype}. Was it scaled already?")
        self.levels = self.levels.to(pixels.device)  # kept there, since a copy makes the CPU wait
        mean, std = self.levels
        # A GPU's convolutions prefer channels last, but a CPU does this arithmetic slowly there.
        layout = torch.contiguous_format if pixels.is_cpu else torch.preserve_format
        floats = pixels.to(torch.float32, memory_format=layout)
        return {"pixel_values": floats.sub_(mean).div_(std), **rest}


class Mix:
    """Applies MixUp or CutMix to `pixel_values`, and turns `labels` into `soft_labels`.

    Those are for `cross_entropy`. A `transformers` model would take them for independent labels.
    """

    def __init__(self, classes: int, *, mixup: float = 0.2, cutmix: float = 1.0) -> None:
        """`mixup` and `cutmix` are each method's alpha: more mixes more, and 0 turns it off."""
        alphas = {v2.MixUp: mixup, v2.CutMix: cutmix}
        mixes = [
            mix(alpha=float(alpha), num_classes=classes) for mix, alpha in alphas.items() if alpha
        ]
        if not mixes:
            raise ValueError("Both `mixup` and `cutmix` are 0. Leave this stage out instead.")
        self.mix = v2.RandomChoice(mixes)

    def __call__(self, batch: Batch) -> Batch:
        rest = dict(batch)
        images = _take(rest, "pixel_values", "Put Normalise before Mix")
        images, soft_labels = self.mix(images, _take(rest, "labels", "Give the dataset its labels"))
        return {"pixel_values": images, "soft_labels": soft_labels, **rest}


def _take(batch: Batch, column: str, remedy: str) -> torch.Tensor:
    if column not in batch:
        raise ValueError(f"This stage needs `{column}`, and the batch has {list(batch)}. {remedy}.")
    return batch.pop(column)
