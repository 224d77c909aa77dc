"""One annotation of a COCO file, whichever tool wrote it: its box, its outline and its mask."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as rle

from .labelled import Size

Box = tuple[float, float, float, float]  # x, y, width and height, in pixels
BOX_FORMATS = ("xywh", "xyxy", "cxcywh", "outline")


class Object(NamedTuple):
    """`outline` is a list of polygons, or a run-length encoding, or None."""

    name: str
    box: Box
    outline: Any


def is_crowd(annotation: Mapping[str, Any]) -> bool:
    return str(annotation.get("iscrowd")).strip().lower() in ("1", "1.0", "true")


def outline_of(annotation: Mapping[str, Any], size: Size) -> Any:
    """Polygons of under three points are left out: pycocotools would take them for boxes."""
    outline = annotation.get("segmentation") or []
    if isinstance(outline, Mapping):
        counts, (height, width) = outline.get("counts"), outline.get("size", (0, 0))
        if counts and (width, height) != size:
            raise ValueError(f"a mask is for a width and height of {width, height}, and not {size}")
        if counts and not isinstance(counts, str) and sum(counts) != width * height:
            raise ValueError("the runs of a mask do not add up to the image's size")
        return {"counts": counts, "size": [height, width]} if counts else None
    polygons = outline if all(isinstance(part, list) for part in outline) else [outline]
    numbers = [np.array(polygon, float).ravel() for polygon in polygons]
    if any(len(polygon) % 2 for polygon in numbers):
        raise ValueError("a polygon has an odd count of numbers")
    if not all(np.isfinite(polygon).all() for polygon in numbers):
        raise ValueError("a polygon has a point that is no number")
    return [polygon for polygon in numbers if len(polygon) >= 6] or None


def encoded(outline: Any, size: Size) -> dict[str, Any]:
    width, height = size
    if isinstance(outline, list):
        return rle.merge(rle.frPyObjects([polygon.tolist() for polygon in outline], height, width))
    is_compressed = isinstance(outline["counts"], str)
    return outline if is_compressed else rle.frPyObjects(outline, height, width)


def mask_of(found: Object, size: Size) -> np.ndarray:
    """uint8 `(H, W)`, with 1 on the object. One that has no outline fills its box."""
    x, y, w, h = found.box
    outline = found.outline or [np.array([x, y, x + w, y, x + w, y + h, x, y + h])]
    return rle.decode(encoded(outline, size))


def box_around(outline: Any, size: Size) -> Box:
    if isinstance(outline, Mapping):
        return tuple(rle.toBbox(encoded(outline, size)).tolist())
    points = np.concatenate(outline).reshape(-1, 2)
    (x1, y1), (x2, y2) = points.min(0).tolist(), points.max(0).tolist()
    return x1, y1, x2 - x1, y2 - y1


def numbers_of(annotation: Mapping[str, Any]) -> list[float]:
    """The four numbers of its `bbox`, which Roboflow may write as text, or else none."""
    try:
        numbers = [float(number) for number in annotation.get("bbox") or ()]
    except (TypeError, ValueError):
        return []
    return numbers if len(numbers) == 4 and all(map(math.isfinite, numbers)) else []


def box_of(annotation: Mapping[str, Any], box_format: str, scale: Size) -> Box:
    if not (numbers := numbers_of(annotation)):
        raise ValueError(f"the bbox {annotation.get('bbox')} is not four numbers")
    x, y, w, h = (number * side for number, side in zip(numbers, scale * 2, strict=True))
    if box_format == "xyxy":
        w, h = w - x, h - y
    elif box_format == "cxcywh":
        x, y = x - w / 2, y - h / 2
    if w <= 0 or h <= 0:
        raise ValueError(f"the bbox {annotation['bbox']} has no width or no height")
    attributes = annotation.get("attributes")
    if isinstance(attributes, Mapping) and (degrees := attributes.get("rotation")):
        return _around_turned((x, y, w, h), math.radians(float(degrees)))
    return x, y, w, h


def _around_turned(box: Box, angle: float) -> Box:
    """CVAT stores a rotated box as it was before the turn about its centre."""
    (x, y, w, h), cos, sin = box, abs(math.cos(angle)), abs(math.sin(angle))
    width, height = w * cos + h * sin, w * sin + h * cos
    return x + (w - width) / 2, y + (h - height) / 2, width, height


def shared(box: Box, other: Box) -> Box:
    """The part that two boxes have in common."""
    x, y = max(box[0], other[0]), max(box[1], other[1])
    right = min(box[0] + box[2], other[0] + other[2])
    bottom = min(box[1] + box[3], other[1] + other[3])
    return x, y, max(right - x, 0), max(bottom - y, 0)


def overlap(box: Box, other: Box) -> float:
    """Their intersection over their union."""
    both = math.prod(shared(box, other)[2:])
    return both / (math.prod(box[2:]) + math.prod(other[2:]) - both)


def formats_that_fit(annotation: Mapping[str, Any], size: Size) -> list[str]:
    """The readings of its `bbox` that agree with its outline. With no outline there are none."""
    fitting = []
    for box_format in BOX_FORMATS:
        with suppress(TypeError, ValueError):
            if outline := outline_of(annotation, size):
                around = box_around(outline, size)
                box = around if box_format == "outline" else box_of(annotation, box_format, (1, 1))
                fitting += [box_format] * (box_format == "outline" or overlap(box, around) > 0.5)
    return fitting
