"""Predict the size and time of a `map` by running it on a sample."""

import math
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import datasets
import psutil
from datasets import Dataset

from feedlab.base.paths import cache_dir
from feedlab.measuring.timing import format_seconds

FEWEST_ROUNDS, MOST_ROUNDS = 8, 64
WANTED_ERROR = 0.025  # the standard error of the size, as a share of it


@dataclass(frozen=True, repr=False)
class Forecast:
    """`room` is the bytes that are free in `place`, where `map` would put its result."""

    rows: int
    bytes: int
    seconds: float
    sampled_rows: int
    room: int
    place: str

    @property
    def fits(self) -> bool:
        return self.bytes <= self.room

    def __repr__(self) -> str:
        cost = (
            f"would write about {format_bytes(self.bytes)} and take {format_seconds(self.seconds)}"
        )
        room = f"the {format_bytes(self.room)} that are free {self.place}"
        remedy = "Store less per row, or use with_transform (lesson 05)."
        verdict = f"That fits in {room}." if self.fits else f"That will not fit in {room}. {remedy}"
        return (
            f"Mapping {self.rows:,} rows {cost}, from a sample of {self.sampled_rows:,}.\n{verdict}"
        )


@dataclass(frozen=True)
class _Round:
    rows: int
    data_bytes: int
    bytes_per_write: float
    seconds: float


def forecast(
    dataset: Dataset,
    function: Callable[..., Any],
    *,
    map_kwargs: Mapping[str, Any] | None = None,
    rows: int | None = None,
) -> Forecast:
    """What `dataset.map(function, **map_kwargs)` would write, and how long one process would take.

    `rows` projects to a dataset of another size. Rows are sampled from the whole length of the
    dataset until the estimate settles. The dataset's own cache is neither read nor written.
    """
    if not isinstance(dataset, Dataset) or len(dataset) == 0:
        raise ValueError(
            'forecast needs one split with rows in it, such as dataset["train"], and not a stream, '
            "whose map stores nothing."
        )
    if rows is not None and rows < 1:
        raise ValueError(f"rows must be 1 or more, not {rows}.")
    rows, options, rounds = int(rows or len(dataset)), dict(map_kwargs or {}), []
    for chosen in _samples(dataset, function, options):
        rounds.append(_run(dataset, chosen, function, options))
        if _settled([one.data_bytes / one.rows for one in rounds]):
            break
    sampled = sum(one.rows for one in rounds)
    writes = math.ceil(rows / (_rows_per_write(options) or rows))
    size = (
        sum(one.data_bytes for one in rounds) * rows / sampled + writes * rounds[0].bytes_per_write
    )
    seconds = sum(one.seconds for one in rounds) * rows / sampled
    return Forecast(rows, round(size), seconds, sampled, *_room(dataset, options))


def format_bytes(size: float) -> str:
    units = ["bytes", "kB", "MB", "GB", "TB"]
    power = min(int(math.log(max(size, 1) / 0.9995, 1000)), len(units) - 1)
    return f"{size / 1000**power:.3g} {units[power]}"


def _samples(
    dataset: Dataset, function: Callable[..., Any], options: dict[str, Any]
) -> Iterator[list[int]]:
    """The rows of each round."""
    few = list(islice(_spread(len(dataset)), 8))
    warm_up = _run(dataset, few, function, options)
    if options.get("batched"):
        singly = _run(dataset, few, function, {**options, "batch_size": 1}).data_bytes
        if not math.isclose(singly, warm_up.data_bytes, rel_tol=0.02, abs_tol=len(few)):
            # It pads or groups, so only the very batches that map would make give the right size.
            size = min(max(options.get("batch_size", 1000) or 0, 0) or len(dataset), len(dataset))
            for batch in _spread(math.ceil(len(dataset) / size)):
                yield list(range(len(dataset))[batch * size :][:size])
            return
    # Small rows come in larger rounds, or the fixed cost of a call to map would swamp their time.
    # Slow ones, such as those that go through a model, do not need to.
    wanted = len(few) * min(2**20 / max(warm_up.data_bytes, 1), 1 / warm_up.seconds)
    per_round = min(max(int(wanted), 16), 256)
    indices = _spread(len(dataset))
    while chosen := sorted(islice(indices, per_round)):
        yield chosen


def _with_true_indices(
    function: Callable[..., Any], indices: list[int], options: dict[str, Any]
) -> Callable[..., Any]:
    """`with_indices` would give places in the sample, where the function expects the dataset's."""
    if not options.get("with_indices"):
        return function

    def translated(*arguments: Any, **keywords: Any) -> Any:
        given, at = list(arguments), -2 if options.get("with_rank") else -1
        given[at] = (
            [indices[i] for i in given[at]] if options.get("batched") else indices[given[at]]
        )
        return function(*given, **keywords)

    return translated


def _spread(length: int) -> Iterator[int]:
    """Every index once. Steps of the golden ratio cover the range evenly wherever one stops."""
    step = next(n for n in count(round(length * 0.618034)) if math.gcd(n, length) == 1)
    return ((length // 2 + n * step) % length for n in range(length))


def _settled(sizes: list[float]) -> bool:
    if len(sizes) < FEWEST_ROUNDS:
        return len(sizes) >= 3 and max(sizes) == min(sizes)
    error = statistics.stdev(sizes) / math.sqrt(len(sizes))
    return len(sizes) == MOST_ROUNDS or error <= WANTED_ERROR * statistics.mean(sizes)


def _rows_per_write(options: dict[str, Any]) -> int | None:
    limits = [options.get("writer_batch_size", 1000)]
    if options.get("batched"):
        limits.append(options.get("batch_size", 1000))
    return min((limit for limit in limits if limit and limit > 0), default=None)


def _run(
    dataset: Dataset, indices: list[int], function: Callable[..., Any], options: dict[str, Any]
) -> _Round:
    sample = dataset.select(indices, keep_in_memory=True)
    function = _with_true_indices(function, indices, options)
    bars_were_on = not datasets.are_progress_bars_disabled()
    with tempfile.TemporaryDirectory(prefix="forecast-", dir=cache_dir()) as folder:
        file = Path(folder, "sample.arrow")
        ours = {
            "cache_file_name": str(file),
            "keep_in_memory": False,
            "new_fingerprint": "forecast",  # hashing the function is paid once, not per round
            "num_proc": None,
            "drop_last_batch": False,
        }
        datasets.disable_progress_bars()
        try:
            start = perf_counter()
            table = sample.map(function, **{**options, **ours}).data.table
            seconds = perf_counter() - start
        finally:
            if bars_were_on:
                datasets.enable_progress_bars()
        if not file.exists():
            raise ValueError(
                "The function returned nothing for map to store. Is a `return` missing?"
            )
        data_bytes, writes = table.nbytes, max(len(table.to_batches()), 1)
        framing = file.stat().st_size - data_bytes - table.schema.serialize().size
        del table  # Windows cannot delete a file that is still mapped
    return _Round(len(indices), data_bytes, max(framing, 0) / writes, seconds)


def _room(dataset: Dataset, options: dict[str, Any]) -> tuple[int, str]:
    file = options.get("cache_file_name") or next(
        (f["filename"] for f in dataset.cache_files), None
    )
    if file is None or options.get("keep_in_memory"):
        return psutil.virtual_memory().available, "in memory, where this result would be kept"
    folder = next(parent for parent in Path(file).resolve().parents if parent.exists())
    return shutil.disk_usage(folder).free, "on the cache's disk"
