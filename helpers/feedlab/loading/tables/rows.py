"""Follow the tables: an entry for each file that they name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from feedlab.loading.entries import Entry, as_text
from feedlab.loading.names import splits_of, stem_of
from feedlab.loading.notes import Choice, Notes, advice, argument
from feedlab.loading.options import Options
from feedlab.loading.tables import columns
from feedlab.loading.tables.file_index import Finder
from feedlab.loading.tables.formats import Sheet, from_frame

MISSING = re.compile(r"#?n/a|#[\w/]+[!?]|(?-i:NaN)", re.I)
WHOLE_NUMBER = re.compile(r"-?\d+([.,]0{1,2}|(\.\d+)?E\+\d\d)")


@dataclass
class Stated:
    """What the tables state. An entry's split or label is empty where they state none."""

    tables: list[str] = field(default_factory=list)
    entries: dict[str, Entry] = field(default_factory=dict)
    file_column: str = ""
    label_column: str = ""
    splits_from: str = ""
    literal: bool = False
    blank_splits: dict[str, str] = field(default_factory=dict)  # where each such file is listed

    @property
    def name(self) -> str:
        more = len(self.tables) - 1
        return self.tables[0] + (f" and {more:,} other table(s)" if more else "")


def follow(sheets: list[Sheet], finder: Finder, options: Options, notes: Notes) -> Stated:
    stated = Stated([sheet.name for sheet in sheets], literal=any(s.literal for s in sheets))
    if not sheets:
        needy = {"file_column", "label_column", "edit_table"} & set(options.given)
        if needy := {option for option in needy if getattr(options, option) is not False}:
            raise ValueError(f"{min(needy)} needs a table, and none was found. Pass one as table.")
        return stated
    for sheet in sheets:
        _check(sheet, options, notes)
    rows = _rows(sheets, finder, options, stated, notes)
    if options.edit_table:
        edited = options.edit_table(_as_frame([entry for entry, _ in rows], stated))
        sheets = [from_frame(edited, "the result of edit_table")]
        told = "file_name" if "file_name" in sheets[0].columns else None
        options = replace(options, edit_table=None, file_column=told)
        stated = Stated(stated.tables, {}, stated.file_column, "", stated.splits_from, literal=True)
        rows = _rows(sheets, finder, options, stated, notes)
    repeated = [where for entry, where in rows if not _add(entry, where, stated)]
    if options.names_label_column and not stated.label_column:
        raise ValueError(columns.no_such_column(sheets[0], "label_column", options.label_column))
    if repeated:
        notes.say(
            f"{len(repeated):,} row(s), first {repeated[0]}, list a file again with other cells. "
            "The first row of each file was kept.",
            _all_rows_as_lists(stated),
            ("To keep the first", "edit_table=lambda rows: rows.drop_duplicates('file_name')"),
        )
    return stated


def _check(sheet: Sheet, options: Options, notes: Notes) -> None:
    if sheet.fault:
        raise ValueError(sheet.fault)
    if not sheet.has_headings and options.table is None and options.file_column is None:
        raise ValueError(
            advice(
                f"{sheet.name} has no row of headings with a column of file names. Start it with "
                "the line `file_name,label`, and save it as CSV UTF-8.",
                ("Or, if it starts with a file and its label", "file_column=0, label_column=1"),
            )
        )
    if not sheet.encoding.startswith(("utf", "ascii")):
        notes.say(
            f"{sheet.name} is not UTF-8, and was read as {sheet.encoding}. If its accents look "
            "wrong, save it as CSV UTF-8."
        )
    if quotes := sheet.open_quotes:
        notes.say(
            f"{sheet.where(min(quotes))} opens a quote and does not close it ({len(quotes):,} such "
            "line(s) in all). The quote was read as text. If it is not text, close it."
        )


def _rows(
    sheets: list[Sheet], finder: Finder, options: Options, stated: Stated, notes: Notes
) -> Iterator[tuple[Entry, str]]:
    """Each row that names a file, and where it stands. Tells `stated` which columns were read."""
    by_name = splits_of({stem_of(s.name) for s in sheets}, loosely=options.table is not None)
    split_columns = [None if options.split else columns.split_column(sheet) for sheet in sheets]
    by_cell = splits_of(
        {as_text(c) for s, n in zip(sheets, split_columns, strict=True) if n for c in s.columns[n]}
    )
    for sheet, splits in zip(sheets, split_columns, strict=True):
        files = columns.choose_file_column(sheet, finder, options.file_column, notes)
        labels = columns.choose_label_column(sheet, options)
        own_split = by_name.get(stem_of(sheet.name), "")
        stated.file_column = stated.file_column or files
        stated.label_column = stated.label_column or labels or ""
        if not stated.splits_from and (splits or own_split):
            stated.splits_from = f"the column {splits!r} of" if splits else "the name of"
        for line, *cells in zip(sheet.lines, *sheet.columns.values(), strict=True):
            row, where = dict(zip(sheet.columns, cells, strict=True)), sheet.where(line)
            try:
                written, label, split = (as_text(row.get(n or "")) for n in (files, labels, splits))
                if not sheet.literal:
                    _check_quotes(written, label, is_open=line in sheet.open_quotes)
                    label = _label(label)
                if split and split not in by_cell and not options.edit_table:
                    raise ValueError(f"{split!r} is no split. Use train, validation or test.")
                stated_split = by_cell.get(split, split) or own_split
                path = finder.find(written, sheet.folder, stated_split) if written else None
            except ValueError as error:
                raise ValueError(f"{where}: {error}") from None
            if path is None:
                missing = f"There is no such file, though {where} lists it."
                notes.left_out[written or where] = missing if written else "The row names no file."
                continue
            if splits and not stated_split:
                stated.blank_splits[path] = where
            extras = {n: cell for n, cell in row.items() if n not in (files, labels, splits)}
            yield Entry(path, stated_split, label, extras or None), where


def _check_quotes(*names: str, is_open: bool) -> None:
    if any("\n" in name or "\r" in name or (is_open and name.startswith('"')) for name in names):
        raise ValueError("a name runs over several lines. Close its quote.")


def _label(cell: str) -> str:
    """Spreadsheets write a missing value as an error, and 1 as 1.0 or 1E+00."""
    if MISSING.fullmatch(cell):
        return ""
    if WHOLE_NUMBER.fullmatch(cell):
        number = float(cell.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return cell if cell.isascii() or not cell.isdecimal() else str(int(cell))


def _add(entry: Entry, where: str, stated: Stated) -> bool:
    """Add a row, or fill the gaps of an earlier one. False if some of its cells are dropped."""
    earlier = stated.entries.setdefault(entry.path, entry)
    if earlier is entry:
        return True
    pairs = [(earlier.label, entry.label), (earlier.split, entry.split)]
    if any(old and new and old != new for old, new in pairs):
        choices = [_all_rows_as_lists(stated)]
        if len(stated.tables) > 1:
            by_name = splits_of(map(stem_of, stated.tables))
            first = {by_name.get(stem_of(name)): name for name in reversed(stated.tables)}
            apart = [name for split, name in first.items() if split][::-1] or stated.tables[:1]
            choices = [
                ("To follow only some tables", f"table={argument(apart)}, keep_unlisted=True")
            ]
        cause = f"{where} lists {entry.path!r} again, with another label or split. Keep one row."
        raise ValueError(advice(cause, *choices))
    earlier.label, earlier.split = earlier.label or entry.label, earlier.split or entry.split
    cells, nothing_dropped = earlier.extras or {}, True
    for name, cell in (entry.extras or {}).items():
        if _is_blank(cells.get(name)):
            cells[name] = cell
        elif not _is_blank(cell) and str(cell) != str(cells[name]):
            nothing_dropped = False
    earlier.extras = cells or None
    return nothing_dropped


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def _all_rows_as_lists(stated: Stated) -> Choice:
    keys = ["file_name", "split"] if stated.splits_from else ["file_name"]
    grouped = f"rows.groupby({keys}, dropna=False).agg(list)"
    return "To keep all of a file's rows, as lists", (
        f"edit_table=lambda rows: {grouped}, label_column=False"
    )


def _as_frame(entries: list[Entry], stated: Stated) -> Any:
    """All the tables as one, with each file's path below the folder. Empty cells are missing."""
    cells: dict[str, list[Any]] = {"file_name": [entry.path for entry in entries]}
    if stated.splits_from:
        cells["split"] = [entry.split for entry in entries]
    if stated.label_column:
        cells[stated.label_column] = [entry.label for entry in entries]
    for name in {name: None for entry in entries for name in entry.extras or ()}:
        cells[name + "_" * (name in cells)] = [(e.extras or {}).get(name) for e in entries]
    return pd.DataFrame(
        {n: [None if _is_blank(c) else c for c in held] for n, held in cells.items()}
    )
