"""How many cores does a pipeline need to keep a model fed? The method, for any model."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice, repeat
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import torch

from harness import Report

PREFETCH = 2  # batches for each worker
ENOUGH = 0.9  # of the replay's rate
REPLAY = "replayed batches"

Step = Callable[[Any], None]
Rates = dict[str, dict[int, float]]  # samples a second, by pipeline and by cores


class Trial(NamedTuple):
    batch: int
    cores: Sequence[int]
    seconds: float  # at least so long is timed for each figure
    deadline: float  # of `perf_counter`: no figure is begun after it


def cores_for(
    title: str, pipelines: Mapping[str, Callable[[int], Any]], step: Step, ready: Any, trial: Trial
) -> Report:
    """Give each pipeline more cores until it keeps up with `ready`, a batch on the device."""
    counts = [cores for cores in trial.cores if cores <= len(os.sched_getaffinity(0))]
    rates: Rates = {name: {} for name in [*pipelines, REPLAY]}
    for cores in counts:
        with only_cores(cores):
            rates[REPLAY][cores] = rate_of(
                repeat(ready), step, 1, trial._replace(seconds=trial.seconds / 2)
            )
    enough = ENOUGH * max(rates[REPLAY].values())
    for name, make_loader in pipelines.items():
        for cores in counts:
            if perf_counter() > trial.deadline or max(rates[name].values(), default=0) >= enough:
                break
            with only_cores(cores):
                rates[name][cores] = rate_of(make_loader(cores), step, cores, trial)
    print(f"\n{title}: samples a second, in batches of {trial.batch}\n\n{table(rates)}", flush=True)
    return {"samples_per_second": rates, "cores_needed": cores_needed(rates)}


@contextmanager
def only_cores(count: int) -> Iterator[None]:
    """For every thread of this process, and so for the workers that it starts."""

    def allow(cores: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):  # it has just ended
                os.sched_setaffinity(int(thread.name), cores)

    before = os.sched_getaffinity(0)
    allow(sorted(before)[:count])
    try:
        yield
    finally:
        allow(before)


def rate_of(loader: Iterable[Any], step: Step, workers: int, trial: Trial) -> float:
    """Workers deliver in bursts, so whole rounds are timed, after what they had made ahead.

    The GPU is waited for only at the two ends, so that the CPU can run ahead in between.
    """
    batches = iter(loader)

    def run(count: int) -> int:
        return sum(step(batch) is None for batch in islice(batches, count))

    def clock() -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return perf_counter()

    run((PREFETCH + 1) * workers + 1)
    start, steps = clock(), run(workers)
    while perf_counter() - start < trial.seconds and (more := run(workers)):
        steps += more
    return steps * trial.batch / (clock() - start)


def cores_needed(rates: Rates) -> dict[str, str]:
    """The fewest cores that reach 90% of the best replay, or else the share that is reached."""
    ceiling, needed = max(rates[REPLAY].values()), {}
    for name, by_cores in rates.items():
        if enough := [cores for cores, rate in by_cores.items() if rate >= ENOUGH * ceiling]:
            needed[name] = str(min(enough))
        elif by_cores:
            needed[name] = f"over {max(by_cores)}: at most {max(by_cores.values()) / ceiling:.0%}"
        else:
            needed[name] = "not timed"
    return needed


def table(rates: Rates) -> str:
    """In Markdown, to be pasted."""
    needed, counts = cores_needed(rates), list(rates[REPLAY])
    rows = [["Pipeline", *(f"{n} core(s)" for n in counts), f"Cores for {ENOUGH:.0%}"]]
    rows.append(["---"] * len(rows[0]))
    for name, by_cores in rates.items():
        cells = [f"{by_cores[n]:,.0f}" if n in by_cores else "" for n in counts]
        rows.append([name, *cells, needed[name]])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)
