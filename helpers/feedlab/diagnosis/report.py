"""The result of `diagnose`, and its words."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from feedlab.diagnosis.findings import NOTABLE_WAIT, Column, Finding, Preview
from feedlab.diagnosis.stages import Stage, StageProfile
from feedlab.measuring.timing import CROWDED, format_seconds

Section = tuple[str, str, Literal["healthy", "fault", "advice", "remark"]]  # title, text, kind

LEAST_WORK = 1e-6  # of the time: a step that takes none would make the ceiling infinite
MOSTLY_WAITING = 0.5  # from here the ceiling is 2× or more, and a second decimal is noise
LINE_WIDTH, BAR_WIDTH = 100, 30
SHOWN_ROWS = 12  # of columns, and of classes


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """`waiting` is the share of the time that the step spent waiting, if there was a step.

    `class_counts` has the inspected samples of each class, by name where the dataset has names,
    in the order of the classes. It is empty if no column holds classes. `preview` shows the first
    batch. `profile` is None where the stages could not be measured. `incomplete` says why "no
    fault" would promise too much. `crowding` is the share of the cores that other programs held.

    `columns` has each column's name, shape, dtype and range. `batches` is how many were inspected,
    and `consumed` says that they came from a one-shot iterable, and are gone.
    """

    faults: list[Finding]
    advice: list[Finding]
    unchecked: list[str]
    batches: int
    consumed: bool
    waiting: float | None
    columns: list[Column] = field(default_factory=list)
    class_counts: dict[int | str, int] = field(default_factory=dict)
    preview: Preview | None = None
    profile: StageProfile | None = None
    incomplete: list[str] = field(default_factory=list)
    crowding: float = 0.0

    @property
    def ceiling(self) -> float | None:
        """The most that a faster loader could speed up training."""
        return None if self.waiting is None else 1 / max(1 - self.waiting, LEAST_WORK)

    @property
    def stages(self) -> list[Stage]:
        """Where a batch's time goes, slowest first."""
        return list(self.profile.stages) if self.profile else []

    def batches_per_second(self, workers: int) -> float | None:
        """The throughput that the stages predict for so many workers, if they were measured."""
        return self.profile.batches_per_second(workers) if self.profile else None

    @property
    def headline(self) -> str:
        """Whether the data is right and whether the model waits, after any reason for doubt."""
        doubt = f"Incomplete: {'; '.join(self.incomplete)}. " * bool(self.incomplete)
        busy = f" Other programs held {self.crowding:.0%} of the cores, so do not trust the times."
        return doubt + self._verdict() + busy * (self.crowding >= CROWDED)

    def _verdict(self) -> str:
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
        return diagnosis_text(self)


def diagnosis_text(found: Diagnosis) -> str:
    """What `print` shows for the result of `diagnose`."""
    *findings, gaps = (_wrapped(f"{title} {text}") for title, text, _ in sections(found))
    parts = []
    if found.columns:
        parts.append(_table("Columns:", column_rows(found)))
    if found.class_counts:
        parts.append(_wrapped(f"Classes: {classes_text(found)}"))
    if rows := stage_rows(found):
        bars = [
            (name, time, f"{share:4.0%} {'#' * round(BAR_WIDTH * share)}")
            for name, time, share in rows
        ]
        parts.append(f"{_table('The time of a batch:', bars)}\n{_wrapped(forecast_text(found))}")
    return "\n\n".join([*findings, *parts, gaps])


def sections(found: Diagnosis) -> list[Section]:
    """The report's words, for a view to lay out. The last says what was not checked."""
    remarks = []
    if found.consumed:
        remarks.append(
            "The batches came from a one-shot iterable, and are consumed: make a new one."
        )
    if found.waiting is not None:
        gain = f"{found.ceiling:,.{2 if found.waiting < MOSTLY_WAITING else 1}f}×"
        remarks.append(f"So the ceiling, with a perfect loader, is {gain} the present speed.")
    waits = any(one.code == "waiting" for one in found.advice)
    is_well = not (found.faults or found.incomplete or waits)
    return [
        (found.headline, " ".join(remarks), "healthy" if is_well else "remark"),
        *((f"Fault `{one.code}`.", _with_fix(one), "fault") for one in found.faults),
        *((f"Advice `{one.code}`.", _with_fix(one), "advice") for one in found.advice),
        ("Not checked:", "".join(f"\n• {gap}" for gap in found.unchecked), "remark"),
    ]


def column_rows(found: Diagnosis) -> list[tuple[str, ...]]:
    def row(column: Column) -> tuple[str, ...]:
        shape = ", ".join("?" if side is None else str(side) for side in column.shape)
        span = "{:.4g} to {:.4g}".format(*column.range) if column.range else ""
        return column.name, f"({shape})", column.dtype, span

    more = len(found.columns) - SHOWN_ROWS
    return [*map(row, found.columns[:SHOWN_ROWS])] + [(f"and {more} more", "", "", "")] * (more > 0)


def classes_text(found: Diagnosis) -> str:
    counts = found.class_counts
    if len(counts) <= SHOWN_ROWS:
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items())
    rarest, *_, commonest = sorted(counts, key=counts.__getitem__)
    ends = f"from {counts[rarest]:,} ({rarest}) to {counts[commonest]:,} ({commonest})"
    return f"{len(counts):,} were seen, with counts {ends}"


def stage_rows(found: Diagnosis) -> list[tuple[str, str, float]]:
    """Each stage's label, time and share."""
    rows = found.profile.rows() if found.profile else []
    total = sum(seconds for _, seconds in rows)
    return [(label, format_seconds(seconds), seconds / total) for label, seconds in rows]


def forecast_text(found: Diagnosis) -> str:
    if not found.profile or not found.profile.costs:
        return ""
    cores = found.profile.costs.cores
    counts = sorted({0, 1, 2, cores // 2, cores, found.profile.workers})
    rates = ", ".join(f"{found.profile.batches_per_second(n):,.1f} with {n}" for n in counts)
    return f"Batches a second to expect on {cores} cores: {rates} workers."


def _with_fix(finding: Finding) -> str:
    lesson = f" See lesson {finding.lesson}." if finding.lesson else ""
    place = f"\nSee {finding.place}." if finding.place else ""
    return f"{finding.message}{place}\nFix: {finding.fix}{lesson}"


def _wrapped(text: str) -> str:
    wrapper = textwrap.TextWrapper(LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, text.split("\n")))


def _table(title: str, rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return "\n  ".join([title, *lines])
