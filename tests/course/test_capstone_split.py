"""The split that lesson 11 makes for a folder that has none."""

import random
from collections import Counter

import pytest
from datasets import Dataset
from PIL import Image

from lessons import definitions


def split(labels, pictures=None):
    """Rows with the same number in `pictures` are copies."""
    rows = range(len(labels))
    noise = [random.Random(number).randbytes(16 * 16 * 3) for number in pictures or rows]
    images = [Image.frombytes("RGB", (16, 16), values) for values in noise]
    hold_out_a_fifth = definitions("11", "hold_out_a_fifth")["hold_out_a_fifth"]
    return hold_out_a_fifth(Dataset.from_dict({"id": rows, "label": labels, "image": images}))


@pytest.mark.parametrize("seed", range(10))
def test_every_class_is_trained_on_and_a_fifth_of_each_is_held_out(seed):
    rng = random.Random(seed)
    sizes = [2, *rng.choices([1, 1, 1, 2, 3, 5, 12, 40], k=12)]
    data = split([label for label, size in enumerate(sizes) for _ in range(size)])
    assert sorted(data["train"]["id"][:] + data["test"]["id"][:]) == list(range(sum(sizes)))
    assert set(data["train"]["label"][:]) == set(range(len(sizes)))
    held_out = Counter(data["test"]["label"][:])
    assert all(abs(held_out[label] - size / 5) < 1 for label, size in enumerate(sizes))


def test_copies_stay_on_one_side():
    data = split([0] * 60, [number // 3 for number in range(60)])
    train, test = ({number // 3 for number in data[name]["id"][:]} for name in ("train", "test"))
    assert (len(train), len(test)) == (16, 4)


def test_one_sample_of_each_class_is_explained():
    with pytest.raises(AssertionError, match="nothing can be held out"):
        split([0, 1, 2])
