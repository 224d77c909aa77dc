"""Run a pipeline for its epochs, and count what it uses."""

import pickle
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from feedlab.base.scratch import scratch_folder
from feedlab.exercises.challenges.jobs import CLASSES, FILES
from feedlab.exercises.judging import expect
from feedlab.measuring.slow_server import serve
from feedlab.widgets.seeding import seeded

EPOCHS = 3
Batch = tuple[torch.Tensor, torch.Tensor]
Counts = dict[str, int]


@dataclass(frozen=True)
class Run:
    epochs: list[list[Batch]]
    counts: Counts
    seconds: float


def run(file: Path, store: Path, latency: float, count: int = EPOCHS) -> Run:
    """Each epoch starts from a fresh import, as after a restart, so that only the folder lasts."""
    server = serve(store, latency=latency, bandwidth=25e6 if latency else float("inf"))
    address, stored, sent, seconds = server.address, 0, 0, 0.0
    epochs: list[list[Batch]] = [[] for _ in range(count)]
    with scratch_folder("challenge") as scratch, server.recording() as traffic:
        (folder := scratch / "yours").mkdir()
        for epoch, batches in enumerate(epochs):
            with seeded(epoch + FILES), _imported(file) as pipeline:
                start = time.perf_counter()
                for batch in islice(pipeline.make_loader(address, folder, epoch), FILES + 1):
                    sent += _size(batch)
                    batches.append(_as_pair(pipeline.to_model(batch)))
                    _step(batches[-1])
                seconds += time.perf_counter() - start
            stored = max(stored, sum(f.stat().st_size for f in folder.rglob("*") if f.is_file()))
    counts = {
        "requests": len(traffic.requests),
        "bytes fetched": traffic.bytes,
        "bytes stored": stored,
        "bytes in the batches": sent,
    }
    return Run(epochs, counts, seconds)


def ceiling(epochs: list[list[Batch]]) -> float:
    """The seconds for the steps alone."""
    start = time.perf_counter()
    for batches in epochs:
        for batch in batches:
            _step(batch)
    return time.perf_counter() - start


def _step(batch: Batch) -> None:
    """The work of a small model: one layer, forwards and backwards."""
    inputs = batch[0].reshape(len(batch[0]), -1).float()
    weights = torch.zeros(inputs.shape[1], 64 * CLASSES, requires_grad=True)
    (inputs @ weights).square().mean().backward()


@contextmanager
def _imported(file: Path) -> Iterator[ModuleType]:
    """Under its own name, so that workers can unpickle its classes."""
    module, before = ModuleType(file.stem), sys.modules.get(file.stem)
    module.__file__, sys.modules[file.stem] = str(file), module
    try:
        exec(compile(file.read_bytes(), file, "exec"), vars(module))
        for name in ("make_loader", "to_model"):
            expect(hasattr(module, name), f"{file.name} has no function `{name}`.")
        yield module
    finally:
        del sys.modules[file.stem]
        if before:
            sys.modules[file.stem] = before


def _as_pair(result: Any) -> Batch:
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    expect(
        is_pair and all(torch.is_tensor(part) and part.ndim and len(part) for part in result),
        "`to_model` should return two tensors, inputs and labels, with a row for each sample.",
    )
    inputs, labels = (part.detach().cpu().clone() for part in result)
    return inputs, labels


def _size(value: Any) -> int:
    if isinstance(value, Mapping):
        return sum(map(_size, value.values()))
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return value.nbytes if hasattr(value, "nbytes") else len(pickle.dumps(value))
