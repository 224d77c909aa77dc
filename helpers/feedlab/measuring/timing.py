"""Time rivals fairly: after a warm-up, in turn, several times."""

import statistics
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from time import perf_counter

# Runs on a busy machine wander by about this much even when their ranges happen not to overlap.
NOISE = 1.05


@dataclass(frozen=True)
class Timing:
    """One rival's seconds per run, beside those of the first rival."""

    runs: tuple[float, ...]
    baseline_runs: tuple[float, ...]

    @property
    def median(self) -> float:
        return statistics.median(self.runs)

    @property
    def speedup(self) -> float:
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
    def verdict(self) -> str:
        if self.runs is self.baseline_runs:
            return "baseline"
        if self.too_close:
            return "too close to call"
        ratio = max(self.speedup, 1 / self.speedup)
        return f"{ratio:,.{1 if ratio < 10 else 0}f}× {'faster' if self.speedup > 1 else 'slower'}"


@dataclass(frozen=True, repr=False)
class Comparison(Mapping[str, Timing]):
    """Each rival's `Timing`, by name."""

    runs: dict[str, tuple[float, ...]]

    def __getitem__(self, name: str) -> Timing:
        return Timing(self.runs[name], next(iter(self.runs.values())))

    def __iter__(self) -> Iterator[str]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def against(self, baseline: str) -> "Comparison":
        """The same runs, with ratios taken against another rival."""
        return Comparison({baseline: self.runs[baseline], **self.runs})

    def __repr__(self) -> str:
        width = max(len(str(name)) for name in self)
        return "\n".join(
            f"{name!s:{width}}  {format_seconds(timing.median):>8}  {timing.verdict:18}"
            f"(runs: {format_seconds(min(timing.runs))} to {format_seconds(max(timing.runs))})"
            for name, timing in self.items()
        )


def compare(
    rivals: Mapping[str, Callable[[], object]], *, repeats: int = 5, warmup: int = 1
) -> Comparison:
    """Time each rival `repeats` times, taking turns so that a busy moment hits them all."""
    if not isinstance(rivals, Mapping) or not rivals:
        raise ValueError('compare needs a dict of rivals, such as {"old": old, "new": new}.')
    if repeats < 1:
        raise ValueError(f"repeats must be 1 or more, not {repeats}.")
    for name, rival in rivals.items():
        if not callable(rival):
            raise TypeError(
                f"{name!r} is a result ({type(rival).__name__}), not a function to time. "
                "Write `lambda: work(...)` in place of `work(...)`."
            )
    runs: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(warmup + repeats):
        for name, rival in rivals.items():
            wait_for_gpu()
            start = perf_counter()
            rival()
            wait_for_gpu()
            runs[name].append(max(perf_counter() - start, 1e-9))
    return Comparison({name: tuple(seconds[warmup:]) for name, seconds in runs.items()})


def format_seconds(seconds: float) -> str:
    for unit, size in [("h", 3600), ("min", 60), ("s", 1), ("ms", 1e-3), ("µs", 1e-6)]:
        if seconds >= 0.9995 * size or unit == "µs":
            break
    value = seconds / size
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def wait_for_gpu() -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        torch.cuda.synchronize()
