"""What a column holds, going by the words in its name and by its shape."""

import re
from functools import lru_cache
from typing import Any

import torch
from torchvision.tv_tensors import BoundingBoxes, Mask

from feedlab.diagnosis.evidence.columns import is_readable

PIXELS = "pixel|image|img|photo|picture"
NOT_PIXELS = (
    r"\w*mask|label\w*|target|seg|segm\w*|depth\w*|flow|heat|heatmap|weight|noise|feature\w*"
    r"|(log)?(mel)?spec(tr\w+)?|(log)?mel|fbank"
)
SOUND = "audio|wav|wave|waveform|speech|sound|pcm"
CLASSES = "label|class|classes|cls|category|target|y"
NOT_CLASSES = (
    "id|idx|index|indices|len|length|size|count|num|rate|sr|width|height|epoch|step|time|frame"
    "|task|domain|source|dataset|speaker|lang|language|shard|group|bucket|mask"
)
MASKS = "mask|seg|segmentation|segmap|annotation|label|target|gt|y"
NOT_MASKS = "attention|pixel|pad|padding|valid|ignore|loss|crowd|token|input"
BOXES = "b?box|b?boxes"

SHORTEST_SIDE = 8  # less is more likely a list of boxes or points than an image
SHORTEST_CLIP = 4000  # samples: a shorter row with no name is more likely features than sound

Stacks = list[torch.Tensor]  # each has samples of one size on its first axis, and then channels


@lru_cache(1024)
def says(name: str, words: str) -> bool:
    """Whether a name has one of these whole words, so that `melanoma` does not say `mel`."""
    found = re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return any(re.fullmatch(f"({words})s?", word, re.I) for word in found)


def is_unnamed(name: str) -> bool:
    return name == "batch" or name.endswith("]")


def _stacks(value: Any, axes: int) -> Stacks:
    """A tensor, or a list of samples that have so many axes and perhaps several sizes."""
    if isinstance(value, list | tuple):
        alike = all(is_readable(one) and one.ndim == axes and one.numel() for one in value)
        return [one.detach()[None] for one in value] if alike else []
    return [value.detach()] if is_readable(value) and value.numel() else []


def as_pictures(name: str, value: Any) -> Stacks:
    def channels_first(stack: torch.Tensor) -> torch.Tensor | None:
        if stack.ndim == 3 and says(name, PIXELS):
            stack = stack[:, None]
        if stack.ndim in (4, 5) and stack.dtype != torch.bool:
            last = stack.shape[-2:]
            for axis, sides in [(-3, last), (-1, stack.shape[-3:-1]), (1, last)]:
                if stack.shape[axis] in (1, 3) and min(sides) >= SHORTEST_SIDE:
                    return stack.movedim(axis, 1)
        return None

    found = [] if says(name, NOT_PIXELS) else map(channels_first, _stacks(value, 3))
    return [stack for stack in found if stack is not None]


def as_sounds(name: str, value: Any) -> Stacks:
    """Waveforms as (clips, channels, samples)."""
    named = says(name, SOUND) or name.endswith("input_values")
    stacks = [one[:, None] if one.ndim == 2 else one for one in _stacks(value, 1)]
    return [
        stack
        for stack in stacks
        if stack.ndim == 3 and stack.shape[1] <= 2 and not says(name, f"{NOT_PIXELS}|id")
        if stack.is_floating_point() or stack.dtype == torch.int16
        if named or stack.shape[2] >= SHORTEST_CLIP
    ]


def as_masks(name: str, value: Any) -> list[torch.Tensor]:
    """A mask for each sample, if the column holds a class for each pixel."""
    stacks = _stacks(value, 2) or _stacks(value, 3)
    if not stacks or says(name, NOT_MASKS):
        return []
    first = stacks[0]
    if first.ndim not in (3, 4) or min(first.shape[-2:]) < SHORTEST_SIDE:
        return []
    ids = first.dtype in (torch.int64, torch.int32, torch.uint8) and first[0].squeeze().ndim == 2
    if isinstance(value, Mask) or says(name, MASKS) or (is_unnamed(name) and ids):
        return [mask for stack in stacks for mask in stack]
    return []


def as_boxes(name: str, value: Any) -> list[torch.Tensor]:
    """Each sample's boxes, as (boxes, 4)."""
    is_list = isinstance(value, list | tuple) and all(map(is_readable, value))
    if not is_list and not (is_readable(value) and value.ndim in (2, 3)):
        return []
    each = list(value)
    if not all(one.ndim in (1, 2) and (one.shape[-1] == 4 or not one.numel()) for one in each):
        return []
    boxes = [one.detach().reshape(-1, 4).float().cpu() for one in each]
    if says(name, BOXES) or any(isinstance(one, BoundingBoxes) for one in (value, *each[:1])):
        return boxes
    corners = all(bool((one[:, 2:] > one[:, :2]).all()) for one in boxes)
    return boxes if is_unnamed(name) and corners else []


def class_column(named: dict[str, Any], declared: list[str]) -> str:
    """The column with a class for each sample, or "". `declared` have names for their classes."""
    sides = {side for value in named.values() if is_readable(value) for side in value.shape[1:]}
    found = {name: as_classes(value) for name, value in named.items() if as_classes(value)}
    certain = [name for name in found if name in declared or says(name.split(".")[-1], CLASSES)]
    likely = [
        name
        for name, classes in found.items()
        if isinstance(classes[0], int) and not says(name, NOT_CLASSES)
        if max(classes) < SHORTEST_SIDE or max(classes) not in sides  # or else they are lengths
    ]
    return next(iter(certain + likely), "") if len(named) > 1 else ""


def as_classes(value: Any) -> list[Any]:
    if is_readable(value) and value.ndim and value.numel() == len(value):
        value = value.flatten().tolist()
        if all(isinstance(one, float) and one in (0, 1) for one in value):
            value = [*map(int, value)]
    if isinstance(value, list | tuple):
        for kind in (int, str):
            if all(isinstance(one, kind) for one in value):
                return list(value)
    return []
