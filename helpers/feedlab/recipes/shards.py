"""Batches from tar shards in WebDataset's layout: each sample once, on equal steps, resumable."""

import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import DataLoader

from .images import Colour, as_tensor, eight_bits, opened, upright
from .loader import ShardsItself, check_batch_size, unchanged
from .plan import Position
from .ranks import rank_and_ranks
from .resized import fitted
from .shard_files import Counts, Parts, counts_from_index, survey
from .shard_plan import ShardPlan
from .shard_reader import Decoder, Encoded, LeftOver, Reader, Shards
from .sources import IMAGE_SUFFIXES
from .storage import Storage, without_secrets

WORKER_OPTIONS = ("timeout", "worker_init_fn", "multiprocessing_context", "prefetch_factor")


def centre_square(sample: Parts, white: float | None = None, background: Colour = "white") -> Parts:
    """uint8 `pixels` (3, 224, 224), with the ends of the longer side cut off, and `labels`."""
    name = f"{sample.get('__key__')} in {sample.get('__url__', 'a shard')}"
    ends = [end for end in sample if f".{end}" in IMAGE_SUFFIXES]
    if "cls" not in sample and any(end.endswith(".cls") for end in sample):
        raise ValueError(
            f"{name} has {list(sample)[2:]}. A sample's key ends at the first dot, so names with "
            "more dots can merge samples. Pack the files under names with one dot."
        )
    if not ends or "cls" not in sample:
        raise ValueError(f"{name} has {list(sample)}, not an image and a `cls`. Give a `decode`.")
    if not sample["cls"].strip().isdigit():
        raise ValueError(f"{name} has the label {sample['cls']!r}, which is no class number.")
    photograph = min(ends, key=lambda end: end not in ("jpg", "jpeg"))  # and not its PNG mask
    with opened({"bytes": sample[photograph], "path": name}) as image:
        pixels = as_tensor(upright(eight_bits(image, white, background)))
    return {"pixels": fitted(pixels, (224, 224), "crop"), "labels": int(sample["cls"])}


class ShardLoader(Position, ShardsItself):
    """What `shard_loader` returns."""

    dataset: Shards

    def __init__(
        self, shards: Shards, plan: ShardPlan, seed: int, checksum: int, options: dict
    ) -> None:
        super().__init__(shards, plan.batch_size, drop_last=plan.drop_last, **options)
        self.plan, self.seed, self.checksum = plan, seed, checksum
        self.begin(0)

    @property
    def position(self) -> Position:
        return self

    def __len__(self) -> int:
        return len(self.plan.batch_sizes(*rank_and_ranks()))

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        if self.is_over:  # the last pass was left just after its last batch
            self.begin(self.epoch + 1)
        epoch, (rank, _), steps = self.epoch, rank_and_ranks(), len(self)
        if self.plan.drop_last and not steps:
            raise ValueError("The samples do not fill one step. Leave `drop_last` out.")
        for step, batch in enumerate(self._batches(), self.done):
            self.place = self.seed, epoch, rank, step
            if self.plan.training:
                if (self.epoch, self.done) != (epoch, step):
                    raise RuntimeError("The loader's position changed during this pass.")
                self.done, self.is_over = step + 1, step + 1 == steps
            yield batch
        if self.plan.training:
            self.begin(epoch + 1)

    def _batches(self) -> Iterator[Any]:
        """The workers' own batches, and then those that are made of what they have left over."""
        (rank, ranks), done = rank_and_ranks(), self.done
        sizes = self.plan.batch_sizes(rank, ranks)
        if done == len(sizes):
            return
        lanes = self.plan.lanes(rank, ranks, self.num_workers or 1, f"{self.seed} {self.epoch}")
        reader = Reader(self.dataset, lanes, sizes, self.plan.buffer, done)
        decoder = Decoder(self.dataset.decode, self.collate_fn, (self.seed, self.epoch, rank))
        left_over = {}
        for batch in self._in_workers(reader, len(lanes), collate_fn=decoder.__getitem__):
            if isinstance(batch, LeftOver):
                left_over[batch.lane] = batch.samples
            else:
                yield batch
        samples = (sample for lane in sorted(left_over) for sample in left_over[lane])
        steps = range(sum(len(lane.steps) for lane in lanes), len(sizes))
        last = [Encoded(list(islice(samples, sizes[step])), step) for step in steps]
        last = [encoded for encoded in last if encoded.step >= done]
        yield from self._in_workers(decoder, len(last), sampler=last, collate_fn=unchanged)

    def _in_workers(self, dataset: Any, most_workers: int, **options: Any) -> DataLoader:
        if workers := min(self.num_workers, most_workers):
            options |= {name: getattr(self, name) for name in WORKER_OPTIONS}
        return DataLoader(
            dataset,
            batch_size=None,
            num_workers=workers,
            pin_memory=self.pin_memory,
            generator=torch.Generator(),  # or each pass would advance the global generator
            **options,
        )

    @property
    def progress(self) -> float:
        """The share of this epoch that has been delivered, from 0 to 1."""
        return self.done / len(self)

    def state_dict(self) -> dict[str, int]:
        """The position. It is the same on all ranks, so rank 0's serves every rank."""
        return {"seed": self.seed, "epoch": self.epoch, "done": self.done, **self._layout()}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        layout, epoch, done = self._layout(), state["epoch"], state["done"]
        changed = [f"{n} was {state[n]}, is {now}" for n, now in layout.items() if state[n] != now]
        if changed and 0 < done < state["steps"]:
            raise ValueError(
                f"This state was saved in mid-epoch, on another layout ({'; '.join(changed)}). "
                f"Finish the epoch as it was begun, or repeat it with set_epoch({epoch}) in place "
                "of loading the state."
            )
        self.seed = state["seed"]
        self.begin(epoch)
        self.done = len(self) if done == state["steps"] else done

    def _layout(self) -> dict[str, int]:
        """All that the order of an epoch depends on, besides the seed."""
        if not self.plan.training:
            raise ValueError(
                "This loader is for evaluation, and has no position to save or load. To train "
                "in the stored order, pass training=True."
            )
        return {
            "ranks": rank_and_ranks()[1],
            "workers": self.num_workers or 1,
            "batch_size": self.plan.batch_size,
            "buffer": self.plan.buffer,
            "steps": len(self),
            "checksum of the shards": self.checksum,
        }


def _counted(urls: list[str], index: Counts | None, storage: Storage) -> tuple[list[int], int]:
    """The counts, and a checksum of what is known of the shards, wherever they have moved to."""
    if index is None:
        found = survey(urls, storage)
    else:  # a shard that is said to be empty would never be read, and so never be checked
        stated = zip(urls, counts_from_index(index, urls), strict=True)
        found = [(count, 0) if count else survey([url], storage)[0] for url, count in stated]
    if not any(count for count, _ in found):
        raise ValueError(without_secrets(f"There are no samples in {urls[:3]}."))
    names = [Path(without_secrets(url)).name for url in urls]
    return [count for count, _ in found], zlib.crc32(repr([names, found]).encode())


def shard_loader(
    urls: Any,
    batch_size: int,
    decode: Callable[..., Any] = centre_square,
    *,
    buffer: int = 1000,
    seed: int = 0,
    counts: Counts | None = None,
    steps: int | None = None,
    shuffle: bool | None = None,
    training: bool | None = None,
    drop_last: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> ShardLoader:
    """A DataLoader that takes this rank's share of tar shards. Give all ranks the same arguments.

    `urls` may be patterns, such as "train-{000..127}.tar". Without `counts`, the shards are read
    once to count their samples. `decode` turns one sample's bytes into tensors: put your own
    transform there. `storage_options` go to fsspec, and `options` to the DataLoader.

    An epoch has each sample once, or else `steps` full batches. A pass that is left early goes on
    where it stopped, and so does a loader that is given its `state_dict`.

    `shuffle=False` or `buffer=0` is for evaluation, unless you set `training`: each pass starts at
    the beginning, and ranks may make unequal steps.

    A sample's files need not be neighbours. A key is a new sample when one of its extensions comes
    again, so do not update a shard with `tar -u`. `counts` is a list, or a dict by file name. With
    it, a resumed run knows the shards only by their names and counts.

    Each shard is fetched once in an epoch, or twice where two ranks share it, with up to eight
    tries. No error shows a signed address's query. Workers start anew for each pass, whatever
    `persistent_workers` says, and once more for the last few batches.
    """
    check_batch_size(batch_size)
    buffer = int(buffer) if shuffle is None else max(int(buffer), 1) * shuffle
    training = bool(buffer or steps) if training is None else training
    if buffer < 0 or (steps is not None and steps < 1):
        raise ValueError(f"Got {buffer=} and {steps=}: give a buffer from 0, and steps from 1.")
    if drop_last and not training:
        raise ValueError("An evaluation must not drop samples. To train, pass training=True.")
    if not options.get("in_order", True) or options.get("generator") is not None:
        raise ValueError("With in_order=False or a `generator`, a position cannot be saved.")
    storage = Storage(storage_options)
    urls = storage.expand(urls)
    if not training and len(set(urls)) < len(urls):
        raise ValueError("A shard is listed twice, and would count twice. List each one once.")
    counts, checksum = _counted(urls, counts, storage)
    if decode is centre_square:
        decode = partial(centre_square, white=white, background=background)
    plan = ShardPlan(counts, int(batch_size), buffer, steps, training, drop_last)
    return ShardLoader(Shards(urls, counts, decode, storage), plan, int(seed), checksum, options)
