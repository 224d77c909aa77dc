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
from feedlab import tfrecord
from feedlab.base.machine import usable_cores
from harness import Report, drain, race, recipe, taught


def wrapper() -> Report:
    flips = taught("07", "random_flip", "flips", torch=torch)["flips"]
    batches = [{"image": torch.rand(32, 3, 96, 96)}] * 100
    wrapped = recipe("07")["OnDevice"](batches, "cpu", {"image": flips})
    torch.testing.assert_close(next(iter(wrapped))["image"].sum(), batches[0]["image"].sum())
    rivals = {
        "a bare loop": lambda: drain(flips(batch["image"]) for batch in batches),
        "lesson 07's recipe": lambda: drain(wrapped),
    }
    return race("100 batches of 32, flipped", rivals, 9)


def dali(scratch: Path) -> Report:
    boxes = {f"image/object/bbox/{edge}": [0.5] for edge in ("xmin", "ymin", "xmax", "ymax")}
    records = (
        {"image/id": n, "image/class/label": 0, "image/encoded": Path(file).read_bytes(), **boxes}
        for n, file in enumerate(write_jpegs(scratch))
    )
    tfrecord.write(path := scratch / "photos.tfrecord", records)
    index, lesson, cores = tfrecord.index(path), recipe("09"), usable_cores()
    plain = taught("09", "Records", io=io, np=np, Image=Image, F=F, tfrecord=tfrecord)["Records"]
    dataset = plain(path, index, lesson["MEAN"], lesson["STD"])
    theirs = DataLoader(dataset, 32, num_workers=cores, persistent_workers=True)
    wanted = next(iter(theirs))["pixels"]
    ours = lesson["dali_loader"](path, index, 32, cores)
    first, *_ = (batch["pixels"].cpu() for (batch,) in ours)
    assert (first - wanted).abs().mean() < 0.07  # 4 grey levels
    rivals = {"PyTorch, workers": lambda: drain(theirs), "lesson 09's recipe": lambda: drain(ours)}
    return race("1,000 JPEGs from a TFRecord, resized and cropped", rivals, 3)


def measure(scratch: Path) -> Report:
    if not (find_spec("nvidia") and find_spec("nvidia.dali")):
        print("Lesson 09's recipe: left out, because DALI is not installed.")
        return wrapper()
    return {**wrapper(), **dali(scratch)}
