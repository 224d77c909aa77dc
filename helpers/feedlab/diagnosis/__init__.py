"""Look for silent faults in a loader, and for what slows it down."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from time import perf_counter
from typing import Any

import datasets
import torch
from torch.utils.data import DataLoader, IterableDataset

from feedlab.diagnosis import randomness, structure
from feedlab.diagnosis.findings import FAULTS, Diagnosis, Finding
from feedlab.diagnosis.parts import parts_of, random_state_kept
from feedlab.diagnosis.randomness import CannotTell
from feedlab.diagnosis.values import Inspection
from feedlab.diagnosis.watching import Watcher
from feedlab.timing import format_seconds, wait_for_gpu

MOST_BATCHES, BATCHES_ON_RANKS, WATCHED_SAMPLES = 500, 8, 32
NEVER_CHECKED = [
    "What other ranks get. Gather the samples' ids for one epoch to be sure (lesson 08).",
    "Whether the labels are right, and whether the order, size and normalisation suit the model.",
]
Step = Callable[[Any], object]


def diagnose(
    loader: Iterable[Any],
    step: Step | None = None,
    *,
    seconds: float = 10,
    sampling_rate: int | None = None,
) -> Diagnosis:
    """Examine a DataLoader, or any iterable of batches, for about `seconds` at most.

    `step(batch)` is one training step, to measure the wait against. It really runs, so give it a
    model that you can spare. `sampling_rate` is the model's, for batches that state their own.
    """
    _check_arguments(loader, step, seconds)
    parts, start = parts_of(loader), perf_counter()
    loaders = (part for part in parts if isinstance(part, DataLoader))
    inner = next((one for one in loaders if not structure.is_prepared(one)), None)
    one_shot = any(
        map(_is_one_shot, [loader, *_held(loader), *_held(getattr(inner, "dataset", None))])
    )
    seen = Inspection(getattr(inner, "batch_size", None), sampling_rate)
    stream = inner is not None and isinstance(
        inner.dataset, IterableDataset | datasets.IterableDataset
    )
    workers = getattr(inner, "num_workers", 0)
    marks: list[randomness.Marks] = []
    unchecked: list[str] = []

    def inspect(batch: Any) -> None:
        seen.add(batch)
        if stream and workers > 1:
            marks.append(randomness.marks(batch))

    with random_state_kept(parts):
        # Workers would run ahead while we inspect, so the timing gets a pass of its own if it can.
        timed_now = step if one_shot else None
        times = _run(loader, seconds * (0.9 if one_shot else 0.3), inspect, timed_now)
        if step and seen.batches and not one_shot:
            times = _run(loader, seconds * 0.3, None, step)
        found = seen.findings() + list(structure.sharding(parts))
        if not seen.batches:
            found.append(Finding("empty", "The loader delivered no batch."))
        elif inner is None or one_shot:
            unchecked.append(
                "Randomness, workers, decoding and sampling rates: these need a DataLoader that "
                "can be run again."
            )
        else:
            found += _experiments(loader, inner, stream, start + seconds, unchecked)
        if inner is not None:
            found += [*structure.storage(inner, seen), *structure.settings(inner, seen)]
            inputs = seen.pictures or next(iter(seen.dtypes), "")
            found += randomness.repeats_in_stream(marks, workers, inputs)
    waiting = _judge_wait(times, found) if step and times else None
    if waiting is None:
        unchecked.append("The time spent waiting: pass a `step`.")
    if seen.opaque:
        unchecked.append(f"The values in {sorted(seen.opaque)}, which are not ordinary tensors.")
    if not seen.pictures:
        unchecked.append("The range of the pixels: no column looks like pictures.")
    unchecked += NEVER_CHECKED
    unique = list({(f.code, f.code in FAULTS or f.message): f for f in found}.values())
    faults, advice = ([f for f in unique if (f.code in FAULTS) == kind] for kind in (True, False))
    return Diagnosis(
        faults, advice, unchecked, seen.batches, one_shot and seen.batches > 0, waiting
    )


def _check_arguments(loader: Any, step: Any, seconds: float) -> None:
    not_batches = (Mapping, str, bytes, torch.Tensor, datasets.Dataset)
    if isinstance(loader, not_batches) or not isinstance(loader, Iterable):
        raise TypeError(
            f"diagnose needs an iterable of batches, not a {type(loader).__name__}. "
            "Put a dataset in a DataLoader, and a single batch in a list."
        )
    if step is not None and not callable(step):
        raise TypeError("step must be a function that takes a batch, such as your training step.")
    if not seconds > 0:
        raise ValueError(f"seconds must be above zero, not {seconds}.")


def _held(part: Any) -> list[Any]:
    """A wrapper's attributes. A DataLoader's own iterator is reused, and is not one-shot."""
    return [] if isinstance(part, DataLoader) else list(getattr(part, "__dict__", {}).values())


def _is_one_shot(part: Any) -> bool:
    return isinstance(part, Iterator) and not hasattr(part, "seek")


def _afresh(loader: Any) -> Any:
    """A copy, so that the user's persistent workers are neither started nor advanced."""
    if isinstance(loader, DataLoader) and "_iterator" in vars(loader):
        loader = copy.copy(loader)
        loader._iterator = None
    return loader


def _run(
    loader: Iterable[Any], seconds: float, inspect: Step | None, step: Step | None
) -> list[tuple[float, float]]:
    """Each batch's wait and step. The clock starts at the first batch, after any workers have."""
    # Ranks must agree on when to stop, or one would wait for the others for ever.
    on_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
    times: list[tuple[float, float]] = []
    asked = deadline = perf_counter()
    for batch in islice(_afresh(loader), BATCHES_ON_RANKS if on_ranks else MOST_BATCHES):
        wait_for_gpu()
        arrived = perf_counter()
        if not times:
            deadline = arrived + seconds
        if inspect:
            inspect(batch)
        began = perf_counter()
        if step:
            step(batch)
            wait_for_gpu()
        times.append((arrived - asked, perf_counter() - began))
        if not on_ranks and len(times) > 1 and perf_counter() > deadline:
            break
        asked = perf_counter()
    return times


def _judge_wait(times: list[tuple[float, float]], found: list[Finding]) -> float:
    steady = times[1:] or times  # the first batch pays for starting workers and warming up
    wait, work = (sum(column) / len(steady) for column in zip(*steady, strict=True))
    waiting = wait / max(wait + work, 1e-9)
    if waiting > 0.2:
        evidence = f"A step takes {format_seconds(work)}, and then waits {format_seconds(wait)}"
        found.append(
            Finding("waiting", f"{evidence} for its next batch: {waiting:.0%} of the time.")
        )
    return waiting


def _experiments(
    outer: Any, loader: DataLoader, stream: bool, deadline: float, unchecked: list[str]
) -> list[Finding]:
    def soon(share: float) -> float:
        """A share of the time that is left, and a moment even if there is none."""
        return perf_counter() + max(0.2, (deadline - perf_counter()) * share)

    watcher, found = Watcher(), list[Finding]()

    def watch() -> Iterator[Finding]:
        here, until = _afresh(loader), soon(0.2)
        here.num_workers = here.timeout = 0
        with watcher.watching():
            for _ in islice(here, max(2, WATCHED_SAMPLES // (loader.batch_size or 4))):
                if perf_counter() > until:
                    break
        yield from watcher.findings()

    experiments = {"Decoding and sampling rates": watch}
    if stream:
        unchecked.append("Augmentation: a stream cannot be asked for the same sample twice.")
    else:
        experiments["Whether a batch shares one augmentation"] = lambda: randomness.shared_draws(
            outer, loader, soon(0.4)
        )
        if loader.num_workers:
            experiments["Randomness across workers and epochs"] = lambda: randomness.repeated_draws(
                loader, soon(1)
            )
    for subject, experiment in experiments.items():
        try:
            found += experiment()
        except CannotTell as reason:
            unchecked.append(f"{subject}: {reason}.")
        except Exception as error:  # a dataset may rightly object to being used in a new way
            gist = str(error).strip().rpartition("\n")[2][:200]
            unchecked.append(f"{subject}: the experiment raised {type(error).__name__} ({gist}).")
    if not watcher.saw_extractor:
        unchecked.append("Sampling rates and whatever else was fixed earlier, such as in a `map`.")
    return found
