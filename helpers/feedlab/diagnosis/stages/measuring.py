"""One pass over a loader, to find its stages."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from statistics import fmean
from time import perf_counter
from typing import Any

import torch
from torch.utils.data import DataLoader

from feedlab.base.machine import usable_cores
from feedlab.diagnosis.parts import (
    BATCHES_ON_RANKS,
    STREAM,
    gist_of,
    is_a,
    is_prepared,
    on_ranks,
    parts_of,
    state_kept,
    with_the_hook_free,
)
from feedlab.diagnosis.stages.naming import THREADS, WORKERS, Stage
from feedlab.diagnosis.stages.profile import Costs, StageProfile
from feedlab.diagnosis.stages.recorder import Mode, Record, Recorder, in_one_worker
from feedlab.diagnosis.stages.totals import merged, stages_of, steady
from feedlab.measuring.timing import wait_for_gpu

FEWEST_BATCHES = 3  # one to warm up, one with the sampler and one without
NOTABLE = 0.05  # of a batch's time: less is not worth a remark
# What a batch costs to hand from a worker to the main process, as measured on Linux. Each tensor
# gets a file in shared memory, whose pages are all new. Other values are pickled, which is similar.
SECONDS_PER_TENSOR, SECONDS_PER_BYTE = 4e-4, 6e-10
MOST_ITEMS = 4096  # of a list in a batch that are weighed


def measure_stages(
    loader: Iterable[Any], *, batches: int = 60, seconds: float = 3.0
) -> StageProfile:
    """Split a batch's time into reading, decoding, each transform and collating.

    It stops after `batches`, after about `seconds` or at the epoch's end, whichever comes first.
    The wait for the first batch is not held against `seconds`.
    """
    if batches < 1 or not seconds > 0:
        raise ValueError(f"batches and seconds must be above zero, not {batches} and {seconds}.")
    parts = parts_of(loader)
    loaders = [one for one in parts if isinstance(one, DataLoader) and not is_prepared(one)]
    run = _Pass(loader, batches, seconds)
    with state_kept(parts), ExitStack() as stack:
        parallel = (one for one in loaders if one.num_workers)
        in_workers = [(one, stack.enter_context(in_one_worker(one))) for one in parallel]
        with_the_hook_free(lambda: run.take(has_workers=bool(in_workers)))
    used = [(one, records) for one, records in in_workers if records]
    workers = max((one.num_workers for one, _ in used), default=0)
    if not run.records:
        reason = run.problem or "the loader delivered no batch"
        return StageProfile([], 0, workers, [f"Where the time goes: {reason}."])
    stages, costs = _with_workers(run, used) if used else _without_workers(run)
    sources: list[Any] = [one.dataset for one in loaders]
    shards = [data.n_shards for data in sources if is_a(data, STREAM)]
    costs = replace(costs, cores=usable_cores(), most_workers=min(shards, default=None))
    stages = merged(stages)
    return StageProfile(stages, len(run.records), workers, _gaps(stages, run), costs)


class _Pass:
    def __init__(self, loader: Any, batches: int, seconds: float) -> None:
        self.loader = loader
        self.batches = min(batches, BATCHES_ON_RANKS) if on_ranks() else batches
        self.seconds = float("inf") if on_ranks() else seconds
        self.records: list[Record] = []
        self.tensors = self.bytes = 0
        self.problem = ""

    def take(self, *, has_workers: bool) -> None:
        modes: tuple[Mode, ...] = ("sampled", "plain")
        if not has_workers and torch.get_num_threads() > 1:
            modes += ("one thread",)  # as a worker would have
        recorder, deadline = Recorder(self.loader, modes), float("inf")
        with closing(self._batches()) as batches:
            try:
                while len(self.records) < self.batches and perf_counter() < deadline:
                    batch, record = recorder.record(batches.__next__)
                    if not self.records:
                        deadline = perf_counter() + self.seconds
                        self.tensors, self.bytes = _weigh(batch)
                    self.records.append(record)
            except StopIteration:
                pass
            except Exception as error:
                self.problem = f"the loader raised {gist_of(error)}"

    def _batches(self) -> Any:
        loader = self.loader
        iterable = isinstance(loader, Iterable)
        for batch in loader if iterable else map(loader.__getitem__, range(len(loader))):
            wait_for_gpu()
            yield batch


def _without_workers(run: _Pass) -> tuple[list[Stage], Costs]:
    records = steady(run.records)
    stages = stages_of(records)
    alone = sum(stage.seconds for stage in stages)
    single = [one for one in records if one.mode == "one thread"]
    seconds = fmean(one.wall for one in single) if single else alone
    sending = run.tensors * SECONDS_PER_TENSOR + run.bytes * SECONDS_PER_BYTE
    cpu = _cpu(stages, records, seconds)
    receiving = run.tensors * SECONDS_PER_TENSOR
    return stages, Costs(alone, seconds + sending, cpu + sending, receiving=receiving)


def _with_workers(
    run: _Pass, used: list[tuple[DataLoader, list[Record]]]
) -> tuple[list[Stage], Costs]:
    stages, seconds, cpu = [], 0.0, 0.0
    for _, records in used:
        each = len(records) / len(run.records)  # a wrapper may join or split batches
        theirs = stages_of(steady(records))
        total = sum(stage.seconds for stage in theirs)
        stages += [replace(s, seconds=s.seconds * each, waiting=s.waiting * each) for s in theirs]
        seconds += total * each
        cpu += _cpu(theirs, steady(records), total) * each
    here = stages_of(steady(run.records))
    receiving = sum(s.seconds - s.waiting for s in here if (s.kind, s.name) == WORKERS)
    here = [stage for stage in here if (stage.kind, stage.name) != WORKERS]
    main = sum(stage.seconds for stage in here)
    only_here = frozenset(s.label for s in here) - {s.label for s in stages}
    return stages + here, Costs(seconds, seconds, cpu, main, receiving, only_here)


def _cpu(stages: list[Stage], records: list[Record], seconds: float) -> float:
    """The time on all cores. Other threads count only if waited for: PyTorch's spin when idle."""
    if _share(stages, THREADS) > NOTABLE or any(one.on_threads for one in records):
        single = [one for one in records if one.mode == "one thread"]
        return fmean(one.all_cpu for one in single or records)
    return max(seconds - sum(stage.waiting for stage in stages), 0.0)


def _share(stages: list[Stage], key: tuple[str, str]) -> float:
    total = sum(stage.seconds for stage in stages)
    return sum(s.seconds for s in stages if (s.kind, s.name) == key) / total if total else 0.0


def _gaps(stages: list[Stage], run: _Pass) -> list[str]:
    gaps = []
    if (share := _share(stages, THREADS)) > NOTABLE:
        gaps.append(
            f"What other threads do: the loader waited for them for {share:.0%} of a batch's time, "
            "which is counted as `other`."
        )
    if _share(stages, WORKERS) > NOTABLE:
        gaps.append("What the workers do: they had started already. Pass the DataLoader itself.")
    if run.problem:
        gaps.append(f"The time of batches after number {len(run.records)}: {run.problem}.")
    if len(run.records) < FEWEST_BATCHES:
        gaps.append("The stages' usual times: there were too few batches, so these are rough.")
    return gaps


def _weigh(batch: Any) -> tuple[int, int]:
    """How many tensors a batch has, and how many bytes."""
    if isinstance(batch, Mapping | list | tuple):
        items = list(batch.values() if isinstance(batch, Mapping) else batch)
        weights = [_weigh(item) for item in items[:MOST_ITEMS]]
        return sum(count for count, _ in weights), sum(size for _, size in weights)
    if isinstance(batch, torch.Tensor):
        return 1, batch.numel() * batch.element_size()
    return 0, getattr(batch, "nbytes", 0)
