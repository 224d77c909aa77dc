"""Lesson 15's recipe."""

import random
from itertools import islice

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DistributedSampler, Subset, WeightedRandomSampler

import feedlab
from lessons import code_cells, recipe, recipe_module, recipe_source, without_magic

resumable_loader = recipe("15")["resumable_loader"]


class Draws:
    def __init__(self, count=22):
        self.count, self.read = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.read.append(index)
        return {"id": index, "x": torch.tensor([random.random(), np.random.rand(), torch.rand(())])}


def plain(batches):
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


def ids(batches):
    return [number for batch in plain(batches) for number in batch["id"]]


@given(st.integers(1, 20), st.integers(1, 6), st.integers(0, 2), st.booleans(), st.data())
def test_from_any_place_it_goes_on_as_if_never_stopped(count, size, epochs, drop_last, data):
    calm, old = (resumable_loader(Draws(count), size, 7, drop_last=drop_last) for _ in range(2))
    wanted = [plain(calm) for _ in range(epochs + 2)]
    stop = data.draw(st.integers(0, len(calm)))
    assert [plain(old) for _ in range(epochs)] == wanted[:epochs]
    before = plain(islice(old, stop))
    new = resumable_loader(Draws(count), size, seed=1, drop_last=drop_last)
    new.load_state_dict(old.state_dict())
    after = plain(new)
    assert new.dataset.read == [number for batch in after for number in batch["id"]]
    assert [before + after, plain(new)] == wanted[epochs:]
    assert len(before + after) == len(new)


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 2},
        {"num_workers": 1, "persistent_workers": True},
        pytest.param(
            {"num_workers": 1, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
)
def test_workers_change_nothing(options, tmp_path, monkeypatch):
    module = recipe_module("15", tmp_path, monkeypatch)
    monkeypatch.syspath_prepend(__file__.rpartition("test_")[0])
    calm, busy = resumable_loader(Draws(), 4), module.resumable_loader(Draws(), 4, **options)
    first, second = plain(calm), plain(calm)
    assert plain(islice(busy, 2)) == first[:2]
    state = busy.state_dict()
    assert plain(busy) == second != first
    busy.load_state_dict(state)
    busy.set_epoch(0)
    assert plain(busy) == first[2:]


def test_no_two_draws_are_alike_and_the_programs_own_are_left_alone(monkeypatch):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    before, draws, shares = states(), [], []
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in range(3):
        monkeypatch.setenv("RANK", str(rank))
        loader = resumable_loader(Draws(), 4)
        shares.append(ids(loader))
        draws += [batch["x"].flatten() for _ in range(2) for batch in loader]
    assert len(torch.cat(draws).unique()) == 3 * 2 * 8 * 3
    assert [len(share) for share in shares] == [8, 8, 8]
    assert {number for share in shares for number in share} == set(range(22))
    assert states() == before


def test_a_weighted_sampler_a_subset_and_the_device_resume_too():
    def pipeline():
        sampler = WeightedRandomSampler([1, 1, 0, 9], 24)
        loader = resumable_loader(Subset(Draws(), [3, 5, 7, 9]), 4, sampler=sampler)
        return recipe("07")["OnDevice"](loader, "cpu", {"x": lambda x: x + torch.rand_like(x)})

    old, new = pipeline(), pipeline()
    batches = iter(old)
    next(batches)
    new.load_state_dict(old.state_dict())
    assert [plain(new), plain(new)] == [plain(batches), plain(old)]
    assert set(ids(new)) <= {3, 5, 9}


def test_lesson_12s_threads_resume_too():
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))[:6]
    images = recipe("12")["CroppedImages"](files, range(6), size=8)
    assert plain(resumable_loader(images, 3)) == plain(resumable_loader(images, 3))


def test_a_position_in_another_layout_is_refused_and_an_epochs_start_is_not():
    old, new = resumable_loader(Draws(), 4), resumable_loader(Draws(), 5)
    batches = iter(old)
    next(batches)
    with pytest.raises(ValueError, match=r"'batch_size': 4.*'batch_size': 5"):
        new.load_state_dict(old.state_dict())
    list(batches)
    new.load_state_dict(old.state_dict())
    assert ids(new) == ids(old)


def test_the_lessons_copy_of_on_device_is_lesson_07s():
    (copy,) = [cell for cell in code_cells("15") if "class OnDevice" in cell]
    assert without_magic(copy) == recipe_source("07")


@pytest.mark.slow
def test_diagnose_finds_no_fault():
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))
    images = recipe("12")["CroppedImages"](files, [len(file.parent.name) for file in files])
    assert feedlab.diagnose(resumable_loader(images, 8), training=True).faults == []


def test_a_sampler_that_needs_the_epoch_is_told_it():
    loader = resumable_loader(Draws(), 4, sampler=DistributedSampler(Draws(), 1, 0))
    assert ids(loader) != ids(loader)


def test_a_state_from_after_the_last_batch_suits_another_batch_size():
    old, new = resumable_loader(Draws(), 4), resumable_loader(Draws(), 5)
    list(islice(old, len(old)))
    new.load_state_dict(old.state_dict())
    assert ids(new) == ids(old)
