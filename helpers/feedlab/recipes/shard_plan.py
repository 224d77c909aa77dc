"""Which shards each rank and worker reads in an epoch, and which steps it makes.

The plan needs only each shard's count, so all ranks work it out alike, and read nothing for it:

    the shards, shuffled   |  3  |    0    | 4 |   1   |  2  |
    cut into equal shares  |     rank 0      |    rank 1     |    only shard 4 is fetched twice
    a rank's workers take whole pieces, and make whole batches. What they have left over fills
    the epoch's last steps.
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .plan import steps_of_size


class Piece(NamedTuple):
    """Some of a shard's samples, or all. `seed` shuffles the shard before they are taken."""

    shard: int
    samples: range
    seed: str


class Lane(NamedTuple):
    """One worker's part in an epoch."""

    pieces: list[Piece]
    steps: list[int]


@dataclass
class ShardPlan:
    counts: Sequence[int]
    batch_size: int
    buffer: int
    steps: int | None
    training: bool
    drop_last: bool

    def batch_sizes(self, rank: int, ranks: int) -> list[int]:
        """The size of each of this rank's batches, as `resumable_loader` would make them."""
        whole, last = self._steps(ranks)
        return [self.batch_size] * whole + [step[rank] for step in last if step[rank]]

    def _steps(self, ranks: int) -> tuple[int, list[list[int]]]:
        """The number of steps that are full on all ranks, and each rank's size in the others."""
        total, full = sum(self.counts), self.batch_size * ranks
        if self.steps or self.drop_last:
            return self.steps or total // full, []
        whole = max(0, total // full - 1)
        last = steps_of_size(range(total - whole * full), self.batch_size, ranks, self.training)
        least = int(self.training)  # in training all ranks must step, if need be on a repeat
        return whole, [[max(len(part), least) for part in step] for step in last]

    def shards_in_turn(self, seed: str) -> Iterator[Piece]:
        """All shards, and then all again, for an epoch that is longer than the data."""
        for turn in itertools.count():
            shards = list(range(len(self.counts)))
            if self.buffer:
                random.Random(f"{seed} {turn}").shuffle(shards)
            for shard in shards:
                yield Piece(shard, range(self.counts[shard]), f"{seed} {turn} {shard}")

    def pieces_of(self, rank: int, ranks: int, seed: str) -> Iterator[Piece]:
        whole, last = self._steps(ranks)
        start = rank * whole * self.batch_size + sum(sum(step[:rank]) for step in last)
        stop = start + sum(self.batch_sizes(rank, ranks))
        for piece in self.shards_in_turn(seed):
            if stop <= 0:
                return
            if mine := piece.samples[max(start, 0) : stop]:
                yield piece._replace(samples=mine)
            start, stop = start - len(piece.samples), stop - len(piece.samples)

    def lanes(self, rank: int, ranks: int, workers: int, seed: str) -> list[Lane]:
        """Each piece goes to the worker that has least. Workers then take turns to make a batch."""
        pieces, sizes = list(self.pieces_of(rank, ranks, seed)), self.batch_sizes(rank, ranks)
        if workers == 1 or len(pieces) <= 1:
            return [Lane(pieces, list(range(len(sizes))))]
        lanes = [Lane([], []) for _ in pieces[:workers]]
        held = [0] * len(lanes)
        for piece in pieces:
            least = held.index(min(held))
            lanes[least].pieces.append(piece)
            held[least] += len(piece.samples)
        batches = [samples // self.batch_size for samples in held]
        turns = (n for turn in range(max(batches)) for n in range(len(lanes)) if turn < batches[n])
        for step, number in enumerate(turns):
            if sizes[step] == self.batch_size:
                lanes[number].steps.append(step)
            else:
                break
        return lanes


def buffered_order(samples: int, buffer: int, rng: random.Random) -> np.ndarray:
    """The order in which a shuffle buffer gives out samples that arrive as 0, 1, 2 and so on."""
    order, held = np.empty(samples, np.int64), list(range(min(buffer, samples)))
    for place in range(samples):
        if place + buffer < samples:
            held.append(place + buffer)
        chosen = rng.randrange(len(held))
        held[chosen], held[-1] = held[-1], held[chosen]
        order[place] = held.pop()
    return order
