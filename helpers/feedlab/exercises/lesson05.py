"""Checks for lesson 05."""

import io
import math
import os
import random
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
from datasets import Dataset, concatenate_datasets
from torchvision.transforms.v2.functional import pil_to_tensor

from feedlab.base.scratch import scratch_folder
from feedlab.exercises.judging import Answer, Wrong, expect, expect_type, side_by_side
from feedlab.exercises.lesson04 import whole_number

# The mean difference, of 255. On the smooth test images, a coarse JPEG after any resampling stays
# under it, and a flip, a crop or a change of colours goes well over.
SAME_IMAGE = 16


def _arrow_bytes(shape: tuple[int, ...], itemsize: int) -> int:
    kind = pa.from_numpy_dtype(np.dtype(f"u{itemsize}"))
    for _ in shape:
        kind = pa.list_(kind)
    return pa.array([np.zeros(shape, int).tolist()], kind).nbytes


def row_bytes(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [
        (tuple(rng.randint(1, 7) for _ in range(axes)), itemsize)
        for axes in (3, 2, 4, 1, 6)
        for itemsize in (1, 2, 4, 8)
    ]
    results = []
    for shape, itemsize in cases:
        got = answer(shape, itemsize)
        given = f"For the shape {shape} and itemsize {itemsize} you give {got!r}."
        results.append((given, whole_number(got, given), _arrow_bytes(shape, itemsize)))
    for given, got, wanted in results:
        if got == wanted:
            continue
        expect(
            [n for _, n, _ in results] != [math.prod(shape) * size for shape, size in cases],
            f"{given} That counts only the values. Add the offsets.",
        )
        expect(
            any(n != due - 4 for _, n, due in results),
            f"{given} You are always 4 bytes short: one offset. Is the row itself a list?",
        )
        raise Wrong(f"{given} Arrow needs {wanted}.")
    return "That is exactly what Arrow reports."


def _photo(rng: np.random.Generator, mode: str, size: tuple[int, int]) -> PIL.Image.Image:
    """Smooth colours, opened from a file as a dataset's images are."""
    corners = PIL.Image.fromarray(rng.integers(0, 256, (3, 3, 3), dtype=np.uint8))
    image = corners.resize(size, PIL.Image.Resampling.BILINEAR)
    file, kind = io.BytesIO(), "JPEG" if mode in ("RGB", "CMYK") else "PNG"
    image.convert(mode, dither=PIL.Image.Dither.NONE).save(file, kind)
    return PIL.Image.open(file)


def _stored_image(got: Any) -> PIL.Image.Image:
    expect_type(got, Mapping, "a dict")
    expect("image" in got, f'Your keys are {list(got)}, with no "image".')
    value = got["image"]
    expect(
        not isinstance(value, PIL.Image.Image),
        '"image" holds a PIL image, which would be stored as PNG. It should be a dict.',
    )
    expect_type(value, Mapping, "a dict", 'Your "image"')
    expect(
        set(value) == {"bytes", "path"},
        f'The keys of your "image" are {list(value)}, but should be "bytes" and "path".',
    )
    expect(value["path"] is None, f'Your "path" is {value["path"]!r}, but should be None.')
    expect_type(value["bytes"], bytes | bytearray | memoryview, "bytes", 'Your "bytes"')
    try:
        image = PIL.Image.open(io.BytesIO(value["bytes"]))
        image.load()
    except OSError:
        raise Wrong(f"Your {len(value['bytes']):,} bytes are not a whole image file.") from None
    return image


def _expect_size(made: tuple[int, int], size: tuple[int, int], side: int, given: str) -> None:
    given = f"{given} one of {made[0]} × {made[1]}."
    if max(size) <= side:
        expect(made[0] <= size[0] and made[1] <= size[1], f"{given} Never enlarge an image.")
        expect(made == size, f"{given} It was small enough already.")
        return
    expect(max(made) <= side, f"{given} Its longer side is over {side}.")
    # A pixel either way is allowed, because there are several ways to round.
    shorter = min(size) * max(made) / max(size)
    expect(
        abs(made[size.index(min(size))] - shorter) <= 1 and min(made) >= shorter - 1,
        f"{given} Keep the aspect ratio.",
    )
    expect(max(made) >= side - 1, f"{given} That is smaller than it needs to be.")


def jpeg(answer: Answer) -> str:
    rng = np.random.default_rng(0)
    for mode, size, side in [
        ("RGB", (300, 200), 60),
        ("RGB", (211, 397), 128),
        ("RGB", (80, 60), 100),
        ("RGB", (150, 70), 100),
        ("RGB", (64, 48), 64),
        ("L", (200, 400), 90),
        ("L", (50, 70), 256),
        ("RGBA", (190, 190), 75),
        ("P", (333, 250), 96),
        ("CMYK", (240, 320), 80),
        ("LA", (170, 130), 110),
        ("1", (400, 300), 200),
    ]:
        photo = _photo(rng, mode, size)
        original = photo.convert("RGB")
        image = _stored_image(answer({"image": photo, "label": 0}, side))
        given = f"From an image of {size[0]} × {size[1]} in mode {mode}, with {side=}, you made"
        expect(image.format == "JPEG", f"{given} a {image.format} file, not a JPEG.")
        expect(image.mode == "RGB", f"{given} one in mode {image.mode}. Convert it to RGB.")
        _expect_size(image.size, size, side, given)
        yours, wanted = pil_to_tensor(image), pil_to_tensor(original.resize(image.size))
        if (yours.float() - wanted).abs().mean() > SAME_IMAGE:
            raise Wrong(f"{given} one that looks different.", side_by_side(yours, wanted))
    return "An `Image` column stores these bytes unchanged."


def _write_table(file: Path) -> None:
    table = pa.table({"indices": pa.array([1, 0], pa.uint64())})  # serves as rows, or as an order
    with pa.OSFile(str(file), "wb") as sink, pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def _in_use(groups: list[list[Path]]) -> list[Dataset]:
    """A dataset for each group of files. The first is shuffled, with its order in its last file."""
    datasets = [
        concatenate_datasets([Dataset.from_file(str(file)) for file in group]) for group in groups
    ]
    if groups:
        rows, order = map(str, groups[0])
        datasets[0] = Dataset.from_file(rows, indices_filename=order)
        datasets.append(Dataset.from_dict({"in memory": [1]}))
    return datasets


def _listed(answer: Answer, folder: Path, groups: list[list[Path]]) -> set[Path]:
    """The datasets are gone after this, as they must be for Windows to remove their files."""
    got = answer(folder, _in_use(groups))
    expect(not isinstance(got, str | os.PathLike), f"You return the one path {got}, not a list.")
    expect_type(got, Iterable, "a list of paths")
    entries = list(got)
    for entry in entries:
        expect_type(entry, str | os.PathLike, "a path", "An entry of your result")
        expect(
            Path(entry).resolve().parent == folder.resolve(),
            f"You list {str(entry)!r}, which is not a path into the folder.",
        )
    return {folder / Path(entry).name for entry in entries}


def _expect_unused(answer: Answer, folder: Path, rng: random.Random, *counts: int) -> None:
    """`counts` is the number of unused files, and then that of each dataset's files."""
    spare, *groups = (
        [folder / f"cache-{rng.getrandbits(64):016x}.arrow" for _ in range(n)] for n in counts
    )
    others = [
        folder / name for name in ("photos-train.arrow", "cache-notes.txt", "my-cache-1.arrow")
    ]
    files = [*spare, *others, *(file for group in groups for file in group)]
    for file in rng.sample(files, len(files)):
        _write_table(file)
    listed = _listed(answer, folder, groups)
    expect(all(file.exists() for file in files), "You deleted a file. Only list them.")
    for file in sorted(listed - set(spare)):
        for number, group in enumerate(groups):
            if file in group:
                raise Wrong(
                    f"You list {file.name}, which `datasets_in_use[{number}]` needs. "
                    f"It is file {group.index(file) + 1} of that dataset's {len(group)}."
                )
        expect(file in others, f"You list {file.name}, and the folder has no such file.")
        raise Wrong(f"You list {file.name}, which does not match `cache-*.arrow`.")
    expect(
        len(listed) == len(spare),
        f"{len(spare)} files of the folder are unused, and you list {len(listed)} of them.",
    )


def unused(answer: Answer) -> str:
    rng = random.Random(0)
    for counts in [(2, 2, 1, 3), (5, 2), (0, 2, 1), (3,)]:
        with scratch_folder("check") as folder:
            _expect_unused(answer, folder, rng, *counts)
    return "In each test folder, you chose exactly the files that no dataset uses."


CHECKS = {"05-bytes": row_bytes, "05-jpeg": jpeg, "05-unused": unused}
