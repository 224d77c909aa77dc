"""What the user can tell `load` about a layout."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal

LabelOf = Callable[[Path], object]
SplitOf = Callable[[Path], str | None]
Column = str | int


@dataclass(frozen=True)
class Options:
    """The docstring of `load` explains each. None means that it was not given."""

    table: Any = None
    file_column: Column | None = None
    label_column: Column | Literal[False] | None = None
    label: LabelOf | None = None
    split: SplitOf | None = None
    edit_table: Callable[[Any], Any] | None = None
    keep_unlisted: bool | None = None
    ignore: str | Sequence[str] | None = None

    def __post_init__(self) -> None:
        examples = {
            "label": "lambda path: path.parent.name. For a table's column, pass label_column",
            "split": "lambda path: 'train'. To pick one split, index the result: load(...)['test']",
            "edit_table": "lambda rows: rows.dropna()",
        }
        for name, example in examples.items():
            if name in self.given and not callable(getattr(self, name)):
                raise TypeError(f"{name} must be a function, such as {example}.")
        if self.label and self.names_label_column:
            raise ValueError("label and label_column both give the labels. Pass only one of them.")

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    @property
    def names_label_column(self) -> bool:
        return self.label_column is not None and self.label_column is not False  # 0 is a column

    @property
    def settles_labels(self) -> bool:
        return self.label is not None or self.label_column is not None


def as_list(one_or_more: Any) -> list[str]:
    several = [one_or_more] if isinstance(one_or_more, str | os.PathLike) else one_or_more or []
    return [os.fspath(item) for item in several]
