"""What is kept of a column of boxes, of masks, or of tokens' labels."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import torch

from feedlab.diagnosis.evidence import roles
from feedlab.diagnosis.evidence.columns import is_readable

BOX_SLACK = 1.05  # of the side: rounding and rotation push a box a little over the edge
MOST_IDS = 32  # more values are a target image's grey levels
STUDIED_MASKS = 48
IGNORED, IMAGE_RUN = -100, 16  # so many equal tokens in a row stand for an image
ON_A_SLOPE, FRINGE_IDS = 0.6, 4  # of an id's pixels, and such ids in one mask


@dataclass
class Boxes:
    stated: str = ""  # their format, if they state one
    samples: int = 0
    with_boxes: int = 0  # samples
    beyond_the_first: int = 0  # those that were not first in their batch
    count: int = 0
    in_pixels: bool = False
    not_corners: int = 0  # the second pair of numbers is below the first
    outside: int = 0  # of the longer side, as in any format
    outside_their_axis: int = 0
    farthest: float = 0.0
    side: int = 0  # of the picture with the farthest box

    def add(
        self, each: list[torch.Tensor], own: roles.Stacks, every: roles.Stacks, stated: str
    ) -> None:
        """`own` are the input's pictures, and `every` those of any column."""
        each = [boxes[boxes.amax(1) > 0] for boxes in each]  # other rows are padding
        boxes, side = torch.cat(each), max(max(stack.shape[-2:]) for stack in every)
        height, width = (max(stack.shape[axis] for stack in own) for axis in (-2, -1))
        self.stated, self.samples = stated, self.samples + sum(map(len, own))
        self.with_boxes += sum(len(one) > 0 for one in each)
        self.beyond_the_first += sum(len(one) > 0 for one in each[1:])
        self.count += len(boxes)
        self.in_pixels |= not roles.are_shares(boxes)
        self.not_corners += int((boxes[:, 2:] < boxes[:, :2]).any(1).sum())
        self.outside += int((boxes > BOX_SLACK * side + 1).any(1).sum())
        limits = BOX_SLACK * torch.tensor([width, height] * 2) + 1
        self.outside_their_axis += int((boxes > limits).any(1).sum())
        if len(boxes) and boxes.max() > self.farthest:
            self.farthest, self.side = float(boxes.max()), side


@dataclass
class Masks:
    count: int = 0
    ids_over_255: bool = True  # each has few values, and all are whole numbers over 255
    is_whole: bool = True  # its values are
    ids: Counter[int] = field(default_factory=Counter)  # pixels, of the masks that were studied
    studied: int = 0
    with_fringes: int = 0  # several ids that lie only between two others
    transposed: int = 0  # in shape, against their image

    def add(self, each: list[torch.Tensor], own: roles.Stacks) -> None:
        self.count += len(each)
        if self.ids_over_255 and each[0].is_floating_point():
            levels = 255 * each[0].float().unique()
            whole = levels.allclose(levels.round(), atol=1e-3)
            self.ids_over_255 = whole and len(levels) <= MOST_IDS
        height, width = own[0].shape[-2:]
        self.transposed += height != width and each[0].shape[-2:] == (width, height)
        for mask in each[: STUDIED_MASKS - self.studied]:
            rows = mask.flatten(0, -2)[:: max(1, mask.shape[:-1].numel() // 128)].cpu().float()
            self.is_whole &= not rows.frac().any()
            self.studied += 1
            if self.is_whole and rows.numel():
                ids, places, counts = rows.unique(return_inverse=True, return_counts=True)
                self.ids.update(dict(zip(ids.long().tolist(), counts.tolist(), strict=True)))
                on_a_slope = rows.diff()[:, 1:] * rows.diff()[:, :-1] > 0
                sloping = places[:, 1:-1][on_a_slope].bincount(minlength=len(ids))
                self.with_fringes += int((sloping > ON_A_SLOPE * counts).sum()) >= FRINGE_IDS


@dataclass
class Tokens:
    rows: int = 0
    unlabelled: int = 0  # rows
    counted: int = 0
    counted_padding: int = 0
    counted_image: int = 0
    are_scattered: bool = False  # the labels are not the inputs, as for a masked language model

    def add(self, named: dict[str, Any]) -> None:
        ids: Any = named.get("input_ids")
        labels: Any = named.get("labels")
        if not (
            is_readable(ids) and is_readable(labels) and ids.ndim == 2 and ids.shape == labels.shape
        ):
            return
        counts, is_real = (
            labels != IGNORED,
            named.get("attention_mask", torch.ones_like(ids)).bool(),
        )
        are_copies = (labels == ids) & counts
        self.are_scattered |= bool(2 * are_copies.sum() < counts.sum())
        self.rows += len(ids)
        self.unlabelled += int((~counts.any(1)).sum())
        self.counted += int(counts.sum())
        self.counted_padding += (
            int((are_copies & ~is_real).sum()) if is_real.shape == ids.shape else 0
        )
        if (
            ids.shape[1] >= IMAGE_RUN
            and any(name.startswith("pixel") for name in named)
            and is_real.shape == ids.shape
        ):
            runs = ids.masked_fill(~is_real, -1).unfold(1, IMAGE_RUN, 1)
            fillers = runs[..., 0][(runs == runs[..., :1]).all(2)].unique()
            self.counted_image += int((are_copies & torch.isin(ids, fillers)).sum())
