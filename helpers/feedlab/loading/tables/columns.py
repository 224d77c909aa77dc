"""Tell which columns of a table hold the files, the labels and the splits."""

import re
from collections.abc import Callable
from typing import Any

from feedlab.loading.entries import as_text
from feedlab.loading.names import MASKS, MEDIA, NUMBER, split_named
from feedlab.loading.notes import Notes, advice
from feedlab.loading.options import Column, Options
from feedlab.loading.tables.file_index import ENDING, Finder, folded
from feedlab.loading.tables.formats import Sheet, key

# Headings in order of preference, compared without case, spaces or punctuation.
FILE_HEADINGS = (
    "filename", "file", "filepath", "path", ".+(file|filename|path)", "imagename", "image", "img",
    "audio", "fname", "imageid", "id",
)  # fmt: skip
LABEL_HEADINGS = ("label", "labels", "labelname", "class", "classname", "category", "target")
SPLIT_HEADINGS = ("split", "set", "subset", "partition", "dataset")
SAMPLED_ROWS = 500  # tells what a column holds, without reading every cell of a wide table
RIVAL_SHARE = 0.5  # a column that names fewer files than this, beside the best, does so by chance


def heading_score(options: Options) -> Callable[[list[str]], tuple[bool, bool, int]]:
    """How much a row looks like the headings."""
    files, labels = (
        {key(told)} if isinstance(told, str) else set()
        for told in (options.file_column, options.label_column)
    )

    def score(cells: list[str]) -> tuple[bool, bool, int]:
        keys = {key(cell) for cell in cells if not MEDIA.fullmatch(cell)} - {""}
        has_files = any(k in files or _preference(k) < len(FILE_HEADINGS) for k in keys)
        return has_files, not keys.isdisjoint({*LABEL_HEADINGS, *labels}), len(keys)

    return score


def column_called(sheet: Sheet, told: Column) -> str | None:
    """A column by its name in any case or spacing, or by its place."""
    if str(told) in sheet.columns:
        return str(told)
    if isinstance(told, int):
        return list(sheet.columns)[told] if 0 <= told < len(sheet.columns) else None
    return next((name for name in sheet.columns if key(name) == key(told)), None)


def file_headings(sheet: Sheet) -> list[str]:
    known = [name for name in sheet.columns if _preference(key(name)) < len(FILE_HEADINGS)]
    return sorted(known, key=lambda name: _preference(key(name)))


def file_columns(sheet: Sheet, finder: Finder) -> list[str]:
    """The columns whose cells name these files, the likeliest first."""
    shares, headings = {}, file_headings(sheet)
    for name, column in sheet.columns.items():
        cells = _sample(column)
        if name in headings or any(map(MEDIA.fullmatch, cells)):
            cells = _texts(column)  # only a few of its files may be here
        elif key(name) in LABEL_HEADINGS + SPLIT_HEADINGS:
            continue
        if found := sum(map(finder.knows, set(cells) - {""})):
            shares[name] = found / len(cells)
    enough = RIVAL_SHARE * max(shares.values(), default=0)
    return sorted(
        (name for name in shares if shares[name] >= enough),
        key=lambda n: (bool(MASKS.fullmatch(n)), may_count_rows(sheet, n), _preference(key(n))),
    )


def may_count_rows(sheet: Sheet, name: str) -> bool:
    """Whether a column holds bare numbers, with no heading to say that they are files."""
    vague = _preference(key(name)) >= FILE_HEADINGS.index("id")
    return vague and _are_numbers(sheet.columns[name])


def choose_file_column(sheet: Sheet, finder: Finder, told: Column | None, notes: Notes) -> str:
    if told is not None:
        if (column := column_called(sheet, told)) is None:
            raise ValueError(no_such_column(sheet, "file_column", told))
        return column
    if not (found := file_columns(sheet, finder) or file_headings(sheet)[:1]):
        raise ValueError(
            f"{sheet.name} has no row of headings with a column of file names, and no cell "
            "names a file here. Start it with the line `file_name,label`, or pass file_column."
        )
    best, vague = found[0], may_count_rows(sheet, found[0])
    rivals = [
        name
        for name in found[1:]
        if not MASKS.fullmatch(name)
        and (vague or not _are_numbers(sheet.columns[name]))
        and not all(map(_alike, _sample(sheet.columns[best]), _sample(sheet.columns[name])))
    ]
    if rivals:
        notes.say(
            f"In {sheet.name}, the columns {[best, *rivals]} name files. {best!r} was followed.",
            *((f"If the rows are about {n!r}", f"file_column={n!r}") for n in [best, *rivals]),
        )
    return best


def label_columns(sheet: Sheet, options: Options) -> list[str]:
    """The column that the user named, or those whose headings say that they hold labels."""
    if options.names_label_column and options.label_column is not None:
        return list(filter(None, [column_called(sheet, options.label_column)]))
    by_key = {key(name): name for name in sheet.columns}
    headings = ["label"] if "label" in by_key else LABEL_HEADINGS
    return [by_key[heading] for heading in headings if heading in by_key]


def choose_label_column(sheet: Sheet, options: Options) -> str | None:
    if options.label or options.label_column is False:
        return None
    found = label_columns(sheet, options)
    if len(found) > 1:
        columns = [_texts(sheet.columns[name]) for name in found]
        if min(len(set(column)) for column in columns) < len(set(zip(*columns, strict=True))):
            if options.edit_table:
                return None
            choices = [(f"For {name!r}", f"label_column={name!r}") for name in found]
            raise ValueError(
                advice(f"In {sheet.name}, any of {found} could be the label.", *choices)
            )
    return found[0] if found else None


def split_column(sheet: Sheet) -> str | None:
    """`split`, or a column with a like heading that holds nothing but the names of splits."""
    by_key = {key(name): name for name in sheet.columns}
    for heading in filter(by_key.__contains__, SPLIT_HEADINGS):
        values = set(_texts(sheet.columns[by_key[heading]])) - {""}
        if heading == "split" or (values and all(map(split_named, values))):
            return by_key[heading]
    return None


def no_such_column(sheet: Sheet, option: str, told: object) -> str:
    return f"{option}={told!r} is not in {sheet.name}. Its columns are {list(sheet.columns)}."


def _preference(heading: str) -> int:
    fitting = (n for n, known in enumerate(FILE_HEADINGS) if re.fullmatch(f"{known}s?", heading))
    return next(fitting, len(FILE_HEADINGS))


def _texts(column: list[Any]) -> list[str]:
    return [as_text(c) if c is None or isinstance(c, float) else str(c) for c in column]


def _sample(column: list[Any]) -> list[str]:
    return _texts(column[:: 1 + len(column) // SAMPLED_ROWS])


def _are_numbers(column: list[Any]) -> bool:
    return all(NUMBER.fullmatch(cell) for cell in _sample(column) if cell)


def _alike(one: str, other: str) -> bool:
    """Whether one name is the other, without its folders or its extension."""
    short, long = sorted(("/" + folded(one), "/" + folded(other)), key=len)
    return long.endswith(short) or ENDING.sub("", long).endswith(short)
