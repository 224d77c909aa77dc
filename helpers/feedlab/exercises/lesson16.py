"""Checks for lesson 16."""

import json
import math
from collections.abc import Mapping
from typing import Any

import torch
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

from feedlab.exercises.judging import (
    Answer,
    Judge,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_tensor,
    expect_type,
    if_so,
)

IGNORE = 255


def _boxes(count: int, height: int, width: int) -> tv_tensors.BoundingBoxes:
    half = torch.tensor([width, height]) / 2
    corners = (torch.rand(count, 2) * half * 2).floor() / 2
    sides = 1 + (torch.rand(count, 2) * (half - 1)).floor()
    boxes = torch.cat([corners, corners + sides], 1)
    return tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(height, width))


def flip_boxes(answer: Answer) -> str:
    for count, width in [(1, 100), (4, 64), (5, 333), (0, 50)]:
        boxes = _boxes(count, 40, width)
        wanted = F.horizontal_flip(boxes).as_subclass(torch.Tensor)
        got = call_unchanged(answer, boxes.as_subclass(torch.Tensor), width)
        expect_tensor(got, wanted)
        for box, yours, right in zip(boxes, got, wanted, strict=True):
            expect(
                close(yours, right),
                f"For {box.tolist()} in a width of {width}, you return {yours.tolist()}, and not "
                f"{right.tolist()}."
                + if_so(close(yours, right[[2, 1, 0, 3]]), " Your x1 is to the right of your x2.")
                + if_so(
                    close(yours, right - torch.tensor([1, 0, 1, 0])),
                    " That is right for pixel indices, but these are edges.",
                ),
            )
    return "A crop, a resize and a rotation each need such a function, and torchvision has them."


def pad_maps(answer: Answer) -> str:
    for shapes in [[(3, 5), (4, 2)], [(2, 2), (6, 3), (5, 7)], [(4, 4)]]:
        maps = [torch.randint(9, shape, dtype=torch.uint8) for shape in shapes]
        height, width = map(max, zip(*shapes, strict=True))
        got = answer([one.clone() for one in maps])
        like = torch.empty(len(maps), height, width, dtype=torch.int64)
        expect_tensor(got, like, f"For maps of {shapes}, your result")
        for number, (yours, one) in enumerate(zip(got, maps, strict=True)):
            corner = torch.zeros(height, width, dtype=torch.bool)
            corner[: len(one), : one.shape[1]] = True
            expect(
                yours[corner].tolist() == one.flatten().tolist(),
                f"Map {number}, of {tuple(one.shape)}, should be unchanged in the top left corner.",
            )
            padding = set(yours[~corner].tolist())
            expect(
                padding <= {IGNORE},
                f"The padding of map {number} holds {sorted(padding)}, and not {IGNORE}."
                + if_so(padding == {0}, " The model would learn that it is background."),
            )
    return "Pad the images on the same two sides, so that each pixel stays over its label."


def drop_slivers(answer: Answer) -> str:
    for areas, least in [([30, 4, 12, 0, 11], 12), ([3, 50], 4), ([2, 1], 9), ([], 5)]:
        masks = (torch.arange(20 * 30) < torch.tensor(areas)[:, None]).reshape(-1, 20, 30)
        target: dict[str, Any] = {
            "boxes": _boxes(len(areas), 20, 30),
            "masks": tv_tensors.Mask(masks.byte()),
            "labels": torch.arange(len(areas)) + 3,
        }
        given, keep = dict(target), [n for n, area in enumerate(areas) if area >= least]
        got = answer(given, least)
        expect_type(got, Mapping, "a dict")
        expect(
            all(given.get(key) is value for key, value in target.items()),
            "You changed the dict that you were given, which may be the dataset's own.",
        )
        for key, value in target.items():
            expect(key in got, f"Your result has no {key!r}.")
            expect_type(got[key], type(value), f"of type {type(value).__name__}", f"Your {key!r}")
            expect(
                close(got[key], value[keep]),
                f"The masks have {areas} pixels, and {least=}, so objects {keep} should stay. "
                f"Your {key!r} has {len(got[key])} rows, which do not match those objects.",
            )
        boxes = got["boxes"]
        expect(
            (boxes.format.name, tuple(boxes.canvas_size)) == ("XYXY", (20, 30)),
            f"Your boxes are {boxes.format.name} on {boxes.canvas_size}, and not XYXY on (20, 30).",
        )
    return "Put it after the crop, in the function that you give the recipe as `transform`."


def to_coco(answer: Answer) -> str:
    for image_id, count in [(7, 1), (0, 4), (31, 0)]:
        boxes, labels = _boxes(count, 48, 64), torch.randint(1, 9, (count,))
        got = answer({"boxes": boxes.clone(), "labels": labels.clone()}, image_id)
        expect_type(got, Mapping, "a dict")
        try:
            json.dumps(got)
        except TypeError as error:
            raise Wrong(f"Your result should hold only plain Python values. {error}.") from None
        expect(got.get("image_id") == image_id, f"Your 'image_id' should be {image_id}.")
        expect_type(got.get("annotations"), list, "a list", "Your 'annotations'")
        found = got["annotations"]
        expect(len(found) == count, f"For {count} objects, you return {len(found)} annotations.")
        for (x1, y1, x2, y2), label, yours in zip(boxes.tolist(), labels, found, strict=True):
            expect_type(yours, Mapping, "a dict", "An annotation")
            for key in ("bbox", "area", "category_id"):
                expect(key in yours, f"An annotation has no {key!r}.")
            wanted, area = [x1, y1, x2 - x1, y2 - y1], (x2 - x1) * (y2 - y1)
            expect(
                close(torch.tensor(yours["bbox"]), torch.tensor(wanted)),
                f"The XYXY box {[x1, y1, x2, y2]} should become {wanted}, and not {yours['bbox']}.",
            )
            expect(
                math.isclose(yours["area"], area, rel_tol=1e-4),
                f"The box {wanted} has an area of {area}, and not {yours['area']}.",
            )
            expect(
                yours["category_id"] == label - 1,
                f"The label {label} should become {label - 1}, and not {yours['category_id']}.",
            )
    return "In a `collate_fn`, pass a list of these to the processor as `annotations`."


CHECKS: dict[str, Judge] = {
    "16-flip": flip_boxes,
    "16-pad": pad_maps,
    "16-slivers": drop_slivers,
    "16-coco": to_coco,
}
