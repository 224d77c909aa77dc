"""Images with their boxes and masks, from a file in COCO's format."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.ops import box_convert
from torchvision.transforms import v2

from .coco import Location, Scene, read_coco
from .images import Colour
from .labelled import check_paired_transform
from .labels import as_list
from .loader import plain_loader, with_the_same_names
from .ranks import fresh_place, seeded
from .samples import first_few

Target = dict[str, torch.Tensor]
BACKGROUND = "background"  # torchvision's detectors keep label 0 for it


def as_lists(samples: list[tuple[torch.Tensor, Target]]) -> dict[str, list[Any]]:
    """Collates images of any size, each with any number of objects."""
    return {"pixels": [image for image, _ in samples], "targets": [target for _, target in samples]}


class Detections(Dataset):
    """The dataset of `detection_loader`, which has its arguments."""

    collate_samples = staticmethod(as_lists)

    def __init__(
        self,
        annotations: Location,
        images: Location,
        transform: Callable[..., Any] | None = None,
        masks: bool = False,
        *,
        names: Sequence[str],
        fill_boxes: bool = False,
        ignore: Iterable[str] = (),
        white: float | None = None,
        background: Colour = "white",
        **reading: Any,
    ) -> None:
        check_paired_transform(transform)
        self.scenes = read_coco(annotations, images, **reading)
        ignored = [ignore] if isinstance(ignore, str) else as_list(ignore)
        for scene in self.scenes:
            scene.objects[:] = [found for found in scene.objects if found.name not in ignored]
        self.names = with_background(as_list(names))
        self.label_of = labels_by_name(self.scenes, self.names, annotations)
        self.transform, self.masks = transform, masks
        self.white, self.background = white, background
        if masks and not fill_boxes:
            _check_outlines(self.scenes)

    def __add__(self, other: Dataset) -> ConcatDataset:
        return with_the_same_names(super().__add__(other))

    def __len__(self) -> int:
        return len(self.scenes)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, Target]:
        scene = self.scenes[index]
        image, target = scene.image(self.white, self.background), self.target(scene)
        if not self.transform:
            return image, target
        with seeded(*fresh_place()):
            image, target = self.transform(image, target)
        return image, still_visible(target)

    def target(self, scene: Scene) -> Target:
        boxes = torch.tensor([found.box for found in scene.objects], dtype=torch.float32)
        boxes = box_convert(boxes.reshape(-1, 4), "xywh", "xyxy")
        target = {
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=scene.size[::-1]),
            "labels": torch.tensor([self.label_of[found.name] for found in scene.objects]).long(),
        }
        return {**target, "masks": tv_tensors.Mask(scene.masks())} if self.masks else target


def still_visible(target: Target) -> Target:
    """Without the objects whose box or mask a transform has cropped away."""
    if not isinstance(target["boxes"], tv_tensors.BoundingBoxes):  # as after ToPureTensor
        return target
    boxes = v2.functional.clamp_bounding_boxes(target["boxes"])
    if "masks" in target:
        boxes[~target["masks"].flatten(1).any(1).bool()] = 0
    return v2.SanitizeBoundingBoxes()({**target, "boxes": boxes})


def with_background(names: list[str]) -> list[str]:
    """Another dataset's `names` begin with it already, and must give the same labels."""
    classes = names[1:] if names[:1] == [BACKGROUND] else names
    if len(set(classes)) < len(classes) or not all(isinstance(name, str) for name in classes):
        raise ValueError(f"`names` must list each class once, by its name, but is {names}.")
    return [BACKGROUND, *classes]


def labels_by_name(scenes: list[Scene], names: list[str], file: Location) -> dict[str, int]:
    """Each export numbers its categories anew, so only their names can be relied on."""
    numbered = list(enumerate(names))[1:]
    exact = {name: label for label, name in numbered}
    any_case = {name.casefold(): label for label, name in numbered}
    any_case = any_case if len(any_case) == len(exact) else {}
    used = sorted({found.name for scene in scenes for found in scene.objects})
    labels = {name: exact.get(name) or any_case.get(name.casefold(), 0) for name in used}
    if unknown := [name for name in used if not labels[name]]:
        raise ValueError(
            f"{file} has objects of the classes {unknown}, which are not among the labels from 1 "
            f"on, {names[1:]}. Add them to the end of `names`, or to `ignore` to leave them out."
        )
    return labels


def _check_outlines(scenes: list[Scene]) -> None:
    if bare := [s.file.name for s in scenes if not all(found.outline for found in s.objects)]:
        raise ValueError(
            f"{len(bare):,} image(s) have an object with no mask:{first_few(bare)}\nPass "
            "masks=False, or fill_boxes=True to use such an object's box as its mask."
        )


def detection_loader(
    annotations: Location,
    images: Location,
    transform: Callable[..., Any] | None = None,
    *,
    names: Sequence[str],
    masks: bool = False,
    crowds: str | None = None,
    labelled_upright: bool | None = None,
    box_format: str | None = None,
    skip_unusable: bool = False,
    fill_boxes: bool = False,
    ignore: Iterable[str] = (),
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches {"pixels": a list of uint8 (3, H, W), "targets": a list of dicts} from a COCO file.

    A target has XYXY "boxes" in pixels, "labels", and "masks" if you ask for them. `names` lists
    the classes with the labels 1, 2 and so on: give every split the same. `coco_names` finds them.
    Images keep their size, unless `transform(image, target)` changes it. Objects that it crops
    away are removed. `read_coco` explains the arguments about the file, and `options` go to the
    DataLoader.

    A class that is not in `names` is an error, unless it is in `ignore`. With `masks`, so is an
    object that has no outline, unless `fill_boxes` fills its box. `.dataset.names` has "background"
    in front, and `.dataset.scenes[n].file` is a sample's image.
    """
    dataset = Detections(
        annotations,
        images,
        transform,
        names=names,
        masks=masks,
        fill_boxes=fill_boxes,
        ignore=ignore,
        white=white,
        background=background,
        crowds=crowds,
        labelled_upright=labelled_upright,
        box_format=box_format,
        skip_unusable=skip_unusable,
    )
    return plain_loader(dataset, **options)
