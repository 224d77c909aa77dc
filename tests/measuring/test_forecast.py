import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from datasets import Array3D, Dataset, Features, load_from_disk

import feedlab
from feedlab import forecast
from feedlab.base import machine
from feedlab.base.paths import cache_dir


def on_disk(tmp_path, **columns):
    Dataset.from_dict(columns).save_to_disk(tmp_path / "source")
    return load_from_disk(tmp_path / "source")


def error(dataset, function, **options):
    predicted = forecast(dataset, function, map_kwargs=options).bytes
    written = Path(dataset.map(function, **options).cache_files[0]["filename"])
    return abs(predicted / written.stat().st_size - 1)


def picture(_):
    return {"x": np.zeros((16, 16, 3), np.uint8)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "options"),
    [
        (picture, {}),
        (picture, {"features": Features(x=Array3D((16, 16, 3), "uint8")), "remove_columns": "n"}),
        (lambda row: {"x": 0.5}, {}),
        (lambda row: {"x": 0.5}, {"writer_batch_size": 1}),
        (
            lambda n, scale: {"x": np.ones(scale)},
            {"input_columns": "n", "fn_kwargs": {"scale": 99}},
        ),
        (lambda rows: {"n": np.repeat(rows["n"], 3)}, {"batched": True, "batch_size": 50}),
    ],
)
def test_fixed_shapes_are_within_5_percent(tmp_path, function, options):
    assert error(on_disk(tmp_path, n=range(3000)), function, **options) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("order", ["random", "rising", "falling", "alternating"])
@pytest.mark.parametrize("spread", [0.3, 1.0])
def test_variable_shapes_are_within_15_percent_in_any_order(tmp_path, spread, order, seed):
    lengths = np.random.default_rng(seed).lognormal(8, spread, 3000).astype(int) + 1
    rising = np.sort(lengths)
    orders = {
        "rising": rising,
        "falling": rising[::-1],
        "alternating": rising.reshape(2, -1).T.ravel(),
    }
    dataset = on_disk(tmp_path, n=orders.get(order, lengths))
    assert error(dataset, lambda row: {"x": np.zeros(row["n"], np.float32)}) < 0.15


@pytest.mark.slow
def test_photographs_at_their_own_sizes_are_within_15_percent():
    def decoded(row):
        return {"x": np.asarray(row["image"])[::2, ::2, 0]}

    assert error(feedlab.load("sky")["train"], decoded, remove_columns="image") < 0.15


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda row, index: {"x": "a" * index}, {"with_indices": True}),
        (lambda rows, at: {"x": ["a" * i for i in at]}, {"with_indices": True, "batched": True}),
        (
            lambda rows: {"x": np.zeros((len(rows["n"]), max(rows["n"])), "u1")},
            {"batched": True, "batch_size": 100},
        ),
        (lambda rows: {"n": [0] * 500}, {"batched": True, "batch_size": 300}),
    ],
    ids=["index", "indices", "padding", "grouping"],
)
def test_a_size_that_depends_on_the_place_or_the_batch(tmp_path, function, options):
    assert error(on_disk(tmp_path, n=range(1, 3001)), function, **options) < 0.15


def test_no_cache_is_touched_even_when_one_is_named(tmp_path):
    dataset = on_disk(tmp_path, n=range(100)).shuffle(seed=0)
    before = sorted([*tmp_path.rglob("*"), *cache_dir().iterdir()])
    options = {"cache_file_name": str(tmp_path / "new/mine.arrow"), "num_proc": 2}
    assert forecast(dataset, picture, map_kwargs=options).fits
    with pytest.raises(ZeroDivisionError):
        forecast(dataset, lambda row: 1 / 0)
    assert sorted([*tmp_path.rglob("*"), *cache_dir().iterdir()]) == before


@pytest.mark.slow
def test_a_projection_scales_and_says_when_it_will_not_fit(tmp_path):
    dataset = on_disk(tmp_path, n=range(1000))
    huge = shutil.disk_usage(tmp_path).total
    small, large = forecast(dataset, picture), forecast(dataset, picture, rows=huge)
    assert large.bytes / huge == pytest.approx(small.bytes / 1000, rel=0.01)
    assert (small.fits, large.fits) == (True, False)
    assert "will not fit" in repr(large)
    assert "in memory" in repr(forecast(Dataset.from_dict({"n": [1]}), picture))


def test_seconds_are_projected_from_the_clock(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr("feedlab.measuring.forecasting.perf_counter", lambda: 0.5 * len(calls))
    result = forecast(on_disk(tmp_path, n=range(5000)), lambda row: calls.append(1) or {"x": 1})
    assert result.sampled_rows < 5000
    assert result.seconds == pytest.approx(2500, rel=0.02)


@pytest.mark.parametrize("length", [200, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("per_row", [1e-7, 1e-5, 2e-3])
@pytest.mark.parametrize("batched", [False, True])
def test_costs_that_only_the_sampling_has_are_not_projected(monkeypatch, length, per_row, batched):
    """On this clock each call to map costs 5 ms, and each scattered row 0.1 ms."""
    now, real_map = [0.0], Dataset.map
    monkeypatch.setattr("feedlab.measuring.forecasting.perf_counter", lambda: now[0])

    def charged_map(dataset, *arguments, **options):
        now[0] += 0.005 + (0 if dataset._indices is None else 1e-4 * len(dataset))
        return real_map(dataset, *arguments, **options)

    def function(n, index):
        assert n == index
        now[0] += per_row * np.size(n)
        return {"x": n}

    monkeypatch.setattr(Dataset, "map", charged_map)
    options = {"batched": batched, "input_columns": "n", "with_indices": True}
    dataset = Dataset.from_dict({"n": np.arange(length)})
    rows = 1_000_000 if batched else 2_000
    predicted = forecast(dataset, function, map_kwargs=options, rows=rows).seconds
    assert predicted == pytest.approx(0.005 + rows * per_row, rel=0.06)


def test_a_result_in_memory_must_fit_in_the_container(tmp_path, monkeypatch):
    for name, text in [("MEMORY_LIMIT", "3000000"), ("MEMORY_USE", "anon 2000000\nshmem 0")]:
        monkeypatch.setattr(machine, name, tmp_path / name)
        (tmp_path / name).write_text(text)
    dataset = Dataset.from_dict({"n": [1]})
    small, large = (forecast(dataset, picture, rows=rows) for rows in (100, 1000))
    assert (small.room, small.fits, large.fits) == (1_000_000, True, False)


def test_misuse_is_explained():
    with pytest.raises(ValueError, match="one split"):
        forecast(feedlab.load("sky"), picture)
    with pytest.raises(ValueError, match="`return` missing"):
        forecast(feedlab.load("sky")["test"], lambda row: None)
    with pytest.raises(ValueError, match="rows must be"):
        forecast(feedlab.load("sky")["test"], picture, rows=0)


PEAK_HEAP = """
import json, pathlib, sys, threading, time
import datasets, feedlab

datasets.disable_progress_bars()

def heap():
    status = pathlib.Path("/proc/self/status").read_text()
    return 1024 * int(status.split("RssAnon:")[1].split()[0])  # mapped files are not counted

readings = []
def watch():
    while True:
        readings.append(heap())
        time.sleep(0.02)

sky = feedlab.load("sky")["train"].cast_column("image", datasets.Image(decode=False))[:]
rows = {name: (values * 80)[: int(sys.argv[2])] for name, values in sky.items()}
source = datasets.Dataset.from_dict(rows).cast_column("image", datasets.Image())
source = source.map(batched=True, cache_file_name=sys.argv[1] + "/source.arrow")
threading.Thread(target=watch, daemon=True).start()
stored = store_small(source)
seen = sum(len(to_model_range(b["pixels"], "cpu")) for b in torch.utils.data.DataLoader(stored, 32, True))
print(json.dumps([seen, max(readings), stored.cache_files[0]["filename"]]))
"""


@pytest.mark.heavy
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_lesson_05s_recipe_needs_no_more_heap_for_ten_times_the_images(tmp_path, monkeypatch):
    # By default glibc keeps a varying number of freed 25 MB batches, which would count as heap.
    monkeypatch.setenv("MALLOC_MMAP_THRESHOLD_", "1000000")
    peaks = []
    for count in (1650, 16_500):
        (folder := tmp_path / str(count)).mkdir()
        command = [
            sys.executable,
            "-c",
            "import torch\nfrom feedlab.recipes import store_small, to_model_range\n" + PEAK_HEAP,
            folder,
            str(count),
        ]
        seen, peak, file = json.loads(subprocess.check_output(command))
        size = Path(file).stat().st_size
        shutil.rmtree(folder)
        print(f"{count} images: {size / 1e9:.2f} GB stored, peak heap {peak / 1e6:.0f} MB")
        assert (seen, size < count * 1_049_604 / 5) == (count, True)
        peaks.append(peak)
    assert peaks[1] < 1.1 * peaks[0]
