"""Read a table's cells, as spreadsheets and programs save them."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from bs4.dammit import UnicodeDammit

from feedlab.loading.names import MEDIA, tidy

HEAD_BYTES = 64_000  # hundreds of rows, which is enough to tell what a table is about
HEAD_ROWS = 500  # the same, for Parquet
TITLE_ROWS = 30  # the headings are looked for this far down
SEPARATORS = ",;\t|"
SHORTEST_ID = 4  # a shorter number in an unknown place is more likely a count than a file's name

Row = tuple[int, list[str]]  # a line's number and its cells
Knows = Callable[[object], bool]
Score = Callable[[list[str]], tuple[bool, bool, int]]  # has files, has labels, how many headings


@dataclass
class Sheet:
    """Cells by column. `fault` is raised only if the table is used, since it may be unrelated."""

    name: str
    folder: str | None  # where its paths start, if it lies in the dataset's folder
    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: Sequence[int] = ()
    has_headings: bool = True
    literal: bool = False  # values from Python, and not text
    whole: bool = True
    encoding: str = "utf-8"
    open_quotes: set[int] = field(default_factory=set)
    fault: str = ""

    def where(self, line: int) -> str:
        return f"{self.name}, {'row' if self.literal else 'line'} {line}"


def from_frame(frame: Any, name: str) -> Sheet:
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TypeError(f"{name} must be a pandas DataFrame, and is a {type(frame).__name__}.")
    frame = pd.DataFrame(frame)
    frame = frame.reset_index(drop=not any(n and n not in frame for n in frame.index.names))
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"{name} has two columns called {twice[0]!r}. Rename or remove one.")
    cells = frame.astype(object).where(frame.notna(), None)
    columns = {str(heading): column.tolist() for heading, column in cells.items()}
    return Sheet(name, None, columns, range(len(frame)), literal=True)


def read_text(file: Path, *, head: bool) -> tuple[str, str, bool]:
    """The text or its first lines, the encoding, and whether that is all of it."""
    with file.open("rb") as stream:
        content = stream.read(HEAD_BYTES if head else -1)
        whole = not stream.read(1)
    if not whole and not content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        content = content[: max(content.rfind(b"\n"), content.rfind(b"\r")) + 1] or content
    decoded = UnicodeDammit(content or b" ", user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.original_encoding or "utf-8", whole


def read_sheet(file: Path, sheet: Sheet, knows: Knows, score: Score, *, head: bool) -> Sheet:
    """Fill the empty `sheet` from the file, or from its start."""
    try:
        if file.suffix.lower() == ".parquet":
            _fill_from_parquet(sheet, file, head)
            return sheet
        text, sheet.encoding, sheet.whole = read_text(file, head=head)
    except (OSError, pa.ArrowException) as error:
        sheet.fault = f"{sheet.name} cannot be read ({error})."
        return sheet
    if file.suffix.lower() in (".json", ".jsonl"):
        _fill_from_json(sheet, text, by_line=file.suffix.lower() == ".jsonl")
    else:
        _fill_from_text(sheet, list(io.StringIO(text, newline="")), knows, score)
    return sheet


def names_a_file(cell: str, knows: Knows) -> bool:
    return (len(cell) >= SHORTEST_ID or not cell.isdecimal()) and knows(cell)


def key(heading: str) -> str:
    """A heading without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _fill(sheet: Sheet, headings: list[str], rows: Iterable[Row]) -> None:
    names = [re.sub(r"\s+", "_", heading.casefold()) for heading in headings]
    keys = list(filter(None, map(key, headings)))
    if len(set(keys)) < len(keys):
        twice = max(keys, key=keys.count)
        sheet.fault = f"{sheet.name} has two columns called {twice!r}. Rename or remove one."
    places = {name: place for place, name in enumerate(names) if name}
    width = max(places.values(), default=-1) + 1
    sheet.columns, lines = {name: [] for name in places}, []
    for line, cells in rows:
        if any(cells[width:]) and not sheet.fault:
            sheet.fault = (
                f"{sheet.where(line)} has more cells than there are headings: {cells}. "
                "Put quotes around a value that contains the separator, or add the heading."
            )
        if any(cells) and cells != headings:
            lines.append(line)
            for name, place in places.items():
                sheet.columns[name].append(cells[place] if place < len(cells) else "")
    sheet.lines = lines


def _fill_from_text(sheet: Sheet, lines: list[str], knows: Knows, score: Score) -> None:
    separator, start, headings = _find_headings(lines[:TITLE_ROWS], knows, score)
    rows: Iterable[Row] = _rows(lines, separator, start, knows, sheet.open_quotes)
    if not headings:
        rows = [row for row in rows if row[1] and not row[1][0].startswith("#")]
        width = max((len(cells) for _, cells in rows), default=0)
        sheet.has_headings, headings = False, [str(place) for place in range(width)]
    _fill(sheet, headings, rows)


def _find_headings(top: list[str], knows: Knows, score: Score) -> tuple[str, int, list[str]]:
    """The separator, the lines to skip, and the headings if there are any."""
    by_mark = {mark: list(_rows(top, mark, 0, knows, set())) for mark in SEPARATORS + " "}
    candidates = [(mark, *row) for mark in SEPARATORS for row in by_mark[mark]]
    best = max(candidates, key=lambda candidate: score(candidate[2]), default=(",", 0, []))
    if score(best[2])[0]:
        return best

    def with_files(mark: str) -> list[Row]:
        return [row for row in by_mark[mark] if any(names_a_file(c, knows) for c in row[1])]

    # No heading is known to name files, so they are just above the first row that does.
    mark = max(by_mark, key=lambda mark: len(with_files(mark)))
    if not (data := with_files(mark)):
        return best if score(best[2])[1] else (best[0], 0, [])
    for line, cells in by_mark[mark]:
        plain = not any(MEDIA.fullmatch(cell) or cell.startswith("#") for cell in cells)
        fits = len(cells) == len(data[0][1]) and len(set(cells) - {""}) > 1
        if line < data[0][0] and plain and fits:
            return mark, line, cells
    return mark, 0, []


def _rows(
    lines: list[str], separator: str, start: int, knows: Knows, open_quotes: set[int]
) -> Iterator[Row]:
    """The rows after `start` lines. A quote that is never closed swallows no rows after it."""
    while start < len(lines):
        rest = map(lines.__getitem__, range(start, len(lines)))
        reader, first = csv.reader(rest, delimiter=separator, skipinitialspace=True), start
        try:
            for cells in reader:
                inside = lines[start + 1 : first + reader.line_num]
                if inside and _are_rows(inside, lines[start], separator, knows):
                    break
                yield start + 1, [tidy(cell) for cell in cells]
                start = first + reader.line_num
            else:
                return
        except csv.Error:  # a cell has outgrown the module's limit
            pass
        open_quotes.add(start + 1)
        yield start + 1, [tidy(cell) for cell in lines[start].split(separator)]
        start += 1


def _are_rows(inside: list[str], first: str, separator: str, knows: Knows) -> bool:
    never_closed = not any('"' in line for line in inside)
    rows = [line.split(separator) for line in inside if separator in line]
    width = first.count(separator) + 1
    return never_closed or any(len(cells) >= width and any(map(knows, cells)) for cells in rows)


def _fill_from_json(sheet: Sheet, text: str, *, by_line: bool) -> None:
    records: list[tuple[int, Any]] = []
    for line, part in enumerate(re.split("\r\n?|\n", text) if by_line else [text], 1):
        try:
            found = json.loads(part) if part.strip() else []
        except json.JSONDecodeError as error:
            where = sheet.where(line + error.lineno - 1)
            sheet.fault = (
                f"{where} is not JSON ({error.msg}, at column {error.colno}). Fix that line."
            )
            break
        listed = isinstance(found, list) and not (by_line and part.strip())
        records += enumerate(found, 1) if listed else [(line, found)]
    if odd := [line for line, record in records if not isinstance(record, dict)]:
        sheet.fault = f'{sheet.where(odd[0])} is no record such as {{"file_name": "1.jpg"}}.'
    elif by_line or text.lstrip().startswith("["):
        _fill_from_records(sheet, records)
    else:
        sheet.fault = f"{sheet.name} is no list of records. Make a DataFrame of it, and pass that."


def _fill_from_parquet(sheet: Sheet, file: Path, head: bool) -> None:
    with pq.ParquetFile(file) as table:
        small = [column.name for column in table.schema_arrow if "binary" not in str(column.type)]
        batches = table.iter_batches(HEAD_ROWS, columns=small)
        taken = [next(batches, pa.record_batch({}))] if head else list(batches)
        _fill_from_records(sheet, list(enumerate((r for b in taken for r in b.to_pylist()), 1)))
        sheet.whole = len(sheet.lines) == table.metadata.num_rows


def _fill_from_records(sheet: Sheet, records: list[tuple[int, dict[str, Any]]]) -> None:
    def cell(value: Any) -> str:
        if value is None or isinstance(value, str):
            return tidy(value or "")
        return json.dumps(value, default=str)

    names = list({name: None for _, record in records for name in record})
    _fill(sheet, names, ((line, [cell(r.get(name)) for name in names]) for line, r in records))
