"""One examination of one loader: what is gathered, in what order, and for how long."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DataLoader

from feedlab.diagnosis.evidence import Evidence, calls, draws, identity, mutation, order, probes
from feedlab.diagnosis.evidence.columns import Marks, marks
from feedlab.diagnosis.evidence.inspection import Inspection
from feedlab.diagnosis.evidence.probes import OUT_OF_TIME, CannotTell
from feedlab.diagnosis.findings import Preview
from feedlab.diagnosis.parts import (
    BATCHES_ON_RANKS,
    class_names,
    gist_of,
    is_prepared,
    on_ranks,
    one_thread,
    parts_of,
    state_kept,
)
from feedlab.diagnosis.preview import preview_of
from feedlab.diagnosis.stages import measure_stages
from feedlab.measuring.other_load import OtherLoad
from feedlab.measuring.syncs import detected_syncs
from feedlab.measuring.timing import wait_for_gpu

MOST_BATCHES = 500  # in one pass, so that a fast or endless loader need not use up the budget
MOST_STREAM_SAMPLES = 4096  # whose hashes are kept
WATCHED_SAMPLES = 32  # the profiling hook slows every call
FEWEST_WATCHED, MOVED_SAMPLES, STREAM_BATCHES_ON_RANKS = 8, 16, 32
FEWEST_WATCHED_BATCHES, ASSUMED_BATCH_SIZE = 2, 4  # the latter where a batch sampler hides it

# Each part's share of the time that is left when it starts.
ONLY_PASS = 0.9  # a one-shot loader allows nothing else
REREADING, STAGES, FIRST_PASS = 0.2, 0.1, 0.15
KEPT_FOR_STEP = 0.3  # the experiments must not crowd out the timing of a step
WATCHING, SPREAD, MOVES = 0.3, 0.2, 0.7
COPIES = 0.4  # when two epochs in workers are still to come
TIMED_PASS = 0.5  # the last part: more would hardly make it more exact

RAN_OUT = "the time ran out before some tests, so allow more `seconds`"
BROKE = "a test broke, as the list of what was not checked says"
Step = Callable[[Any], object]
uses_a_gpu = torch.cuda.is_initialized


class Examination:
    def __init__(
        self,
        loader: Any,
        seconds: float,
        sampling_rate: int | None,
        training: bool,
        *,
        is_second: bool = False,
    ) -> None:
        self.loader, self.deadline, parts = loader, perf_counter() + seconds, parts_of(loader)
        loaders = (part for part in parts if isinstance(part, DataLoader))
        self.inner: Any = next((one for one in loaders if not is_prepared(one)), None)
        self.is_stream = probes.is_stream(self.inner)
        seen = Inspection(class_names(parts))
        self.evidence = Evidence(parts, self.inner, training, sampling_rate, seen)
        self.one_shot = self._is_one_shot()
        self.is_second = is_second  # validation: neither its speed nor its workers' draws matter
        self.may_reread = False
        self.first_marks: Marks = {}
        self.preview: Preview | None = None
        self.unchecked: list[str] = []
        self.incomplete: list[str] = []  # the gaps that the headline must own up to
        self.crowding = 0.0

    def gather(self, step: Step | None) -> None:
        other_load = OtherLoad()
        with state_kept(self.evidence.parts):
            if self.one_shot:
                self._note_times(self._run(ONLY_PASS, self._inspect, step), step)
                self.unchecked.append(
                    "Stages, randomness, workers, decoding and sampling rates: "
                    "these need a DataLoader that can run again."
                )
            else:
                self._examine(step)
        self.crowding = other_load.share()

    def _examine(self, step: Step | None) -> None:
        evidence = self.evidence
        if self.inner is not None and not self.is_stream:
            self._reread()
        if evidence.changed_by_reading and not on_ranks():  # other ranks may be going on
            self.incomplete.append("it stopped, to spare your data")
            self.unchecked.append("Everything else: reading on would change more of your data.")
            return
        if not self.is_second:  # first, while the files are as cold as they were
            self._measure_stages()
        # A loader that resumes would go on from there. A stream's next pass is compared with this.
        with nullcontext() if self.is_stream else state_kept(evidence.parts):
            if not self._run(FIRST_PASS, self._inspect):
                return
        self.unchecked += evidence.profile.unchecked if evidence.profile else []
        if self.inner is None:
            subjects = "Randomness, workers, decoding and sampling rates"
            self.unchecked.append(f"{subjects}: these need a DataLoader.")
        else:
            spared = self._seconds(KEPT_FOR_STEP) if step else 0
            self.deadline -= spared
            self._experiment()
            self.deadline = max(self.deadline, perf_counter()) + spared
            if on_ranks():
                self._compare_ranks()
        if step:  # a pass of its own, since workers ran ahead while we inspected
            self._note_times(self._run(TIMED_PASS, None, step), step)

    def _measure_stages(self) -> None:
        began, seconds = perf_counter(), max(self._seconds(STAGES), 1e-9)
        self.evidence.profile = profile = measure_stages(self.loader, seconds=seconds)
        if self.evidence.workers:
            self.deadline += max(0, perf_counter() - began - profile.busy_seconds)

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
    def trying(self, subject: str) -> Iterator[None]:
        try:
            yield
        except CannotTell as reason:
            self.unchecked.append(f"{subject}: {reason}.")
            self.incomplete += [RAN_OUT] * (str(reason) == OUT_OF_TIME)
        except Exception as error:  # a dataset may rightly object to being used in a new way
            self.unchecked.append(f"{subject}: the test raised {gist_of(error)}.")
            self.incomplete.append(BROKE)

    def _time_for(self, share: float) -> float:
        if perf_counter() > self.deadline:
            raise CannotTell(OUT_OF_TIME)
        return self._seconds(share)

    def _on_dataset(self, job: Callable[..., Any], share: float, **arguments: Any) -> Any:
        probe = partial(job, seconds=self._time_for(share), **arguments)
        result, starting = probes.run(probe, self.inner)
        self.deadline += starting
        return result

    def _reread(self) -> None:
        subject = "Whether reading changes the data, and so every test that rereads a sample"
        with self.trying(subject), state_kept(self.evidence.parts):
            for first in itertools.islice(probes.index_batches(self.inner), 1):
                few = probes.few_of(first, mutation.REREAD)
                changed = self._on_dataset(mutation.changed_column, REREADING, indices=few)
                self.evidence.changed_by_reading, self.may_reread = changed, not changed

    @one_thread()
    def _experiment(self) -> None:
        evidence = self.evidence
        if not self.is_stream:
            with self.trying("The sampler"):
                evidence.order = order.order_of(self.inner)
        epoch = evidence.order if self.inner.batch_sampler is not None else None
        with self.trying("Decoding, colours and sampling rates"):
            self._watch(epoch)
        if self.is_stream:
            self.unchecked.append("Augmentation: a stream cannot give the same sample twice.")
            with self.trying("The stream's workers and order"):
                if evidence.workers > 1:
                    evidence.busy_workers = order.busy_workers(self.inner)
                if evidence.training and self._time_for(1):
                    evidence.starts_alike = order.starts_alike(self.inner, self.first_marks)
        if self.may_reread:
            self._repeat_samples(epoch)
        if not (evidence.calls.audio.decoded_rates or evidence.seen.pictures):
            self.unchecked.append("Any sampling rate: no clip was seen to be decoded.")
        self.unchecked.append("Whatever was done before the loader ran, such as in a `map`.")

    def _watch(self, epoch: order.Order | None) -> None:
        """`epoch` is given if samples can be read one at a time."""
        evidence, size = self.evidence, self.inner.batch_size or ASSUMED_BATCH_SIZE
        indices: Any = max(FEWEST_WATCHED_BATCHES, WATCHED_SAMPLES // size)
        if epoch:
            indices = epoch.spread(WATCHED_SAMPLES)
        elif not self.is_stream:
            indices = list(itertools.islice(probes.index_batches(self.inner), indices))
        wanted = {"indices": indices, "names": evidence.seen.by_role}
        evidence.calls = self._on_dataset(calls.watch, WATCHING, **wanted)
        if evidence.calls.misread:
            raise RuntimeError(f"following {evidence.calls.misread}")
        if epoch and len(evidence.calls.traces) < min(FEWEST_WATCHED, len(indices)):
            raise CannotTell(OUT_OF_TIME)

    def _repeat_samples(self, epoch: order.Order | None) -> None:
        evidence, names = self.evidence, self.evidence.seen.by_role
        if epoch and names.labels:
            with self.trying("Samples from later in the epoch"):
                wanted = {"indices": epoch.spread(order.SPREAD), "names": names}
                evidence.spread = self._on_dataset(order.spread_of, SPREAD, **wanted)
        has_targets = bool(names.masks or names.boxes)
        with self.trying("Whether a batch shares one augmentation"):
            until = perf_counter() + self._time_for(
                COPIES if evidence.workers or has_targets else 1
            )
            evidence.copies = draws.copies_of_a_sample(self.loader, self.inner, until)
        is_fixed = evidence.copies and not any(one.overall for one in evidence.copies.values())
        if epoch and has_targets and not is_fixed and not self.is_second:
            with self.trying("Whether masks and boxes move with their image"):
                wanted = {"indices": epoch.spread(MOVED_SAMPLES), "names": names}
                evidence.fits = self._on_dataset(draws.fits_of_targets, MOVES, **wanted)
        if evidence.workers and not self.is_second:
            with self.trying("Randomness across workers and epochs"):
                until = perf_counter() + self._time_for(1)
                evidence.draws = draws.draws_in_workers(self.inner, until)

    def _compare_ranks(self) -> None:
        """Every rank must reach the exchange, whatever happened to it before."""
        evidence = self.evidence
        own: Any = None
        with self.trying("What other ranks get"):
            # Accelerate makes the ranks' shuffles agree only when its own loader starts.
            if self.is_stream or any(map(is_prepared, evidence.parts)):
                batches = itertools.islice(self._batches(), STREAM_BATCHES_ON_RANKS)
                own = None, identity.samples_in([*map(marks, batches)], evidence.seen.input)
            elif evidence.order:
                places = [
                    identity.base_of(self.inner.dataset, n)[1] for n in evidence.order.indices
                ]
                own = probes.run(identity.first_sample, self.inner)[0], places
        every: list[Any] = [None] * torch.distributed.get_world_size()
        torch.distributed.all_gather_object(every, own)
        if all(one and one[0] == every[0][0] and one[1] for one in every):
            evidence.ranks = [samples for _, samples in every]
