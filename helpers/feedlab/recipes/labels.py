"""Labels as people hold them, turned into the one tensor that a loss takes."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import torch

Names = Sequence[Any] | None
MARKS_FOR_NONE = ("#n/a", "n/a", "na", "<na>", "nan", "null", "-1", "?")


def encode_labels(
    labels: Iterable[Any], names: Names, name_row: Callable[[int], str]
) -> tuple[torch.Tensor, list[Any] | None]:
    """The labels in the order in which they are held, and the classes' names if they are known.

    A class, by number or by name, becomes an int64. Several classes for a row become a float32 row
    of zeros and ones. Fractions, such as a quantity to predict, become float32.
    """
    categories = getattr(getattr(labels, "dtype", None), "categories", None)  # pandas keeps them
    if names is None and categories is not None and all(isinstance(c, str) for c in categories):
        names = categories
    known = None if names is None else as_list(names)
    rows = [_tidy(label) for label in as_list(labels)]
    if missing := [number for number, label in enumerate(rows) if is_missing(label)]:
        raise ValueError(
            f"{len(missing):,} row(s) have no label, such as {name_row(missing[0])}, whose label "
            f"is {rows[missing[0]]!r}. Filter them out, or give no labels at all."
        )
    if any(isinstance(label, list) for label in rows):
        return _several([row if isinstance(row, list) else [row] for row in rows], known)
    if known is None and any(isinstance(label, float) and label % 1 for label in rows):
        return torch.tensor(rows, dtype=torch.float32), None
    numbers, known = _class_numbers(rows, known)
    return torch.tensor(numbers, dtype=torch.int64), known


def as_list(values: Any) -> list[Any]:
    """By position: a pandas column is indexed by its labels, which a shuffle leaves in place."""
    if isinstance(values, Mapping | str) or not hasattr(values, "__iter__"):
        raise TypeError(f"Expected a list with a value for each row, not {type(values).__name__}.")
    return _rows_of(values.to_numpy() if hasattr(values, "columns") else values)


def _rows_of(values: Any) -> list[Any]:
    if getattr(values, "shape", ())[1:] == (1,):  # a table of one column
        values = values[:, 0]
    return values.tolist() if hasattr(values, "tolist") else list(values)


def is_missing(label: Any) -> bool:
    """None, NaN, pandas' NA, empty text, or the -1 with which `datasets` marks no label."""
    if isinstance(label, list):
        return any(map(is_missing, label))
    if isinstance(label, float):
        return math.isnan(label)
    return not isinstance(label, str | Real) or label in ("", -1)


def class_names(labels: Iterable[str]) -> list[str]:
    """The different labels, sorted, with numbers in their own order."""
    names = sorted(set(labels), key=lambda name: (int(name) if name.isdecimal() else -1, name))
    first_spelling = {name.casefold(): name for name in reversed(names)}
    for name in names:
        parts = re.split(r"\s*[|,; ]\s*", name.casefold())
        if (other := first_spelling[name.casefold()]) != name:
            doubt = f"and {other!r} differ only in case. Spell them alike"
        elif name.casefold() in MARKS_FOR_NONE:
            doubt = "may mark a missing one. Take those rows out"
        elif re.fullmatch(r"\[.*\]", name) or (
            parts[1:] and all(p in first_spelling for p in parts)
        ):
            doubt = "may be several labels. Give a dataset a list for each row"
        else:
            continue
        raise ValueError(f"The label {name!r} {doubt} or, if it is a class, list all in `names`.")
    return names


def _tidy(label: Any) -> Any:
    label = label.tolist() if hasattr(label, "tolist") else label
    if isinstance(label, list | tuple | set | frozenset):
        return [_tidy(part) for part in label]
    return label.strip() if isinstance(label, str) else label


def _class_numbers(labels: list[Any], names: list[Any] | None) -> tuple[list[int], list | None]:
    if names is None and any(isinstance(label, str) for label in labels):
        labels = [str(label) for label in labels]
        names = class_names(labels)
    number_of = {name: number for number, name in enumerate(names or ())}
    numbers = [number_of.get(label, label) for label in labels]
    for label in set(numbers):
        if isinstance(label, str) or label % 1 or label < 0 or (names and label >= len(names)):
            expected = f"one of the classes {names}" if names else "a class number, from 0 up"
            raise ValueError(f"The label {label!r} is not {expected}.")
    return [int(number) for number in numbers], names


def _several(rows: list[list[Any]], names: list[Any] | None) -> tuple[torch.Tensor, list | None]:
    flat = [label for row in rows for label in row]
    is_table = len({len(row) for row in rows}) == 1 and not any(isinstance(x, str) for x in flat)
    if is_table and len(rows[0]) > 1 and (names is None or len(names) == len(rows[0])):
        if set(flat) <= {0, 1} or any(isinstance(label, float) for label in flat):
            return torch.tensor(rows, dtype=torch.float32), names  # a column for each class
        if names is None:
            raise ValueError(
                f"Are labels such as {rows[0]} a row's classes, or numbers to predict? For "
                "classes, list them all in `names`. For numbers to predict, pass floats."
            )
    numbers, names = _class_numbers(flat, names)
    marks = torch.zeros(len(rows), len(names) if names else max(numbers, default=-1) + 1)
    marks[[number for number, row in enumerate(rows) for _ in row], numbers] = 1
    return marks, names
