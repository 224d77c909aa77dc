"""Lesson 14's recipe: which samples come when, on which rank, and after a stop."""

import io
import random
from collections import Counter
from itertools import islice

import pytest
import torch
from accelerate import Accelerator
from hypothesis import given
from hypothesis import strategies as st

import feedlab
from feedlab.recipes import OnDevice, examine, shard_loader
from feedlab.recipes.shard_plan import ShardPlan, buffered_order
from pretend_ranks import as_rank, on_ranks
from sample_shards import number_of, numbered_shards, with_a_draw, write_shard

COUNTS = [9, 4, 7, 5, 6, 23, 0]
ALL = list(range(sum(COUNTS)))
SPAWN = pytest.param({"num_workers": 2, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow)
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def server(tmp_path):
    return feedlab.serve(tmp_path, latency=0)


@pytest.fixture
def urls(server, tmp_path):
    return [server.url(file) for file in numbered_shards(tmp_path, COUNTS)]


def batches(loader):
    return [batch.tolist() for batch in loader]


def epoch(loader):
    return [number for batch in batches(loader) for number in batch]


def fetches(traffic):
    return Counter(request.name for request in traffic.requests if request.method == "GET")


@given(
    counts=st.lists(st.integers(0, 30), min_size=1, max_size=12).filter(sum),
    batch_size=st.integers(1, 8),
    ranks=st.integers(1, 5),
    workers=st.integers(1, 5),
    training=st.booleans(),
)
def test_the_plan_has_each_sample_once_and_cuts_shards_only_between_ranks(
    counts, batch_size, ranks, workers, training
):
    plan = ShardPlan(counts, batch_size, 3 * training, None, training, drop_last=False)
    sizes = [plan.batch_sizes(rank, ranks) for rank in range(ranks)]
    lanes = [plan.lanes(rank, ranks, workers, "0") for rank in range(ranks)]
    pieces = [[piece for lane in own for piece in lane.pieces] for own in lanes]
    taken = [(p.shard, n) for own in pieces for p in own for n in p.samples]
    assert set(taken) == {(shard, n) for shard, count in enumerate(counts) for n in range(count)}
    repeats = len(taken) - sum(counts)
    least = max(0, len(sizes[0]) * ranks - sum(counts)) if training else 0
    assert repeats == least
    assert not training or {len(own) for own in sizes} == {-(-sum(counts) // (batch_size * ranks))}
    assert sum(map(len, pieces)) <= len(counts) + ranks - 1 + repeats
    for own_sizes, own_lanes, own_pieces in zip(sizes, lanes, pieces, strict=True):
        assert sum(own_sizes) == sum(len(piece.samples) for piece in own_pieces)
        assert all(0 < size <= batch_size for size in own_sizes)
        steps = sorted(step for lane in own_lanes for step in lane.steps)
        assert steps == list(range(len(steps)))


@given(samples=st.integers(0, 50), buffer=st.integers(0, 60))
def test_a_buffer_never_holds_more_than_its_size(samples, buffer):
    order = buffered_order(samples, buffer, random.Random(0)).tolist()
    assert sorted(order) == list(range(samples))
    assert all(sample <= place + buffer for place, sample in enumerate(order))


@pytest.mark.parametrize("options", [{}, {"num_workers": 3, "persistent_workers": True}, SPAWN])
def test_each_epoch_has_every_sample_in_a_new_order_and_fetches_a_shard_once(server, urls, options):
    loader = shard_loader(urls, 4, number_of, buffer=5, **options)
    with server.recording() as traffic:
        first, second = batches(loader), epoch(loader)
    assert [*map(len, first)] == [4] * 13 + [2] and len(loader) == 14
    assert sorted(n for batch in first for n in batch) == sorted(second) == ALL
    assert [n for batch in first for n in batch] != second
    assert set(fetches(traffic).values()) == {2}


def test_ten_equal_shards_on_two_ranks_with_four_workers_each(server, tmp_path):
    urls = [server.url(file) for file in numbered_shards(tmp_path, [40] * 10)]
    loaders = on_ranks(2, lambda: shard_loader(urls, 8, number_of, buffer=16, num_workers=4))
    with server.recording() as traffic:
        first, second = on_ranks(2, lambda: batches(loaders.pop(0)))
    assert [*map(len, first)] == [*map(len, second)] == [8] * 25
    assert sorted(n for batch in first + second for n in batch) == list(range(400))
    assert fetches(traffic).total() == 10


@pytest.mark.parametrize(("ranks", "workers"), [(2, 0), (3, 2), (9, 0)])
@pytest.mark.parametrize("training", [True, False])
def test_ranks_share_uneven_shards(urls, ranks, workers, training):
    options = {"shuffle": training, "num_workers": workers}
    shares = on_ranks(ranks, lambda: batches(shard_loader(urls, 4, number_of, **options)))
    assert sorted(n for share in shares for batch in share for n in batch) == ALL
    assert not training or len({len(share) for share in shares}) == 1


@pytest.mark.parametrize(
    ("workers", "stops"),
    [(0, range(8)), (3, (1, 2, 6)), pytest.param(3, (0, 3, 4, 5, 7), marks=pytest.mark.slow)],
)
def test_rank_0s_state_resumes_every_rank_with_the_same_batches_and_draws(urls, workers, stops):
    def new():
        return shard_loader(urls, 4, with_a_draw, buffer=6, counts=COUNTS, num_workers=workers)

    whole = on_ranks(2, lambda: batches(new()))
    for stop in stops:
        with as_rank(0, 2):
            stopped = new()
            assert batches(islice(stopped, stop)) == whole[0][:stop]
            state = stopped.state_dict()
        for rank in range(2):
            with as_rank(rank, 2):
                (resumed := new()).load_state_dict(state)
                assert batches(resumed) == whole[rank][stop:]
                assert (resumed.epoch, resumed.done) == (1, 0)


def test_a_late_resume_fetches_only_the_shards_that_are_left(server, tmp_path):
    files = numbered_shards(tmp_path, [20] * 10)
    stopped = shard_loader(files, 10, number_of, buffer=2)
    resumed = shard_loader([*map(server.url, files)], 10, number_of, buffer=2)
    seen = epoch(islice(stopped, 17))
    resumed.load_state_dict(stopped.state_dict())
    with server.recording() as traffic:
        assert sorted(seen + epoch(resumed)) == list(range(200))
    assert fetches(traffic).total() == 2


@pytest.mark.parametrize(
    ("change", "named"),
    [({"num_workers": 2}, "workers was 1, is 2"), ({"buffer": 7}, "buffer"), ({"batch_size": 3}, "batch_size"), ({"urls": slice(1, None)}, "shards")],
)  # fmt: skip
def test_another_layout_is_refused_in_mid_epoch_and_taken_between_epochs(urls, change, named):
    stopped = shard_loader(urls, 4, number_of)
    options = {"batch_size": 4, **change, "urls": urls[change.get("urls", slice(None))]}
    other = shard_loader(decode=number_of, **options)
    next(iter(stopped))
    with pytest.raises(ValueError, match=rf"{named}.*set_epoch\(0\)"):
        other.load_state_dict(stopped.state_dict())
    with as_rank(0, 2), pytest.raises(ValueError, match="ranks was 1, is 2"):
        stopped.load_state_dict({**stopped.state_dict(), "ranks": 1})
    list(stopped)
    other.load_state_dict(stopped.state_dict())
    assert other.epoch == 1 and len(batches(other)) == len(other)


def test_a_pass_that_is_left_early_goes_on_but_an_evaluation_starts_again(urls):
    loader = shard_loader(urls, 4, number_of)
    seen = epoch(islice(loader, 3))
    examine(loader)
    assert sorted(seen + epoch(loader)) == ALL
    assert sorted(epoch(islice(loader, len(loader)))) == sorted(epoch(loader)) == ALL
    evaluation = shard_loader(urls, 4, number_of, buffer=0)
    next(iter(evaluation))
    assert epoch(evaluation) == ALL
    with pytest.raises(ValueError, match="for evaluation"):
        evaluation.state_dict()


def test_the_devices_draws_resume_with_it(urls):
    def new():
        noise = {0: lambda numbers: numbers + torch.rand(len(numbers))}
        return OnDevice(shard_loader(urls, 4, number_of, seed=5), "cpu", noise)

    stopped, resumed = new(), new()
    seen = batches(islice(stopped, 5))
    resumed.load_state_dict(stopped.state_dict())
    assert seen + batches(resumed) == batches(new())


@pytest.mark.parametrize("steps", [3, 20])
def test_steps_sets_an_epochs_length_and_uses_all_samples_alike(urls, steps):
    shares = on_ranks(2, lambda: batches(shard_loader(urls, 4, number_of, steps=steps)))
    assert [[*map(len, share)] for share in shares] == [[4] * steps] * 2
    times = Counter(n for share in shares for batch in share for n in batch)
    assert max(times.values()) - min(times[n] for n in ALL) <= 1


def test_drop_last_gives_only_full_batches(urls):
    shares = on_ranks(2, lambda: batches(shard_loader(urls, 4, number_of, drop_last=True)))
    assert [[*map(len, share)] for share in shares] == [[4] * 6] * 2


def test_the_rank_is_that_of_the_process_group_when_a_pass_begins(urls):
    loader = shard_loader(urls, 4, number_of, buffer=0)
    first, second = on_ranks(2, lambda: epoch(loader))
    assert first + second == ALL
    with pytest.raises(ValueError, match="shard it twice"):
        Accelerator(cpu=True).prepare(loader)


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 2])
def test_diagnose_finds_no_fault_and_leaves_the_position(server, tmp_path, workers):
    members = [{}, {}]
    for number, row in enumerate(feedlab.load("sky")["test"].shuffle(seed=0)):
        row["image"].save(encoded := io.BytesIO(), "JPEG")
        parts = {f"{number}.jpg": encoded.getvalue(), f"{number}.cls": b"%d" % row["label"]}
        members[number % 2] |= parts
    urls = [server.url(write_shard(tmp_path / f"{n}.tar", own)) for n, own in enumerate(members)]
    next(iter(loader := shard_loader(urls, 8, num_workers=workers)))
    assert feedlab.diagnose(loader, training=True).faults == []
    assert (loader.epoch, loader.done) == (0, 1)
