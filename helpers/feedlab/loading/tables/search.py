"""Find the tables to follow, and the other lists that speak of the files."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from feedlab.loading.names import MEDIA, folder_of, splits_of, stem_of, suffix_of
from feedlab.loading.options import Options, as_list
from feedlab.loading.tables import columns, formats
from feedlab.loading.tables.file_index import Finder
from feedlab.loading.tables.formats import Sheet

LISTS = {".csv", ".json", ".jsonl", ".parquet", ".tsv", ".txt"}
METADATA = re.compile(r"(.*/)?metadata\.(csv|tsv|jsonl)", re.I)
USUAL = re.compile(
    r"([^/]+/){0,2}([^/]+\.[ct]sv|(metadata|labels?|train|val|test)[^/]*\.txt)", re.I
)
NOT_TRUTH = re.compile("submission|predict|result|readme|licen[cs]e", re.I)
MENTIONS = "mentions these files"
COCO = "is a COCO file, which describes objects and not one class for each image"
SEARCHED_BYTES = 16_000_000  # a second or two of reading, for a table that may not be about us
FILES_PER_CLASS = 2  # with fewer, a row for each class is also a row for most files


class Unused(NamedTuple):
    sheet: Sheet  # its first rows
    file_column: str | None
    cause: str = MENTIONS
    notable: bool = False  # worth a word even if the labels and splits were found without it


def find_tables(
    root: Path, paths: list[str], finder: Finder, options: Options
) -> tuple[list[Sheet], list[Unused]]:
    def read(file: str, head: bool = False) -> Sheet:
        empty = Sheet(file, None if Path(file).is_absolute() else folder_of(file))
        score = columns.heading_score(options)
        return formats.read_sheet(root / file, empty, finder.knows, score, head=head)

    if isinstance(options.table, str | os.PathLike | list | tuple):
        return [read(file) for told in as_list(options.table) for file in _locate(root, told)], []
    if options.table is not None:
        return [formats.from_frame(options.table, "the table")], []
    if options.label and options.split and not options.edit_table:
        return [], []
    named = [read(path) for path in paths if METADATA.fullmatch(path)]
    seeks_column = options.names_label_column and not options.edit_table
    if named and (not seeks_column or any(columns.label_columns(s, options) for s in named)):
        return named, []
    used, unused = _search(root, paths, finder, options, read)
    if seeks_column and not used:
        looked_at = [other.sheet for other in unused if other.sheet.columns]
        told = options.label_column
        raise ValueError(
            columns.no_such_column(looked_at[0], "label_column", told)
            if looked_at
            else f"label_column={told!r} needs a table, and none in {root} names these files. "
            "Pass its path or a DataFrame as table, or a function as label."
        )
    return used, unused


def _locate(root: Path, told: str) -> list[str]:
    """A table's path from the folder or from here, or all that match a pattern."""
    path = Path(told).expanduser()
    files = [file for file in (root / path, path) if file.is_file()][:1]
    if not files and "*" in told and not path.is_absolute():
        files = sorted(root.glob(told))
    if not files:
        raise FileNotFoundError(
            f"There is no table {told!r}. It was looked for in {root} and in {Path.cwd()}."
        )
    files = [file if file.is_relative_to(root) else file.resolve() for file in files]
    return [(f.relative_to(root) if f.is_relative_to(root) else f).as_posix() for f in files]


def _search(
    root: Path, paths: list[str], finder: Finder, options: Options, read: Callable[..., Sheet]
) -> tuple[list[Sheet], list[Unused]]:
    used, unused = [], []
    for path in paths:
        if suffix_of(path) not in LISTS or NOT_TRUTH.search(path) or not (root / path).is_file():
            continue
        usual = bool(USUAL.fullmatch(path))
        if not usual and finder.knows(stem_of(path)):  # a note on one file, and no list
            continue
        sheet, small = read(path, head=True), (root / path).stat().st_size <= SEARCHED_BYTES
        labelled = sheet.has_headings and bool(columns.label_columns(sheet, options))
        column = _file_column(sheet, finder, options)
        promising = labelled and bool(columns.file_headings(sheet))
        is_records = suffix_of(path) == ".json" and _starts_a_list(root / path)
        if small and not sheet.whole and (is_records or (promising and not column)):
            column = _file_column(sheet := read(path), finder, options)
        vague = column and options.file_column is None and columns.may_count_rows(sheet, column)
        if labelled and not small and (vague or (promising and not column)):
            unused.append(Unused(sheet, column, "is too large to search for these files"))
        elif column and labelled and vague and _is_look_up(sheet, finder, options):
            if not {c for cells in sheet.columns.values() for c in cells} & _folder_names(finder):
                unused.append(Unused(sheet, None, "seems to number the classes, not the files"))
        elif column and labelled and (usual or options.names_label_column):
            used.append(sheet if sheet.whole else read(path))
        elif column:
            unused.append(Unused(sheet, column, notable=usual or labelled))
        elif cause := _why_it_matters(root / path, finder):
            notable = cause == COCO or (cause == MENTIONS and usual)
            unused.append(Unused(sheet, None, cause, notable))
    if used and (options.keep_unlisted or options.names_label_column):  # such as Kaggle's test.csv
        splits = splits_of(stem_of(sheet.name) for sheet in [*used, *(u.sheet for u in unused)])
        also = [u.sheet.name for u in unused if u.file_column and stem_of(u.sheet.name) in splits]
        used, unused = [*used, *map(read, also)], [u for u in unused if u.sheet.name not in also]
    return used, unused


def _file_column(sheet: Sheet, finder: Finder, options: Options) -> str | None:
    """The column that names these files. Small numbers under an unknown heading prove nothing."""
    if options.file_column is not None:
        told = columns.column_called(sheet, options.file_column)
        return told if told and any(map(finder.knows, sheet.columns[told])) else None
    for name in columns.file_columns(sheet, finder):
        named = any(formats.names_a_file(cell, finder.knows) for cell in sheet.columns[name])
        if named or name in columns.file_headings(sheet):
            return name
    return None


def _is_look_up(sheet: Sheet, finder: Finder, options: Options) -> bool:
    """Whether it has a row for each class, as `0,cat` and `1,dog`, and so for few of the files."""
    labels = sheet.columns[columns.label_columns(sheet, options)[0]]
    if not 1 < len(labels) == len(set(labels)) or splits_of([stem_of(sheet.name)], loosely=True):
        return False
    start = f"{sheet.folder}/".lstrip("/")
    files = sum(path.startswith(start) for path in finder.files) or len(finder.files)
    return len(labels) * FILES_PER_CLASS <= files


def _folder_names(finder: Finder) -> set[str]:
    return {name for folder in set(map(folder_of, finder.files)) for name in folder.split("/")} - {
        ""
    }


def _starts_a_list(file: Path) -> bool:
    return formats.read_text(file, head=True)[0].lstrip().startswith("[")


def _why_it_matters(file: Path, finder: Finder) -> str:
    """For what is no table, or names no file in a column of its own."""
    try:
        text = formats.read_text(file, head=True)[0] if file.suffix != ".parquet" else ""
    except OSError as error:
        return f"cannot be opened ({error.strerror})"
    if text.lstrip().startswith("{") and re.search(r'"(images|annotations)":\s*\[\s*\{', text):
        return COCO
    words = set(re.split(r"""[\s,;"'\[\]]+""", text))
    named = (w for w in words if len(w) >= formats.SHORTEST_ID and finder.knows(w))
    if any(MEDIA.fullmatch(word) or "/" in word or file.suffix != ".json" for word in named):
        return MENTIONS
    return "is named as if it gave splits" if re.search("split|partition", file.stem, re.I) else ""
