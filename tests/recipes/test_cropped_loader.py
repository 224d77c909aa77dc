"""Lesson 12's recipe does the stock pipeline's job."""

import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, Subset
from torchvision.transforms import RandomResizedCrop, v2

import feedlab
from feedlab import recipes

FILES = sorted(feedlab.sample_path("sky").glob("test/*/*.jpg"))[:8]


def pixels(files=FILES, seed=0, **options):
    torch.manual_seed(seed)
    loader = recipes.cropped_loader(files, range(len(files)), 32, batch_size=8, **options)
    return next(iter(loader))["pixels"]


@pytest.mark.parametrize("size", [(500, 375), (100, 900), (2000, 90)])
def test_its_boxes_have_torchvisions_distribution(size):
    torch.manual_seed(0)
    blank, rng = Image.new("L", size), random.Random(0)
    drawn = [RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(3000)]
    theirs = np.array([(left, top, left + w, top + h) for top, left, h, w in drawn])
    ours = np.array([recipes.choose_crop(*size, rng) for _ in drawn])
    for one, other in zip(ours.T, theirs.T, strict=True):
        steps = np.arange(max(size) + 1)[:, None]
        assert abs((one <= steps).mean(1) - (other <= steps).mean(1)).max() < 0.05


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_large_jpeg_that_is_decoded_smaller_gives_the_same_crop(mode, tmp_path):
    Image.open(FILES[0]).resize((2001, 1503)).convert(mode).save(file := tmp_path / "large.jpg")
    box = (300, 201, 1500, 1203)
    wanted = Image.open(file).convert("RGB").crop(box).resize((224, 224), Image.Resampling.BILINEAR)
    with Image.open(file) as image:
        found = recipes.to_square(recipes.decode_crop(image, box, 224), 224)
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
    images = recipes.cropped_loader(FILES, range(10, 18), 32).dataset
    assert next(iter(DataLoader(Subset(images, [5, 2]), 2)))["labels"].tolist() == [15, 12]


def test_a_bad_file_is_named(tmp_path):
    (broken := tmp_path / "broken.jpg").write_bytes(FILES[0].read_bytes()[:900])
    Image.new("I;16", (40, 40), 999).save(deep := tmp_path / "deep.png")
    for file in (broken, deep):
        with pytest.raises(ValueError, match=file.name):
            pixels([file])


def test_flips_can_be_turned_off(tmp_path):
    Image.linear_gradient("L").rotate(90).save(file := tmp_path / "ramp.png")
    rises = [
        p[:, 0, 0, -1] > p[:, 0, 0, 0] for p in (pixels([file] * 8, flip=f) for f in (True, False))
    ]
    assert [len(one.unique()) for one in rises] == [2, 1]


def test_a_cache_that_shrinks_nothing_gives_the_same_crops_and_overwrites_nothing(tmp_path):
    files = [tmp_path / f"{number}.png" for number in range(4)]
    for file, source in zip(files, FILES, strict=False):
        Image.open(source).resize((70, 50)).save(file)
    cached = recipes.CachedImages(files, range(4), 32, path=tmp_path / "cache")
    plain = recipes.CroppedImages(files, range(4), 32)
    torch.testing.assert_close(*(list(recipes.resumable_loader(d, 2)) for d in (cached, plain)))
    with pytest.raises(FileExistsError, match="new `path`"):
        recipes.CachedImages(files, path=files[0])
    assert Image.open(files[0]).size == (70, 50)


def test_the_caches_default_side_follows_the_crops_size(tmp_path):
    Image.open(FILES[0]).resize((1500, 1000)).save(file := tmp_path / "large.jpg")
    sides = [
        recipes.CachedImages([file], size=n, path=tmp_path / f"{n}").places[0, 1]
        for n in (224, 112)
    ]
    assert sides == [512, 256]


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_evaluation_resizes_and_crops_as_torchvision_does(interpolation):
    resize = v2.Resize(int(64 / 0.9), v2.InterpolationMode(interpolation))
    wanted = v2.Compose([resize, v2.CenterCrop(64), v2.PILToTensor()])(Image.open(FILES[0]))
    images = recipes.EvaluationImages(
        FILES, size=64, names=None, crop_pct=0.9, interpolation=interpolation
    )
    assert (images[0]["pixels"].float() - wanted).abs().max() <= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "checkpoint",
    [
        "microsoft/swin-tiny-patch4-window7-224",
        "microsoft/resnet-50",
        "google/vit-base-patch16-224",
    ],
)
def test_training_is_normalised_as_the_checkpoints_processor_does_it(checkpoint):
    size, normalise = recipes.expected_input(checkpoint)
    plain = Image.new("RGB", (300, 200), (200, 30, 90))
    wanted = recipes.ProcessedImages([plain], checkpoint)[0]["pixel_values"]
    (batch,) = recipes.OnDevice(recipes.cropped_loader([plain], size=size), "cpu", normalise)
    torch.testing.assert_close(batch["pixel_values"][0], wanted)
