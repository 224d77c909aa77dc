"""The rows of the tables, each as an entry for the file that it names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from feedlab.loading.entries import Entry, as_text
from feedlab.loading.names import SPLITS, splits_of, stem_of, tidy
from feedlab.loading.notes import Choice, Notes, advice, argument
from feedlab.loading.options import Options
from feedlab.loading.tables import columns
from feedlab.loading.tables.file_index import FileIndex
from feedlab.loading.tables.formats import Table, from_frame
from feedlab.loading.tables.headings import TEXT_HEADINGS, among

MISSING = re.compile(r"#?n/a|#[\w/]+[!?]|(?-i:NaN)", re.I)
WHOLE_NUMBER = re.compile(r"-?\d+([.,]0{1,2}|(\.\d+)?E\+\d\d)")


@dataclass
class Stated:
    """What the tables state. A row's split or label is empty where they state none."""

    tables: list[str]
    rows: list[Entry] = field(default_factory=list)
    file_column: str = ""
    label_column: str = ""
    split_column: str = ""
    has_splits: bool = False  # in a column, or in a table's name
    has_transcripts: bool = False
    literal: bool = False

    @property
    def name(self) -> str:
        more = len(self.tables) - 1
        return self.tables[0] + (f" and {more:,} other table(s)" if more else "")


def read_rows(tables: list[Table], index: FileIndex, options: Options, notes: Notes) -> Stated:
    stated = Stated([table.name for table in tables], literal=any(t.literal for t in tables))
    if not tables:
        needy = {"file_column", "label_column", "edit_table"} & set(options.given)
        if needy := {option for option in needy if getattr(options, option) is not False}:
            raise ValueError(f"{min(needy)} needs a table, and none was found. Pass one as table.")
        return stated
    for table in tables:
        _check(table, options)
    stated.rows = list(_rows(tables, index, options, stated, notes))
    if options.edit_table:
        tables = [from_frame(options.edit_table(_as_frame(stated)), "the result of edit_table")]
        told = "file_name" if "file_name" in tables[0].columns else None
        options = replace(options, edit_table=None, file_column=told)
        stated = replace(stated, label_column="", has_transcripts=False, literal=True)
        stated.rows = list(_rows(tables, index, options, stated, notes))
    if options.names_label_column and not stated.label_column:
        raise ValueError(columns.no_such_column(tables[0], "label_column", options.label_column))
    return stated


def _check(table: Table, options: Options) -> None:
    if table.fault:
        raise ValueError(table.fault)
    if not table.has_headings and options.table is None and options.file_column is None:
        cause = (
            f"{table.name} has no row of headings with a column of file names. Start it with "
            "the line `file_name,label`, and save it as CSV UTF-8."
        )
        to_text = f"lambda rows: rows.rename(columns={{'{len(table.columns) - 1}': 'text'}})"
        raise ValueError(
            advice(
                cause,
                ("Or, if it starts with a file and its label", "file_column=0, label_column=1"),
                ("If it ends with a transcript", f"file_column=0, edit_table={to_text}"),
                ("If it has no labels", "file_column=0, label_column=False"),
            )
        )


def _rows(
    tables: list[Table], index: FileIndex, options: Options, stated: Stated, notes: Notes
) -> Iterator[Entry]:
    """Each row that names a file. Tells `stated` which columns were read."""
    stems = {stem_of(table.name) for table in tables}
    # A name such as trainLabels.csv tells where its files lie, even if it sets no split.
    hinted = splits_of(stems, loosely=True)
    named = splits_of(stems) if options.table is None else hinted
    split_columns = [None if options.split else columns.split_column(table) for table in tables]
    split_cells = [_names(table, name) for table, name in zip(tables, split_columns, strict=True)]
    known = splits_of({cell for cells in split_cells for cell in cells})
    for table, split_column, cells in zip(tables, split_columns, split_cells, strict=True):
        file_column = columns.choose_file_column(table, index, options.file_column, notes)
        label_column = columns.choose_label_column(table, options)
        stem = stem_of(table.name)
        stated.file_column = stated.file_column or file_column
        stated.label_column = stated.label_column or label_column or ""
        stated.split_column = stated.split_column or split_column or ""
        stated.has_splits |= bool(split_column) or stem in named
        stated.has_transcripts |= bool(among(table.columns, (*TEXT_HEADINGS, "caption")))
        names, labels = _names(table, file_column), _names(table, label_column)
        splits = [known.get(cell, cell) or named.get(stem, "") for cell in cells]
        paths = index.find(table, names, [known.get(c) or hinted.get(stem, "") for c in cells])
        others = [n for n in table.columns if n not in (file_column, label_column, split_column)]
        # A blank transcript is a missing one, and no silence to be learnt.
        transcripts = [] if table.literal else among(others, TEXT_HEADINGS)
        for row, (path, split) in enumerate(zip(paths, splits, strict=True)):
            where = table.where(table.lines[row])
            if split and split not in SPLITS and not options.edit_table:
                raise ValueError(f"{where}: {split!r} is no split. Use train, validation or test.")
            if path:
                label = labels[row] if table.literal else _label(labels[row])
                extras = {name: table.columns[name][row] for name in others}
                extras |= {name: None for name in transcripts if extras[name] == ""}
                yield Entry(path, split, label, extras, table.name, where)
            elif names[row]:
                notes.left_out[names[row]] = f"There is no such file, though {where} lists it."
            else:
                notes.left_out[where] = "The row names no file."


def _names(table: Table, column: str | None) -> list[str]:
    """A column of files, labels or splits. A spreadsheet quotes a TSV's cell that has a comma."""
    if column is None:
        return [""] * len(table.lines)
    if table.literal:
        return list(map(as_text, table.columns[column]))
    return [tidy(re.sub(r'^"([^"]*)"$', r"\1", cell)) for cell in table.columns[column]]


def _label(cell: str) -> str:
    """Spreadsheets write a missing value as an error, and 1 as 1.0 or 1E+00."""
    if MISSING.fullmatch(cell):
        return ""
    if WHOLE_NUMBER.fullmatch(cell):
        number = float(cell.replace(",", "."))
        return str(int(number)) if number.is_integer() else cell
    return cell if cell.isascii() or not cell.isdecimal() else str(int(cell))


def _as_frame(stated: Stated) -> Any:
    """All the tables as one, with each file's path below the folder. Empty cells are missing."""
    cells: dict[str, list[Any]] = {"file_name": [row.path for row in stated.rows]}
    if stated.has_splits:
        cells["split"] = [row.split for row in stated.rows]
    if stated.label_column:
        cells[stated.label_column] = [row.label for row in stated.rows]
    for name in {name: None for row in stated.rows for name in row.extras}:
        cells[name + "_" * (name in cells)] = [row.extras.get(name) for row in stated.rows]
    return pd.DataFrame(
        {n: [None if _is_blank(c) else c for c in held] for n, held in cells.items()}
    )


def merge_repeats(stated: Stated, notes: Notes) -> list[Entry]:
    """One row for each file, whose gaps later rows fill. Segments of a recording all stay."""
    first, kept, dropped = dict[str, Entry](), [], []
    for row in stated.rows:
        earlier = row if row.segment else first.setdefault(row.path, row)
        if earlier is row:
            kept.append(row)
            continue
        pairs = [(earlier.label, row.label), (earlier.split, row.split)]
        if any(old and new and old != new for old, new in pairs):
            raise ValueError(_conflict(earlier, row, stated))
        earlier.label, earlier.split = earlier.label or row.label, earlier.split or row.split
        filled = {name: cell for name, cell in earlier.extras.items() if not _is_blank(cell)}
        earlier.extras = earlier.extras | row.extras | filled
        if any(
            not _is_blank(c) and str(c) != str(earlier.extras[n]) for n, c in row.extras.items()
        ):
            dropped.append(row.where)
    if dropped:
        notes.say(
            f"{len(dropped):,} row(s), first {dropped[0]}, list a file again with other cells. "
            "The first row of each file was kept.",
            _all_rows_as_lists(stated),
            ("To keep the first", "edit_table=lambda rows: rows.drop_duplicates('file_name')"),
        )
    return kept


def _conflict(earlier: Entry, row: Entry, stated: Stated) -> str:
    cause = f"{row.where} lists {row.path!r} again, with another label or split. Keep one row."
    if earlier.table == row.table:
        return advice(cause, _all_rows_as_lists(stated))
    choices = [
        (f"To go on without {odd}", f"table={argument([t for t in stated.tables if t != odd])}")
        for odd in (earlier.table, row.table)
    ]
    return advice(cause, *choices)


def _is_blank(cell: Any) -> bool:
    return cell is None or (isinstance(cell, str) and not cell)


def _all_rows_as_lists(stated: Stated) -> Choice:
    keys = ["file_name", "split"] if stated.has_splits else ["file_name"]
    line = f"edit_table=lambda rows: rows.groupby({keys}, dropna=False).agg(list)"
    return "To keep all of a file's rows, as lists", f"{line}, label_column=False"
