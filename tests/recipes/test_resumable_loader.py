"""The one loader: nothing is lost or repeated, on any ranks and workers, wherever it stops."""

import itertools
import random
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import torch
from accelerate import Accelerator
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.utils.data import (
    BatchSampler,
    DataLoader,
    DistributedSampler,
    RandomSampler,
    Subset,
    WeightedRandomSampler,
)
from torchdata.stateful_dataloader import StatefulDataLoader

import feedlab
from feedlab import recipes
from feedlab.recipes import BatchesBySeconds, OnDevice, resumable_loader
from pretend_ranks import as_rank, on_ranks
from sample_draws import Draws

RANKS, WORKERS = st.integers(1, 4), st.sampled_from([0] * 14 + [1, 2])


def plain(batches):
    return [{name: values.tolist() for name, values in batch.items()} for batch in batches]


def ids(batches):
    return [number for batch in batches for number in np.asarray(batch["id"]).tolist()]


def steps_of(shares):
    """Each step's ids, over all the ranks, which must have made equal numbers of steps."""
    return [ids(batches) for batches in zip(*shares, strict=True)]


def pipeline(count, size, **options):
    """With no `size`, batches are by seconds."""
    if size is None:
        options["batch_sampler"] = BatchesBySeconds([1 + n % 5 for n in range(count)], 10)
    loader = resumable_loader(Draws(count), size, **options)
    return OnDevice(loader, "cpu", {"x": lambda x: x + torch.rand_like(x)})


def stopped(ranks, steps, make):
    """Each rank's first steps, and the state of rank 0, which must be every rank's."""

    def run():
        loader = make()
        return plain(islice(loader, steps)), loader.state_dict()

    shares, states = zip(*on_ranks(ranks, run), strict=True)
    assert all(state == states[0] for state in states)
    return shares, states[0]


def resumed(ranks, state, make):
    def run():
        loader = make()
        loader.load_state_dict(state)
        return plain(loader)

    return on_ranks(ranks, run)


@settings(max_examples=150)
@given(
    st.integers(1, 60),
    st.none() | st.integers(1, 6),
    st.integers(1, 6),
    RANKS,
    RANKS,
    WORKERS,
    WORKERS,
    st.floats(0, 1),
)
@example(17, 4, 4, 2, 2, 2, 1, 0.5)
@example(21, 2, 3, 3, 2, 1, 2, 0.4)
def test_nothing_is_lost_or_repeated(
    count, size, new_size, ranks, new_ranks, workers, new_workers, share
):
    new_size = size and new_size
    with as_rank(0, ranks):
        steps = round(share * len(pipeline(count, size)))
    before, state = stopped(ranks, steps, lambda: pipeline(count, size, num_workers=workers))
    after = resumed(
        new_ranks, state, lambda: pipeline(count, new_size, seed=9, num_workers=new_workers)
    )
    early, late = steps_of(before), steps_of(after)
    assert sorted(n for step in early + late for n in set(step)) == list(range(count))
    for made, on, of_size, left in [
        (early, ranks, size, count),
        (late, new_ranks, new_size, count - state["loader"]["seen"]),
    ]:
        repeats = sum(len(step) - len(set(step)) for step in made)
        # Equal steps cannot be had otherwise only if batches are single samples.
        assert repeats == 0 or (repeats < on and all(len(step) == on for step in made))
        assert repeats == 0 or of_size in (1, None) or left < on
    assert not size or all(len(batch["id"]) <= new_size for share in after for batch in share)


@given(st.integers(1, 60), st.none() | st.integers(1, 6), RANKS, st.booleans(), st.floats(0, 1))
def test_on_the_same_ranks_the_draws_are_the_same_too(count, size, ranks, drop_last, share):
    def make():
        return pipeline(count, size, seed=7, drop_last=bool(size) and drop_last)

    calm = on_ranks(ranks, lambda: plain(make()))
    assert on_ranks(ranks, lambda: len(make())) == [len(calm[0])] * ranks
    before, state = stopped(ranks, round(share * len(calm[0])), make)
    assert [a + b for a, b in zip(before, resumed(ranks, state, make), strict=True)] == calm


@given(st.integers(1, 80), st.sampled_from([(1, 12), (2, 6), (3, 4), (6, 2)]), st.integers(0, 3))
def test_with_the_same_global_batch_each_step_has_the_same_samples(count, layout, steps):
    ranks, size = layout
    wanted = [set(step) for step in steps_of([plain(pipeline(count, 12))])]
    before, state = stopped(4, min(steps, len(wanted)), lambda: pipeline(count, 3))
    after = resumed(ranks, state, lambda: pipeline(count, size))
    assert [set(step) for step in steps_of(before) + steps_of(after)] == wanted


@given(st.integers(1, 40), st.none() | st.integers(1, 6), RANKS)
@example(21, 4, 2)
def test_an_evaluation_starts_at_the_beginning_and_counts_each_sample_once(count, size, ranks):
    def evaluate():
        loader = pipeline(count, size, shuffle=False, **({} if size else {"training": False}))
        first, whole = plain(islice(loader, 1)), plain(loader)
        assert (whole[:1], whole, len(whole)) == (first, plain(loader), len(loader))
        return ids(whole)

    assert sorted(itertools.chain(*on_ranks(ranks, evaluate))) == list(range(count))


def test_a_pass_that_is_left_goes_on_and_the_next_one_is_a_new_epoch():
    calm, loader = pipeline(22, 4), pipeline(22, 4)
    first, second, third = plain(calm), plain(calm), plain(calm)
    assert ids(first) != ids(second)
    assert plain(islice(loader, 1)) + plain(islice(loader, 2)) + plain(loader) == first
    assert plain(islice(loader, len(loader))) == second  # left just after its last batch
    assert (plain(loader), loader.epoch) == (third, 3)
    loader.set_epoch(1)
    assert plain(loader) == second


def test_resuming_reads_nothing_twice_and_survives_set_epoch():
    old, new = pipeline(22, 4), pipeline(22, 4)
    seen = ids(islice(old, 2))
    new.load_state_dict(old.state_dict())
    new.set_epoch(0)
    assert (new.done, new.progress) == (2, 8 / 22)
    assert sorted(seen + ids(new)) == sorted(seen + new.dataset.read) == list(range(22))


@pytest.mark.parametrize(
    "options",
    [
        {"num_workers": 1, "persistent_workers": True},
        pytest.param(
            {"num_workers": 1, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
)
def test_workers_change_nothing(options):
    calm, busy = pipeline(22, 4), pipeline(22, 4, **options)
    first = plain(calm)
    assert plain(islice(busy, 2)) + plain(busy) == first
    assert plain(busy) == plain(calm) != first


def test_no_two_draws_are_alike_and_the_programs_own_are_left_alone():
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    def draws():
        loader = resumable_loader(Draws(24), 4)
        # A new wrapper in each epoch, and one inside another, must not repeat draws either.
        stage = {
            "id": lambda _: torch.rand(1),
            ("x", "id"): lambda x, y: (torch.cat([x.flatten(), y]), y),
        }
        return [
            b["x"] for _ in range(2) for b in OnDevice(OnDevice(loader, "cpu", stage), "cpu", stage)
        ]

    before, drawn = states(), torch.cat([x for share in on_ranks(3, draws) for x in share])
    assert len(drawn.unique()) == len(drawn) == 3 * 2 * 2 * (4 * 3 + 2)
    assert states() == before


def test_without_a_process_group_the_environment_gives_the_rank(monkeypatch):
    wanted = on_ranks(2, lambda: plain(pipeline(22, 4)))[1]
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert plain(pipeline(22, 4)) == wanted


def test_a_loader_may_be_made_before_the_process_group():
    loaders = [pipeline(22, 4), pipeline(22, 4)]
    assert sorted(itertools.chain(*on_ranks(2, lambda: ids(loaders.pop())))) == list(range(22))


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"batch_size": 4, "sampler": WeightedRandomSampler([1, 1, 0, 9], 24)},
        lambda: {"batch_size": 2, "sampler": np.array([3, 1, 0, 1, 3])},
        lambda: {"batch_sampler": BatchSampler(RandomSampler([0, 1], True, 9), 2, False)},
        lambda: {"batch_sampler": [torch.tensor([3]), torch.tensor([0, 1])]},
    ],
)
def test_any_sampler_resumes(options):
    old, new = (resumable_loader(Subset(Draws(), [3, 5, 7, 9]), **options()) for _ in range(2))
    list(old)
    batches = iter(old)
    next(batches)
    new.load_state_dict(old.state_dict())
    assert [plain(new), plain(new)] == [plain(batches), plain(old)]
    assert set(ids(new)) <= {3, 5, 9}


@pytest.mark.parametrize("kind", [recipes.CroppedImages, recipes.ThreadedImages])
def test_threads_and_their_transform_resume_too(kind):
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))[:6]
    images = kind(files, range(6), size=8, transform=lambda pixels: pixels * torch.rand(()))
    assert plain(resumable_loader(images, 3)) == plain(resumable_loader(images, 3))


def test_pandas_is_read_by_position():
    table = pd.DataFrame({"id": range(5)}, index=[9, 0, 7, 1, 8])
    assert ids(resumable_loader(table, 2, shuffle=False)) == [0, 1, 2, 3, 4]
    assert next(iter(resumable_loader(table["id"], 5, shuffle=False))).tolist() == [0, 1, 2, 3, 4]


class OwnNumPy:
    rng = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.rng.permutation(22))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"in_order": False}, "in_order=False"),
        ({"sampler": DistributedSampler(range(22), 2, 0)}, "DistributedSampler"),
        ({"batch_size": None, "batch_sampler": BatchSampler(DistributedSampler(range(22), 2, 0), 2, False)}, "DistributedSampler"),
        ({"sampler": RandomSampler(range(22), generator=torch.Generator())}, "generator"),
        ({"sampler": OwnNumPy()}, "generator or another state"),
        ({"sampler": iter(range(22))}, "generator or another state"),
        ({"sampler": itertools.cycle(range(22))}, "never ends"),
        ({"generator": torch.Generator()}, "`seed` instead"),
        ({"batch_size": None}, "either"),
        ({"batch_size": 0}, "from 1 up"),
        ({"shuffle": False, "drop_last": True}, "training=True"),
        ({"dataset": DataLoader(range(22))}, r"its `\.dataset`"),
        ({"dataset": {"train": [0]}}, "one split"),
        ({"dataset": iter(range(22))}, "stream"),
        ({"dataset": []}, "no samples"),
    ],
)  # fmt: skip
def test_what_it_cannot_resume_or_would_shard_twice_is_refused(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        resumable_loader(**{"dataset": Draws(), "batch_size": 4, **options})


def test_prepare_is_refused():
    with pytest.raises(ValueError, match="shard it twice"):
        Accelerator(cpu=True).prepare(resumable_loader(Draws(), 4))


def test_a_position_in_other_data_is_refused_and_an_epochs_start_is_not():
    old = resumable_loader(Draws(), 4, seed=3)
    batches = iter(old)
    next(batches)
    for other in (resumable_loader(Draws(23), 4), resumable_loader(Draws(), 4, sampler=range(22))):
        with pytest.raises(
            ValueError, match=r"another size or with another sampler.*set_epoch\(1\)"
        ):
            other.load_state_dict(old.state_dict())
        assert other.state_dict()["seed"] == 0
    list(batches)
    other.load_state_dict(old.state_dict())
    assert (other.epoch, ids(other)) == (1, list(range(22)))


def test_a_fixed_order_has_a_position_only_for_training():
    with pytest.raises(ValueError, match="training=True"):
        resumable_loader(Draws(), 4, shuffle=False).state_dict()
    loader = resumable_loader(Draws(), 4, shuffle=False, training=True)
    assert ids(islice(loader, 1)) + ids(loader) == list(range(22))


def test_two_passes_at_once_are_refused():
    loader = resumable_loader(Draws(), 4)
    next(stale := iter(loader))
    next(iter(loader))
    with pytest.raises(RuntimeError, match="Start a new pass"):
        next(stale)


@pytest.mark.filterwarnings("ignore:'set_vital'")
def test_the_device_resumes_around_another_loader_if_all_ranks_have_its_seed():
    def make(**seed):
        return OnDevice(StatefulDataLoader([{"x": 0.0}] * 6), "cpu", {"x": torch.rand_like}, **seed)

    with as_rank(0, 2):
        list(islice(loader := make(seed=5), 2))
        state = loader.state_dict()
        with pytest.raises(ValueError, match="one `seed`"):
            make().state_dict()
    assert resumed(2, state, make) == on_ranks(2, lambda: plain(make(seed=5))[2:])


def test_a_shuffling_dataloader_that_nothing_shards_is_refused_on_ranks():
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))[:4]
    loader = recipes.cropped_loader(files, size=8, shuffle=True)
    with as_rank(1, 2), pytest.raises(ValueError, match="same samples"):
        list(loader)


@pytest.mark.slow
def test_diagnose_finds_no_fault():
    files = sorted(feedlab.sample_path("sky").glob("test/*/*"))
    images = recipes.CroppedImages(files, [file.parent.name for file in files])
    assert feedlab.diagnose(resumable_loader(images, 8), training=True).faults == []
