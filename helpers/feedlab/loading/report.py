"""What `load` decided, for a reader and for a program."""

from collections import Counter
from dataclasses import dataclass, field

from datasets import ClassLabel, Dataset, DatasetDict

CLASSES_SHOWN = 10  # all of Fashion-MNIST's or CIFAR-10's, and still a line or two
LONGEST_NAME = 30  # a sentence that was taken for a class must not flood the line


@dataclass(frozen=True, repr=False)
class LoadReport:
    """Where the files, the labels and the splits came from, and how many rows there are.

    `counts[split][class]` has every class, in the order of the labels. `rows[split]` also counts
    rows with no label. `left_out` gives the reason for each file that was left out, and `warnings`
    the text of the other warnings.
    """

    files: str
    labels: str
    splits: str
    rows: dict[str, int]
    counts: dict[str, dict[str, int]]
    left_out: dict[str, str] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = {"Files": self.files, "Labels": self.labels, "Splits": self.splits}
        lines |= {split: _in_brief(rows, self.counts[split]) for split, rows in self.rows.items()}
        if self.left_out:
            lines["Left out"] = f"{len(self.left_out):,} file(s), with the reasons in .left_out"
        if self.warnings:
            lines["Check"] = f"{len(self.warnings)} warning(s), also in .warnings"
        width = max(map(len, lines)) + 2
        return "\n".join(f"{title + ':':<{width}}{text}" for title, text in lines.items())


class Loaded(DatasetDict):
    """A `DatasetDict` with the `report` of how it was loaded."""

    report: LoadReport


def reported(data: dict[str, Dataset], *, files: str, labels: str, splits: str) -> Loaded:
    """The splits with their report. The counts are read from the data itself."""
    loaded = Loaded(data)
    rows = {str(split): len(dataset) for split, dataset in data.items()}
    counts = {str(split): _class_counts(dataset) for split, dataset in data.items()}
    loaded.report = LoadReport(files, labels, splits, rows, counts)
    return loaded


def _class_counts(dataset: Dataset) -> dict[str, int]:
    if not isinstance(classes := dataset.features.get("label"), ClassLabel):
        return {}
    found = Counter(dataset.select_columns("label").with_format("arrow")[:]["label"].to_pylist())
    return {name: found[number] for number, name in enumerate(classes.names)}


def _in_brief(rows: int, counts: dict[str, int]) -> str:
    def shown(name: str) -> str:
        short = name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 1]}…"
        return f"{short!r} {counts[name]:,}"

    total, unlabelled = f"{rows:,} row{'s' * (rows != 1)}", rows - sum(counts.values())
    if unlabelled == rows:
        return f"{total}, with no labels" if counts else total
    if len(counts) <= CLASSES_SHOWN:
        classes = f": {', '.join(map(shown, counts))}"
    else:
        rarest, *_, commonest = sorted(counts, key=counts.__getitem__)
        classes = f" in {len(counts):,} classes, from {shown(rarest)} to {shown(commonest)}"
    return total + classes + (f"; {unlabelled:,} with no label" if unlabelled else "")
