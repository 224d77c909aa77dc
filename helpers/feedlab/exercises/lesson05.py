"""Checks for lesson 05."""

import io
import tempfile
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
from datasets import Dataset, concatenate_datasets

from feedlab.base.paths import cache_dir
from feedlab.exercises.judging import Answer, expect, expect_type


def row_bytes(answer: Answer) -> str:
    for shape, dtype in [
        ((8, 8, 3), "f4"),
        ((3, 16, 9), "u1"),
        ((5, 7), "u2"),
        ((2, 3, 4, 5), "f8"),
    ]:
        array = np.zeros(shape, dtype)
        kind = pa.from_numpy_dtype(array.dtype)
        for _ in shape:
            kind = pa.list_(kind)
        wanted = pa.array([array.tolist()], kind).nbytes
        got = answer(shape, array.itemsize)
        expect_type(got, Real, "a number")
        given = f"For the shape {shape} and itemsize {array.itemsize} you give {got}."
        expect(got != array.nbytes, f"{given} That is the values alone. Add the offsets.")
        expect(got != wanted - 4, f"{given} You are 4 short: the row itself is a list too.")
        expect(got == wanted, f"{given} Arrow needs {wanted}, with 4 bytes for each list.")
    return "That is exactly what Arrow reports."


def jpeg(answer: Answer) -> str:
    for mode, size, wanted in [
        ("RGB", (300, 200), (60, 40)),
        ("RGB", (40, 30), (40, 30)),
        ("L", (100, 400), (15, 60)),
        ("RGBA", (90, 90), (60, 60)),
    ]:
        got = answer({"image": PIL.Image.new(mode, size, "silver"), "label": 0}, 60)
        expect_type(got, Mapping, "a dict")
        value: Any = got.get("image")
        expect(
            isinstance(value, Mapping),
            "`image` should be a dict: a picture would be stored as PNG.",
        )
        expect(
            isinstance(value.get("bytes"), bytes) and value["bytes"],
            '"bytes" does not hold the bytes of the saved file. Use `file.getvalue()`.',
        )
        image = PIL.Image.open(io.BytesIO(value["bytes"]))
        given = f"From a {mode} picture of {size} and side=60, you made"
        expect(image.format == "JPEG", f"{given} a {image.format} file.")
        expect(image.mode == "RGB", f"{given} a picture in mode {image.mode}. Convert it to RGB.")
        expect(
            image.size == wanted,
            f"{given} {image.size}, not {wanted}. Keep the proportions, and never enlarge.",
        )
        expect(abs(np.asarray(image).mean() - 192) < 5, f"{given} a picture with other colours.")
    return "An `Image` column takes these bytes as they are."


def unused(answer: Answer) -> str:
    with tempfile.TemporaryDirectory(dir=cache_dir(), ignore_cleanup_errors=True) as name:
        folder, table = Path(name), Dataset.from_dict({"x": [1, 2]})
        stems = ["photos-train", "cache-a1", "cache-b2", "cache-c3", "cache-d4", "cache-e5"]
        files = {stem: folder / f"{stem}.arrow" for stem in stems}
        made = [table.map(lambda row: row, cache_file_name=str(file)) for file in files.values()]
        got = answer(folder, [made[1], concatenate_datasets(made[3:5])])
        expect(all(file.exists() for file in files.values()), "You deleted a file. Only list them.")
        expect_type(got, Iterable, "a list of paths")
        paths = [Path(path) for path in got]
        expect(all(path.parent == folder for path in paths), "Return whole paths, not bare names.")
        listed = {path.stem for path in paths}
    expect("photos-train" not in listed, "You list photos-train.arrow, the original table.")
    expect("cache-a1" not in listed, "You list cache-a1.arrow, which the first dataset uses.")
    expect(
        not listed & {"cache-c3", "cache-d4"},
        "You list a file that the second dataset uses. It has two.",
    )
    expect(
        listed == {"cache-b2", "cache-e5"},
        f"Two files are unused, and you list {listed or 'none'}.",
    )
    return "Of the files in my test folder, you chose the two that no dataset uses."


CHECKS = {"05-bytes": row_bytes, "05-jpeg": jpeg, "05-unused": unused}
