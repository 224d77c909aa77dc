"""Find the tables to follow, and the other lists that speak of the files."""

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from feedlab.loading.names import MEDIA, splits_of, stem_of, suffix_of
from feedlab.loading.options import Options, as_list
from feedlab.loading.tables import columns, formats
from feedlab.loading.tables.file_index import FileIndex
from feedlab.loading.tables.formats import PREVIEW_BYTES, Table
from feedlab.loading.tables.headings import TEXT_HEADINGS, among, is_file_heading

LISTS = {".csv", ".json", ".jsonl", ".parquet", ".tsv", ".txt"}
METADATA = re.compile(r"(.*/)?metadata\.(csv|tsv|jsonl)", re.I)
USUAL = re.compile(
    r"([^/]+/){0,2}([^/]+\.[ct]sv|(metadata|labels?|train|val|test)[^/]*\.txt)", re.I
)
NOT_TRUTH = re.compile("submission|predict|result|readme|licen[cs]e", re.I)
ABOUT_SPLITS = re.compile("split|partition", re.I)
SEARCHED_BYTES = 16_000_000  # a second or two of reading, for a table that may not be about us
FILES_PER_CLASS = 2  # with fewer, a row for each class is also a row for most files


class Candidate(NamedTuple):
    """A list that may be about the files, with its first rows."""

    table: Table
    file_column: str | None


def find_tables(
    root: Path, paths: list[str], index: FileIndex, options: Options
) -> tuple[list[Table], list[Candidate]]:
    """The tables to follow, and the lists that are not used."""
    read = partial(formats.from_file, root, is_file=index.knows, options=options)
    if isinstance(options.table, str | os.PathLike | list | tuple):
        return [read(file) for told in as_list(options.table) for file in _locate(root, told)], []
    if options.table is not None:
        return [formats.from_frame(options.table, "the table")], []
    if options.label and options.split and not options.edit_table:
        return [], []
    named = [read(path) for path in paths if METADATA.fullmatch(path)]
    seeks_column = options.names_label_column and not options.edit_table
    if named and (
        not seeks_column or any(t.fault or columns.label_columns(t, options) for t in named)
    ):
        return named, []
    lists = [path for path in paths if suffix_of(path) in LISTS and not NOT_TRUTH.search(path)]
    found = [c for path in lists if (c := _candidate(root, path, index, options, read))]
    used = _to_follow([table for table, column in found if column], options)
    if seeks_column and not used:
        raise ValueError(
            columns.no_such_column(found[0].table, "label_column", options.label_column)
            if found
            else f"label_column={options.label_column!r} needs a table, and none in {root} names "
            "these files. Pass its path or a DataFrame as table, or a function as label."
        )
    train_first = sorted(used, key=lambda name: ("train" not in name.lower(), name))
    return list(map(read, train_first)), [c for c in found if c.table.name not in used]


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


def _to_follow(tables: list[Table], options: Options) -> set[str]:
    """Those that give labels, and those named after splits, as train.tsv and test.csv are."""
    usual = [table for table in tables if table.has_headings and USUAL.fullmatch(table.name)]
    eligible = tables if options.names_label_column else usual
    labelled = {table.name for table in eligible if columns.label_columns(table, options)}
    splits = splits_of(stem_of(table.name) for table in usual)
    spoken = {table.name for table in usual if among(table.columns, TEXT_HEADINGS)}
    if len(spoken) == 1 and not (labelled or splits or options.names_label_column):
        return spoken
    if not labelled and ("train" not in splits.values() or options.names_label_column):
        return set()
    return labelled | {table.name for table in usual if stem_of(table.name) in splits}


def _candidate(
    root: Path, path: str, index: FileIndex, options: Options, read: Callable[..., Table]
) -> Candidate | None:
    file = root / path
    is_about_one_file = not USUAL.fullmatch(path) and index.knows(stem_of(path))
    if is_about_one_file or not (file.is_file() and os.access(file, os.R_OK)):
        return None
    table = read(path, most_bytes=PREVIEW_BYTES)
    column = _file_column(table, index, options)
    has_files = any(map(is_file_heading, table.columns))
    is_small = file.stat().st_size <= SEARCHED_BYTES
    # Only the last of its files may be here, and the start of a JSON list cannot be parsed.
    if not column and is_small and (has_files or suffix_of(path) == ".json"):
        column = _file_column(table := read(path, most_bytes=SEARCHED_BYTES), index, options)
    promising = has_files and columns.label_columns(table, options)
    if column or promising or ABOUT_SPLITS.search(stem_of(path)):
        return Candidate(table, column)
    words = re.findall(r"""[^\s,;"']+""", formats.preview(file))  # as in a COCO file
    mentions = any(MEDIA.fullmatch(word) and index.knows(word) for word in words)
    return Candidate(table, None) if mentions else None


def _file_column(table: Table, index: FileIndex, options: Options) -> str | None:
    """The column that names these files. Numbers may do so by chance, and need more proof."""
    if options.file_column is not None:
        told = columns.column_called(table, options.file_column)
        return told if told and any(map(index.knows, table.columns[told])) else None
    if not (column := next(iter(columns.file_columns(table, index)), None)):
        return None
    if not columns.may_count_rows(table, column) or splits_of([stem_of(table.name)], loosely=True):
        return column
    cells = table.columns[column]
    all_are_files = len(set(cells)) == len(cells) and sum(map(index.knows, cells)) > len(cells) / 2
    likely = is_file_heading(column) or all_are_files
    return column if likely and not _numbers_the_classes(table, index, options) else None


def _numbers_the_classes(table: Table, index: FileIndex, options: Options) -> bool:
    """Whether it has a row for each class, as `0,cat` and `1,dog`, and so for few of the files."""
    labels = table.columns[[*columns.label_columns(table, options), [*table.columns][-1]][0]]
    if not 1 < len(labels) == len(set(labels)):
        return False
    start = f"{table.folder}/".lstrip("/")
    files = sum(path.startswith(start) for path in index.files) or len(index.files)
    return len(labels) * FILES_PER_CLASS <= files
