"""The result of `diagnose`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from feedlab.diagnosis.preview import Preview
    from feedlab.diagnosis.stages import Stage, StageProfile

LEAST_WORK = 1e-6  # of the time: a step that takes none would make the ceiling infinite
NOTABLE_WAIT = 0.2  # of the time: below it, a perfect loader would gain less than a quarter


@dataclass(frozen=True)
class Finding:
    """`message` is the evidence. `lesson` is a number such as "02", or "" where none teaches it."""

    code: str
    message: str
    fix: str = ""
    lesson: str = ""


@dataclass(frozen=True)
class Column:
    """One column, over all the batches that were inspected.

    `shape` includes the batch axis, and has None for an axis whose length varies. A list with an
    entry for each sample counts as such an axis. `dtype` reads like "float32" or "str". `range`
    is the lowest and highest finite value, or None where the column has no numbers.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    range: tuple[float, float] | None


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`waiting` is the share of the time that the step spent waiting, if there was a step.

    `class_counts` has the inspected samples of each class, by name where the dataset has names,
    in the order of the classes. It is empty if no column holds classes. `preview` shows the first
    batch. `profile` is None where the stages could not be measured.
    """

    faults: list[Finding]
    advice: list[Finding]
    unchecked: list[str]
    batches: int
    consumed: bool
    waiting: float | None
    columns: list[Column] = field(default_factory=list)
    class_counts: dict[int | str, int] = field(default_factory=dict)
    preview: "Preview | None" = None
    profile: "StageProfile | None" = None

    @property
    def ceiling(self) -> float | None:
        """The most that a faster loader could speed up training."""
        return None if self.waiting is None else 1 / max(1 - self.waiting, LEAST_WORK)

    @property
    def stages(self) -> "list[Stage]":
        """Where a batch's time goes, slowest first."""
        return list(self.profile.stages) if self.profile else []

    def batches_per_second(self, workers: int) -> float | None:
        """The throughput that the stages predict for so many workers, if they were measured."""
        return self.profile.batches_per_second(workers) if self.profile else None

    @property
    def headline(self) -> str:
        """Whether the data is right, and whether the model waits for it."""
        count = {0: "No fault", 1: "1 fault"}.get(len(self.faults), f"{len(self.faults)} faults")
        data = f"{count} found in {self.batches:,} batch{'es' * (self.batches != 1)}"
        if not self.batches and self.faults:
            return f"{count} found."
        if self.waiting is None:
            return f"{data}. Whether the model waits was not measured."
        if self.waiting <= NOTABLE_WAIT:
            return f"{data}. The model hardly waits for data: {self.waiting:.0%} of the time."
        joint = "and" if self.faults else "but"
        return f"{data}, {joint} the model waits for data {self.waiting:.0%} of the time."

    def __repr__(self) -> str:
        from feedlab.diagnosis.text import diagnosis_text

        return diagnosis_text(self)

    def _repr_html_(self) -> str:
        from feedlab.widgets.diagnosis import diagnosis_html

        return diagnosis_html(self)
