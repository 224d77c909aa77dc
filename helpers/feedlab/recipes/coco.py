"""Read a COCO file as labelling tools write it. What cannot be right is named, never dropped."""

import json
import os
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from . import coco_objects as shapes
from .coco_objects import BOX_FORMATS, Object
from .file_names import find_by_endings
from .images import Colour, opened
from .labelled import Size, read_as_labelled, reason_to_skip, upright_size, was_turned
from .samples import THREADS, in_threads, refuse_or_skip
from .sources import Unreadable

Location = str | os.PathLike[str]
Record = dict[str, Any]
MOST_COMPARED = 200  # boxes that are held against their outlines, to tell their format


class Scene(NamedTuple):
    """An image with its objects. `size` is its width and height, as it was labelled."""

    file: Path
    size: Size
    turned: bool
    objects: list[Object]

    def image(self, white: float | None = None, background: Colour = "white") -> torch.Tensor:
        """uint8 `(3, H, W)`, turned by its EXIF tag if it was labelled so."""
        return read_as_labelled(self.file, self.turned, white, background)

    def masks(self) -> torch.Tensor:
        """uint8 `(N, H, W)`. An object that has no outline fills its box."""
        masks = torch.zeros(len(self.objects), *self.size[::-1], dtype=torch.uint8)
        for place, found in enumerate(self.objects):
            masks[place] = torch.from_numpy(shapes.mask_of(found, self.size))
        return masks


def coco_names(*annotations: Location) -> list[str]:
    """The classes of these COCO files, for `names`. Each file's come in the order of their ids.

    Roboflow's parent category and labelme's `_background_` have no objects, and are left out.
    """
    names = []
    for file in annotations:
        content = _content(file)
        used = {_id(found.get("category_id")) for found in content["annotations"]}
        parents = {c.get("supercategory") for c in content["categories"]} | {"_background_"}
        named = sorted(_categories(content, file).items(), key=lambda pair: pair[0].zfill(20))
        names += [name for n, name in named if n in used or n != "0" or name not in parents]
    # In front, "background" stands for label 0, and so a class of that name comes after one.
    return ["background"] * (names[:1] == ["background"]) + list(dict.fromkeys(names))


def read_coco(
    annotations: Location,
    images: Location,
    *,
    crowds: Literal["keep", "drop"] | None = None,
    labelled_upright: bool | None = None,
    box_format: Literal["xywh", "xyxy", "cxcywh", "outline"] | None = None,
    skip_unusable: bool = False,
) -> list[Scene]:
    """Each image of a COCO file with its objects, whose boxes are cut to the image.

    Where the file can be read in two ways, an error asks for `crowds`, `labelled_upright` or
    `box_format`. Unusable images and objects are named in an error, or with `skip_unusable` they
    are named and left out.

    Files are found below `images` by the ends of their paths. Numbers as text, flat polygons and
    UTF-16 are read as they were meant. A box with CVAT's `rotation` becomes the upright box around
    it, and polygons of under three points are left out.
    """
    if crowds not in (None, "keep", "drop") or box_format not in (None, *BOX_FORMATS):
        raise ValueError(f'crowds is "keep" or "drop", and box_format one of {BOX_FORMATS}.')
    content, problems = _content(annotations), list[str]()
    listed, categories = _images(content, annotations), _categories(content, annotations)
    every = _with_crowds_settled(content["annotations"], crowds, annotations)
    scenes = _scenes(content, listed, Path(images).expanduser(), labelled_upright, problems)
    in_fractions = _are_fractions(every)
    if box_format is None:
        _check_box_format(every, scenes, in_fractions, annotations)
    for found in every:
        if (number := _id(found.get("image_id"))) not in listed:
            problems.append(f"An annotation has the image_id {number}, but no image has.")
        elif scene := scenes.get(number):
            try:
                scale = scene.size if in_fractions else (1, 1)
                scene.objects.append(_object(found, categories, scene.size, box_format, scale))
            except (TypeError, ValueError) as error:
                problems.append(f"{scene.file.name}, annotation {found.get('id')}: {error}.")
    has_rest = any(scene.objects for scene in scenes.values()) or bool(scenes and not every)
    title = f"{len(problems):,} image(s) or object(s) of {annotations} are unusable"
    refuse_or_skip(title, problems, skip_unusable, has_rest=has_rest)
    return list(scenes.values())


def _content(file: Location) -> Record:
    try:
        content = json.loads(Path(file).expanduser().read_bytes())  # UTF-8 or 16, marked or not
    except IsADirectoryError:
        raise ValueError(f"{file} is a folder. Give the COCO file, and then the images.") from None
    except ValueError as error:
        raise ValueError(f"{file} is not JSON in UTF-8 ({error}). Export it again.") from None
    if not isinstance(content, dict) or not content.get("images"):
        raise ValueError(f'{file} is no COCO file: it lists no "images". Export it as COCO.')
    return {**content, **{key: content.get(key) or [] for key in ("annotations", "categories")}}


def _id(value: Any) -> str:
    """7, 7.0 and "7" are one id."""
    return str(value).strip().removesuffix(".0")


def _by_id(records: Iterable[Record], key: str, file: Location) -> dict[str, Record]:
    """A record may be repeated, as VIA does, but two that differ must not share an id."""
    found: dict[str, Record] = {}
    for record in records:
        if record.get("id") is None or record.get(key) is None:
            raise ValueError(f"{file} has an entry with no id or no {key}: {record}.")
        if (first := found.setdefault(_id(record["id"]), record))[key] != record[key]:
            raise ValueError(
                f"In {file}, {first[key]!r} and {record[key]!r} have the same id, {record['id']}, "
                "so their objects cannot be told apart. If exports were merged, give each its own "
                "loader, with the same `names`, and join the datasets with `+`."
            )
    return found


def _images(content: Record, file: Location) -> dict[str, Record]:
    return _by_id(content["images"], "file_name", file)


def _categories(content: Record, file: Location) -> dict[str, str]:
    categories = _by_id(content["categories"], "name", file)
    return {number: str(category["name"]).strip() for number, category in categories.items()}


def _with_crowds_settled(every: list[Record], crowds: str | None, file: Location) -> list[Record]:
    single = [found for found in every if not shapes.is_crowd(found)]
    if crowds is None and len(single) < len(every):
        raise ValueError(
            f"{len(every) - len(single):,} of the {len(every):,} objects in {file} have iscrowd. "
            'In COCO itself that marks a whole group: pass crowds="drop". CVAT sets it on every '
            'mask that was painted with a brush: pass crowds="keep".'
        )
    if crowds == "drop" and every and not single:
        raise ValueError(f'All objects in {file} have iscrowd, as CVAT\'s do. Pass crowds="keep".')
    return single if crowds == "drop" else every


def _scenes(
    content: Record,
    listed: Mapping[str, Record],
    folder: Path,
    labelled_upright: bool | None,
    problems: list[str],
) -> dict[str, Scene]:
    """Reads every header, so that a missing or turned image stops a run before it begins."""
    names = [str(about["file_name"]) for about in listed.values()]
    files = find_by_endings(names, folder)
    if twice := [file for file, count in Counter(files).items() if file and count > 1]:
        raise ValueError(f"Several images have a file_name that means {twice[0]}. Keep one.")
    # Some tools show a photograph upright, but state its size as it is stored.
    is_such_a_tool, reach = "Label Studio" in str(content.get("info")), _reach(content)

    def scene_of(about: Record, file: Path | None) -> Scene | str:
        if file is None:
            return (
                f"The file_name {about['file_name']!r} matches no file beside the other images. "
                f"All must lie in one place below {folder}."
            )
        width, height = (round(float(about.get(side) or 0)) for side in ("width", "height"))
        try:
            with opened(file) as image:
                right, bottom = reach.get(_id(about["id"]), (0, 0))
                is_doubtful = is_such_a_tool or right > width + 2 or bottom > height + 2
                says_nothing = is_doubtful and (width, height) == image.size
                size = None if says_nothing or not width * height else (width, height)
                turned = was_turned(image, size, labelled_upright)
                return Scene(file, upright_size(image) if turned else image.size, turned, [])
        except Unreadable as error:
            return reason_to_skip(error)

    found = dict(zip(listed, in_threads(THREADS, scene_of, listed.values(), files), strict=True))
    problems += [scene for scene in found.values() if isinstance(scene, str)]
    return {number: scene for number, scene in found.items() if isinstance(scene, Scene)}


def _reach(content: Record) -> dict[str, tuple[float, float]]:
    """How far each image's boxes go to the right, and down."""
    reach: dict[str, tuple[float, float]] = {}
    for found in content["annotations"]:
        x, y, w, h = shapes.numbers_of(found) or (0, 0, 0, 0)
        right, bottom = reach.get(image := _id(found.get("image_id")), (0, 0))
        reach[image] = max(right, x + w), max(bottom, y + h)
    return reach


def _are_fractions(every: list[Record]) -> bool:
    sides = (side for found in every for side in shapes.numbers_of(found)[2:])
    return 0 < max(sides, default=0) <= 1


def _check_box_format(
    every: list[Record], scenes: Mapping[str, Scene], in_fractions: bool, file: Location
) -> None:
    """Converters often write corners, centres or fractions, where COCO has x, y, width, height."""
    boxed = [
        (found, scene.size, numbers)
        for found in every
        if (scene := scenes.get(_id(found.get("image_id"))))
        and (numbers := shapes.numbers_of(found))
    ]
    are_corners = all(
        x < w <= size[0] + 1 and y < h <= size[1] + 1 for _, size, (x, y, w, h) in boxed
    )
    spills = sum(x + w > 1.1 * size[0] or y + h > 1.1 * size[1] for _, size, (x, y, w, h) in boxed)
    outlined, fitting = 0, Counter[str]()
    for found, size, _ in boxed[:: 1 + len(boxed) // MOST_COMPARED]:
        if formats := shapes.formats_that_fit(found, size):
            outlined += 1
            fitting.update(formats)
    if in_fractions:
        doubt = "are fractions of the image's size, and not pixels"
    elif fitting["xywh"] < outlined / 2:
        best = next(name for name in BOX_FORMATS if fitting[name] >= outlined / 2)
        doubt = f"do not fit their own outlines, unless box_format={best!r}"
    elif are_corners and spills and not outlined:
        doubt = "spill out of their images, and would fit as two corners"
    else:
        return
    raise ValueError(
        f"The boxes in {file}, such as {boxed[0][2] if boxed else None}, {doubt}. Say what a bbox "
        'holds: box_format="xywh" (the top left corner, width, height), "xyxy" or "cxcywh". To '
        'use the box around each outline instead, pass box_format="outline".'
    )


def _object(
    found: Record, categories: Mapping[str, str], size: Size, box_format: str | None, scale: Size
) -> Object:
    if (name := categories.get(_id(found.get("category_id")))) is None:
        raise ValueError(f"its category_id, {found.get('category_id')}, is in no category")
    outline = shapes.outline_of(found, size)
    if outline and (box_format == "outline" or not found.get("bbox")):
        box = shapes.box_around(outline, size)
    else:
        box = shapes.box_of(found, box_format or "xywh", scale)
    if not all((inside := shapes.shared(box, (0, 0, *size)))[2:]):
        raise ValueError(f"its box {list(box)} lies outside its image of {size}")
    return Object(name, inside, outline)
