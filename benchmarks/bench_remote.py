"""An epoch from a server that is 30 ms away: loose files against lesson 14's shards."""

import io
import tarfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import datasets
import fsspec
import webdataset

import feedlab
from feedlab import recipes
from harness import ROOT, Report, drain, race

LATENCY, BANDWIDTH, SHARDS, BATCH = 0.03, 25e6, 4, 32
SMALL_SAMPLES = 10_000


def write_store(store: Path) -> list[str]:
    """The sky set, both loose and in shards. Returns the loose files' names."""
    files = sorted(ROOT.glob("data/sky/*/*/*.jpg"))
    for shard in range(SHARDS):
        with tarfile.open(store / f"{shard}.tar", "w") as tar:
            for number in range(shard, len(files), SHARDS):
                (store / f"{number}.jpg").write_bytes(content := files[number].read_bytes())
                for ending, part in {"jpg": content, "cls": b"0"}.items():
                    member = tarfile.TarInfo(f"{number}.{ending}")
                    member.size = len(part)
                    tar.addfile(member, io.BytesIO(part))
    return [f"{number}.jpg" for number in range(len(files))]


def parsing(scratch: Path) -> Report:
    """Small samples on the local disk, where the tar reader's own work is all the time."""
    shards = [str(scratch / f"small-{shard}.tar") for shard in range(SHARDS)]
    for shard in shards:
        with webdataset.TarWriter(shard, encoder=False) as tar:
            for number in range(SMALL_SAMPLES // SHARDS):
                tar.write({"__key__": str(number), "jpg": bytes(10_000), "cls": b"0"})
    stream = datasets.load_dataset("webdataset", data_files=shards, streaming=True)["train"]
    loader = recipes.shard_loader(shards, BATCH, size_of)
    ways = {
        "`datasets`": lambda: drain(stream.decode(False)),
        "`webdataset`": lambda: drain(webdataset.WebDataset(shards, shardshuffle=False)),
        "lesson 14's recipe": lambda: drain(loader),
    }
    return race(f"{SMALL_SAMPLES:,} samples of 10 kB on the local disk", ways, 3)


def size_of(sample: dict[str, Any]) -> int:
    return len(sample["jpg"])


def measure(scratch: Path) -> Report:
    (store := scratch / "store").mkdir()
    names, server = write_store(store), feedlab.serve(store, latency=LATENCY, bandwidth=BANDWIDTH)
    loose, shards = [*map(server.url, names)], [server.url(f"{n}.tar") for n in range(SHARDS)]
    http = fsspec.filesystem("http")
    stream = datasets.load_dataset("webdataset", data_files=shards, streaming=True)["train"]

    sizes, images = (
        recipes.shard_loader(shards, BATCH, size_of),
        recipes.shard_loader(shards, BATCH),
    )

    def on_threads() -> Iterable[int]:
        with ThreadPoolExecutor(16) as pool:
            return [*map(len, pool.map(http.cat_file, loose))]

    ways = {
        "loose, one at a time": lambda: (len(http.cat_file(url)) for url in loose),
        "loose, 16 threads": on_threads,
        "shards, `datasets`": lambda: (len(row["jpg"]["bytes"]) for row in stream.decode(False)),
        "shards, `webdataset`": lambda: map(
            size_of, webdataset.WebDataset(shards, shardshuffle=False)
        ),
        "shards, lesson 14's recipe": lambda: (size for batch in sizes for size in batch.tolist()),
    }
    wanted, requests = sorted((store / name).stat().st_size for name in names), {}
    for name, way in ways.items():
        with server.recording() as traffic:
            if sorted(way()) != wanted:
                raise AssertionError(f"{name} does not deliver the same files")
        requests[name] = len(traffic.requests)
    print(f"\n{len(names)} files, {sum(wanted) / 1e6:.1f} MB. Requests: {requests}")
    reading = race(
        "Reading alone", {name: lambda way=way: drain(way()) for name, way in ways.items()}, 3
    )
    decode = recipes.centre_square
    decoding = {
        "loose, one at a time": lambda: [
            decode({"jpg": http.cat_file(u), "cls": b"0"}) for u in loose
        ],
        "shards, lesson 14's recipe": lambda: drain(images),
    }
    decoded = race("With decoding", decoding, 3)
    return {"requests": requests, **reading, **decoded, **parsing(scratch)}
