"""Images with their boxes and masks, from a file in COCO's format."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pycocotools.coco import COCO
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.ops import box_convert
from torchvision.transforms import v2

from .images import TAG, Colour, Refused, as_tensor, eight_bits, opened, upright
from .loader import plain_loader
from .ranks import fresh_place, seeded

Target = dict[str, torch.Tensor]
SIDEWAYS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height


def as_lists(samples: list[tuple[torch.Tensor, Target]]) -> dict[str, list[Any]]:
    """Collates images of any size, each with any number of objects."""
    return {"pixels": [image for image, _ in samples], "targets": [target for _, target in samples]}


class Detections(Dataset):
    """The dataset of `detection_loader`, which has its arguments."""

    collate_samples = staticmethod(as_lists)

    def __init__(
        self,
        annotations: str | os.PathLike[str],
        images: str | os.PathLike[str],
        transform: Callable[..., Any] | None = None,
        masks: bool = False,
        *,
        labelled_upright: bool | None = None,
        white: float | None = None,
        background: Colour = "white",
    ) -> None:
        self.coco, self.images = COCO(annotations), Path(images)
        self.ids, self.transform, self.masks = list(self.coco.imgs), transform, masks
        self.labelled_upright, self.white, self.background = labelled_upright, white, background
        self.label_of = {category: n for n, category in enumerate(sorted(self.coco.cats), 1)}
        self.names = ["background", *(self.coco.cats[c]["name"] for c in self.label_of)]
        every = self.coco.dataset.get("annotations", [])
        if strays := [a["image_id"] for a in every if a["image_id"] not in self.coco.imgs]:
            raise ValueError(f"An annotation has the image_id {strays[0]!r}, but no image has.")
        sides = [side for a in every for side in a["bbox"][2:]]
        if sides and (min(sides) < 0 or max(sides) <= 1):
            raise ValueError(
                "Each bbox must be [x, y, width, height], in pixels and not fractions."
            )

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Target]:
        about = self.coco.imgs[self.ids[index]]
        image, target = self.image_as_labelled(about), self.target(about)
        if self.transform:
            with seeded(*fresh_place()):
                image, target = self.transform(image, target)
        return v2.SanitizeBoundingBoxes()(*v2.ClampBoundingBoxes()(image, target))

    def image_as_labelled(self, about: dict[str, Any]) -> torch.Tensor:
        size, turn = (about["width"], about["height"]), self.labelled_upright
        with opened(self.images / about["file_name"]) as file:
            image = eight_bits(file, self.white, self.background)
            image.load()
            orientation = image.getexif().get(TAG.Orientation, 1)
            if turn is None and orientation in SIDEWAYS and image.width != image.height:
                turn = image.size != size
            if turn is None and orientation in range(2, 9):
                raise Refused(
                    "Its EXIF tag turns it, and its size does not show whether it was labelled "
                    "before or after the turn. Pass labelled_upright=True or False."
                )
            image = upright(image) if turn else image
            if image.size != size:
                raise Refused(
                    f"Its width and height are {image.size}, but it was labelled as {size}. Was it "
                    "resized or turned since? Save it as it was labelled."
                )
            return tv_tensors.Image(as_tensor(image))

    def target(self, about: dict[str, Any]) -> Target:
        found = [a for a in self.coco.imgToAnns[about["id"]] if not a.get("iscrowd")]
        size = about["height"], about["width"]
        boxes = torch.tensor([a["bbox"] for a in found], dtype=torch.float32).reshape(-1, 4)
        boxes = box_convert(boxes, "xywh", "xyxy")
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
            "labels": torch.tensor([self.label_of[a["category_id"]] for a in found]).long(),
        }
        if self.masks:
            target["masks"] = tv_tensors.Mask(torch.zeros(len(found), *size, dtype=torch.uint8))
            for place, annotation in enumerate(found):
                if not annotation.get("segmentation"):
                    name = about["file_name"]
                    raise ValueError(f"An object in {name} has no mask: use masks=False.")
                target["masks"][place] = torch.from_numpy(self.coco.annToMask(annotation))
        return target


def detection_loader(
    annotations: str | os.PathLike[str],
    images: str | os.PathLike[str],
    transform: Callable[..., Any] | None = None,
    *,
    masks: bool = False,
    labelled_upright: bool | None = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches {"pixels": a list of uint8 (3, H, W), "targets": a list of dicts} from a COCO file.

    A target has XYXY "boxes" in pixels, "labels" from 1, and "masks" if you ask for them.
    Images keep their size and aspect ratio, unless `transform(image, target)` changes them.
    Objects that it crops away are removed. `options` go to the DataLoader.
    """
    reading: Any = {"labelled_upright": labelled_upright, "white": white, "background": background}
    return plain_loader(Detections(annotations, images, transform, masks, **reading), **options)
