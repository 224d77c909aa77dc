"""Semantic segmentation: a folder of images, beside a folder with a label map for each."""

import os
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch.utils.data import ConcatDataset, DataLoader, Dataset
from torchvision import tv_tensors
from torchvision.transforms import v2

from .file_names import files_in, kind_of
from .images import Colour, opened
from .labelled import (
    check_paired_transform,
    orientation_of,
    read_as_labelled,
    reason_to_skip,
    upright_size,
    was_turned,
)
from .labels import as_list
from .loader import plain_loader, with_the_same_names
from .masks import Colours, read_mask
from .ranks import fresh_place, seeded
from .samples import THREADS, Sample, in_threads, refuse_or_skip
from .sources import Unreadable

Location = str | os.PathLike[str]
WHITE = 255


class Pair(NamedTuple):
    """`colours` has each number that the mask holds, with its colour if there is a palette."""

    image: Path
    mask: Path
    turned: bool
    colours: dict[int, Any]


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
        checked = in_threads(THREADS, self._checked, pairs)
        self.pairs = [pair for pair in checked if isinstance(pair, Pair)]
        problems += [pair for pair in checked if isinstance(pair, str)]
        title = f"{len(problems):,} file(s) are unusable"
        refuse_or_skip(title, problems, skip_unusable, has_rest=bool(self.pairs))
        check_paired_transform(transform)
        if colours is None:
            self._check_meanings()

    def _checked(self, files: tuple[Path, Path]) -> Pair | str:
        """Decodes the mask once, so that a wrong one stops a run before it begins."""
        image_file, mask_file = files
        try:
            with opened(mask_file) as mask:
                size, has_a_turn = upright_size(mask), orientation_of(mask) > 1
                palette = mask.getpalette() if mask.mode == "P" else None
            with opened(image_file) as image:
                turned = was_turned(image, size, has_a_turn or self.labelled_upright)
                turned = turned and upright_size(image) == size
            stored = read_mask(mask_file, self.colours).unique_consecutive().unique()
            self.labels_of(stored, mask_file)
        except Unreadable as error:
            return reason_to_skip(error)
        shown = {n: palette and tuple(palette[3 * n : 3 * n + 3]) for n in stored.tolist()}
        return Pair(image_file, mask_file, turned, shown)

    def _check_meanings(self) -> None:
        """Stored numbers are the classes only if they mean the same in every file."""
        first: dict[int, Pair] = {}
        for pair in self.pairs:
            for number in filter(pair.colours.get, pair.colours):
                if (other := first.setdefault(number, pair)).colours[number] != pair.colours[
                    number
                ]:
                    raise ValueError(
                        f"The number {number} is shown as {other.colours[number]} in {other.mask}, "
                        f"but as {pair.colours[number]} in {pair.mask.name}. Pass the classes' "
                        "`colours`, or if the numbers are right, a dict from each to itself."
                    )
        # White objects on black would pass for background, with every object ignored.
        white = [pair.mask for pair in self.pairs if pair.colours.keys() == {0, WHITE}]
        classes = {number for pair in self.pairs for number in pair.colours} - {0, WHITE}
        if white and self.ignore_index == WHITE and (len(self.names) <= 2 or not classes):
            raise ValueError(
                f"{len(white):,} mask(s), such as {white[0]}, hold only 0 and 255. If 255 is the "
                "object, pass colours={0: 0, 1: 1, 255: 1}, and if it is to be ignored, "
                "colours={0: 0, 1: 1, 255: 255}."
            )

    def labels_of(self, stored: torch.Tensor, mask: Path) -> torch.Tensor:
        ignored, labels = stored == self.ignore_index, stored - int(self.reduce_labels)
        ignored |= (stored == 0) & self.reduce_labels
        if len(strays := stored[~ignored & ((labels < 0) | (labels >= len(self.names)))]):
            raise Unreadable(
                str(mask),
                f"It holds {strays.unique().tolist()[:6]}, but there are {len(self.names)} "
                '`names`, with the background. Which value means "not labelled"? If 0, pass '
                "reduce_labels=True, and otherwise pass it as the `ignore_index`. Values that "
                "stand for other numbers need `colours`.",
            )
        return labels.masked_fill_(ignored, self.ignore_index)

    def __add__(self, other: Dataset) -> ConcatDataset:
        return with_the_same_names(super().__add__(other))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        file, mask, turned, _ = self.pairs[index]
        image = read_as_labelled(file, turned, self.white, self.background)
        labels: torch.Tensor = tv_tensors.Mask(self.labels_of(read_mask(mask, self.colours), mask))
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

    Any other `transform` chooses its own fill. Every mask is decoded once at the start, and a value
    that is no class is an error.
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
