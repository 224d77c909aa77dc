"""Lesson 14's recipe."""

import io

import pytest
import torch
from accelerate import Accelerator
from PIL import Image

import feedlab
from feedlab.recipes import shard_loader, shards
from pretend_ranks import on_ranks
from sample_shards import number_of, numbered_shards, write_shard

COUNTS = [9, 4, 7, 5, 6]
ALL = list(range(sum(COUNTS)))
pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create")


@pytest.fixture
def server(tmp_path):
    return feedlab.serve(tmp_path, latency=0)


@pytest.fixture
def urls(server, tmp_path):
    return [server.url(file) for file in numbered_shards(tmp_path, COUNTS)]


def epoch(loader):
    return torch.cat(list(loader)).tolist()


def as_rank(monkeypatch, rank, ranks):
    monkeypatch.setenv("RANK", str(rank))
    monkeypatch.setenv("WORLD_SIZE", str(ranks))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "persistent_workers": True},
        pytest.param({"num_workers": 6}, marks=pytest.mark.slow),
        pytest.param(
            {"num_workers": 1, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
)
def test_each_epoch_has_every_sample_in_a_new_order_and_fetches_a_shard_once(server, urls, options):
    loader = shard_loader(urls, 4, number_of, buffer=5, **options)
    with server.recording() as traffic:
        first, second = epoch(loader), epoch(loader)
    assert sorted(first) == sorted(second) == ALL
    assert first != second
    assert len(traffic.requests) == 2 * len(urls)


@pytest.mark.parametrize("workers", [0, 3])
def test_ranks_make_equal_steps_on_samples_of_their_own(urls, workers, monkeypatch):
    shares = []
    for rank in range(2):
        as_rank(monkeypatch, rank, 2)
        loader = shard_loader(urls, 4, number_of, steps=10, num_workers=workers)
        assert [len(batch) for batch in loader] == [4] * 10
        shares.append(set(epoch(loader)))
    assert sorted([*shares[0], *shares[1]]) == ALL


def test_with_no_buffer_ranks_evaluate_each_sample_once_and_in_order(urls, monkeypatch):
    shares = []
    for rank in range(3):
        as_rank(monkeypatch, rank, 3)
        shares.append(epoch(shard_loader(urls, 4, number_of, buffer=0)))
    assert shares == [sorted(share) for share in shares]
    assert sorted(n for share in shares for n in share) == ALL


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param(
            {"num_workers": 1, "multiprocessing_context": "spawn"}, marks=pytest.mark.slow
        ),
    ],
)
def test_the_rank_is_that_of_the_process_group_when_a_pass_begins(urls, options):
    loader = shard_loader(urls, 4, number_of, buffer=0, **options)
    first, second = on_ranks(2, lambda: epoch(loader))
    assert sorted(first + second) == ALL
    with pytest.raises(ValueError, match="shard it twice"):
        Accelerator(cpu=True).prepare(loader)


def test_what_would_hang_the_ranks_is_refused(urls, monkeypatch, tmp_path):
    with pytest.raises(ValueError, match="no samples in"):
        list(shard_loader([str(write_shard(tmp_path / "none.tar", {}))], 4, steps=2))
    as_rank(monkeypatch, 0, 2)
    with pytest.raises(ValueError, match="Give `steps`"):
        shard_loader(urls, 4)
    with pytest.raises(ValueError, match="too few for 2"):
        shard_loader(urls[:1], 4, steps=1)


def test_it_retries_what_may_pass_and_never_skips(server, urls, monkeypatch):
    monkeypatch.setattr(shards, "time", type("NoWait", (), {"sleep": lambda _: None}))
    server.fail(urls[1], times=7)
    assert sorted(epoch(shard_loader(urls, 4, number_of))) == ALL
    server.fail(urls[1], times=8)
    with pytest.raises(OSError, match=f"Cannot fetch {urls[1]}: 503"):
        epoch(shard_loader(urls, 4, number_of))
    with server.recording() as traffic, pytest.raises(FileNotFoundError, match="missing"):
        epoch(shard_loader([server.url("missing.tar")], 4))
    assert len(traffic.requests) == 1


def test_it_groups_files_as_webdataset_does(tmp_path):
    names = ["./v1.0/a.JPG", "./v1.0/._a.JPG", "./v1.0/a.seg.png", "README", "./v1.0/b.jpg"]
    shard = write_shard(tmp_path / "0.tar.gz", dict.fromkeys(names, b"x"))
    assert list(shards.samples_in(shard.read_bytes())) == [
        {"__key__": "./v1.0/a", "jpg": b"x", "seg.png": b"x"},
        {"__key__": "./v1.0/b", "jpg": b"x"},
    ]


@pytest.mark.slow
def test_diagnose_finds_no_fault(server, tmp_path):
    members = {}
    for number, row in enumerate(feedlab.load("sky")["test"].shuffle(seed=0)):
        row["image"].save(encoded := io.BytesIO(), "JPEG")
        members |= {f"{number}.jpg": encoded.getvalue(), f"{number}.cls": b"%d" % row["label"]}
    loader = shard_loader([server.url(write_shard(tmp_path / "sky.tar", members))], 8)
    assert feedlab.diagnose(loader, training=True).faults == []


def test_a_samples_files_need_not_be_neighbours_and_one_url_needs_no_list(tmp_path):
    Image.new("L", (9, 7)).save(encoded := io.BytesIO(), "PNG")
    members = {
        "a.cls": b"1",
        "b.cls": b"2",
        "b.PNG": encoded.getvalue(),
        "a.png": encoded.getvalue(),
    }
    (batch,) = shard_loader(str(write_shard(tmp_path / "0.tar", members)), 2, buffer=0)
    assert batch["labels"].tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"'cls'.*Give a `decode`"):
        list(shard_loader(numbered_shards(tmp_path, [1]), 2))


@pytest.mark.parametrize("name", ["whole.tar", "whole.tar.gz"])
def test_a_shard_that_is_cut_anywhere_is_refused_or_complete(tmp_path, name):
    whole = write_shard(tmp_path / name, {f"{n}.cls": b"%d" % n for n in range(4)}).read_bytes()
    for end in range(0, min(len(whole), 5000), len(whole) // 80):
        (tmp_path / "cut").write_bytes(whole[:end])
        try:
            assert epoch(shard_loader(tmp_path / "cut", 4, number_of, buffer=0)) == ALL[:4]
        except OSError as error:
            assert "cut is damaged or cut short" in str(error)
