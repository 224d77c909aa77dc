"""A shuffled training epoch on 60,000 small images, with a network of 784, 50 and 10 units."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from datasets import Array2D, Dataset, Features, concatenate_datasets
from torch import nn
from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

import feedlab
from feedlab.base.machine import usable_cores
from harness import Report, race

BATCH = 1024


def as_arrays(images: Dataset) -> Dataset:
    features = Features(pixels=Array2D((28, 28), "uint8"), label=images.features["label"])
    return images.map(
        lambda rows: {"pixels": [np.asarray(image) for image in rows["image"]]},
        batched=True,
        features=features,
        remove_columns="image",
    )


def to_pixels(rows: dict[str, Any]) -> dict[str, Any]:
    pixels = [torch.from_numpy(np.array(image)) / 255 for image in rows["image"]]
    return {"pixels": pixels, "label": rows["label"]}


def named(columns: Any) -> dict[str, torch.Tensor]:
    return dict(zip(["pixels", "label"], columns, strict=True))


def labels_of(batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return batch["labels" if "labels" in batch else "label"]


def epoch(loader: Any) -> Any:
    """A function that trains a model of its own for one pass."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 50), nn.ReLU(), nn.Linear(50, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2)

    def train() -> None:
        for batch in loader:
            pixels = batch["pixels"]
            scores = model(pixels / 255 if pixels.dtype == torch.uint8 else pixels)
            optimizer.zero_grad()
            nn.functional.cross_entropy(scores, labels_of(batch)).backward()
            optimizer.step()

    return train


def measure(scratch: Path) -> Report:
    images = concatenate_datasets([feedlab.load("fashion")["train"]] * 6)
    stored = as_arrays(images)
    whole = next(iter(feedlab.batch_loader(stored, len(stored))))
    floats = (whole["pixels"] / 255).numpy()
    matrices = Dataset.from_dict({"pixels": floats, "label": whole["label"].numpy()})
    matrices = matrices.cast_column("pixels", Array2D((28, 28), "float32"))
    flat = Dataset.from_dict({"pixels": floats.reshape(-1, 784), "label": whole["label"].numpy()})
    tensors = TensorDataset(whole["pixels"], whole["label"])

    def order() -> dict[str, Any]:
        sampler = RandomSampler(stored, generator=torch.Generator().manual_seed(0))
        return {"sampler": sampler, "batch_size": BATCH}

    def tensor_batches() -> DataLoader:
        batches = BatchSampler(order()["sampler"], BATCH, drop_last=False)
        return DataLoader(tensors, None, sampler=batches, collate_fn=named)

    lazy = images.with_transform(to_pixels)
    workers = {"num_workers": usable_cores(), "persistent_workers": True}
    loaders = {
        "with_transform": lambda: DataLoader(lazy, **order()),
        "with_transform, workers": lambda: DataLoader(lazy, **order(), **workers),
        "Array2D, torch format": lambda: DataLoader(matrices.with_format("torch"), **order()),
        "flat List, torch format": lambda: DataLoader(flat.with_format("torch"), **order()),
        "TensorDataset": lambda: DataLoader(
            tensors,
            **order(),
            collate_fn=lambda rows: named(torch.utils.data.default_collate(rows)),
        ),
        "TensorDataset, indexed by batch": tensor_batches,
        "lesson 04's recipe": lambda: feedlab.recipes.converted_loader(
            images, (28, 28), "L", **order()
        ),
        "batch_loader": lambda: feedlab.batch_loader(stored, **order()),
        "batch_loader, in memory": lambda: feedlab.batch_loader(stored, in_memory=True, **order()),
        "the step alone": lambda: list(feedlab.batch_loader(stored, **order())),
    }
    wanted = next(iter(loaders["with_transform"]()))
    for make in loaders.values():
        got = next(iter(make()))
        scale = 255 if got["pixels"].dtype == torch.uint8 else 1
        torch.testing.assert_close(got["pixels"].flatten(1) / scale, wanted["pixels"].flatten(1))
        assert labels_of(got).equal(wanted["label"])

    rivals = {name: epoch(make()) for name, make in loaders.items()}
    quick = {name: rivals[name] for name in reversed(list(rivals)[-5:])}
    return {
        **race("Fashion-MNIST, a training epoch of 60,000 rows", rivals, 3),
        **race("The same, against the step alone", quick, 15),
    }
