"""What follows from a loader's stages: its speed with other workers, and what to mend first."""

from dataclasses import dataclass, replace

from feedlab.diagnosis.stages.naming import Stage
from feedlab.measuring.timing import SHORTEST_RUN, format_seconds

WORTHWHILE = 1.2  # a smaller gain is within the prediction's error
NEARLY_BEST = 0.95  # of the best rate: workers cost memory, so the fewest that reach it are advised
WORKERS_PER_CORE = 4  # the most that are advised, when they mostly wait
SHOWN_SHARE = 0.01  # of a batch: smaller stages are summed in the text


@dataclass(frozen=True)
class Costs:
    """Seconds per batch, by where they are spent."""

    alone: float  # to make it with no workers
    in_worker: float  # to make it in a worker
    cpu: float  # the part of that on a core, summed over threads
    main: float = 0.0  # what stays in the main process, such as a wrapper's work
    receiving: float = 0.0  # to take it over from a worker
    in_main: frozenset[str] = frozenset()  # the labels of the stages that run only there
    cores: int = 1
    most_workers: int | None = None  # a stream has work for one worker per shard

    def per_batch(self, workers: int, step: float) -> float:
        """The slowest of three sets the pace: the workers, the cores and the main process."""
        if not workers:
            return max(self.alone + self.main + step, SHORTEST_RUN)
        busy, here = min(workers, self.most_workers or workers), self.main + self.receiving
        return max(self.in_worker / busy, (self.cpu + here) / self.cores, here + step, SHORTEST_RUN)


@dataclass(frozen=True)
class Advice:
    """`gain` is how many times as fast things would run if the stage took no time."""

    evidence: str
    outlook: str
    gain: float


@dataclass(frozen=True)
class StageProfile:
    """A loader's stages, slowest first, in seconds per batch in one process."""

    stages: list[Stage]
    batches: int
    workers: int
    unchecked: list[str]
    costs: Costs | None = None

    @property
    def busy_seconds(self) -> float:
        """The time of all the batches that were taken, without any start of workers."""
        return self.batches * self.seconds

    @property
    def seconds(self) -> float:
        """The time of a whole batch."""
        return sum(stage.seconds for stage in self.stages)

    def batches_per_second(self, workers: int, step: float = 0.0) -> float:
        """The rate to expect with so many workers, once they have started.

        `step` is the seconds of a training step that leaves the cores free, as one on a GPU does.
        """
        if workers < 0 or workers != int(workers):
            raise ValueError(f"workers must be a whole number from 0 up, not {workers}.")
        if not step >= 0:
            raise ValueError(f"step must be 0 seconds or more, not {step}.")
        if self.costs is None:
            raise ValueError(f"No stage was measured. {' '.join(self.unchecked)}".strip())
        return 1 / self.costs.per_batch(workers, step)

    def advice(self, step: float = 0.0) -> Advice | None:
        """What to do about the slowest stage, with a training step of `step` seconds."""
        if self.costs is None or not self.stages:
            return None
        slowest, now = self.stages[0], self.costs.per_batch(self.workers, step)
        gain = now / _without(slowest, self.costs).per_batch(self.workers, step)
        evidence = (
            f"The slowest stage is `{slowest.label}`, with {format_seconds(slowest.seconds)} "
            f"of a batch's {format_seconds(self.seconds)}."
        )
        if slowest.label in self.costs.in_main:
            evidence += " It runs in the main process, where workers cannot help."
        outlook = f"Without this stage, expect at most {gain:,.1f}× the speed."
        return Advice(evidence, outlook + self._more_workers(self.costs, step), gain)

    def _more_workers(self, costs: Costs, step: float) -> str:
        waits = costs.cpu < costs.in_worker / WORTHWHILE
        counts = range(costs.cores * (WORKERS_PER_CORE if waits else 1) + 1)
        rates = [self.batches_per_second(count, step) for count in counts]
        best = next(count for count in counts if rates[count] >= NEARLY_BEST * max(rates))
        gain = rates[best] / self.batches_per_second(self.workers, step)
        return f" With `num_workers={best}`, expect about {gain:,.1f}×." * (gain >= WORTHWHILE)

    def rows(self) -> list[tuple[str, float]]:
        """Each stage's label and seconds, with the smallest summed up."""
        rows = [
            (s.label, s.seconds) for s in self.stages if s.seconds >= SHOWN_SHARE * self.seconds
        ]
        small = self.stages[len(rows) :]
        return rows + [("the rest", sum(stage.seconds for stage in small))] * bool(small)


def _without(stage: Stage, costs: Costs) -> Costs:
    if stage.label in costs.in_main:
        return replace(costs, main=max(costs.main - stage.seconds, 0.0))
    return replace(
        costs,
        alone=max(costs.alone - stage.seconds, 0.0),
        in_worker=max(costs.in_worker - stage.seconds, 0.0),
        cpu=max(costs.cpu - stage.seconds + stage.waiting, 0.0),
    )
