"""Semantic segmentation: a folder of images, beside a folder with a label map for each."""

import os
import random
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from .file_names import files_in, kind_of
from .images import Colour, opened
from .labelled import orientation_of, read_as_labelled, reason_to_skip, upright_size, was_turned
from .labels import as_list
from .loader import plain_loader
from .masks import Colours, read_mask
from .ranks import fresh_place, seeded
from .samples import THREADS, Sample, in_threads, refuse_or_skip
from .sources import Unreadable

Location = str | os.PathLike[str]
MAPS_CHECKED = 50  # before the first epoch. The others are checked as they are read.


def paired_files(
    images: Path, masks: Path, endings: tuple[str, str], problems: list[str]
) -> list[tuple[Path, Path]]:
    """By name, and never by place in a sorted list, where one missing file shifts all the rest."""
    maps = _by_name(masks, files_in(masks), endings[1])
    taken = set(maps.values())
    photos = _by_name(images, [file for file in files_in(images) if file not in taken], endings[0])
    if not photos.keys() & maps.keys():
        examples = [next((file.name for file in found.values()), None) for found in (photos, maps)]
        raise ValueError(
            f"No image in {images} has a mask of the same name in {masks}. Examples of each are "
            f'{examples}. If names end differently, say how, as in endings=("", "_mask").'
        )
    problems += [f"{file} has no mask." for name, file in photos.items() if name not in maps]
    problems += [f"{file} has no image." for name, file in maps.items() if name not in photos]
    return [(file, maps[name]) for name, file in photos.items() if name in maps]


def _by_name(folder: Path, files: list[Path], ending: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        path = unicodedata.normalize("NFC", file.relative_to(folder).with_suffix("").as_posix())
        if kind_of(file) == "image" and path.casefold().endswith(ending.casefold()):
            name = path.casefold().removesuffix(ending.casefold())
            if found.setdefault(name, file) != file:
                raise ValueError(f"{found[name]} and {file.name} have one name. Keep only one.")
    return found


class Segmentations(Dataset):
    """The dataset of `segmentation_loader`, which has its arguments."""

    def __init__(
        self,
        images: Location,
        masks: Location,
        transform: Callable[..., Any] | None = None,
        *,
        names: Sequence[str],
        colours: Colours | None = None,
        reduce_labels: bool = False,
        ignore_index: int = 255,
        endings: tuple[str, str] = ("", ""),
        labelled_upright: bool | None = None,
        skip_unusable: bool = False,
        white: float | None = None,
        background: Colour = "white",
    ) -> None:
        self.names, self.transform, self.colours = as_list(names), transform, colours
        self.reduce_labels, self.ignore_index = reduce_labels, ignore_index
        self.labelled_upright, self.white, self.background = labelled_upright, white, background
        if 0 <= ignore_index < len(self.names):
            raise ValueError(f"{ignore_index} is a class. Pass another ignore_index, such as -100.")
        problems: list[str] = []
        images, masks = (Path(folder).expanduser().resolve() for folder in (images, masks))
        pairs = paired_files(images, masks, endings, problems)
        checked = in_threads(THREADS, self._with_turn, pairs)
        self.pairs = [pair for pair in checked if not isinstance(pair, str)]
        problems += [pair for pair in checked if isinstance(pair, str)]
        title = f"{len(problems):,} file(s) are unusable"
        refuse_or_skip(title, problems, skip_unusable, has_rest=bool(self.pairs))
        self._check_classes()

    def _with_turn(self, pair: tuple[Path, Path]) -> tuple[Path, Path, bool] | str:
        try:
            with opened(pair[1]) as mask:
                size, has_a_turn = upright_size(mask), orientation_of(mask) > 1
            with opened(pair[0]) as image:
                turned = was_turned(image, size, has_a_turn or self.labelled_upright)
                return *pair, turned and upright_size(image) == size
        except Unreadable as error:
            return reason_to_skip(error)

    def _check_classes(self) -> None:
        """Masks of 0 and 255 would otherwise pass for background, with every object ignored."""
        seen: set[int] = set()
        for count, (_, mask, _) in enumerate(random.Random(0).sample(self.pairs, len(self)), 1):
            seen |= set(self.labels_in(mask).unique_consecutive().tolist()) - {self.ignore_index}
            if len(seen) > 1 and count >= MAPS_CHECKED:
                break
        if len(seen) < 2 and self.colours is None:
            raise ValueError(
                f"Apart from the ignored pixels, the masks hold only the class {sorted(seen)}. If "
                "they are white on black, pass colours=[0, 255], which makes white class 1."
            )

    def labels_in(self, mask: Path) -> torch.Tensor:
        stored = read_mask(mask, self.colours)
        ignored, labels = stored == self.ignore_index, stored - int(self.reduce_labels)
        ignored |= (stored == 0) & self.reduce_labels
        if len(strays := stored[~ignored & ((labels < 0) | (labels >= len(self.names)))]):
            raise ValueError(
                f"{mask} holds {strays.unique().tolist()[:6]}, but there are {len(self.names)} "
                "`names`. List them all, the background too. If the classes count from 1, pass "
                "reduce_labels=True. Other values need `colours`, or are the `ignore_index`."
            )
        return labels.masked_fill_(ignored, self.ignore_index)

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        file, mask, turned = self.pairs[index]
        image = read_as_labelled(file, turned, self.white, self.background)
        labels: torch.Tensor = tv_tensors.Mask(self.labels_in(mask))
        if self.transform:
            with seeded(*fresh_place()):
                image, labels = self.transformed(self.transform, image, labels)
        return {
            "pixels": image.as_subclass(torch.Tensor),
            "labels": labels.as_subclass(torch.Tensor),
        }

    def transformed(self, transform: Any, image: Any, labels: Any) -> tuple[Any, Any]:
        if not _is_v2(transform):
            return transform(image, labels)
        # A mask of ones goes along, and shows which pixels a rotation or a padding has added.
        ones = tv_tensors.Mask(torch.ones_like(labels, dtype=torch.uint8))
        image, labels, ones = transform(image, labels, ones)
        return image, labels.long().masked_fill(ones != 1, self.ignore_index)

    def collate_samples(self, samples: list[Sample]) -> Sample:
        """Pads on the right and below, to the largest height and width. The padding is ignored."""
        height, width = (max(one["labels"].shape[side] for one in samples) for side in (-2, -1))
        pixels = samples[0]["pixels"].new_zeros(
            len(samples), len(samples[0]["pixels"]), height, width
        )
        labels = torch.full((len(samples), height, width), self.ignore_index)
        for place, one in enumerate(samples):
            rows, columns = one["labels"].shape
            pixels[place, :, :rows, :columns] = one["pixels"]
            labels[place, :rows, :columns] = one["labels"]
        return {"pixels": pixels, "labels": labels}


def _is_v2(transform: Any) -> bool:
    """Those of torchvision take any number of masks, and move them alike."""
    parts = getattr(transform, "transforms", ())
    return isinstance(transform, v2.Transform) and all(map(_is_v2, parts))


def segmentation_loader(
    images: Location,
    masks: Location,
    transform: Callable[..., Any] | None = None,
    *,
    names: Sequence[str],
    colours: Colours | None = None,
    reduce_labels: bool = False,
    ignore_index: int = 255,
    endings: tuple[str, str] = ("", ""),
    labelled_upright: bool | None = None,
    skip_unusable: bool = False,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches {"pixels": uint8 (N, 3, H, W), "labels": int64 (N, H, W)} from two folders.

    An image and its mask have one name, apart from their extensions and `endings`. `names` lists
    the classes from label 0 on, and `colours` is `read_mask`'s. With `reduce_labels`, a stored 0
    is ignored and the other classes count from 1, as in ADE20K. Pixels that padding or a v2
    `transform(image, mask)` adds get the `ignore_index`. `options` go to the DataLoader.
    """
    dataset = Segmentations(
        images,
        masks,
        transform,
        names=names,
        colours=colours,
        reduce_labels=reduce_labels,
        ignore_index=ignore_index,
        endings=endings,
        labelled_upright=labelled_upright,
        skip_unusable=skip_unusable,
        white=white,
        background=background,
    )
    return plain_loader(dataset, **options)
