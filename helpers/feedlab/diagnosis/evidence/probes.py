"""Run an experiment on a dataset in the place where its loader runs it.

A loader with workers leaves the main process's dataset untouched, and so must we. There, it would
miss its `worker_init_fn`, open files that later workers share, and change the only original.
"""

import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, TypeVar

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

OUT_OF_TIME = "the time ran out. Allow more `seconds`"

Result = TypeVar("Result")


class CannotTell(Exception):
    """Why an experiment gave no answer."""


@dataclass(frozen=True)
class Source:
    """What makes batches from indices. With `batched`, a batch's indices are a list."""

    dataset: Any
    collate: Any
    batched: bool
    stream_batch: int | None = None

    def batches(self, indices: list[Any] | None, **options: Any) -> DataLoader:
        if indices is None:
            return DataLoader(self.dataset, self.stream_batch, collate_fn=self.collate, **options)
        if self.batched:
            options["batch_sampler"] = indices
        else:
            options |= {"sampler": indices, "batch_size": None}
        return DataLoader(self.dataset, collate_fn=self.collate, **options)

    def read(self, indices: Any) -> Any:
        return next(iter(self.batches([indices])))

    def read_one(self, index: int) -> Any:
        try:
            return self.read([index])
        except (AssertionError, ValueError):  # mixing may need an even number
            return self.read([index, index])


def source_of(loader: DataLoader) -> Source:
    batched = loader.batch_sampler is not None
    return Source(loader.dataset, loader.collate_fn, batched, loader.batch_size)


def is_stream(loader: Any) -> bool:
    return isinstance(getattr(loader, "dataset", None), IterableDataset)


def index_batches(loader: DataLoader) -> Iterator[Any]:
    return iter(loader.sampler if loader.batch_sampler is None else loader.batch_sampler)


def worker_options(loader: DataLoader, workers: int) -> dict[str, Any]:
    names = ("worker_init_fn", "persistent_workers", "multiprocessing_context", "timeout")
    options = {name: getattr(loader, name) for name in names} if workers else {}
    return {**options, "num_workers": workers, "generator": loader.generator}


def run(job: Callable[[Source], Result], loader: DataLoader) -> tuple[Result, float]:
    """What `job` returns, and the seconds that it took to start a worker for it."""
    if not loader.num_workers:
        return job(source_of(loader)), 0.0
    # A collate function is the one thing that a worker will run for us, after one sample.
    source, began = source_of(loader), perf_counter()
    probe = _Probe(job, replace(source, dataset=None))
    first = None if is_stream(loader) else [few_of(next(index_batches(loader)), 1)]
    carrier = Source(source.dataset, probe, source.batched)
    options = {**worker_options(loader, 1), "persistent_workers": False, "timeout": 0}
    with warnings.catch_warnings(action="ignore"):
        result, seconds = pickle.loads(next(iter(carrier.batches(first, **options))))
    if isinstance(result, CannotTell):
        raise result
    return result, perf_counter() - began - seconds


def few_of(indices: Any, count: int) -> Any:
    return list(indices[:count]) if isinstance(indices, list) else indices


@dataclass
class _Probe:
    job: Callable[[Source], Any]
    source: Source
    done: bool = False

    def __call__(self, _: Any) -> bytes:
        if self.done:  # the worker is reading ahead
            return b""
        self.done, began = True, perf_counter()
        sys.setprofile(None)  # a forked worker inherits the hook of any other profiler
        worker: Any = get_worker_info()
        try:
            result = self.job(replace(self.source, dataset=worker.dataset))
        except CannotTell as reason:
            result = reason
        return pickle.dumps((result, perf_counter() - began))
