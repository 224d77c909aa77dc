"""Lesson 07's functions and wrapper, on the CPU, the meta device and a GPU where there is one."""

import copy
import itertools
import pickle
import random
import re
from collections import UserDict, namedtuple

import pytest
import torch
from torch.utils.data import DataLoader
from torchaudio.transforms import FrequencyMasking, TimeMasking
from torchvision import tv_tensors
from torchvision.transforms import v2

from answers import written
from answers.lesson07 import together_by_indexing
from feedlab import check, recipes
from lessons import definitions

OnDevice = recipes.OnDevice
devices = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])


def everything(images):
    return recipes.add_noise(recipes.flips(recipes.random_crop(images, 4)), 0.1)


def copies(count, device="cpu"):
    return torch.arange(3 * 6 * 7.0, device=device).reshape(3, 6, 7).repeat(count, 1, 1, 1)


@devices
def test_each_sample_gets_its_own_flips(device):
    torch.manual_seed(0)
    images = copies(2000, device)
    flipped = recipes.flips(images)
    ways = [images, images.flip(-1), images.flip(-2), images.flip(-1, -2)]
    counts = [int((flipped == way).flatten(1).all(1).sum()) for way in ways]
    assert sum(counts) == 2000
    assert min(counts) > 400


@devices
def test_each_sample_gets_its_own_crop_and_every_place_is_reached(device):
    torch.manual_seed(0)
    images = copies(500, device) + 1000 * torch.arange(500, device=device).reshape(-1, 1, 1, 1)
    corners = set()
    for image, crop in zip(images, recipes.random_crop(images, 4), strict=True):
        top, left = divmod(int(crop[0, 0, 0]) % 1000, 7)
        assert torch.equal(crop, image[:, top : top + 4, left : left + 4])
        corners.add((top, left))
    assert len(corners) == 3 * 4


def test_the_noise_has_the_strength_asked_for_and_leaves_the_batch_alone():
    torch.manual_seed(0)
    batch = torch.ones(64, 3, 37, 37)
    noise = (recipes.add_noise(batch, 0.5) - 1).flatten(1)
    assert (noise.mean().item(), noise.std().item()) == pytest.approx((0, 0.5), abs=0.01)
    assert (noise.corrcoef() - torch.eye(64)).abs().max() < 0.08
    assert batch.eq(1).all()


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
    list(OnDevice(batches, device, {"image": everything}, seed=0))
    assert torch.equal(torch.rand(3, device=device), expected)
    assert torch.equal(batches[0]["image"], copies(4))


def draws(loader):
    return tuple(batch["x"].item() for batch in loader)


def noise_wrapper(loader=None, **options):
    return OnDevice(loader or [{"x": torch.zeros(1)}] * 3, "cpu", {"x": torch.rand_like}, **options)


def test_with_no_seed_the_draws_follow_torchs_seed_and_the_rank(monkeypatch):
    def run(program_seed, rank, **options):
        monkeypatch.setenv("RANK", str(rank))
        torch.manual_seed(program_seed)
        return draws(noise_wrapper(**options))

    cases = list(itertools.product(range(3), range(3)))
    assert len({draw for case in cases for draw in run(*case)}) == 3 * len(cases)
    assert run(1, 2) == run(1, 2)
    assert len({run(*case, seed=0) for case in cases}) == 3  # one for each rank


def test_with_no_seed_the_wrapper_takes_one_draw_from_torch_and_none_from_python():
    torch.manual_seed(0)
    torch.randint(2**62, ())
    expected = torch.get_rng_state(), random.getstate()
    torch.manual_seed(0)
    draws(noise_wrapper())
    assert torch.equal(torch.get_rng_state(), expected[0])
    assert random.getstate() == expected[1]


def test_tensors_are_moved_at_any_depth_and_keep_their_containers():
    Pair = namedtuple("Pair", "values name")
    boxes = tv_tensors.BoundingBoxes(torch.ones(2, 4), format="XYXY", canvas_size=(9, 9))
    targets = [UserDict(boxes=boxes, more=(Pair(torch.ones(1), "a"), None))]
    ((moved,),) = OnDevice([[targets]], "meta", {})
    pair, nothing = moved[0]["more"]
    assert (type(moved), type(moved[0]["more"]), nothing) == (list, tuple, None)
    assert (pair.values.is_meta, pair.name) == (True, "a")
    assert (moved[0]["boxes"].is_meta, moved[0]["boxes"].canvas_size) == (True, (9, 9))
    assert not targets[0]["boxes"].is_meta


def test_the_loaders_attributes_are_reached_through_the_wrapper():
    loader, epochs = DataLoader(range(10), 4), []
    loader.set_epoch = epochs.append
    wrapped = noise_wrapper(noise_wrapper(loader))
    wrapped.set_epoch(3)
    assert (wrapped.dataset, wrapped.batch_size, len(wrapped), epochs) == (range(10), 4, 3, [3])
    with pytest.raises(AttributeError, match="datset"):
        wrapped.datset  # noqa: B018


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_of_the_wrapper_goes_on_with_the_same_draws(clone):
    wrapped = noise_wrapper(DataLoader([{"x": 0.0}] * 3))
    first = draws(wrapped)
    assert draws(clone(wrapped)) == draws(wrapped) != first
    assert copy.copy(wrapped).loader is wrapped.loader


def test_the_wrapper_never_fetches_ahead():
    fetched = []
    source = ({"x": torch.zeros(1), "fetched": fetched.append(n)} for n in range(3))
    assert [len(fetched) for _ in noise_wrapper(source)] == [1, 2, 3]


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


def test_a_bare_tensor_is_column_0_and_a_misspelt_column_is_an_error():
    (batch,) = OnDevice([copies(2)], "cpu", {0: everything})
    assert batch.shape == (2, 3, 4, 4)
    with pytest.raises(KeyError, match="imgae"):
        list(OnDevice([{"image": copies(2)}], "cpu", {"imgae": everything}))


@devices
def test_pixels_become_a_models_input_and_then_soft_labels(device):
    pixels, labels = torch.randint(256, (8, 3, 6, 6), dtype=torch.uint8), torch.arange(8) % 3
    batches, normalise = [{"pixels": pixels, "labels": labels}] * 6, recipes.Normalise()
    batch = next(iter(OnDevice(batches, device, normalise)))
    wanted = v2.Normalize(recipes.MEAN, recipes.STD)(pixels / 255)
    torch.testing.assert_close(
        batch, {"pixel_values": wanted, "labels": labels}, check_device=False
    )
    for mixed in OnDevice(batches, device, [normalise, recipes.Mix(3, mixup=5, cutmix=0)]):
        assert list(mixed) == ["pixel_values", "soft_labels"]
        assert not mixed["pixel_values"].equal(batch["pixel_values"])
        torch.testing.assert_close(mixed["soft_labels"].sum(0).cpu(), labels.bincount().float())


def test_what_was_scaled_already_is_not_normalised_again():
    with pytest.raises(ValueError, match="must be uint8"):
        recipes.Normalise()({"pixels": torch.rand(1, 3, 2, 2)})
    with pytest.raises(ValueError, match="divide them by 255"):
        recipes.Normalise((124, 116, 104), (58, 57, 57))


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
