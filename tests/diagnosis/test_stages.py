"""Each slow stage here is slow by construction, by far more than any machine's noise."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas
import pytest
from datasets import Dataset
from PIL import Image
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

from everyday_loaders import photo, pil, rows
from feedlab import diagnose, recipes, sample_path
from feedlab.diagnosis.stages import Stage, StageProfile, measure_stages
from feedlab.diagnosis.stages.profile import Costs
from sample_files import saved


def spin(value):
    until = time.thread_time() + 0.02  # far above what a busy machine adds
    while time.thread_time() < until:
        pass
    return value


class Deskew:
    def __call__(self, value):
        return spin(value)


def sharpen(batch):
    return {"image": [spin(photo(n)) for n in batch["n"]]}


def slow_collate(samples):
    return default_collate([*map(spin, samples)])


def fetch(n):
    time.sleep(0.02)
    return photo(n)


def large_jpegs():
    encoded = saved(pil(0).resize((2000, 2000)), "JPEG")
    return rows(lambda n: np.array(v2.CenterCrop(8)(Image.open(io.BytesIO(encoded)))), 12, 2)


def table():
    return Dataset.from_dict({"n": range(24)})


def on_threads(work, indices):
    with ThreadPoolExecutor(2) as pool:
        return default_collate([*pool.map(work, indices)])


def on_a_plain_thread(indices):
    (thread := threading.Thread(target=time.sleep, args=[0.04])).start()
    thread.join()
    return default_collate(indices)


deskewed = v2.Compose([photo, v2.RandomCrop(20), Deskew()])
SLOWEST = [
    ("read", "waiting for storage", lambda: rows(fetch, 24, 4)),
    ("read", "waiting for storage", lambda: rows(fetch, 24, 4, num_workers=2)),
    ("decode", "images", large_jpegs),
    ("transform", "Deskew", lambda: rows(deskewed, 24, 4)),
    ("transform", "Deskew", lambda: rows(deskewed, 24, 4, num_workers=2, persistent_workers=True)),
    ("transform", "sharpen", lambda: DataLoader(table().with_transform(sharpen), 4)),
    ("transform", "sharpen", lambda: DataLoader(table().to_iterable_dataset(2).map(sharpen, batched=True, batch_size=4), 4, num_workers=2)),
    ("collate", "slow_collate", lambda: rows(photo, 24, 4, collate_fn=slow_collate)),
    ("read", "waiting for storage", lambda: DataLoader(range(24), 4, collate_fn=partial(on_threads, fetch))),
    ("transform", "Deskew", lambda: DataLoader(range(24), 4, collate_fn=partial(on_threads, deskewed))),
    ("other", "threads", lambda: DataLoader(range(24), 4, collate_fn=on_a_plain_thread)),
    ("read", "pandas.read_csv", lambda: rows(lambda n: len(pandas.read_csv(io.StringIO("a,b\n" * 30_000))), 24, 4)),
]  # fmt: skip


@pytest.mark.parametrize(("kind", "name", "make"), SLOWEST)
def test_the_slow_stage_is_named(kind, name, make):
    photo(0)
    profile = measure_stages(make(), seconds=600)
    assert (profile.stages[0].kind, profile.stages[0].name) == (kind, name)
    assert profile.stages == sorted(profile.stages, key=lambda stage: -stage.seconds)
    assert any("other threads" in gap for gap in profile.unchecked) == (name == "threads")


def test_the_advice_on_waiting_follows_from_the_slowest_stage():
    found = diagnose(rows(fetch, 8, 2, shuffle=False), id, seconds=2)
    (advice,) = found.advice
    assert "No fault found" in found.headline
    assert "but the model waits" in found.headline
    assert "`read: waiting for storage`" in advice.message
    assert "local disk" in advice.fix


def profile_of(waiting, computing, **more):
    stages = [
        Stage("read", "waiting for storage", waiting, waiting),
        Stage("decode", "images", computing),
    ]
    stages.sort(key=lambda stage: -stage.seconds)
    costs = Costs(waiting + computing, waiting + computing, computing, cores=2, **more)
    return StageProfile(stages, 9, 0, [], costs)


def test_workers_hide_waiting_but_computing_needs_cores_and_a_stream_needs_shards():
    def rates(profile):
        return [profile.batches_per_second(workers) for workers in (0, 1, 2, 8)]

    assert rates(profile_of(0.9, 0.1)) == pytest.approx([1, 1, 2, 8])
    assert rates(profile_of(0, 1)) == pytest.approx([1, 1, 2, 2])
    assert rates(profile_of(0.9, 0.1, most_workers=1)) == pytest.approx([1, 1, 1, 1])


def test_the_gain_that_is_promised_allows_for_the_step():
    advice = profile_of(0.2, 0.8).advice(step=1)
    assert advice.gain == pytest.approx(2 / 1.2)
    assert "With `num_workers=1`, expect about 2.0×" in advice.outlook


def waiting_advice(row):
    found = diagnose(rows(row, 16, 4), id, seconds=600)
    return next(one for one in found.advice if one.code == "waiting")


@pytest.mark.slow
def test_the_fix_for_a_slow_stage_suits_the_files_and_names_the_line():
    def small(encoded):
        return lambda n: np.array(Image.open(io.BytesIO(encoded)).crop((0, 0, 16, 16)))

    large = pil(0).resize((1000, 1000))
    assert "`draft`" in waiting_advice(small(saved(large, "JPEG"))).fix
    of_pngs = waiting_advice(small(saved(large, "PNG")))
    assert of_pngs.fix.startswith("Resize the images once")
    assert of_pngs.place.startswith(f"line {small.__code__.co_firstlineno + 1} of")
    floats_first = v2.Compose([v2.GaussianNoise(), v2.CenterCrop(16)])
    pixels = v2.functional.to_image(large) / 255
    assert waiting_advice(lambda n: floats_first(pixels)).fix.startswith("Resize or crop first")
    table = "a,b\n" * 30_000
    assert "`__init__`" in waiting_advice(lambda n: len(pandas.read_csv(io.StringIO(table)))).fix


@pytest.mark.slow
def test_the_crops_recipe_is_split_into_its_own_stages_though_it_runs_on_threads():
    files = sorted(sample_path("sky").glob("train/*/*"))[:96]
    stages = measure_stages(recipes.cropped_loader(files, [0] * 96, batch_size=16)).stages
    assert "decode: images" in [stage.label for stage in stages]
    assert "other: threads" not in [stage.label for stage in stages]
