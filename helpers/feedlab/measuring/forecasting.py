"""Predict the size and time of a `map` by running it on a sample."""

import math
import shutil
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from time import perf_counter
from typing import Any

import datasets
from datasets import Dataset

from feedlab.base.machine import free_memory
from feedlab.base.scratch import scratch_folder
from feedlab.measuring.timing import ROUNDS_UP, format_seconds

FEWEST_ROUNDS, MOST_ROUNDS = 8, 64  # enough for a standard error; few enough to wait for
EQUAL_ROUNDS = 3  # when so many have the very same size, the rows have a fixed shape
WANTED_ERROR = 0.025  # the standard error of the size, as a share of it
TRIAL_ROWS = 8  # mapped first, to warm up and to learn how large a round should be
SAME_SIZE = 0.02  # a batch's size may differ by this share from its rows' without being padded
FEWEST_ROWS, MOST_ROWS = 16, 256  # in a round
ROUND_BYTES, ROUND_SECONDS = 2**20, 1  # between those, a round stops at either
DEFAULT_BATCH = 1000  # of `map`, for both `batch_size` and `writer_batch_size`
# Rounds gather scattered rows, which a real map does not. That can cost 0.15 ms a row, so
# a function that takes less than this is timed again, on stretches of neighbouring rows.
CHEAP_ROW = 0.001  # seconds
STRETCHES = 4  # spread over the dataset, since a row's cost can depend on its place
STRETCH_SECONDS, STRETCH_BYTES = 0.05, 2**25  # long enough to dwarf the fixed cost of a call
MOST_COPIES = 64  # of a small dataset, laid end to end to make a stretch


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
        """Whether there is room for the result."""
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

    It stops when the size's standard error is under 2.5%, or after 64 rounds. `.seconds` leaves out
    the slowdown of a full disk cache. `.fits` compares with the free space where `map` would write,
    which for a dataset with no file is memory.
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
    seconds = _seconds(dataset, function, options, rounds, rows)
    return Forecast(rows, round(size), seconds, sampled, *_room(dataset, options))


def byte_unit(size: float) -> tuple[str, int]:
    """The unit that suits a size, and how many bytes it has."""
    units = ["bytes", "kB", "MB", "GB", "TB", "PB", "EB"]
    power = min(int(math.log(max(size, 1) / ROUNDS_UP, 1000)), len(units) - 1)
    return units[power], 1000**power


def format_bytes(size: float) -> str:
    """A size to three digits, in the unit that suits it."""
    unit, bytes_in_it = byte_unit(size)
    return f"{size / bytes_in_it:.3g} {unit}"


def _seconds(
    dataset: Dataset,
    function: Callable[..., Any],
    options: dict[str, Any],
    rounds: list[_Round],
    rows: int,
) -> float:
    """Every round paid the fixed cost of a call to `map`, which the real one pays only once."""
    plain, no_columns = dataset.with_format(None), {"remove_columns": dataset.column_names}
    fixed = min(_run(plain, [0], lambda _: {"_": 0}, no_columns).seconds for _ in range(3))

    def per_row(timed: list[_Round]) -> float:
        return max(sum(one.seconds - fixed for one in timed), 0) / sum(one.rows for one in timed)

    if per_row(rounds) < CHEAP_ROW:
        rounds = _stretches(dataset, function, options, rounds[0], rows)
    return fixed + per_row(rounds) * rows


def _stretches(
    dataset: Dataset,
    function: Callable[..., Any],
    options: dict[str, Any],
    last: _Round,
    rows: int,
) -> list[_Round]:
    """Runs over neighbouring rows, in whole batches, that are long enough to time."""
    fitting = STRETCH_BYTES * last.rows // max(last.data_bytes, 1)
    longest = max(min(rows, fitting, MOST_COPIES * len(dataset)), 1)
    batch, true_length = _batch_size(options, longest), len(dataset)
    dataset = dataset.repeat(math.ceil(longest / true_length)) if longest > true_length else dataset

    def run(place: int, length: int) -> _Round:
        start = (len(dataset) - length) * (2 * place + 1) // (2 * STRETCHES)
        return _run(dataset, range(start, start + length), function, options, true_length)

    while True:
        wanted = math.ceil(2 * last.rows * max(STRETCH_SECONDS / last.seconds, 0.5))
        last = run(0, min(math.ceil(wanted / batch) * batch, longest))
        if last.seconds >= STRETCH_SECONDS or last.rows == longest:
            return [last, *(run(place, last.rows) for place in range(1, STRETCHES))]


def _batch_size(options: dict[str, Any], rows: int) -> int:
    """How many of `rows` the function gets in a call. None, or a size below 1, means all."""
    size = options.get("batch_size", DEFAULT_BATCH) if options.get("batched") else 1
    return min(size, rows) if size and size > 0 else rows


def _samples(
    dataset: Dataset, function: Callable[..., Any], options: dict[str, Any]
) -> Iterator[list[int]]:
    """The rows of each round."""
    few = list(islice(_spread(len(dataset)), TRIAL_ROWS))
    warm_up = _run(dataset, few, function, options)
    if options.get("batched"):
        singly = _run(dataset, few, function, {**options, "batch_size": 1}).data_bytes
        if not math.isclose(singly, warm_up.data_bytes, rel_tol=SAME_SIZE, abs_tol=len(few)):
            # It pads or groups, so only the very batches that map would make give the right size.
            size = _batch_size(options, len(dataset))
            for batch in _spread(math.ceil(len(dataset) / size)):
                yield list(range(len(dataset))[batch * size :][:size])
            return
    wanted = len(few) * min(
        ROUND_BYTES / max(warm_up.data_bytes, 1), ROUND_SECONDS / warm_up.seconds
    )
    per_round = min(max(int(wanted), FEWEST_ROWS), MOST_ROWS)
    indices = _spread(len(dataset))
    while chosen := sorted(islice(indices, per_round)):
        yield chosen


def _with_true_indices(
    function: Callable[..., Any], indices: Sequence[int], options: dict[str, Any]
) -> Callable[..., Any]:
    """`with_indices` would give places in the sample, where the function expects the dataset's."""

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
        return len(sizes) >= EQUAL_ROUNDS and max(sizes) == min(sizes)
    error = statistics.stdev(sizes) / math.sqrt(len(sizes))
    return len(sizes) == MOST_ROUNDS or error <= WANTED_ERROR * statistics.mean(sizes)


def _rows_per_write(options: dict[str, Any]) -> int | None:
    limits = [options.get("writer_batch_size", DEFAULT_BATCH)]
    if options.get("batched"):
        limits.append(options.get("batch_size", DEFAULT_BATCH))
    return min((limit for limit in limits if limit and limit > 0), default=None)


def _run(
    dataset: Dataset,
    indices: Sequence[int],
    function: Callable[..., Any],
    options: dict[str, Any],
    true_length: int | None = None,
) -> _Round:
    """Map some rows into a file of our own. `true_length` is that of a dataset before repeats."""
    sample = dataset.select(indices, keep_in_memory=True)
    if options.get("with_indices"):
        true_indices = [index % (true_length or len(dataset)) for index in indices]
        function = _with_true_indices(function, true_indices, options)
    bars_were_on = not datasets.are_progress_bars_disabled()
    with scratch_folder("forecast") as folder:
        file = folder / "sample.arrow"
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
        return free_memory(), "in memory, where this result would be kept"
    folder = next(parent for parent in Path(file).resolve().parents if parent.exists())
    return shutil.disk_usage(folder).free, "on the cache's disk"
