"""Record who does what, and when, while a DataLoader feeds a training step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Literal

import torch
from torch.utils.data import DataLoader, default_collate, get_worker_info

from feedlab.measuring.timing import wait_for_gpu


@dataclass(frozen=True)
class Event:
    """Times are seconds from the start. `worker` is None for the training loop's own process."""

    kind: Literal["fetch", "wait", "step"]
    worker: int | None
    epoch: int
    batch: int
    start: float
    end: float


@dataclass(frozen=True)
class EpochLog:
    """What `record_epochs` saw, for `timeline` to draw."""

    events: tuple[Event, ...]

    @property
    def seconds(self) -> float:
        """The time of all the epochs together."""
        return max(event.end for event in self.events)

    @property
    def waiting(self) -> float:
        """The share of the time for which the training loop had no batch."""
        return sum(e.end - e.start for e in self.events if e.kind == "wait") / self.seconds


def record_epochs(
    dataset: Any, step: Callable[[Any], object], *, epochs: int = 2, **loader_options: Any
) -> EpochLog:
    """Run `step` over `DataLoader(dataset, **loader_options)`, noting each fetch, wait and step."""
    if isinstance(dataset, torch.utils.data.IterableDataset) or not len(dataset) or epochs < 1:
        raise ValueError(
            "record_epochs needs a dataset with a length and rows, and 1 epoch or more."
        )
    stamped = _Stamped(dataset, loader_options.pop("collate_fn", None) or default_collate)
    loader = DataLoader(stamped, collate_fn=tuple, **loader_options)
    events, origin = [], perf_counter()
    asked = 0.0
    for epoch in range(epochs):
        for number, (batch, worker, began, ended) in enumerate(loader):
            arrived = perf_counter() - origin
            step(batch)
            wait_for_gpu()
            stepped = perf_counter() - origin
            events += [
                Event("fetch", worker, epoch, number, began - origin, ended - origin),
                Event("wait", None, epoch, number, asked, arrived),
                Event("step", None, epoch, number, arrived, stepped),
            ]
            asked = stepped
    return EpochLog(tuple(events))


class _Stamped(torch.utils.data.Dataset):
    """Sends the times along with each batch. `perf_counter` is one clock for all processes."""

    def __init__(self, dataset: Any, collate: Callable[[Any], Any]) -> None:
        self.dataset, self.collate = dataset, collate

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitems__(self, indices: Sequence[int]) -> tuple[Any, int | None, float, float]:
        began, worker = perf_counter(), get_worker_info()
        whole = getattr(self.dataset, "__getitems__", None)
        batch = self.collate(whole(indices) if whole else [self.dataset[i] for i in indices])
        return batch, worker.id if worker else None, began, perf_counter()
