"""The counts of a run, each between its start and a reference solution's."""

import math
import time
from dataclasses import dataclass, field
from statistics import fmean

from feedlab.exercises.challenges.jobs import FILES, SHARDS, Job, Store
from feedlab.exercises.challenges.running import EPOCHS, Counts
from feedlab.exercises.judging import Wrong
from feedlab.measuring.timing import format_seconds
from feedlab.widgets.markup import GREEN, ORANGE, card
from feedlab.widgets.score_sheet import score_sheet

FOR_BEING_RIGHT = 0.4  # of the mark
RECORD = "application/vnd.feedlab.score+json"  # in a saved notebook, for grading
PLACEHOLDER = "your name"
UNSET = (
    f"`SEED` is still {PLACEHOLDER!r}. In a graded course, put your student id there and run "
    "that cell again, or you will be graded on another pipeline than this one."
)
LABEL_BYTES = 8
HEADERS = 20_000  # bytes: room for the labels, and for the file format's own


def reference_counts(job: Job, store: Store) -> Counts:
    """Fetch each shard once, store what is resized in its narrowest type, and send that type."""
    return {
        "requests": SHARDS,
        "bytes fetched": sum(shard.stat().st_size for shard in store.folder.glob("shards/*")),
        "bytes stored": store.wholes.numel() * job.itemsize + HEADERS,
        "bytes in the batches": EPOCHS
        * FILES
        * (math.prod(job.shape) * job.itemsize + LABEL_BYTES),
    }


@dataclass(frozen=True, repr=False)
class Score:
    """`.passed` is the gate. `.mark` runs from 0 to 1, and is 0 unless the gate is passed."""

    wrongs: list[Wrong]
    start: Counts
    best: Counts
    counts: Counts | None = None
    seconds: float = math.nan
    ceiling: float = math.nan
    seed: str = ""
    source: str = ""
    made: float = field(default_factory=time.time, compare=False)  # cells' numbers start anew

    @property
    def symptoms(self) -> list[str]:
        return [str(wrong) for wrong in self.wrongs]

    @property
    def passed(self) -> bool:
        return not self.wrongs

    @property
    def closed(self) -> dict[str, float]:
        """For each count, the share of the way from the start to the best, on a log scale."""
        return {
            name: min(
                max(
                    math.log(self.start[name] / max(count, 1), self.start[name] / self.best[name]),
                    0,
                ),
                1,
            )
            for name, count in (self.counts or {}).items()
        }

    @property
    def mark(self) -> float:
        earned = FOR_BEING_RIGHT + (1 - FOR_BEING_RIGHT) * fmean(self.closed.values() or [0])
        return round(earned, 9) if self.passed else 0.0

    def _verdict(self) -> tuple[str, str]:
        lines = [f"- {symptom}" for symptom in self.symptoms]
        if self.counts:
            took, least = format_seconds(self.seconds), format_seconds(self.ceiling)
            lines.append(
                f"{EPOCHS} epochs took {took}. With batches that cost nothing, they would take "
                f"{least}. Time is not marked."
            )
            if not self.passed:
                lines.append("The mark is 0 until the data is right, whatever the counts below.")
        lines += [UNSET] if self.seed == PLACEHOLDER else []
        title = f"Passed, with a mark of {self.mark:.0%}." if self.passed else "Not passed."
        return title, "\n".join(["", *lines])

    def _rows(self) -> dict[str, tuple[int, int, int, float]]:
        return {
            name: (self.start[name], count, self.best[name], self.closed[name])
            for name, count in (self.counts or {}).items()
        }

    def __repr__(self) -> str:
        rows = [
            f"{name}: {yours:,} (start {start:,}, best {best:,}): {closed:.0%}"
            for name, (start, yours, best, closed) in self._rows().items()
        ]
        return "\n".join(["".join(self._verdict()), *rows])

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        record = {"seed": self.seed, "source": self.source, "mark": self.mark, "time": self.made}
        return {RECORD: record}

    def _repr_html_(self) -> str:
        views = [wrong.picture for wrong in self.wrongs if wrong.picture]
        views += [score_sheet(self._rows())] if self.counts else []
        pictures = "".join(view.picture_html() for view in views)
        return card(*self._verdict(), GREEN if self.passed else ORANGE, pictures)
