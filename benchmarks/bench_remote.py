"""An epoch from a server that is 30 ms away: loose files against lesson 14's shards."""

import io
import tarfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import datasets
import fsspec

import feedlab
from feedlab import recipes
from harness import ROOT, Report, available, drain, race

LATENCY, BANDWIDTH, SHARDS, BATCH = 0.03, 25e6, 4, 32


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


def size_of(sample: dict[str, Any]) -> int:
    return len(sample["jpg"])


def measure(scratch: Path) -> Report:
    (store := scratch / "store").mkdir()
    names, server = write_store(store), feedlab.serve(store, latency=LATENCY, bandwidth=BANDWIDTH)
    loose, shards = [*map(server.url, names)], [server.url(f"{n}.tar") for n in range(SHARDS)]
    http = fsspec.filesystem("http")
    stream = datasets.load_dataset("webdataset", data_files=shards, streaming=True)["train"]

    def on_threads() -> Iterable[int]:
        with ThreadPoolExecutor(16) as pool:
            return [*map(len, pool.map(http.cat_file, loose))]

    def webdataset() -> Any:
        from webdataset import WebDataset

        return lambda: map(size_of, WebDataset(shards, shardshuffle=False))

    ways = {
        "loose, one at a time": lambda: (len(http.cat_file(url)) for url in loose),
        "loose, 16 threads": on_threads,
        "shards, `datasets`": lambda: (len(row["jpg"]["bytes"]) for row in stream.decode(False)),
        **available({"shards, `webdataset`": webdataset}),
        "shards, lesson 14's recipe": lambda: (
            size
            for batch in recipes.shard_loader(shards, BATCH, size_of)
            for size in batch.tolist()
        ),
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
        "shards, lesson 14's recipe": lambda: drain(recipes.shard_loader(shards, BATCH)),
    }
    return {"requests": requests, **reading, **race("With decoding", decoding, 3)}
