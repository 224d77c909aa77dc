"""A file with its split and class, and the names of the classes."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd


class Segment(NamedTuple):
    """A part of a recording, in seconds. None stands for the recording's own start or end."""

    start: float | None = None
    end: float | None = None


@dataclass(slots=True)
class Entry:
    """A row of the dataset: a file, by its path below the folder, and what a table says of it."""

    path: str
    split: str = ""
    label: str = ""
    extras: dict[str, Any] = field(default_factory=dict)  # the table's other cells
    table: str = ""
    where: str = ""  # the table and the line, for messages
    segment: Segment | None = None

    @property
    def name(self) -> str:
        return f"{self.path} ({self.where})" if self.segment else self.path


def as_text(value: Any) -> str:
    """A value from Python as a name. pandas holds 2 as 2.0 once a column has a gap."""
    if isinstance(value, str):
        return str(value)
    if pd.api.types.is_list_like(value):
        raise ValueError(
            f"A file has one class, and {value!r} is several. Keep them in an ordinary column of "
            "a table, and pass:\n    label_column=False"
        )
    if pd.isna(value):
        return ""
    fraction = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    return str(int(value)) if fraction and float(value).is_integer() else str(value)


def class_names(labels: Iterable[str]) -> list[str]:
    """Sorted by name, or by value if all are whole numbers."""
    names = sorted(set(labels) - {""})
    return sorted(names, key=int) if all(n.removeprefix("-").isdecimal() for n in names) else names
