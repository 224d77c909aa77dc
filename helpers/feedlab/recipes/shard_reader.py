"""What a worker does with its lane: fetch ahead, hold a shuffle buffer, batch and decode."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

from .ranks import seeded
from .shard_files import Parts, kept_counts, read_shard
from .shard_plan import Lane, Piece, buffered_order
from .storage import Storage, without_secrets


class Shards(IterableDataset):
    """The shards with their counts. Read by itself, it gives every sample in the stored order."""

    def __init__(
        self, urls: list[str], counts: list[int], decode: Callable[[Parts], Any], storage: Storage
    ) -> None:
        self.urls, self.counts, self.decode, self.storage = urls, counts, decode, storage

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        first, readers = (worker.id, worker.num_workers) if worker else (0, 1)
        for shard in range(first, len(self.urls), readers):
            yield from map(self.decode, self.read(shard))

    def read(self, shard: int) -> list[Parts]:
        samples = read_shard(self.urls[shard], self.storage)
        if len(samples) != self.counts[shard]:
            raise ValueError(
                f"{without_secrets(self.urls[shard])} has {len(samples):,} sample(s), and not "
                f"{self.counts[shard]:,}. If you gave `counts`, correct them. Otherwise it has "
                f"changed since it was counted: delete {kept_counts()}, and make a new loader."
            )
        return samples


@dataclass
class Encoded:
    """One step's samples, not yet decoded."""

    samples: list[Parts]
    step: int


@dataclass
class LeftOver:
    """The samples at the end of a lane, which are too few for a batch."""

    samples: list[Parts]
    lane: int


def ahead(work: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
    """`map`, with a thread that works on the next item while the caller uses this one."""
    thread = ThreadPoolExecutor(1)
    try:
        coming = [thread.submit(work, item) for item in items[:1]]
        for number in range(1, len(items) + 1):
            coming += [thread.submit(work, item) for item in items[number : number + 1]]
            yield coming.pop(0).result()
    finally:
        thread.shutdown(wait=False, cancel_futures=True)


def in_order(arriving: Iterator[tuple[int, Parts]], order: Iterable[int]) -> Iterator[Parts]:
    """The shuffle buffer: a sample that arrives before its turn is held until then."""
    held: dict[int, Parts] = {}
    for position in order:
        while position not in held:
            held.update([next(arriving)])
        yield held.pop(position)


class Reader(IterableDataset):
    """The rest of one rank's epoch, from the step `done`. Each worker follows one lane."""

    def __init__(
        self, shards: Shards, lanes: list[Lane], sizes: list[int], buffer: int, done: int
    ) -> None:
        self.shards, self.lanes, self.sizes = shards, lanes, sizes
        self.buffer, self.done = buffer, done
        # A DataLoader asks worker 0 first, so that one takes the lane whose turn it is.
        self.first = next((number for number, lane in enumerate(lanes) if done in lane.steps), 0)

    def __iter__(self) -> Iterator[Encoded | LeftOver]:
        worker = get_worker_info()
        number = (self.first + (worker.id if worker else 0)) % len(self.lanes)
        lane = self.lanes[number]
        seen = sum(self.sizes[step] for step in lane.steps if step < self.done)
        rng = random.Random(repr(lane.pieces))
        order = buffered_order(sum(len(p.samples) for p in lane.pieces), self.buffer, rng)[seen:]
        samples = in_order(self.arriving(lane.pieces, np.sort(order)), map(int, order))
        for step in lane.steps:
            if step >= self.done:
                yield Encoded(list(islice(samples, self.sizes[step])), step)
        yield LeftOver(list(samples), number)

    def arriving(self, pieces: list[Piece], wanted: np.ndarray) -> Iterator[tuple[int, Parts]]:
        """The samples at these positions in the lane. A piece that has none is not fetched."""
        starts = np.cumsum([0, *(len(piece.samples) for piece in pieces)])
        wanted_in = np.split(wanted, wanted.searchsorted(starts[1:-1]))
        needed = [number for number, positions in enumerate(wanted_in) if len(positions)]
        fetched = ahead(self.read, [pieces[number] for number in needed])
        for number, samples in zip(needed, fetched, strict=True):
            for position in wanted_in[number].tolist():
                yield position, samples[position - starts[number]]

    def read(self, piece: Piece) -> list[Parts]:
        samples = self.shards.read(piece.shard)
        if self.buffer:  # the whole shard is in memory, so this costs nothing
            random.Random(piece.seed).shuffle(samples)
        return samples[piece.samples.start : piece.samples.stop]


class Decoder:
    """Makes a batch in any process, with the random draws that belong to its place in the run."""

    def __init__(self, decode: Callable, collate_fn: Callable, place: tuple[int, ...]) -> None:
        self.decode, self.collate_fn, self.place = decode, collate_fn, place

    def __getitem__(self, encoded: Encoded | LeftOver) -> Any:
        if isinstance(encoded, LeftOver):
            return encoded
        with seeded("batch", *self.place, encoded.step):
            return self.collate_fn([*map(self.decoded, encoded.samples)])

    def decoded(self, sample: Parts) -> Any:
        name = f"{sample['__key__']} in {sample['__url__']}, which has {list(sample)[2:]}"
        try:
            result = self.decode(sample)
        except Exception as error:
            error.add_note(f"This came from `decode`, for {name}.")
            raise
        if result is None:
            raise ValueError(f"`decode` gave None for {name}. Filter samples before you pack them.")
        return result
