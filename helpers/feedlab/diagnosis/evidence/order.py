"""Which samples a loader asks for, in what order, and who fetches them."""

import warnings
from dataclasses import dataclass, replace
from itertools import islice
from time import perf_counter
from typing import Any

from torch.utils.data import DataLoader, get_worker_info

from feedlab.diagnosis.evidence import roles
from feedlab.diagnosis.evidence.columns import Marks, fields, mark, marks
from feedlab.diagnosis.evidence.probes import Source, index_batches, source_of, worker_options
from feedlab.diagnosis.parts import parts_of, state_kept
from feedlab.recipes.loader import ResumableLoader

MOST_INDICES = 200_000  # of an epoch that are listed
COMPARED = 256  # indices at the start of two epochs
SPREAD = 16  # samples from all over the epoch


@dataclass(frozen=True)
class Order:
    """The sampler's indices for one epoch, with no sample read."""

    batches: int
    draws: int
    different: int
    repeats: bool  # whether the next epoch begins alike
    indices: list[int]

    def spread(self, count: int) -> list[int]:
        """Different indices from all over the epoch."""
        different = list(dict.fromkeys(self.indices))
        return different[:: max(1, len(different) // count)][:count]


@dataclass(frozen=True)
class Spread:
    """Samples from all over the epoch, each read with the same random state."""

    inputs: list[bytes]
    labels: list[Any]


def order_of(loader: DataLoader) -> Order | None:
    def epoch(most: int) -> tuple[list[Any], int]:
        indices, batches = list[Any](), 0
        for batch in index_batches(loader):
            indices += batch if isinstance(batch, list) else [batch]
            batches += 1
            if len(indices) >= most:
                break
        return indices, batches

    first, batches = epoch(MOST_INDICES)
    if not first or not hasattr(first[0], "__index__") or getattr(first[0], "ndim", 0) > 0:
        return None
    first = [*map(int, first)]
    if isinstance(loader, ResumableLoader):  # it moves on by itself, but only when it is read
        loader.set_epoch(loader.epoch + 1)
    repeats = first[:COMPARED] == [*map(int, epoch(COMPARED)[0][:COMPARED])] and len(first) > SPREAD
    return Order(batches, len(first), len(set(first)), repeats, first)


def spread_of(source: Source, indices: list[int], names: roles.Roles, seconds: float) -> Spread:
    deadline, parts = perf_counter() + seconds, parts_of([source.dataset, source.collate])
    spread = Spread([], [])
    for index in indices:
        with state_kept(parts):
            named = dict(fields(source.read_one(index)))
        if names.input in named:
            spread.inputs.append(mark(named[names.input][0]))
        spread.labels.extend(roles.as_classes(named.get(names.labels))[:1])
        if perf_counter() > deadline:
            break
    return spread


def busy_workers(loader: DataLoader) -> int:
    """How many of a stream's workers deliver anything. They take turns, so a round shows all."""
    workers, source = loader.num_workers, replace(source_of(loader), collate=_worker_number)
    probe = replace(source, stream_batch=None).batches(None, **worker_options(loader, workers))
    with warnings.catch_warnings(action="ignore"):
        return len(set(islice(probe, workers)))


def _worker_number(_: Any) -> int:
    worker: Any = get_worker_info()
    return worker.id


def starts_alike(loader: DataLoader, first: Marks) -> bool:
    """Whether a new pass over a stream begins with the same samples, in any varied column."""
    again = marks(next(iter(loader)))
    return any(again.get(name) == hashes for name, hashes in first.items() if _varied(hashes))


def _varied(hashes: list[bytes]) -> bool:
    return len(set(hashes)) >= 4  # fewer could come in the same order by chance
