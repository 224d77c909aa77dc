"""Lesson 12's random crops beside the stock pipeline and four peers, in CPU time for an image.

Every rival runs in this process, with no workers, and the clock counts all of its threads.
"""

import multiprocessing
import os
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Any, NamedTuple

import psutil
import torch
from PIL import Image

from crop_checks import verify
from crop_peers import PEERS
from crop_pipelines import (
    Job,
    Pipeline,
    as_pair,
    cache_of,
    cached,
    normalised,
    ours,
    stock,
)
from crop_profile import PROFILED, profile
from harness import Report, available
from photographs import GRAIN, PHONE, WEB, Shape, mean_kilobytes, write_photographs


class Photographs(NamedTuple):
    shapes: list[Shape]
    count: int
    batch: int
    rounds: int
    grain: float = GRAIN
    with_peers: bool = True


SETS = {
    "about 500 px": Photographs(WEB, count=256, batch=32, rounds=15),
    "12 megapixels": Photographs(PHONE, count=8, batch=8, rounds=5),
    # `draft` saves work on pixels, and none on bytes, so its gain depends on the detail.
    "12 megapixels, smooth": Photographs(PHONE, 8, 8, rounds=3, grain=0, with_peers=False),
}
OURS = {
    "ours, on one thread": partial(ours, threads=1),  # as each of several workers has it
    "ours, on 4 threads": ours,  # as it is with no workers
    "ours, from the cache": cached,
}
PROFILE_EPOCHS = 2
MEMORY_COUNTS = (1_600, 16_000)
MEMORY_SHAPES = [(96, 72), (72, 96)]  # small, to save time: the crops are of the full 224 px


def measure(scratch: Path) -> Report:
    torch.set_num_threads(1)  # as in a worker: idle threads spin, which would count as work
    results = {}
    pipelines = {"stock": stock, **installed_peers(scratch), **OURS}
    results["levels from stock"] = gaps = verify(pipelines, scratch, Job.size)
    print("\nAll draw as stock does. For one box, their levels are off by, on average:")
    print("\n".join(f"  {name:30}{gap:4.1f}" for name, gap in gaps.items()))
    for title, photos in SETS.items():
        folder = write_photographs(scratch / title, photos.count, photos.shapes, grain=photos.grain)
        rivals = pipelines if photos.with_peers else {"stock": stock, **OURS}
        print(f"\n{photos.count} JPEGs of {title}, {mean_kilobytes(folder):,.0f} kB on average")
        results[title] = measure_set(rivals, Job(folder, photos.batch), photos.rounds)
    return {**results, "memory": memory(scratch)}


def installed_peers(scratch: Path) -> dict[str, Pipeline]:
    job = Job(write_photographs(scratch / "trial", 1, WEB))
    working = available({name: partial(peer, job) for name, peer in PEERS.items()})
    return {name: PEERS[name] for name in working}


def measure_set(pipelines: dict[str, Pipeline], job: Job, rounds: int) -> Report:
    files, start = job.listing[0], process_time()
    cache_file = cache_of(job, None).path
    cache = {
        "write_ms": 1e3 * (process_time() - start) / len(files),
        "kilobytes": cache_file.stat().st_size / 1e3 / len(files),
    }
    loaders = {name: pipeline(job) for name, pipeline in pipelines.items()}
    loaders["decoding alone"] = Decoding(files, None)
    loaders["decoding alone, least for a whole image"] = Decoding(files, (job.size, job.size))
    costs = race_for_cpu(loaders, len(files), rounds)
    print_costs(costs)
    print("Writing the cache takes {write_ms:.3g} ms and {kilobytes:.0f} kB each.".format(**cache))
    profiles = {name: profile(name, job, PROFILE_EPOCHS) for name in PROFILED}
    for name, steps in profiles.items():
        print(f"{name}, in ms:", ", ".join(f"{step} {ms:.2f}" for step, ms in steps.items()))
    kilobytes = mean_kilobytes(job.folder)
    return {"kilobytes": kilobytes, "costs": costs, "cache": cache, "profiles_ms": profiles}


class Decoding:
    """The floor for Pillow: it delivers nothing. With `least`, it drafts down to that size."""

    def __init__(self, files: list[str], least: Shape | None) -> None:
        self.files, self.least = files, least

    def __iter__(self) -> Iterator[Any]:
        for file in self.files:
            with Image.open(file) as image:
                image.draft("RGB", self.least)
                image.load()
        return iter(())


def race_for_cpu(loaders: dict[str, Iterable[Any]], count: int, rounds: int) -> Report:
    """Each loader's CPU time for an image, without and with the making of floats on the CPU."""
    runs = {name: [] for name in loaders}
    for _ in range(1 + rounds):  # the first is a warm-up
        for name, loader in loaders.items():
            runs[name].append(one_epoch(loader, count))
    costs = {}
    for name, (_, *timed) in runs.items():
        loading, with_floats, elapsed, delivers = zip(*timed, strict=True)
        costs[name] = {
            "delivers": delivers[0],
            "runs_ms": loading,
            "median_ms": median(loading),
            "with_floats_ms": median(with_floats),
            "elapsed_ms": median(elapsed),
        }
    first = next(iter(costs.values()))
    for cost in costs.values():
        cost["speedup"] = first["median_ms"] / cost["median_ms"]
        cost["speedup_with_floats"] = first["with_floats_ms"] / cost["with_floats_ms"]
    return costs


def one_epoch(loader: Iterable[Any], count: int) -> tuple[float, float, float, str]:
    seen, floats, delivers, start, began = 0, 0.0, "", process_time(), perf_counter()
    for pixels, _ in map(as_pair, loader):
        delivered = process_time()
        normalised(pixels)
        floats += process_time() - delivered
        seen, delivers = seen + len(pixels), str(pixels.dtype).removeprefix("torch.")
    seconds, elapsed = process_time() - start, perf_counter() - began - floats
    if seen != count and not isinstance(loader, Decoding):
        raise AssertionError(f"An epoch gave {seen} of the {count} images")
    return 1e3 * (seconds - floats) / count, 1e3 * seconds / count, 1e3 * elapsed / count, delivers


def print_costs(costs: Report) -> None:
    headings = f"{'CPU ms for an image':40}{'delivers':9}{'the loader':31}{'elapsed':9}"
    print(f"{headings}with floats made on the CPU")
    for name, cost in costs.items():
        spread = f"({min(cost['runs_ms']):.3g}–{max(cost['runs_ms']):.3g})"
        loading = f"{cost['median_ms']:<6.3g}{spread:15}{cost['speedup']:6.2f}×"
        floats = f"{cost['with_floats_ms']:<6.3g}{cost['speedup_with_floats']:6.2f}×"
        row = f"{name:40}{cost['delivers']:9}{loading:31}{cost['elapsed_ms']:<9.3g}"
        print(row + (floats if cost["delivers"] else ""))


def memory(scratch: Path) -> Report:
    originals = sorted(write_photographs(scratch / "tiny", 8, MEMORY_SHAPES).glob("*/*"))
    results = {}
    print("\nThe most memory that an epoch adds, in a new process")
    for count in MEMORY_COUNTS:
        folder = scratch / f"{count} files" / "class"
        folder.mkdir(parents=True)
        for number in range(count):
            os.link(originals[number % len(originals)], folder / f"{number}.jpg")
        for pipeline in (ours, cached):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                used = process.submit(epoch_memory, pipeline, folder.parent).result()
            results[name := f"{pipeline.__name__}, {count:,} files"] = used
            print("{:22}{added_mb:4.0f} MB, of which names {names_mb:.1f}".format(name, **used))
    return results


def epoch_memory(pipeline: Any, folder: Path) -> dict[str, float]:
    """Resident memory after each batch, from before the files are listed or a cache is written."""
    torch.set_num_threads(1)
    resident = psutil.Process().memory_info
    before, job = resident().rss, Job(folder)
    most = max(resident().rss for _ in pipeline(job, shuffle=True))
    files = job.listing[0]
    names = sys.getsizeof(files) + sum(map(sys.getsizeof, files))
    return {"added_mb": (most - before) / 1e6, "names_mb": names / 1e6}
