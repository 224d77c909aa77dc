"""One examination of one loader: which checks run, in what order, and for how long."""

import copy
import itertools
from collections.abc import Callable, Iterable, Iterator
from time import perf_counter
from typing import Any

import datasets
import torch
from torch.utils.data import DataLoader, IterableDataset

from feedlab.diagnosis import randomness, structure
from feedlab.diagnosis.findings import ADVICE, FAULTS, Diagnosis, Finding
from feedlab.diagnosis.parts import is_prepared, parts_of, state_kept
from feedlab.diagnosis.randomness import CannotTell
from feedlab.diagnosis.values import Inspection
from feedlab.diagnosis.watching import Watcher
from feedlab.measuring.timing import format_seconds, wait_for_gpu

MOST_BATCHES = 500  # in one pass, so that a fast or endless loader need not use up the budget
BATCHES_ON_RANKS = 8  # a count in place of the clock, so few enough for a slow loader
WATCHED_SAMPLES = 32  # the profiling hook slows every call
FEWEST_WATCHED_BATCHES, ASSUMED_BATCH_SIZE = 2, 4  # the latter where a batch sampler hides it
NOTABLE_WAIT = 0.2  # of the time: below it, a perfect loader would gain less than a quarter
CLOCK_TICK = 1e-9  # seconds: a coarse clock may see no time pass at all
LONGEST_GIST = 200  # characters of an error that are quoted

# Each stage's share of the time that is left when it starts.
ONLY_PASS = 0.9  # a one-shot loader allows nothing else
FIRST_PASS = 0.3  # most is kept for the experiments
KEPT_FOR_STEP = 0.5  # the experiments must not crowd out the timing of a step
TIMED_PASS = 0.8  # the last stage, less room for a batch that runs over
WATCHING = 0.2  # it needs only a few samples
SHARED_DRAWS = 0.4  # when two epochs in workers are still to come

NEVER_CHECKED = [
    "What other ranks get. Gather the samples' ids for one epoch to be sure (lesson 08).",
    "Whether the labels are right, and whether the order, size and normalisation suit the model.",
]
Step = Callable[[Any], object]


class Examination:
    def __init__(self, loader: Any, seconds: float, sampling_rate: int | None) -> None:
        self.loader, self.parts, self.deadline = loader, parts_of(loader), perf_counter() + seconds
        loaders = (part for part in self.parts if isinstance(part, DataLoader))
        self.inner: Any = next((one for one in loaders if not is_prepared(one)), None)
        self.workers = getattr(self.inner, "num_workers", 0)
        streams = (IterableDataset, datasets.IterableDataset)
        self.is_stream = isinstance(getattr(self.inner, "dataset", None), streams)
        self.seen = Inspection(self.inner, sampling_rate)
        self.watcher = Watcher()
        self.marks: list[randomness.Marks] = []
        self.found: list[Finding] = []
        self.unchecked: list[str] = []

    def carry_out(self, step: Step | None) -> Diagnosis:
        one_shot = self._is_one_shot()
        with state_kept(self.parts):
            if one_shot:
                times = self._run(ONLY_PASS, self._inspect, step)
            else:
                times = self._run(FIRST_PASS, self._inspect)
            if not times:
                self.found.append(Finding("empty", "The loader delivered no batch."))
            elif self.inner is None or one_shot:
                subjects = "Randomness, workers, decoding and sampling rates"
                self.unchecked.append(f"{subjects}: these need a DataLoader that can run again.")
            else:
                spared = (self.deadline - perf_counter()) * (KEPT_FOR_STEP if step else 0)
                self.deadline -= spared
                self._experiment()
                self.deadline = max(self.deadline, perf_counter()) + spared
            if step and times and not one_shot:  # workers ran ahead while we inspected
                times = self._run(TIMED_PASS, None, step)
        return self._conclude(self._waiting(times) if step and times else None, one_shot)

    def _is_one_shot(self) -> bool:
        """Whether the batches depend on an iterator that exists already."""
        parts = self.parts
        if self.inner is not None and not self.is_stream:  # such a dataset is only indexed
            inside = {id(part) for part in parts_of(self.inner)}
            parts = [part for part in parts if id(part) not in inside]
            parts += [self.inner.sampler, self.inner.batch_sampler]
        renewed = (itertools.count, torch.utils.data.dataloader._BaseDataLoaderIter)
        iterators = [p for p in parts if isinstance(p, Iterator) and not isinstance(p, renewed)]
        return any(not hasattr(one, "mode") or "r" in str(one.mode) for one in iterators)

    def _until(self, share: float) -> float:
        """When this share of the time that is left will have passed."""
        return perf_counter() + (self.deadline - perf_counter()) * share

    def _inspect(self, batch: Any) -> None:
        self.seen.add(batch)
        if self.is_stream and self.workers > 1:
            self.marks.append(randomness.marks(batch))

    def _run(
        self, share: float, inspect: Step | None, step: Step | None = None
    ) -> list[tuple[float, float]]:
        """Each batch's wait and step."""
        # Ranks must agree on when to stop, or one would wait for the others for ever.
        on_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
        times: list[tuple[float, float]] = []
        until, asked = self._until(share), perf_counter()
        for batch in itertools.islice(
            self._batches(), BATCHES_ON_RANKS if on_ranks else MOST_BATCHES
        ):
            wait_for_gpu()
            wait = perf_counter() - asked
            if self.workers and not times:  # starting workers is not held against the budget
                until, self.deadline = until + wait, self.deadline + wait
            if inspect:
                inspect(batch)
            began = perf_counter()
            if step:
                step(batch)
                wait_for_gpu()
            times.append((wait, perf_counter() - began))
            if not on_ranks and perf_counter() > until:
                break
            asked = perf_counter()
        return times

    def _batches(self) -> Iterable[Any]:
        if isinstance(self.loader, Iterable):
            return self.loader
        return (self.loader[number] for number in range(len(self.loader)))

    def _experiment(self) -> None:
        experiments = {"Decoding and sampling rates": self._watch}
        if self.is_stream:
            self.unchecked.append("Augmentation: a stream cannot give the same sample twice.")
        else:
            experiments["Whether a batch shares one augmentation"] = self._shared_draws
            if self.workers:
                experiments["Randomness across workers and epochs"] = self._repeated_draws
        for subject, experiment in experiments.items():
            try:
                if perf_counter() > self.deadline:
                    raise CannotTell(randomness.OUT_OF_TIME)
                self.found += experiment()
            except CannotTell as reason:
                self.unchecked.append(f"{subject}: {reason}.")
            except Exception as error:  # a dataset may rightly object to being used in a new way
                gist = str(error).strip().rpartition("\n")[2][:LONGEST_GIST]
                self.unchecked.append(
                    f"{subject}: the test raised {type(error).__name__} ({gist})."
                )
        if not (self.watcher.saw_extractor or self.seen.pictures):
            self.unchecked.append("Any sampling rate: no feature extractor was seen to run.")
        self.unchecked.append("Whatever was done before the loader ran, such as in a `map`.")

    def _watch(self) -> Iterable[Finding]:
        here, until = copy.copy(self.inner), self._until(WATCHING)
        here.num_workers = here.timeout = 0
        batches = WATCHED_SAMPLES // (here.batch_size or ASSUMED_BATCH_SIZE)
        with self.watcher.watching():
            for _ in itertools.islice(here, max(FEWEST_WATCHED_BATCHES, batches)):
                if perf_counter() > until:
                    break
        return self.watcher.findings()

    def _shared_draws(self) -> Iterable[Finding]:
        return randomness.shared_draws(
            self.loader, self.inner, self._until(SHARED_DRAWS if self.workers else 1)
        )

    def _repeated_draws(self) -> Iterable[Finding]:
        return randomness.repeated_draws(self.inner, self.deadline)

    def _waiting(self, times: list[tuple[float, float]]) -> float:
        steady = times[1:] or times  # the first batch pays for starting workers and warming up
        wait, work = (sum(column) / len(steady) for column in zip(*steady, strict=True))
        share = wait / max(wait + work, CLOCK_TICK)
        if share > NOTABLE_WAIT:
            evidence = f"A step takes {format_seconds(work)}, and then waits {format_seconds(wait)}"
            self.found.append(Finding("waiting", f"{evidence} for its next batch."))
        return share

    def _conclude(self, waiting: float | None, one_shot: bool) -> Diagnosis:
        seen, unchecked = self.seen, self.unchecked
        found = [*seen.findings(), *structure.sharding(self.parts), *self.found]
        if self.inner is not None:
            found += [*structure.storage(self.inner, seen), *structure.settings(self.inner, seen)]
            found += randomness.repeats_in_stream(self.marks, self.workers, seen)
        if waiting is None:
            unchecked.append("The time spent waiting: pass a `step`.")
        if seen.opaque:
            unchecked.append(f"The values in {sorted(seen.opaque)}: they are not ordinary tensors.")
        if not seen.pictures:
            unchecked.append("The range of the pixels: no column looks like pictures.")
        found = [Finding(f.code, f.message, *(FAULTS | ADVICE)[f.code][::-1]) for f in found]
        faults = list(
            {finding.code: finding for finding in found if finding.code in FAULTS}.values()
        )
        advice = [finding for finding in found if finding.code not in FAULTS]
        consumed = one_shot and seen.batches > 0
        return Diagnosis(faults, advice, unchecked + NEVER_CHECKED, seen.batches, consumed, waiting)
