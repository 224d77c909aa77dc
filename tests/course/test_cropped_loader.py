"""Lesson 12's recipe does the stock pipeline's job."""

import ast
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision.transforms import RandomResizedCrop, v2

import feedlab
from lessons import code_cells, recipe, recipe_source, without_magic

LESSON = recipe("12")
FILES = sorted(feedlab.sample_path("sky").glob("test/*/*.jpg"))[:8]


def pixels(files=FILES, seed=0, **options):
    torch.manual_seed(seed)
    loader = LESSON["cropped_loader"](files, range(len(files)), 32, batch_size=8, **options)
    return next(iter(loader))["pixels"]


def test_what_is_pasted_is_what_was_taught():
    sources = [without_magic(cell) for cell in code_cells("12")]
    nodes = [node for source in sources for node in ast.parse(source).body]
    for name in ("choose_crop", "decode_crop", "to_square"):
        taught, pasted = (ast.dump(n) for n in nodes if getattr(n, "name", None) == name)
        assert taught == pasted
    assert recipe_source("07").strip() in map(str.strip, sources)


@pytest.mark.parametrize("size", [(500, 375), (100, 900), (2000, 90)])
def test_its_boxes_have_torchvisions_distribution(size):
    torch.manual_seed(0)
    blank, rng = Image.new("L", size), random.Random(0)
    drawn = [RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    theirs = np.array([(left, top, left + w, top + h) for top, left, h, w in drawn])
    ours = np.array([LESSON["choose_crop"](*size, rng) for _ in drawn])
    for one, other in zip(ours.T, theirs.T, strict=True):
        steps = np.arange(max(size) + 1)[:, None]
        assert abs((one <= steps).mean(1) - (other <= steps).mean(1)).max() < 0.05


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_large_jpeg_that_is_decoded_smaller_gives_the_same_crop(mode, tmp_path):
    Image.open(FILES[0]).resize((2001, 1503)).convert(mode).save(file := tmp_path / "large.jpg")
    box = (300, 201, 1500, 1203)
    wanted = Image.open(file).convert("RGB").crop(box).resize((224, 224), Image.Resampling.BILINEAR)
    with Image.open(file) as image:
        found = LESSON["to_square"](LESSON["decode_crop"](image, box, 224), 224)
        assert image.width == 501
    assert (found.float() - v2.functional.pil_to_tensor(wanted)).abs().mean() < 2


def test_a_seed_repeats_it_on_any_threads_and_each_sample_and_rank_draws_anew(monkeypatch):
    first = pixels(threads=1)
    assert (first.dtype, first.shape) == (torch.uint8, (8, 3, 32, 32))
    assert first.equal(pixels(threads=4))
    assert not first.equal(pixels(seed=1))
    assert len(pixels(FILES[:1] * 8).unique(dim=0)) == 8
    monkeypatch.setenv("RANK", "1")
    assert not first.equal(pixels())


def test_a_transform_gets_each_sample_and_a_subset_keeps_its_labels():
    assert pixels(transform=v2.functional.invert).equal(255 - pixels())
    images = LESSON["cropped_loader"](FILES, range(10, 18), 32).dataset
    assert next(iter(DataLoader(Subset(images, [5, 2]), 2)))["label"].tolist() == [15, 12]


def test_a_bad_file_is_named(tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(FILES[0].read_bytes()[:900])
    Image.new("I;16", (40, 40), 999).save(deep := tmp_path / "deep.png")
    for file in (broken, deep):
        with pytest.raises(OSError, match=file.name):
            pixels([file])
