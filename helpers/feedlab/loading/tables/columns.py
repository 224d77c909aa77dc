"""Tell which columns of a table hold the files, the labels and the splits."""

from typing import Any

from feedlab.loading.entries import as_text
from feedlab.loading.names import MASKS, MEDIA, NUMBER, split_named
from feedlab.loading.notes import Notes, advice
from feedlab.loading.options import Column, Options
from feedlab.loading.tables.file_index import FileIndex
from feedlab.loading.tables.formats import Table
from feedlab.loading.tables.headings import (
    LABEL_HEADINGS,
    SPLIT_HEADINGS,
    among,
    file_rank,
    is_file_heading,
    key,
)

SAMPLED_ROWS = 500  # tells what a column holds, without reading every cell of a wide table
RIVAL_SHARE = 0.5  # a column that names fewer files than this, beside the best, does so by chance


def column_called(table: Table, told: Column) -> str | None:
    """A column by its name in any case or spacing, or by its place."""
    if str(told) in table.columns:
        return str(told)
    if isinstance(told, int):
        return list(table.columns)[told] if 0 <= told < len(table.columns) else None
    return next(iter(among(table.columns, [key(told)])), None)


def file_columns(table: Table, index: FileIndex) -> list[str]:
    """The columns whose cells name these files, the likeliest first."""
    shares = {}
    for name, column in table.columns.items():
        cells = _sample(column)
        if is_file_heading(name) or any(map(MEDIA.fullmatch, cells)):
            cells = _texts(column)  # only a few of its files may be here
        elif key(name) in LABEL_HEADINGS + SPLIT_HEADINGS:
            continue
        if found := sum(map(index.knows, set(cells))):
            shares[name] = found / len(cells)
    enough = RIVAL_SHARE * max(shares.values(), default=0)
    return sorted(
        (name for name in shares if shares[name] >= enough),
        key=lambda n: (bool(MASKS.fullmatch(n)), may_count_rows(table, n), file_rank(n)),
    )


def may_count_rows(table: Table, name: str) -> bool:
    """Whether a column holds bare numbers, with no heading to say that they are files."""
    return file_rank(name) >= file_rank("id") and _are_numbers(table.columns[name])


def choose_file_column(table: Table, index: FileIndex, told: Column | None, notes: Notes) -> str:
    if told is not None:
        if (column := column_called(table, told)) is None:
            raise ValueError(no_such_column(table, "file_column", told))
        return column
    if not (found := file_columns(table, index) or [*filter(is_file_heading, table.columns)][:1]):
        raise ValueError(
            f"{table.name} has no row of headings with a column of file names, and no cell "
            "names a file here. Start it with the line `file_name,label`, or pass file_column."
        )
    best, cells = found[0], table.columns
    rivals = [
        name
        for name in found[1:]
        if not MASKS.fullmatch(name)
        and (may_count_rows(table, best) or not _are_numbers(cells[name]))
        and not all(map(_alike, _sample(cells[best]), _sample(cells[name])))
    ]
    if rivals:
        notes.say(
            f"In {table.name}, the columns {[best, *rivals]} name files. {best!r} was followed.",
            *((f"If the rows are about {n!r}", f"file_column={n!r}") for n in [best, *rivals]),
        )
    return best


def label_columns(table: Table, options: Options) -> list[str]:
    """The column that the user named, or those whose headings say that they hold labels."""
    if options.names_label_column and options.label_column is not None:
        return list(filter(None, [column_called(table, options.label_column)]))
    return among(table.columns, ["label"]) or among(table.columns, LABEL_HEADINGS)


def choose_label_column(table: Table, options: Options) -> str | None:
    if options.label or options.label_column is False:
        return None
    found = label_columns(table, options)
    if len(found) > 1 and not are_one_to_one(*(_texts(table.columns[name]) for name in found)):
        if options.edit_table:
            return None
        choices = [(f"For {name!r}", f"label_column={name!r}") for name in found]
        raise ValueError(advice(f"In {table.name}, any of {found} could be the label.", *choices))
    return found[0] if found else None


def are_one_to_one(*columns: list[str]) -> bool:
    """Whether they give the same classes under other names, as numbers beside words do."""
    return min(len(set(column)) for column in columns) == len(set(zip(*columns, strict=True)))


def split_column(table: Table) -> str | None:
    """`split`, or a column with a like heading that holds nothing but the names of splits."""
    for name in among(table.columns, SPLIT_HEADINGS):
        values = set(_texts(table.columns[name])) - {""}
        if key(name) == "split" or (values and all(map(split_named, values))):
            return name
    return None


def no_such_column(table: Table, option: str, told: object) -> str:
    return f"{option}={told!r} is not in {table.name}. Its columns are {list(table.columns)}."


def _texts(column: list[Any]) -> list[str]:
    return [as_text(c) if c is None or isinstance(c, float) else str(c) for c in column]


def _sample(column: list[Any]) -> list[str]:
    return _texts(column[:: 1 + len(column) // SAMPLED_ROWS])


def _are_numbers(column: list[Any]) -> bool:
    return all(NUMBER.fullmatch(cell) for cell in _sample(column) if cell)


def _alike(one: str, other: str) -> bool:
    """As an id and its path are."""
    return one in other or other in one
