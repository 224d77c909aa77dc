"""Lesson 07's functions and wrapper, on the CPU, the meta device and a GPU where there is one."""

import re

import pytest
import torch
from torchaudio.transforms import FrequencyMasking, TimeMasking

from answers import written
from answers.lesson07 import together_by_indexing
from feedlab import check
from lessons import definitions, recipe

OnDevice = recipe("07")["OnDevice"]
taught = definitions("07", "random_flip", "flips", "flips_on_cpu", "random_crop", "add_noise")
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


def everything(images):
    return taught["add_noise"](taught["flips"](taught["random_crop"](images, 4)), 0.1)


def copies(count, device="cpu"):
    return torch.arange(3 * 6 * 7.0, device=device).reshape(3, 6, 7).repeat(count, 1, 1, 1)


@pytest.mark.parametrize(
    ("name", "device"),
    [
        ("flips", "cpu"),
        ("flips_on_cpu", "cpu"),
        pytest.param("flips", "cuda", marks=pytest.mark.cuda),
    ],
)
def test_each_sample_gets_its_own_flips(name, device):
    torch.manual_seed(0)
    images = copies(2000, device)
    flipped = taught[name](images)
    ways = [images, images.flip(-1), images.flip(-2), images.flip(-1, -2)]
    counts = [int((flipped == way).flatten(1).all(1).sum()) for way in ways]
    assert sum(counts) == 2000
    assert min(counts) > 400


@devices
def test_each_sample_gets_its_own_crop_and_every_place_is_reached(device):
    torch.manual_seed(0)
    images = copies(500, device) + 1000 * torch.arange(500, device=device).reshape(-1, 1, 1, 1)
    corners = set()
    for image, crop in zip(images, taught["random_crop"](images, 4), strict=True):
        top, left = divmod(int(crop[0, 0, 0]) % 1000, 7)
        assert torch.equal(crop, image[:, top : top + 4, left : left + 4])
        corners.add((top, left))
    assert len(corners) == 3 * 4


def test_the_quick_noise_is_gaussian_independent_and_follows_torchs_seed():
    def draw(seed):
        torch.manual_seed(seed)
        return add_noise_on_cpu(torch.ones(64, 3, 37, 37), 0.5).flatten(1)

    add_noise_on_cpu = definitions("07", "add_noise_on_cpu")["add_noise_on_cpu"]
    noise = (draw(0) - 1) / 0.5
    levels = torch.tensor([0.001, 0.1, 0.5, 0.9, 0.999])
    torch.testing.assert_close(
        noise.quantile(levels), torch.special.ndtri(levels), atol=0.06, rtol=0
    )
    assert (noise.corrcoef() - torch.eye(64)).abs().max() < 0.08
    assert draw(0).equal(draw(0))
    assert not draw(0).equal(draw(1))


def test_everything_happens_on_the_batchs_device():
    batches = [{"image": copies(2), "name": ["a", "b"], "id": torch.arange(2)}]
    (batch,) = OnDevice(batches, "meta", {"image": everything})
    assert (batch["image"].is_meta, batch["id"].is_meta, batch["name"]) == (True, True, ["a", "b"])
    assert batch["image"].shape == (2, 3, 4, 4)


@devices
def test_a_seed_fixes_the_run_whatever_the_model_draws(device):
    def run(seed, model_draws):
        masks = [FrequencyMasking(4, iid_masks=True), TimeMasking(4, iid_masks=True)]
        transforms = {0: everything, 1: torch.nn.Sequential(*masks)}
        loader, seen = OnDevice([(copies(8), copies(8))] * 2, device, transforms, seed), []
        for _ in range(2):
            for batch in loader:
                torch.rand(model_draws, device=device)
                seen.append(torch.cat([column.flatten() for column in batch]))
        return torch.stack(seen)

    first = run(seed=1, model_draws=1)
    assert torch.equal(first, run(seed=1, model_draws=999))
    assert not torch.equal(first, run(seed=2, model_draws=1))
    assert len(first.unique(dim=0)) == 4


@devices
def test_the_wrapper_leaves_the_models_randomness_and_the_source_alone(device):
    batches = [{"image": copies(4)}]
    torch.manual_seed(0)
    expected = torch.rand(3, device=device)
    torch.manual_seed(0)
    list(OnDevice(batches, device, {"image": everything}))
    assert torch.equal(torch.rand(3, device=device), expected)
    assert torch.equal(batches[0]["image"], copies(4))


def test_columns_that_share_a_draw_go_through_together():
    flip_together = definitions("07", "flip_together")["flip_together"]
    batches = [{"image": copies(50), "mask": copies(50)[:, 0]}]
    (batch,) = OnDevice(batches, "cpu", {("image", "mask"): flip_together})
    assert torch.equal(batch["image"][:, 0], batch["mask"])
    assert not torch.equal(batch["image"], copies(50))


@pytest.mark.parametrize(
    ("way", "remark"),
    [
        (("", ""), r"its image\.$"),
        ((", device=images.device", ""), "on a GPU you would mix devices"),
        (together_by_indexing, "waits for all the queued work"),
    ],
)
def test_a_flip_that_is_right_passes_and_is_told_what_a_gpu_would_do(way, remark):
    verdict = check("07-together", written("07-together", way))
    assert verdict.passed
    assert re.search(remark, verdict.message)


def test_a_bare_tensor_or_a_misspelt_column_is_an_error():
    with pytest.raises(TypeError, match="dict or a tuple"):
        list(OnDevice([copies(2)], "cpu", {0: everything}))
    with pytest.raises(KeyError, match="imgae"):
        list(OnDevice([{"image": copies(2)}], "cpu", {"imgae": everything}))


@pytest.mark.cuda
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_augmenting_never_waits_for_the_gpu():
    loader = OnDevice([{"image": copies(8).pin_memory()}], "cuda", {"image": everything})
    torch.cuda.set_sync_debug_mode("error")
    try:
        (batch,) = loader
        with pytest.raises(RuntimeError, match="synchronizing"):
            batch["image"].sum().item()
    finally:
        torch.cuda.set_sync_debug_mode("default")
