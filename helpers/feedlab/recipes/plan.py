"""Which samples a rank gets in each step, from any position in an epoch.

An epoch has one order, which all ranks work out alike. A step takes the next samples of that
order, and shares them out. So the whole position is one number: how many samples have been seen.
"""

import math
import zlib
from collections.abc import Iterable, Iterator, Sized
from itertools import accumulate, chain, islice, pairwise
from typing import Any, NamedTuple

import torch
from torch.utils.data import DistributedSampler

from .ranks import rank_and_ranks, seeded

Step = list[range]  # for each rank, its batch's positions in the epoch's order
ENDLESS = 1000  # a sampler with no length that yields this many times the dataset has no end


def steps_of_size(left: range, batch_size: int, ranks: int, even_end: bool) -> Iterator[Step]:
    """Steps of `batch_size` samples for each rank, until none of the positions is `left`."""
    full = batch_size * ranks
    while left:
        size = min(full, len(left))
        if even_end and 0 < len(left) - full < full / 2:  # the last step might not reach each rank
            size = (len(left) + 1) // 2
        yield share_out(left[:size], ranks)
        left = left[size:]


def share_out(samples: range, ranks: int) -> Step:
    """One part for each rank. Their sizes differ by at most one."""
    ends = [math.ceil(len(samples) * rank / ranks) for rank in range(ranks + 1)]
    return [samples[start:stop] for start, stop in pairwise(ends)]


def steps_of_batches(batches: list[range], ranks: int, even_end: bool) -> Iterator[Step]:
    """Steps of one batch for each rank. To fill the last step, late batches are cut in two."""
    last = len(batches) - 1
    while even_end and len(batches) % ranks and last >= 0:
        if len(batches[last]) > 1:
            batches[last : last + 1] = share_out(batches[last], 2)
            last += 1
        else:
            last -= 1
    for start in range(0, len(batches), ranks):
        step = batches[start : start + ranks]
        yield step + [range(0)] * (ranks - len(step))


class Order(NamedTuple):
    """One epoch's indices, and where a batch sampler ended each of its batches."""

    indices: list[Any]
    ends: list[int]
    checksum: int


class Indices(list):
    """One batch's indices, with the positions at which its step starts and stops."""

    epoch: int
    start: int
    stop: int
    place: tuple[int, ...]  # what its random draws are seeded by


class Position:
    """Where a loader stands. `is_over` says that a pass was left just after its last batch."""

    place: tuple[int, ...] = ()  # what the draws of the batch that was delivered last are seeded by
    seen = 0

    def bookmark(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("epoch", "done", "seen", "is_over", "place")}

    def begin(self, epoch: int) -> None:
        self.epoch, self.done, self.is_over = epoch, 0, False

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of that epoch, unless the position is inside it already."""
        if epoch != self.epoch or self.is_over:
            self.begin(epoch)


class Plan(Position, DistributedSampler):
    """Yields this rank's batches for the rest of the epoch. The loader moves its position.

    It is a DistributedSampler so that a framework such as Lightning adds none of its own.
    """

    def __init__(
        self,
        samples: int,
        sampler: Iterable[Any] | None,
        batch_size: int | None,
        seed: int,
        *,
        shuffle: bool,
        drop_last: bool,
        training: bool,
    ) -> None:
        """With no `batch_size`, `sampler` is a batch sampler."""
        self.samples, self.sampler, self.batch_size, self.seed = samples, sampler, batch_size, seed
        self.shuffle, self.drop_last, self.training = shuffle, drop_last, training
        self.orders: dict[tuple[int, int], Order] = {}
        self.begin(0)

    def begin(self, epoch: int) -> None:
        super().begin(epoch)
        self.seen = 0

    @property
    def order(self) -> Order:
        key = self.seed, self.epoch
        if key not in self.orders:
            self.orders = {key: self.draw_order()}
        return self.orders[key]

    def draw_order(self) -> Order:
        with seeded("order", self.seed, self.epoch):
            drawn = self._draw()
        if self.batch_size:
            indices, ends = [*map(_plain, drawn)], []
        else:
            batches = [list(batch) for batch in drawn]
            indices, ends = [*map(_plain, chain(*batches))], [*accumulate(map(len, batches))]
        return Order(indices, ends, zlib.crc32(repr(indices).encode()))

    def _draw(self) -> list[Any]:
        if self.sampler is None:
            return (torch.randperm if self.shuffle else torch.arange)(self.samples).tolist()
        for sampler in nested(self.sampler):
            if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(self.epoch)
        if isinstance(self.sampler, Sized):
            return [*iter(self.sampler)]
        drawn = list(islice(self.sampler, ENDLESS * self.samples))
        if len(drawn) == ENDLESS * self.samples:
            raise ValueError("This sampler never ends. Make it stop after one epoch.")
        return drawn

    def steps(self, seen: int) -> Iterator[Step]:
        """All ranks' steps, from that position to the end of the epoch."""
        (_, ranks), (indices, ends, _) = rank_and_ranks(), self.order
        if self.batch_size is None:
            cuts = [seen, *(end for end in ends if end > seen)]
            batches = [range(start, stop) for start, stop in pairwise(cuts) if stop > start]
            return steps_of_batches(batches, ranks, even_end=self.training)
        left = range(seen, len(indices))
        if self.drop_last:
            left = left[: len(left) - len(left) % (self.batch_size * ranks)]
        return steps_of_size(left, self.batch_size, ranks, even_end=self.training)

    def __iter__(self) -> Iterator[Indices]:
        (rank, _), order = rank_and_ranks(), self.order.indices
        seed, epoch = self.seed, self.epoch
        for step in self.steps(self.seen):
            start, stop = step[0].start, max(part.stop for part in step)
            mine = step[rank]
            if self.training and not mine:  # there are fewer samples than ranks, and all must step
                mine = step[0][:1]
            if mine:
                batch = Indices(order[mine.start : mine.stop])
                batch.epoch, batch.start, batch.stop = epoch, start, stop
                batch.place = seed, epoch, start, rank
                yield batch

    def __len__(self) -> int:
        rank, _ = rank_and_ranks()
        return sum(self.training or bool(step[rank]) for step in self.steps(0))

    @property
    def is_at_end(self) -> bool:
        """Whether the epoch has no step left."""
        left = len(self.order.indices) - self.seen
        if self.drop_last and self.batch_size:
            return left < self.batch_size * rank_and_ranks()[1]
        return not left


def nested(sampler: Any) -> Iterator[Any]:
    """A sampler, and those that it wraps."""
    if sampler is not None:
        yield sampler
        yield from nested(getattr(sampler, "sampler", None))
        yield from nested(getattr(sampler, "batch_sampler", None))


def _plain(index: Any) -> Any:
    """A sampler may yield NumPy's or PyTorch's integers."""
    return index.tolist() if hasattr(index, "tolist") else index
