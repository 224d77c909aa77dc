"""A split as plain lists, for lessons that open each file themselves."""

import tempfile
from pathlib import Path

from datasets import Dataset

from feedlab.recipes.samples import undecoded


def files_and_labels(
    split: Dataset, folder: str | Path, *, most: int
) -> tuple[list[Path], list[int]]:
    """The paths and class numbers of up to `most` labelled images, in a fixed random order.

    An image that is stored inside the dataset gets a file, in a new folder below `folder`.
    """
    rows = undecoded(split, "image").shuffle(seed=0, keep_in_memory=True)
    labelled = [number for number, label in enumerate(rows["label"][:]) if label >= 0]
    chosen, unpacked = rows[labelled[:most]], Path(tempfile.mkdtemp(dir=folder))
    for number, image in enumerate(chosen["image"]):
        if image["bytes"]:
            image["path"] = unpacked / str(number)
            image["path"].write_bytes(image["bytes"])
    return [Path(image["path"]) for image in chosen["image"]], chosen["label"]
