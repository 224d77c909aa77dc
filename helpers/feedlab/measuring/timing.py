"""Time rivals fairly: after a warm-up, in turn, several times."""

import inspect
import itertools
import statistics
import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from time import perf_counter
from types import GeneratorType
from typing import Any

from feedlab.measuring.other_load import OtherLoad

# Runs on a busy machine wander by about this much even when their ranges happen not to overlap.
NOISE = 1.05
# Ordinary runs stay well within this factor of each other, once their extremes are left out.
WIDE_SPREAD = 1.5
# When other programs hold this share of the cores, workers and threads cannot show what they gain.
# A desktop's own chores stay below it, even on two cores.
CROWDED = 0.4
SHORTEST_RUN = 1e-9  # seconds: a coarse clock can read 0, which no ratio can be taken of
ENDLESS = (itertools.count, itertools.cycle, itertools.repeat)
TIME_UNITS = [("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)]
ROUNDS_UP = 0.9995  # to three digits, this much of a unit is written as 1


@dataclass(frozen=True)
class Timing:
    """One rival's seconds per run, beside those of the first rival."""

    runs: tuple[float, ...]
    baseline_runs: tuple[float, ...]

    @property
    def median(self) -> float:
        """The seconds of a typical run."""
        return statistics.median(self.runs)

    @property
    def speedup(self) -> float:
        """How many times faster than the first rival this one is."""
        return statistics.median(self.baseline_runs) / self.median

    @property
    def too_close(self) -> bool:
        """Whether these runs cannot tell this rival from the first."""
        ours, theirs = self.runs, self.baseline_runs
        if ours is theirs:
            return False
        overlap = min(ours) <= max(theirs) and min(theirs) <= max(ours)
        return overlap or 1 / NOISE < self.speedup < NOISE

    @property
    def spread(self) -> float:
        """The slowest run over the fastest, without the extremes, which do not move a median."""
        count = len(self.runs)
        middle = sorted(self.runs)[count // 4 : count - (count + 1) // 4]
        return middle[-1] / middle[0]

    @property
    def verdict(self) -> str:
        """The ratio to the first rival, in words."""
        if self.runs is self.baseline_runs:
            return "baseline"
        if self.too_close:
            return "too close to call"
        ratio = max(self.speedup, 1 / self.speedup)
        return f"{ratio:,.{1 if ratio < 10 else 0}f}× {'faster' if self.speedup > 1 else 'slower'}"


@dataclass(frozen=True, repr=False)
class Comparison(Mapping[str, Timing]):
    """Each rival's `Timing`, by name.

    `crowding` is the share of the cores that other programs held while none was idle.
    """

    runs: dict[str, tuple[float, ...]]
    crowding: float = field(default=0.0, kw_only=True)

    def __getitem__(self, name: str) -> Timing:
        return Timing(self.runs[name], next(iter(self.runs.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def against(self, baseline: str) -> "Comparison":
        """The same runs, with ratios taken against another rival."""
        return replace(self, runs={baseline: self.runs[baseline], **self.runs})

    @property
    def noise(self) -> str:
        """Why these runs were too noisy to read, and what to do. Empty if they were not."""
        causes = []
        if self.crowding >= CROWDED:
            causes.append(f"other programs held {self.crowding:.0%} of the cores")
        if unsteady := [name for name in self if self._is_unsteady(name)]:
            name = max(unsteady, key=lambda name: self[name].spread)
            low, high = (format_seconds(end(self.runs[name])) for end in (min, max))
            causes.append(f"the runs of {name!r} took from {low} to {high}")
        remedy = "Run it again when the machine is quieter."
        return f"Too noisy to read closely: {', and '.join(causes)}. {remedy}" if causes else ""

    def _is_unsteady(self, name: str) -> bool:
        """A wide spread does no harm if it is small beside the gap to every other rival."""
        spread, ours = self[name].spread, self[name].median
        others = [self[other].median for other in self if other != name]
        nearest = min((max(ours / theirs, theirs / ours) for theirs in others), default=1)
        return spread > WIDE_SPREAD and nearest < spread**2

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self)
        table = "\n".join(
            f"{name!s:{width}}  {format_seconds(timing.median):>8}  {timing.verdict:18}"
            f"(runs: {format_seconds(min(timing.runs))} to {format_seconds(max(timing.runs))})"
            for name, timing in self.items()
        )
        return f"{table}\n{self.noise}" if self.noise else table


def compare(
    rivals: Mapping[str, Callable[[], object]], *, repeats: int = 5, warmup: int = 1
) -> Comparison:
    """Find out which of several functions is fastest, and by how much.

    Each is timed `repeats` times, taking turns so that a busy moment hits them all. A generator,
    `map` or the like that a rival returns is run to its end, as part of the rival's time. A
    DataLoader, its iterator or a dataset is left as it is.

    Two rivals are too close to call if their runs overlap, or their medians are within 5%.
    """
    if not isinstance(rivals, Mapping) or not rivals:
        raise ValueError('compare needs a dict of rivals, such as {"old": old, "new": new}.')
    if repeats < 1:
        raise ValueError(f"repeats must be 1 or more, not {repeats}.")
    if warmup < 0:
        raise ValueError(f"warmup must be 0 or more, not {warmup}.")
    for name, rival in rivals.items():
        if not callable(rival):
            raise TypeError(
                f"{name!r} is a result ({type(rival).__name__}), not a function to time. "
                "Write `lambda: work(...)` in place of `work(...)`."
            )
    runs: dict[str, list[float]] = {name: [] for name in rivals}
    lazy_results: dict[str, object] = {}
    other_load = OtherLoad()
    for _ in range(warmup + repeats):
        for name, rival in rivals.items():
            try:
                wait_for_gpu()
                start = perf_counter()
                lazy_results[name] = _run_to_the_end(rival, lazy_results.get(name))
                wait_for_gpu()
                runs[name].append(max(perf_counter() - start, SHORTEST_RUN))
            except Exception as error:
                _name_the_rival(error, name)
                raise
    timed = {name: tuple(seconds[warmup:]) for name, seconds in runs.items()}
    return Comparison(timed, crowding=other_load.share())


def _run_to_the_end(rival: Callable[[], Any], used_up: object) -> object:
    """Returns the rival's result if it was lazy, so that the next run can tell a used one."""
    result = rival()
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("Calling an `async def` function runs none of it. Time a plain function.")
    is_lazy = isinstance(result, GeneratorType | map | filter | zip | enumerate)
    if not is_lazy and (type(result).__module__ != "itertools" or isinstance(result, ENDLESS)):
        return None
    if result is used_up:
        raise ValueError(
            "It returned an iterator that its last run used up. Make a new one inside the function."
        )
    deque(result, maxlen=0)
    return result


def _name_the_rival(error: Exception, name: str) -> None:
    """In the message where that can be extended, because Colab's IPython shows no notes."""
    note = f"(raised while timing {name!r})"
    if type(error).__str__ is Exception.__str__ and error.args == (str(error),):
        error.args = (f"{error} {note}",)
    else:
        error.add_note(note)


def time_unit(seconds: float) -> tuple[str, float]:
    """The unit that suits a time, and how many seconds it has."""
    return next((unit for unit in TIME_UNITS if seconds >= ROUNDS_UP * unit[1]), TIME_UNITS[-1])


def format_seconds(seconds: float, *, like: float | None = None) -> str:
    """A time to three digits, in the unit that suits it, or that suits the time `like`."""
    unit, size = time_unit(seconds if like is None else like)
    value = seconds / size
    digits = f"{value:,.0f}" if value >= 100 else f"{Decimal(f'{value:.3g}'):f}"
    return f"{digits} {unit}"


def wait_for_gpu() -> None:
    """Call before reading a clock: a GPU works on after the call that gave it the work returns."""
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
