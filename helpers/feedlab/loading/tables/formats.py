"""Read a table's cells from a DataFrame, or from CSV, TSV, text, JSON or Parquet."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from feedlab.loading.names import folder_of
from feedlab.loading.options import Options
from feedlab.loading.tables.headings import Row, find_headings, key

PREVIEW_BYTES = 64_000  # hundreds of rows, which is enough to tell what a table is about
PREVIEW_ROWS = 500  # the same, for Parquet
TITLE_LINES = 30  # the headings are looked for this far down
PACKED = (".gz", ".bz2", ".xz", ".zip", ".zst")
SEPARATORS = ",;\t| "
BAD_QUOTE = (
    "has a quotation mark that does not enclose one whole cell. Put quotation marks around the "
    "cell, and double those inside it."
)


@dataclass
class Table:
    """Cells by column. `fault` is raised only if the table is used, since it may be unrelated."""

    name: str
    folder: str | None  # where its paths start, if it lies in the dataset's folder
    columns: dict[str, list[Any]] = field(default_factory=dict)
    lines: Sequence[int] = ()
    has_headings: bool = True
    literal: bool = False  # values from Python, and not text
    fault: str = ""

    def where(self, line: int) -> str:
        return f"{self.name}, {'row' if self.literal else 'line'} {line}"


def from_frame(frame: Any, name: str) -> Table:
    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TypeError(f"{name} must be a pandas DataFrame, and is a {type(frame).__name__}.")
    frame = pd.DataFrame(frame)
    frame = frame.reset_index(drop=not any(n and n not in frame for n in frame.index.names))
    if twice := list(frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"{name} has two columns called {twice[0]!r}. Rename or remove one.")
    cells = frame.astype(object).where(frame.notna(), None)
    columns = {str(heading): column.tolist() for heading, column in cells.items()}
    return Table(name, None, columns, range(len(frame)), literal=True)


def from_file(
    root: Path, name: str, is_file: Callable[[str], bool], options: Options, most_bytes: int = 0
) -> Table:
    """The table, or with `most_bytes` a rough preview of it."""
    file, table = root / name, Table(name, None if Path(name).is_absolute() else folder_of(name))
    if file.suffix.lower() in PACKED:
        table.fault = f"{name} is compressed. Unpack it, and pass that file as table."
        return table
    try:
        if file.suffix.lower() == ".parquet":
            _fill_from_parquet(table, file, PREVIEW_ROWS if most_bytes else None)
            return table
        text = preview(file, most_bytes) if most_bytes else file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        table.fault = (
            f'{name} is not in UTF-8. Save it as "CSV UTF-8", or name its encoding, as in '
            f"table=pandas.read_csv({str(file)!r}, encoding='cp1252')."
        )
    except (OSError, pa.ArrowException) as error:
        table.fault = f"{name} cannot be read ({error})."
    else:
        if file.suffix.lower() in (".json", ".jsonl"):
            _fill_from_json(table, text)
        else:
            _fill_from_text(table, text, is_file, options)
    return table


def preview(file: Path, most_bytes: int = PREVIEW_BYTES) -> str:
    """A file's start. In any encoding, the ASCII in it shows whether it is about our files."""
    with file.open(encoding="utf-8-sig", errors="ignore") as text:
        return text.read(most_bytes).replace("\0", "")


def _fill(table: Table, headings: list[str], rows: Iterable[Row]) -> None:
    keys = list(filter(None, map(key, headings)))
    if len(set(keys)) < len(keys):
        twice = max(keys, key=keys.count)
        table.fault = f"{table.name} has two columns called {twice!r}. Rename or remove one."
    places = {re.sub(r"\s+", "_", name.casefold()): n for n, name in enumerate(headings) if name}
    width = max(places.values(), default=-1) + 1
    table.columns, lines = {name: [] for name in places}, []
    for line, cells in rows:
        if any(cells[width:]) and not table.fault:
            table.fault = (
                f"{table.where(line)} has more cells than there are headings: {cells}. "
                "Put quotes around a value that contains the separator, or add the heading."
            )
        if any(cells) and cells != headings:
            lines.append(line)
            for name, place in places.items():
                table.columns[name].append(cells[place] if place < len(cells) else "")
    table.lines = lines


def _fill_from_text(
    table: Table, text: str, is_file: Callable[[str], bool], options: Options
) -> None:
    lines = io.StringIO(text).readlines()
    top = {mark: list(_each_line_alone(lines[:TITLE_LINES], mark)) for mark in SEPARATORS}
    mark, (start, headings) = find_headings(top, is_file, options)
    quoted = mark not in "\t|" or _is_quoted("".join(lines[max(start - 1, 0) :]), mark)
    rows: Iterable[Row] = _rows(table, lines, start, mark, is_file, quoted=quoted)
    if not headings:
        rows = [(line, cells) for line, cells in rows if cells and not cells[0].startswith("#")]
        width = max((len(cells) for _, cells in rows), default=0)
        if mark == " " and len({len(list(filter(None, cells))) for _, cells in rows} - {0}) > 1:
            table.fault = (
                f"The lines of {table.name} have different numbers of words, so spaces do not mark "
                "its columns. Split them yourself, and pass a DataFrame as table."
            )
        table.has_headings, headings = False, [str(place) for place in range(width)]
    _fill(table, headings, rows)


def _each_line_alone(lines: list[str], mark: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        with suppress(csv.Error):  # a line of some other text, longer than any cell
            cells = next(csv.reader([line], delimiter=mark, skipinitialspace=True))
            yield number, [cell.strip() for cell in cells]


def _is_quoted(text: str, mark: str) -> bool:
    """Between tabs or bars a quotation mark is text, as in Common Voice and LJ Speech.

    But pandas, R and spreadsheets do quote there. Then every mark belongs to a whole cell, and the
    first heading is quoted too, or some cell holds a doubled mark or a line break.
    """
    cell = re.compile(rf'(?<![^{mark}\n])"((?:[^"{mark}]|"")*)"(?![^{mark}\n])')
    needed = any('""' in inside or "\n" in inside for inside in cell.findall(text))
    return (needed or text.lstrip(mark).startswith('"')) and '"' not in cell.sub("", text)


def _rows(
    table: Table,
    lines: list[str],
    start: int,
    mark: str,
    is_file: Callable[[str], bool],
    *,
    quoted: bool,
) -> Iterator[Row]:
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    reader = csv.reader(
        lines[start:], delimiter=mark, quoting=quoting, skipinitialspace=True, strict=True
    )
    done = start
    try:
        for cells in reader:
            swallowed = [line.split(mark) for line in lines[done + 1 : start + reader.line_num]]
            if any(len(row) >= len(cells) and any(map(is_file, row)) for row in swallowed):
                raise csv.Error
            yield done + 1, [cell.strip() for cell in cells]
            done = start + reader.line_num
    except csv.Error:
        table.fault = table.fault or f"{table.where(done + 1)} {BAD_QUOTE}"


def _fill_from_json(table: Table, text: str) -> None:
    """A list of records, or a record on each line, as NeMo writes even under the name .json."""
    is_list, records = text.lstrip().startswith("["), list[tuple[int, Any]]()
    remedy = 'Fix that line. A table holds records such as {"file_name": "1.jpg"}.'
    for line, part in enumerate([text] if is_list else text.split("\n"), 1):
        try:
            if part.strip():
                records += enumerate(json.loads(part), 1) if is_list else [(line, json.loads(part))]
        except json.JSONDecodeError as error:
            where = table.where(line + error.lineno - 1)
            table.fault = f"{where} is not JSON ({error.msg}, at column {error.colno}). {remedy}"
            break
    if odd := [line for line, record in records if not isinstance(record, dict)]:
        table.fault = f"{table.where(odd[0])} is no record. {remedy}"
    else:
        _fill_from_records(table, records)


def _fill_from_parquet(table: Table, file: Path, most_rows: int | None) -> None:
    with pq.ParquetFile(file) as stored:
        small = [column.name for column in stored.schema_arrow if "binary" not in str(column.type)]
        batches = stored.iter_batches(PREVIEW_ROWS, columns=small)
        records = (record for batch in batches for record in batch.to_pylist())
        _fill_from_records(table, list(enumerate(islice(records, most_rows), 1)))


def _fill_from_records(table: Table, records: list[tuple[int, dict[str, Any]]]) -> None:
    def cell(value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        return json.dumps(value, default=str, ensure_ascii=False)

    names = list({name: None for _, record in records for name in record})
    _fill(table, names, ((line, [cell(r.get(name)) for name in names]) for line, r in records))
