"""Do `diagnose`'s stages add up to a batch, and does it predict what workers will do?"""

import time
from pathlib import Path
from statistics import median
from typing import Any

import datasets
import torch
from torch.utils.data import DataLoader
from torchvision.datasets import ImageFolder
from torchvision.datasets.folder import pil_loader
from torchvision.transforms import v2

import feedlab
from harness import Report, drain
from photographs import WEB, write_photographs

BATCH, FILES, ROUNDS, WORKERS = 16, 320, 5, (0, 1, 2)
DELAY = 0.005  # seconds for each file, as on a network drive


def far_away(file: str) -> Any:
    time.sleep(DELAY)
    return pil_loader(file)


def sources(folder: Path) -> dict[str, Any]:
    as_bytes = v2.Compose([v2.RandomResizedCrop(224), v2.PILToTensor()])
    floats = [v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5] * 3, [0.25] * 3)]
    files = [file for file, _ in ImageFolder(folder).samples]
    table = datasets.Dataset.from_dict({"image": files}).cast_column("image", datasets.Image())
    stream = table.to_iterable_dataset(4)
    return {
        "`ImageFolder`, to floats": ImageFolder(folder, v2.Compose([as_bytes, *floats])),
        "with RandAugment": ImageFolder(folder, v2.Compose([as_bytes, v2.RandAugment()])),
        "slow storage": ImageFolder(folder, as_bytes, loader=far_away),
        "`with_transform`": table.with_transform(lambda r: {"image": [*map(as_bytes, r["image"])]}),
        "a stream": stream.map(
            lambda row: {"pixels": as_bytes(row["image"])}, remove_columns="image"
        ),
    }


def seconds_per_batch(dataset: Any, workers: int) -> float:
    """After each worker's first batch, which pays for its start."""
    batches = iter(DataLoader(dataset, BATCH, num_workers=workers))
    for _ in range(max(workers, 1)):
        next(batches)
    start = time.perf_counter()
    drain(batches)
    return (time.perf_counter() - start) / (FILES // BATCH - max(workers, 1))


def errors(dataset: Any) -> list[float]:
    """Of the stages' sum, and then of the rate that is predicted for each number of workers."""
    found = feedlab.diagnose(DataLoader(dataset, BATCH))
    real = [seconds_per_batch(dataset, workers) for workers in WORKERS]
    total = sum(stage.seconds for stage in found.stages)
    rates = [found.batches_per_second(w) * one for w, one in zip(WORKERS, real, strict=True)]
    return [ratio - 1 for ratio in (total / real[0], *rates)]


def measure(scratch: Path) -> Report:
    print(
        f"\nMedian error (least, most) of the stages' sum, and of the rate with {WORKERS} workers"
    )
    results = {}
    for name, dataset in sources(write_photographs(scratch / "photos", FILES, WEB)).items():
        results[name] = runs = [*zip(*(errors(dataset) for _ in range(ROUNDS)), strict=True)]
        cells = (f"{median(one):+4.0%} ({min(one):+4.0%}, {max(one):+4.0%})" for one in runs)
        print(f"{name:26}{'   '.join(cells)}", flush=True)
    return results
