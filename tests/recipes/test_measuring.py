"""Measuring a loader leaves it where it was, and sees through its wrappers."""

import time
from collections import Counter
from itertools import islice

import pytest
import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import feedlab
from feedlab import recipes
from feedlab.recipes import BatchesBySeconds, OnDevice, resumable_loader

ROWS = [{"id": number, "x": torch.zeros(20)} for number in range(48)]
NOISE = {"x": torch.rand_like}
LOADERS = {
    "plain": lambda: DataLoader(ROWS, 4, shuffle=True),
    "own generator": lambda: DataLoader(ROWS, 4, True, generator=torch.Generator().manual_seed(1)),
    "persistent": lambda: DataLoader(ROWS, 4, True, num_workers=1, persistent_workers=True),
    "by seconds": lambda: DataLoader(ROWS, batch_sampler=BatchesBySeconds([1] * 48, 4)),
    "resumable": lambda: resumable_loader(ROWS, 4, num_workers=1),
    "wrapped": lambda: OnDevice(resumable_loader(ROWS, 4), "cpu", NOISE),
    "prepared": lambda: OnDevice(Accelerator(cpu=True).prepare(DataLoader(ROWS, 4, True)), "cpu", NOISE),
    "stateful": lambda: StatefulDataLoader(ROWS, 4, shuffle=True),
}  # fmt: skip
MEASURES = {
    "loader_headroom": lambda loader: recipes.loader_headroom(loader, lambda _: torch.rand(1), 3),
    "profile_loader": lambda loader: recipes.profile_loader(loader, 3),
    "examine": recipes.examine,
    "diagnose": lambda loader: feedlab.diagnose(loader, training=True, seconds=2),
}


@pytest.mark.filterwarnings("ignore:'set_vital'")
@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize("kind", LOADERS)
def test_a_run_is_the_same_with_and_without_a_measurement(kind, measure):
    def run(between):
        torch.manual_seed(0)
        loader = LOADERS[kind]()
        one_pass = iter(loader)
        batches = list(islice(one_pass, 11))
        between(loader)
        return [*batches, *one_pass, *loader, {"x": torch.rand(1)}]

    torch.testing.assert_close(run(MEASURES[measure]), run(lambda loader: None), rtol=0, atol=0)


class Clocked:
    """Each sample takes 10 ms, on a clock that only this process's reads advance."""

    seconds = 0.0

    def __len__(self):
        return 24

    def __getitem__(self, index):
        self.seconds += 0.01
        return {"x": torch.zeros(1)}


@pytest.mark.parametrize("batches", [3, 20])
@pytest.mark.parametrize(
    "make",
    [
        lambda rows: DataLoader(rows, 4, num_workers=2, persistent_workers=True),
        lambda rows: resumable_loader(rows, 4, num_workers=2),
        lambda rows: OnDevice(resumable_loader(rows, 4, num_workers=2), "cpu"),
        lambda rows: OnDevice(
            Accelerator(cpu=True).prepare(DataLoader(rows, 4, num_workers=2)), "cpu"
        ),
    ],
)
def test_the_profile_counts_the_time_of_the_workers(make, batches, monkeypatch):
    loader = make(rows := Clocked())
    monkeypatch.setattr(time, "perf_counter", lambda: rows.seconds)
    monkeypatch.setattr(time, "process_time", lambda: 0)
    assert recipes.profile_loader(loader, batches) == pytest.approx((0.04, 0))
    assert loader.num_workers == 2


def test_diagnose_examines_the_dataset_inside_our_wrappers():
    rows = [{"pixel_values": torch.rand(3, 32, 32), "labels": n % 4} for n in range(64)]
    loader = resumable_loader(rows, 8)
    healthy = feedlab.diagnose(
        OnDevice(loader, "cpu", {"pixel_values": recipes.flips}), training=True
    )
    assert (healthy.faults, [one for one in healthy.advice if one.code == "same-order"]) == ([], [])
    shared = OnDevice(loader, "cpu", {"pixel_values": lambda x: x * torch.rand(())})
    assert [fault.code for fault in feedlab.diagnose(shared).faults] == ["shared-augmentation"]


def test_an_iterator_is_refused_since_it_would_be_used_up():
    with pytest.raises(TypeError, match="used up"):
        recipes.loader_headroom(iter(DataLoader(ROWS)), len)


def test_examine_counts_broken_and_repeated_samples(capsys):
    recipes.examine([{"x": torch.tensor([1.0, 1.0, torch.nan]), "y": "a"}])
    assert "1 sample(s) not finite\n  2 different values in 3 samples" in capsys.readouterr().out


class ColdStorage:
    """A file costs 9 ticks to read the first time, and none after that. A step costs one."""

    def __init__(self, length):
        self.length, self.reads, self.ticks, self.steps = length, Counter(), 0, 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.ticks += 0 if self.reads[index] else 9
        self.reads[index] += 1
        return index

    def step(self, batch):
        self.ticks += 1 if self.steps else 1000  # the first step loads code and reserves memory
        self.steps += 1


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("length", "reads"), [(2, 2), (20, 20), (500, 51)])
def test_loader_headroom_times_each_files_first_reading(length, reads, shuffle, monkeypatch):
    storage = ColdStorage(length)
    monkeypatch.setattr(time, "perf_counter", lambda: storage.ticks)
    headroom = recipes.loader_headroom(DataLoader(storage, shuffle=shuffle), storage.step)
    assert headroom == 10
    assert list(storage.reads.values()) == [1] * reads


@pytest.mark.parametrize("batches", [[], ["one"]])
def test_loader_headroom_needs_a_batch_beyond_the_warm_up(batches):
    with pytest.raises(ValueError, match="at least two batches"):
        recipes.loader_headroom(batches, len)
