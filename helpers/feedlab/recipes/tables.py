"""Read a CSV or TSV file that lists files, with their classes or transcripts."""

import csv
import re
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from .times import time_columns

Row = dict[str, str]
# What each column is commonly called, in lower case and without spaces or underscores.
HEADINGS = {
    "file": (
        "filename", "filepath", "file", "path", "imagepath", "imagename", "image", "img", "photo",
        "audiopath", "audiofilepath", "wavfilename", "audio", "clip", "recording", "fname",
        "imageid", "id",
    ),
    "label": ("label", "labels", "class", "classname", "category", "target", "eventlabel"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "group": (),  # only if it is named
    "split": ("split",),
    "is_valid": ("isvalid",),  # fastai's way to give the split
}  # fmt: skip
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
OTHER_TABLES = (".xlsx", ".xls", ".ods", ".jsonl", ".parquet")
LINES_OF_TITLE = 10  # that may stand above the headings


class Columns(NamedTuple):
    """The headings that the user named. None stands for any of the common ones."""

    file: str | None = None
    label: str | None = None
    text: str | None = None
    group: str | None = None


def split_named(name: str) -> str | None:
    """The split that a name such as "Val", "seg_train" or "PublicTest" stands for."""
    words = re.findall("[A-Z]?[a-z]+|[A-Z]+", name)
    splits = {SPLITS[word.lower()] for word in words if word.lower() in SPLITS}
    return splits.pop() if len(splits) == 1 else None


def read_table(table: Path, columns: Columns, *, needs_targets: bool) -> list[Row]:
    """Each row's `file`, and whichever other `HEADINGS` and times the table has."""
    if table.suffix.lower() in (*OTHER_TABLES, ".json", ".gz", ".zip"):
        raise ValueError(f'Only CSV and TSV tables are read. Save {table} as "CSV UTF-8".')
    try:
        with table.open(encoding="utf-8-sig", newline="") as file:
            lines = file.readlines()
    except UnicodeDecodeError:
        raise ValueError(f'{table} is not in UTF-8. Save it as "CSV UTF-8".') from None
    for separator in ",;\t":
        # In a TSV, such as Common Voice's, a quotation mark is part of the text.
        quoting: Any = csv.QUOTE_NONE if separator == "\t" else csv.QUOTE_MINIMAL
        reader = csv.reader(lines, delimiter=separator, quoting=quoting, skipinitialspace=True)
        for headings in islice(reader, LINES_OF_TITLE):
            if "file" in (places := _places(table, headings, columns)):
                if needs_targets:
                    _check_targets(table, headings, places, columns)
                cells = [_cells(table, reader.line_num, row, len(headings)) for row in reader]
                return _rows([row for row in cells if any(row)], places)
    raise ValueError(
        f"Found no heading for the files in {table}, which begins {''.join(lines[:1]).strip()!r}. "
        "It needs a row of headings, between commas, semicolons or tabs. Name the files' heading "
        'as the `file_column` ("" for an empty one), or name another `table`.'
    )


def _places(table: Path, headings: list[str], columns: Columns) -> dict[str, int]:
    simple, places = [_simplified(heading) for heading in headings], {}
    claimed = {_simplified(named) for named in columns if named is not None}
    for role, usual in HEADINGS.items():
        named = getattr(columns, role, None)
        names = [name for name in usual if name not in claimed] if named is None else [named]
        found = [name for name in map(_simplified, names) if name in simple]
        if "file" in places and len(found) > 1:
            raise ValueError(f"{table} has the columns {headings}. Choose the `{role}_column`.")
        if found:
            places[role] = simple.index(found[0])
    return places | {role: headings.index(name) for role, name in time_columns(headings).items()}


def _check_targets(
    table: Path, headings: list[str], places: Mapping[str, int], columns: Columns
) -> None:
    for role in ("label", "text", "group"):
        if (named := getattr(columns, role)) is not None and role not in places:
            raise ValueError(f"{table} has no column {named!r}. It has {headings}.")
    if not {"label", "text"} & set(places):
        raise ValueError(
            f"{table} has the columns {headings}. Name one as the `label_column` or `text_column`. "
            "To take the classes from the folders instead, pass table=False."
        )


def _simplified(heading: str) -> str:
    return re.sub(r"[\s_-]", "", str(heading)).casefold()


def _cells(table: Path, line: int, cells: list[str], width: int) -> list[str]:
    if any(cells[width:]) or any("\n" in cell for cell in cells):
        raise ValueError(
            f"The row that ends on line {line} of {table} does not fit under its {width} headings. "
            "Put quotation marks around a text with a comma, and double those inside it."
        )
    return [_unquoted(cell.strip()) for cell in cells[:width]] + [""] * (width - len(cells))


def _unquoted(cell: str) -> str:
    """pandas and spreadsheets do quote a TSV's cell if it has a quotation mark, doubled."""
    is_quoted = '""' in cell and re.fullmatch('"([^"]|"")*"', cell)
    return cell[1:-1].replace('""', '"') if is_quoted else cell


def _rows(cells: list[list[str]], places: dict[str, int]) -> list[Row]:
    for at, column in enumerate(zip(*cells, strict=True)):  # a split's column has many headings
        values = set(column)
        if at not in places.values() and len(values) < 5 and all(map(split_named, values)):
            places = {"split": at, **places}
    rows = [{role: row[at] for role, at in places.items()} for row in cells]
    for row in rows:
        if "is_valid" in row:
            row.setdefault(
                "split", "valid" if row["is_valid"].lower() in ("true", "1") else "train"
            )
    return rows
