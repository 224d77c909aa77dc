"""Stream samples from tar shards in WebDataset's layout, from any address that fsspec reads."""

import io
import os
import random
import re
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

import fsspec.asyn
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .images import Colour, as_tensor, eight_bits, opened, upright
from .loader import ShardsItself
from .ranks import rank_and_ranks
from .resized import fitted
from .sources import IMAGE_SUFFIXES

Parts = dict[str, Any]

if hasattr(os, "register_at_fork"):  # or an older fsspec hangs in a forked worker
    os.register_at_fork(after_in_child=fsspec.asyn.reset_lock)


def fetch(url: Any, storage_options: dict[str, Any], tries: int = 8) -> bytes:
    """A file's bytes. It retries for about 13 seconds, and never skips."""
    storage, path = fsspec.url_to_fs(url, **storage_options)
    attempt = 0
    while True:
        try:
            return storage.cat_file(path)
        except (FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # each kind of storage has errors of its own
            if attempt == tries - 1 or getattr(error, "status", None) in (401, 403):
                raise OSError(f"Cannot fetch {url}: {error}") from error
        time.sleep(0.1 * 2**attempt)
        attempt += 1


def samples_in(content: bytes) -> Iterator[Parts]:
    """A tar file's samples, such as {"__key__": "0007", "jpg": bytes, "cls": bytes}."""
    tar: Any = tarfile.open(fileobj=io.BytesIO(content))  # noqa: SIM115 (it is only memory)
    samples: dict[str, Parts] = {}
    for member in tar:
        if member.isfile() and (name := re.fullmatch(r"((?:.*/)?[^./]+)\.([^/]+)", member.name)):
            samples.setdefault(name[1], {})[name[2].lower()] = member
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(512) != bytes(512):  # tarfile takes a cut for the end of the archive
        raise tarfile.ReadError("the zeros that end a tar file are missing")
    for key, parts in samples.items():
        yield {"__key__": key, **{end: tar.extractfile(m).read() for end, m in parts.items()}}


def shuffled(samples: Iterable[Parts], size: int, rng: random.Random) -> Iterator[Parts]:
    buffer = []
    for sample in samples:
        buffer.append(sample)
        if len(buffer) > size:
            yield buffer.pop(rng.randrange(len(buffer)))
    yield from rng.sample(buffer, len(buffer))


def centre_square(sample: Parts, white: float | None = None, background: Colour = "white") -> Parts:
    """uint8 `pixels` (3, 224, 224), with the ends of the longer side cut off, and `labels`."""
    name = f"{sample.get('__key__')} in {sample.get('__shard__', 'a shard')}"
    ends = [end for end in sample if f".{end}" in IMAGE_SUFFIXES]
    if not ends or "cls" not in sample:
        raise ValueError(f"{name} has {list(sample)}, not an image and a `cls`. Give a `decode`.")
    if not sample["cls"].strip().isdigit():
        raise ValueError(f"{name} has the label {sample['cls']!r}, which is no class number.")
    with opened({"bytes": sample[ends[0]], "path": name}) as image:
        pixels = as_tensor(upright(eight_bits(image, white, background)))
    return {"pixels": fitted(pixels, (224, 224), "crop"), "labels": int(sample["cls"])}


class Shards(IterableDataset):
    """This rank's shards, shared out among its workers."""

    def __init__(
        self,
        urls: Sequence[Any],
        decode: Callable[[Parts], Any],
        batch_size: int,
        buffer: int,
        steps: int | None,
        storage_options: dict[str, Any],
    ) -> None:
        self.urls, self.storage_options = list(urls), storage_options
        self.decode, self.batch_size, self.buffer, self.steps = decode, batch_size, buffer, steps
        self.find_rank()

    def find_rank(self) -> None:
        """Called in the main process, since a spawned worker is in no process group."""
        self.rank, self.ranks = rank_and_ranks()
        if self.ranks > 1 and self.buffer and not self.steps:
            raise ValueError("Give `steps`, so that all ranks train on as many batches.")
        if len(self.urls) < self.ranks:
            raise ValueError(f"{len(self.urls)} shard(s) are too few for {self.ranks} rank(s).")

    def read(self, urls: list[Any], rng: random.Random) -> Iterator[Parts]:
        urls, empty = rng.sample(urls, len(urls)) if self.buffer else urls, True
        with ThreadPoolExecutor(1) as thread:
            coming: Any = thread.submit(fetch, urls[0], self.storage_options)
            for url, following in zip(urls, [*urls[1:], None], strict=True):
                content = coming.result()
                coming = following and thread.submit(fetch, following, self.storage_options)
                shard = str(url).partition("?")[0]  # a signed address ends in a secret
                try:
                    for sample in samples_in(content):
                        empty = False
                        yield {**sample, "__shard__": shard}
                except (tarfile.TarError, EOFError) as error:
                    raise OSError(f"{shard} is damaged or cut short: {error}") from error
        if empty:
            raise ValueError(f"There are no samples in {urls}.")

    def __iter__(self) -> Iterator[Any]:
        info, of_this_rank = get_worker_info(), self.urls[self.rank :: self.ranks]
        worker, workers = (info.id, min(info.num_workers, len(of_this_rank))) if info else (0, 1)
        if worker >= workers:  # there is no shard left for this worker
            return iter(())
        rng = random.Random(int(torch.randint(2**62, ())) + self.rank)  # new in each epoch
        mine = of_this_rank[worker::workers]
        passes = (self.read(urls, rng) for urls in (repeat(mine) if self.steps else [mine]))
        if self.buffer:
            passes = (shuffled(samples, self.buffer, rng) for samples in passes)
        most = len(range(worker, self.steps, workers)) * self.batch_size if self.steps else None
        return map(self.decode, islice(chain.from_iterable(passes), most))


class ShardLoader(ShardsItself):
    dataset: Shards

    def __iter__(self) -> Any:
        self.dataset.find_rank()
        return super().__iter__()


def shard_loader(
    urls: Any,
    batch_size: int,
    decode: Callable[..., Any] = centre_square,
    *,
    buffer: int = 1000,
    steps: int | None = None,
    storage_options: dict[str, Any] | None = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches from WebDataset tar shards, in a new order in each epoch. `buffer=0` keeps the order.

    `decode` turns one sample's bytes into tensors: put your own transform there. `white` and
    `background` are for the default one. `storage_options`, such as keys, go to fsspec, and
    `options` to the DataLoader.
    """
    urls = [urls] if isinstance(urls, str | os.PathLike) else urls
    if decode is centre_square:
        decode = partial(centre_square, white=white, background=background)
    shards = Shards(urls, decode, batch_size, buffer, steps, storage_options or {})
    return ShardLoader(shards, batch_size, **options)
