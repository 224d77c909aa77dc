"""The recipes that have no other race: lesson 07's wrapper, and lesson 09's DALI pipeline."""

import io
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms.v2 import functional as F

from bench_jpegs import write_jpegs
from feedlab import recipes, tfrecord
from feedlab.base.machine import usable_cores
from feedlab.recipes.pixels import MEAN, STD
from harness import Report, drain, race


def wrapper() -> Report:
    batches = [{"image": torch.rand(32, 3, 96, 96)}] * 100
    wrapped = recipes.OnDevice(batches, "cpu", {"image": recipes.flips})
    torch.testing.assert_close(next(iter(wrapped))["image"].sum(), batches[0]["image"].sum())
    rivals = {
        "a bare loop": lambda: drain(recipes.flips(batch["image"]) for batch in batches),
        "lesson 07's recipe": lambda: drain(wrapped),
    }
    return race("100 batches of 32, flipped", rivals, 9)


class Records:
    """DALI's rival: the same work in a plain dataset."""

    def __init__(self, path: Path, index: Path) -> None:
        self.path, self.places = path, np.loadtxt(index, dtype=np.int64)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, number: int) -> torch.Tensor:
        offset, size = self.places[number]
        with self.path.open("rb") as file:
            file.seek(offset)
            (encoded,) = tfrecord.decode(file.read(size)[12:-4])["image/encoded"]
        resized = F.resize(F.pil_to_tensor(Image.open(io.BytesIO(encoded))), [256])
        return F.normalize(F.center_crop(resized, [224]) / 255, MEAN, STD)


def dali(scratch: Path) -> Report:
    boxes = {f"image/object/bbox/{edge}": [0.5] for edge in ("xmin", "ymin", "xmax", "ymax")}
    records = (
        {"image/id": n, "image/class/label": 0, "image/encoded": Path(file).read_bytes(), **boxes}
        for n, file in enumerate(write_jpegs(scratch))
    )
    tfrecord.write(path := scratch / "photos.tfrecord", records)
    index, cores = tfrecord.index(path), usable_cores()
    theirs = DataLoader(Records(path, index), 32, num_workers=cores, persistent_workers=True)
    wanted = next(iter(theirs))
    ours = recipes.dali_loader(path, index, 32, cores)
    first, *_ = (batch["pixel_values"].cpu() for batch in ours)
    assert (first - wanted).abs().mean() < 0.07  # 4 grey levels
    rivals = {"PyTorch, workers": lambda: drain(theirs), "lesson 09's recipe": lambda: drain(ours)}
    return race("1,000 JPEGs from a TFRecord, resized and cropped", rivals, 3)


def measure(scratch: Path) -> Report:
    if not (find_spec("nvidia") and find_spec("nvidia.dali")):
        print("Lesson 09's recipe: left out, because DALI is not installed.")
        return wrapper()
    return {**wrapper(), **dali(scratch)}
