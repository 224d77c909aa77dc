"""One examination of one loader: what is gathered, in what order, and for how long."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DataLoader

from feedlab.diagnosis.evidence import Evidence, errands, ordering, repeating, rereading, watching
from feedlab.diagnosis.evidence.columns import Marks, marks
from feedlab.diagnosis.evidence.errands import OUT_OF_TIME, CannotTell
from feedlab.diagnosis.evidence.inspection import Inspection
from feedlab.diagnosis.findings import Diagnosis
from feedlab.diagnosis.parts import (
    BATCHES_ON_RANKS,
    class_names,
    gist_of,
    is_prepared,
    on_ranks,
    parts_of,
    state_kept,
)
from feedlab.diagnosis.preview import Preview, preview_of
from feedlab.diagnosis.rules import apply_rules
from feedlab.diagnosis.stages import measure_stages
from feedlab.measuring.syncs import detected_syncs
from feedlab.measuring.timing import wait_for_gpu

MOST_BATCHES = 500  # in one pass, so that a fast or endless loader need not use up the budget
MOST_STREAM_SAMPLES = 4096  # whose hashes are kept
WATCHED_SAMPLES = 32  # the profiling hook slows every call
FEWEST_WATCHED_BATCHES, ASSUMED_BATCH_SIZE = 2, 4  # the latter where a batch sampler hides it

# Each part's share of the time that is left when it starts.
ONLY_PASS = 0.9  # a one-shot loader allows nothing else
REREADING, STAGES, FIRST_PASS = 0.2, 0.2, 0.25
KEPT_FOR_STEP = 0.4  # the experiments must not crowd out the timing of a step
WATCHING, SPREAD = 0.2, 0.25
COPIES = 0.4  # when two epochs in workers are still to come
TIMED_PASS = 0.8  # the last part, less room for a batch that runs over

NEVER_CHECKED = [
    "What other ranks get. Gather the samples' ids for one epoch to be sure (lesson 08).",
    "Whether the labels are right, and whether the order, size and normalisation suit the model.",
]
Step = Callable[[Any], object]
uses_a_gpu = torch.cuda.is_initialized


class Examination:
    def __init__(
        self, loader: Any, seconds: float, sampling_rate: int | None, training: bool
    ) -> None:
        self.loader, self.deadline, parts = loader, perf_counter() + seconds, parts_of(loader)
        loaders = (part for part in parts if isinstance(part, DataLoader))
        self.inner: Any = next((one for one in loaders if not is_prepared(one)), None)
        self.is_stream = errands.is_stream(self.inner)
        seen = Inspection(class_names(parts))
        self.evidence = Evidence(parts, self.inner, training, sampling_rate, seen)
        self.one_shot = self._is_one_shot()
        self.may_reread = False
        self.first_marks: Marks = {}
        self.preview: Preview | None = None
        self.unchecked: list[str] = []

    def carry_out(self, step: Step | None) -> Diagnosis:
        with state_kept(self.evidence.parts):
            if self.one_shot:
                self._note_times(self._run(ONLY_PASS, self._inspect, step), step)
                self.unchecked.append(
                    "Stages, randomness, workers, decoding and sampling rates: "
                    "these need a DataLoader that can run again."
                )
            else:
                self._examine(step)
        return self._conclude()

    def _examine(self, step: Step | None) -> None:
        evidence = self.evidence
        if self.inner is not None and not self.is_stream:
            self._reread()
        if evidence.changed_by_reading and not on_ranks():  # other ranks may be going on
            self.unchecked.append("Everything else: reading on would change more of your data.")
            return
        # First, while the files are as cold as they were. The next pass gets the same samples.
        began = perf_counter()
        evidence.profile = measure_stages(self.loader, seconds=max(self._seconds(STAGES), 1e-9))
        if evidence.workers:
            self.deadline += max(0, perf_counter() - began - evidence.profile.busy_seconds)
        if not self._run(FIRST_PASS, self._inspect):
            return
        self.unchecked += evidence.profile.unchecked
        if self.inner is None:
            subjects = "Randomness, workers, decoding and sampling rates"
            self.unchecked.append(f"{subjects}: these need a DataLoader.")
        else:
            spared = self._seconds(KEPT_FOR_STEP) if step else 0
            self.deadline -= spared
            self._experiment()
            self.deadline = max(self.deadline, perf_counter()) + spared
        if step:  # a pass of its own, since workers ran ahead while we inspected
            self._note_times(self._run(TIMED_PASS, None, step), step)

    def _is_one_shot(self) -> bool:
        """Whether the batches depend on an iterator that exists already."""
        parts = self.evidence.parts
        if self.inner is not None and not self.is_stream:  # such a dataset is only indexed
            inside = {id(part) for part in parts_of(self.inner)}
            parts = [part for part in parts if id(part) not in inside]
            parts += [self.inner.sampler, self.inner.batch_sampler]
        renewed = (itertools.count, torch.utils.data.dataloader._BaseDataLoaderIter)
        iterators = [p for p in parts if isinstance(p, Iterator) and not isinstance(p, renewed)]
        return any(not hasattr(one, "mode") or "r" in str(one.mode) for one in iterators)

    def _seconds(self, share: float) -> float:
        """This share of the time that is left."""
        return max(0, self.deadline - perf_counter()) * share

    def _inspect(self, batch: Any) -> None:
        seen, stream = self.evidence.seen, self.evidence.stream
        seen.add(batch)
        if seen.batches == 1:
            self.preview = preview_of(batch, seen, self.evidence.parts)
            self.first_marks = marks(batch) if self.is_stream else {}
        is_short = len(stream) * (getattr(self.inner, "batch_size", 0) or 1) < MOST_STREAM_SAMPLES
        if self.is_stream and self.evidence.workers > 1 and (is_short or len(stream) < 2):
            stream.append(marks(batch))

    def _run(
        self, share: float, inspect: Step | None, step: Step | None = None
    ) -> list[tuple[float, float]]:
        """Each batch's wait and step."""
        times: list[tuple[float, float]] = []
        until, asked = perf_counter() + self._seconds(share), perf_counter()
        most = BATCHES_ON_RANKS if on_ranks() else MOST_BATCHES
        for batch in itertools.islice(self._batches(), most):
            wait_for_gpu()
            wait = perf_counter() - asked
            if self.evidence.workers and not times:  # their start is not held against the budget
                until, self.deadline = until + wait, self.deadline + wait
            if inspect:
                inspect(batch)
            began = perf_counter()
            if step and len(times) == 1 and uses_a_gpu():  # the first step may set things up
                self.evidence.syncs = detected_syncs(partial(step, batch))
                wait_for_gpu()
            elif step:
                step(batch)
                wait_for_gpu()
            times.append((wait, perf_counter() - began))
            if not on_ranks() and perf_counter() > until:
                break
            asked = perf_counter()
        return times

    def _batches(self) -> Iterable[Any]:
        if isinstance(self.loader, Iterable):
            return self.loader
        return (self.loader[number] for number in range(len(self.loader)))

    def _note_times(self, times: list[tuple[float, float]], step: Step | None) -> None:
        if step and times:
            steady = times[1:] or times  # the first batch pays for starting workers and warming up
            self.evidence.wait, self.evidence.step = map(fmean, zip(*steady, strict=True))

    @contextmanager
    def _trying(self, subject: str) -> Iterator[None]:
        try:
            yield
        except CannotTell as reason:
            self.unchecked.append(f"{subject}: {reason}.")
        except Exception as error:  # a dataset may rightly object to being used in a new way
            self.unchecked.append(f"{subject}: the test raised {gist_of(error)}.")

    def _time_for(self, share: float) -> float:
        if perf_counter() > self.deadline:
            raise CannotTell(OUT_OF_TIME)
        return self._seconds(share)

    def _on_dataset(self, job: Callable[..., Any], share: float, **arguments: Any) -> Any:
        errand = partial(job, seconds=self._time_for(share), **arguments)
        result, starting = errands.run(errand, self.inner)
        self.deadline += starting
        return result

    def _reread(self) -> None:
        subject = "Whether reading changes the data, and so every test that rereads a sample"
        with self._trying(subject), state_kept(self.evidence.parts):
            for first in itertools.islice(errands.index_batches(self.inner), 1):
                few = errands.few_of(first, rereading.REREAD)
                changed = self._on_dataset(rereading.changed_column, REREADING, indices=few)
                self.evidence.changed_by_reading, self.may_reread = changed, not changed

    def _experiment(self) -> None:
        evidence = self.evidence
        with self._trying("Decoding and sampling rates"):
            self._watch()
        if self.is_stream:
            self.unchecked.append("Augmentation: a stream cannot give the same sample twice.")
            with self._trying("The stream's workers and order"):
                if evidence.workers > 1:
                    evidence.busy_workers = ordering.busy_workers(self.inner)
                if evidence.training and self._time_for(1):
                    evidence.starts_alike = ordering.starts_alike(self.inner, self.first_marks)
        else:
            with self._trying("The sampler"):
                evidence.order = ordering.order_of(self.inner)
        if self.may_reread:
            self._repeat_samples()
        if not (evidence.calls.audio.extractor_rate or evidence.seen.pictures):
            self.unchecked.append("Any sampling rate: no feature extractor was seen to run.")
        self.unchecked.append("Whatever was done before the loader ran, such as in a `map`.")

    def _watch(self) -> None:
        size = self.inner.batch_size or ASSUMED_BATCH_SIZE
        batches, indices = max(FEWEST_WATCHED_BATCHES, WATCHED_SAMPLES // size), None
        if not self.is_stream:
            indices = list(itertools.islice(errands.index_batches(self.inner), batches))
        calls = self._on_dataset(watching.watch, WATCHING, indices=indices, batches=batches)
        self.evidence.calls = calls

    def _repeat_samples(self) -> None:
        evidence, seen = self.evidence, self.evidence.seen
        if evidence.order and seen.labels and self.inner.batch_sampler is not None:
            with self._trying("Samples from later in the epoch"):
                wanted = {"indices": evidence.order.spread, "names": (seen.input, seen.labels)}
                evidence.spread = self._on_dataset(ordering.spread_of, SPREAD, **wanted)
        with self._trying("Whether a batch shares one augmentation"):
            until = perf_counter() + self._time_for(COPIES if evidence.workers else 1)
            evidence.copies = repeating.copies_of_a_sample(self.loader, self.inner, until)
        if evidence.workers:
            with self._trying("Randomness across workers and epochs"):
                until = perf_counter() + self._time_for(1)
                evidence.draws = repeating.draws_in_workers(self.inner, until)

    def _conclude(self) -> Diagnosis:
        evidence, seen, unchecked = self.evidence, self.evidence.seen, self.unchecked
        if seen.batches and evidence.wait is None:
            unchecked.append("The time spent waiting: pass a `step`.")
        if seen.batches and not evidence.training:
            unchecked.append("Shuffling, and whether anything is augmented: pass `training=True`.")
        if seen.opaque:
            unchecked.append(f"The values in {sorted(seen.opaque)}: they are not ordinary tensors.")
        if seen.batches and not seen.pictures:
            unchecked.append("The range of the pixels: no column looks like images.")
        if self.preview:
            self.preview.sampling_rate = evidence.likely_rate
        return Diagnosis(
            apply_rules(evidence, faults=True),
            apply_rules(evidence, faults=False),
            unchecked + NEVER_CHECKED,
            seen.batches,
            self.one_shot and seen.batches > 0,
            evidence.waiting,
            list(seen.columns.values()),
            {seen.name_of(label): count for label, count in sorted(seen.classes.items())},
            self.preview,
            evidence.profile if seen.batches else None,
        )
