"""What a column holds, going by the words in its name and by its shape."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from feedlab.diagnosis.evidence.columns import is_readable
from feedlab.diagnosis.parts import is_a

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
OBJECTS = f"{BOXES}|annot\\w*|target|label|gt"
BOX_FORMATS = ("XYXY", "XYWH", "CXCYWH")
MOST_SHARE = 1.5  # no box in pixels is so small, and one in shares may stick out a little
FEW_VALUES = 32  # in a mask of floats

SHORTEST_SIDE = 8  # less is more likely a list of boxes or points than an image
SHORTEST_CLIP = 4000  # samples: a shorter row with no name is more likely features than sound

Stacks = list[torch.Tensor]  # each has samples of one size on its first axis, and then channels


class Roles(NamedTuple):
    """The names of columns."""

    input: str
    labels: str
    masks: list[str]
    boxes: list[str]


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
    if first.dtype == torch.bool and first.ndim == 3 and name.endswith(".mask"):
        return []  # it marks the padding, as in DETR
    ids = is_unnamed(name) and first[0].squeeze().ndim == 2 and first.dtype != torch.bool
    ids = ids and (not first.is_floating_point() or len(first[0].unique()) <= FEW_VALUES)
    if is_a(value, "torchvision.tv_tensors._mask.Mask") or says(name, MASKS) or ids:
        return [mask for stack in stacks for mask in stack]
    return []


def as_boxes(name: str, value: Any) -> list[torch.Tensor]:
    """Each sample's boxes, as (boxes, 4). A row may also hold its class and its sample."""
    is_list = isinstance(value, list | tuple) and all(map(is_readable, value))
    if not is_list and not (is_readable(value) and value.ndim in (2, 3)):
        return []
    each = [one.detach().float().cpu() for one in value]
    widths = {one.shape[-1] if one.ndim in (1, 2) else 0 for one in each if one.numel()}
    if widths in ({5}, {6}) and (says(name, OBJECTS) or is_unnamed(name)):
        return _without_classes(each, *widths)
    if widths - {4}:
        return []
    boxes = [one.reshape(-1, 4) for one in each]
    if says(name, BOXES) or stated_format(value):
        return boxes
    corners = all(bool((one[:, 2:] > one[:, :2]).all()) for one in boxes)
    return boxes if is_unnamed(name) and corners and widths else []


def _without_classes(each: list[torch.Tensor], width: int) -> list[torch.Tensor]:
    rows = torch.cat([one.reshape(-1, width) for one in each])
    whole = (rows.frac() == 0).all(0)
    if width == 6 and each[0].ndim == 1 and whole[:2].all() and not whole[2:].all():  # as in YOLO
        return [rows[rows[:, 0] == sample, 2:] for sample in range(int(rows[:, 0].max()) + 1)]
    if width == 5 and each[0].ndim == 2 and (whole[0] or whole[4]):
        class_first = whole[0] and (not whole[4] or rows[:, 0].max() < rows[:, 4].max())
        return [
            one.reshape(-1, 5)[:, 1:] if class_first else one.reshape(-1, 5)[:, :4] for one in each
        ]
    return []


def stated_format(column: Any) -> str:
    first = column[0] if isinstance(column, list | tuple) and column else column
    return (
        first.format.name
        if is_a(first, "torchvision.tv_tensors._bounding_boxes.BoundingBoxes")
        else ""
    )


def are_shares(boxes: torch.Tensor) -> bool:
    return bool((boxes <= MOST_SHARE).all())


def likely_format(boxes: torch.Tensor) -> str:
    if (boxes[:, 2:] >= boxes[:, :2]).all():
        return "XYXY"
    return "CXCYWH" if are_shares(boxes) else "XYWH"


def corners_of(boxes: torch.Tensor, form: str) -> torch.Tensor:
    first, second = boxes[:, :2], boxes[:, 2:]
    start = first - second / 2 if form == "CXCYWH" else first
    return torch.cat([start, second if form == "XYXY" else start + second], 1)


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
    if is_readable(value) and value.ndim == 2 and value.shape[1] > 1 and len(value):
        low, high = value.min(), value.max()  # label smoothing keeps two values
        is_one_hot = ((value == high).sum(1) == 1).all() and (
            (value == low) | (value == high)
        ).all()
        return value.float().argmax(1).tolist() if is_one_hot and 0 <= low < 0.5 < high <= 1 else []
    if is_readable(value) and value.ndim and value.numel() == len(value):
        value = value.flatten().tolist()
        if all(isinstance(one, float) and one in (0, 1) for one in value):
            value = [*map(int, value)]
    if isinstance(value, list | tuple):
        for kind in (int, str):
            if all(isinstance(one, kind) for one in value):
                return list(value)
    return []
