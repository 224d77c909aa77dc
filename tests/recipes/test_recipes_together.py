"""The image recipes in ordinary DataLoaders, under Accelerate's `prepare`.

A script trains on each loader in turn, with a weighted sampler, spawned workers and two ranks.
"""

import json
from collections import Counter

import numpy as np
import pytest
import torch
from datasets import ClassLabel, Dataset, Features, Image
from PIL import Image as PILImage

import feedlab

pytestmark = pytest.mark.heavy
each_loader = pytest.mark.parametrize("lesson", ["04", "06", "12"])

CLASSES = [0] * 42 + [1] * 6
KEPT = [number for number in range(len(CLASSES)) if number % 6]  # the Subset: 35 and 5
TRAINING = """
import json
import multiprocessing
import sys
from pathlib import Path

import torch
from accelerate import Accelerator
from datasets import load_from_disk
from torch import nn
from torch.utils.data import DataLoader, Subset, WeightedRandomSampler

from feedlab.recipes import OnDevice, converted_loader, cropped_loader, threaded_loader

DRAWS, BATCH, EPOCHS = 320, 16, 2


def stamp(pixels):
    '''The hook for each sample. It leaves a random draw in the first line of blue.'''
    assert multiprocessing.parent_process() and __name__ == "__mp_main__", "not a spawned worker"
    pixels[2, 0] = torch.randint(256, (pixels.shape[2],))
    return pixels


def train(samples, collate_fn, classes, kept, accelerator):
    torch.manual_seed(0)  # the same on both ranks, as programs usually have it
    weights = 1 / classes[kept].bincount()[classes[kept]]
    sampler = WeightedRandomSampler(weights, DRAWS, generator=torch.Generator().manual_seed(1))
    loader = DataLoader(
        Subset(samples, kept), BATCH, sampler=sampler, collate_fn=collate_fn, num_workers=1,
        persistent_workers=True, multiprocessing_context="spawn",
        generator=torch.Generator().manual_seed(0),
    )
    model = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 2))
    model, optimizer, loader = accelerator.prepare(
        model, torch.optim.SGD(model.parameters(), lr=0.5), loader
    )
    seen = {name: [] for name in ["ids", "labels", "hook", "device", "losses"]}

    def augment(pixels):
        seen["ids"] += pixels[:, 0, 8, 8].tolist()
        seen["hook"] += pixels[:, 2, 0].tolist()
        gains = torch.rand(len(pixels), 1, 1, 1)
        seen["device"] += gains.flatten().tolist()
        return (pixels / 127.5 - 1) * (0.9 + 0.2 * gains)

    batches = OnDevice(loader, accelerator.device, {"pixels": augment})
    for epoch in range(EPOCHS):
        batches.set_epoch(epoch)
        for batch in batches:
            loss = nn.functional.cross_entropy(model(batch["pixels"]), batch["labels"])
            optimizer.zero_grad()
            accelerator.backward(loss)
            optimizer.step()
            seen["labels"] += batch["labels"].tolist()
            seen["losses"].append(loss.item())
    return {**seen, "weights": nn.utils.parameters_to_vector(model.parameters()).tolist()}


if __name__ == "__main__":
    folder, kept, accelerator = Path(sys.argv[1]), json.loads(sys.argv[2]), Accelerator(cpu=True)
    assert accelerator.num_processes == 2
    rows, rank = load_from_disk(folder / "table"), accelerator.process_index
    files, labels = sorted(folder.glob("*.png")), rows["label"][:]
    with accelerator.main_process_first():
        loaders = {
            "04": converted_loader(rows, (16, 16), fit="crop", transform=stamp),
            "06": threaded_loader(files, labels, 16, 2, fit="crop", transform=stamp),
            "12": cropped_loader(files, labels, 16, 2, transform=stamp),
        }
    results = {
        name: train(one.dataset, one.collate_fn, torch.tensor(labels), kept, accelerator)
        for name, one in loaders.items()
    }
    (folder / f"{rank}.json").write_text(json.dumps(results))
    accelerator.end_training()
"""


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """What each rank saw. An image's red is its id and its green its class, whatever the crop."""
    folder = tmp_path_factory.mktemp("together")
    files = [str(folder / f"{number:02}.png") for number in range(len(CLASSES))]
    for number, (file, label) in enumerate(zip(files, CLASSES, strict=True)):
        PILImage.new("RGB", (30 + number, 60 - number // 2), (number, 255 * label, 128)).save(file)
    features = Features(image=Image(), label=ClassLabel(num_classes=2))
    Dataset.from_dict({"image": files, "label": CLASSES}, features).save_to_disk(folder / "table")
    script = folder / "train.py"
    script.write_text(TRAINING, encoding="utf-8")
    feedlab.torchrun(script, folder, json.dumps(KEPT), nproc_per_node=2)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


@each_loader
def test_the_ranks_share_out_the_samplers_draws_batch_by_batch(ranks, lesson):
    classes = torch.tensor(CLASSES)[KEPT]
    weights, generator = 1 / classes.bincount()[classes], torch.Generator().manual_seed(1)
    sampler = torch.utils.data.WeightedRandomSampler(weights, 320, generator=generator)
    batches = np.array(KEPT)[[*sampler, *sampler]].reshape(-1, 16)
    for rank, seen in enumerate(ranks):
        assert seen[lesson]["ids"] == batches[rank::2].flatten().tolist()
        assert seen[lesson]["labels"] == [CLASSES[number] for number in seen[lesson]["ids"]]


@each_loader
def test_each_rank_sees_the_rare_class_about_as_often_as_the_common_one(ranks, lesson):
    for seen in ranks:
        counts = Counter(seen[lesson]["labels"])
        assert counts.total() == 320
        assert 0.4 < counts[1] / 320 < 0.6  # an eighth, without the sampler


@each_loader
@pytest.mark.parametrize("place", ["hook", "device"])
def test_no_sample_rank_or_epoch_repeats_anothers_draw(ranks, lesson, place):
    draws = [str(draw) for seen in ranks for draw in seen[lesson][place]]
    assert len(draws) == 640
    assert len(set(draws)) > 635  # two floats of 24 bits can meet by chance


@each_loader
def test_both_ranks_end_with_the_same_trained_weights(ranks, lesson):
    first, second = (seen[lesson] for seen in ranks)
    assert first["weights"] == second["weights"]
    assert first["losses"] != second["losses"]
    assert first["losses"][-1] < first["losses"][0] / 3
