"""Read a CSV or TSV file that lists files, with their classes or transcripts."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

Row = dict[str, str]
# What each column is commonly called, in lower case and without spaces or underscores.
HEADINGS = {
    "file": (
        "filename", "filepath", "file", "path", "imagepath", "imagename", "image", "img", "photo",
        "audiopath", "audiofilepath", "wavfilename", "audio", "clip", "recording", "fname",
        "imageid", "id",
    ),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "text": ("text", "sentence", "transcript", "transcription"),
    "split": ("split",),
}  # fmt: skip
LINES_OF_TITLE = 10  # that may stand above the headings


class Columns(NamedTuple):
    """The headings that the user named. None stands for any of the common ones."""

    file: str | None = None
    label: str | None = None
    text: str | None = None


def read_table(table: Path, columns: Columns, *, needs_targets: bool) -> list[Row]:
    """Each row's `file`, and its `label`, `text` and `split` where the table has those."""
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
                return [
                    _row(table, reader.line_num, cells, len(headings), places)
                    for cells in reader
                    if any(map(str.strip, cells))
                ]
    raise ValueError(
        f"No heading in {table} names the files: it begins {''.join(lines[:1]).strip()!r}. Say "
        "which does with `file_column`. If this is not the `table` to follow, name another."
    )


def _places(table: Path, headings: list[str], columns: Columns) -> dict[str, int]:
    simple, places = [_simplified(heading) for heading in headings], {}
    for role, usual in HEADINGS.items():
        named = getattr(columns, role, None)
        found = [name for name in ([_simplified(named)] if named else usual) if name in simple]
        if "file" in places and len(found) > 1:
            raise ValueError(f"{table} has the columns {headings}. Choose the `{role}_column`.")
        if found:
            places[role] = simple.index(found[0])
    return places


def _check_targets(
    table: Path, headings: list[str], places: Mapping[str, int], columns: Columns
) -> None:
    wanted = {role for role in ("label", "text") if getattr(columns, role)} or {"label", "text"}
    if not wanted & set(places):
        raise ValueError(
            f"{table} has the columns {headings}. Name one as the `label_column` or `text_column`. "
            "To take the classes from the folders instead, pass table=False."
        )


def _simplified(heading: str) -> str:
    return re.sub(r"[\s_-]", "", heading).casefold()


def _row(table: Path, line: int, cells: list[str], width: int, places: Mapping[str, int]) -> Row:
    if any(cells[width:]) or any("\n" in cell for cell in cells):
        raise ValueError(
            f"The row that ends on line {line} of {table} does not fit under its {width} headings. "
            "Put quotation marks around a text with a comma, and double those inside it."
        )
    return {role: (cells[at].strip() if at < len(cells) else "") for role, at in places.items()}


def find_listed(names: Sequence[str], table: Path, folder: Path, present: list[Path]) -> list[Path]:
    """The file that each name stands for. All the names are read in one and the same way."""
    names = [name.replace("\\", "/") for name in names]
    for base in (folder, table.parent, folder.parent):
        if all((base / name).is_file() for name in names):
            return [base / name for name in names]
    # Otherwise they may lie in one subfolder, lack their suffix, or be typed in another case.
    by_place = defaultdict[Path, dict[str, list[Path]]](lambda: defaultdict(list))
    for file in present:
        for base in (base for base in file.parents if base.is_relative_to(folder)):
            for form in (file, file.with_suffix("")):
                by_place[base][_folded(form.relative_to(base).as_posix())].append(file)
    readings = [[known.get(_folded(name), []) for name in names] for known in by_place.values()]
    anywhere = defaultdict[str, list[Path]](list)
    for file in present:
        for name in (file.name, file.stem):
            anywhere[_folded(name)].append(file)
    if all(len(files) == 1 for files in anywhere.values()):  # no two files share a name
        readings.append([anywhere.get(_folded(PurePosixPath(name).name), []) for name in names])
    whole = {tuple(files[0] for files in r) for r in readings if all(len(f) == 1 for f in r)}
    if len(whole) > 1:
        places = sorted(str(files[0].parent) for files in whole)
        raise ValueError(f"The names in {table} fit each of {places}. Give one as the folder.")
    if not whole:
        best = max(readings, key=lambda reading: sum(map(bool, reading)))
        lost = [name for name, files in zip(names, best, strict=True) if len(files) != 1]
        raise FileNotFoundError(
            f"{len(lost):,} name(s) in {table} match no single file in {folder}, such as "
            f"{lost[0]!r}. Correct or delete their rows, or name the right `file_column`."
        )
    return list(whole.pop())


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.removeprefix("./")).casefold()
