"""From a folder to its splits, step by step."""

from pathlib import Path

from feedlab.loading.assignment import merge_spellings, place
from feedlab.loading.doubts import about_folders, about_labels, about_tables
from feedlab.loading.entries import Entry
from feedlab.loading.files.arrow_rows import build
from feedlab.loading.files.checks import vet
from feedlab.loading.files.inventory import list_files
from feedlab.loading.files.plain_copies import usable_paths
from feedlab.loading.layout import Layout
from feedlab.loading.names import tidy
from feedlab.loading.notes import Notes, some
from feedlab.loading.options import Options, as_list
from feedlab.loading.report import Loaded, reported
from feedlab.loading.tables.file_index import Finder
from feedlab.loading.tables.rows import Stated, follow
from feedlab.loading.tables.search import Unused, find_tables
from feedlab.recipes.images import Colour


def load_folder(
    root: Path, white: float | None, background: Colour, options: Options, notes: Notes
) -> Loaded:
    paths = list_files(root, as_list(options.ignore), notes)
    stated, unused = _read_tables(root, paths, options, notes)
    tables = set(stated.tables)
    facts = vet(root, [path for path in paths if path not in tables], notes)
    entries, layout = place(root, facts, stated, options, notes)
    if not entries:
        remedy = "Give a folder that has them in class folders or lists them in metadata.csv, or "
        remedy += "a folder of Parquet files."
        if facts and options.split:
            remedy = "The function `split` must give 'train', 'validation' or 'test' for some."
        cause = f"Found no usable images or clips in {root}. {remedy}"
        raise FileNotFoundError("\n".join([cause, *map(str, notes.warnings())]))
    _doubt(root, paths, entries, layout, stated, unused, options, notes)
    if not options.label and not (stated.label_column and stated.literal):
        merge_spellings(entries, notes)
    about_labels.doubt_training(entries, notes)
    facts = {entry.path: facts[entry.path] for entry in entries}
    files = usable_paths(root, facts, white, background, notes)
    kind = "clip(s)" if facts[entries[0].path].kind == "audio" else "image(s)"
    return reported(
        build(root, entries, facts, files, gap=None if stated.literal else ""),
        files=f"{len(entries):,} {kind} in {tidy(str(root))}{_files_from(entries, stated)}",
        labels=_labels_from(entries, stated, options),
        splits=_splits_from(layout, stated, options),
    )


def _read_tables(
    root: Path, paths: list[str], options: Options, notes: Notes
) -> tuple[Stated, list[Unused]]:
    """First, so that a fault in a table is told before the long work of decoding."""
    finder = Finder(root, paths)
    sheets, unused = find_tables(root, paths, finder, options)
    return follow(sheets, finder, options, notes), unused


def _doubt(
    root: Path,
    paths: list[str],
    entries: list[Entry],
    layout: Layout,
    stated: Stated,
    unused: list[Unused],
    options: Options,
    notes: Notes,
) -> None:
    """Only what `load` decided for itself is doubted, and what follows from a doubt is not."""
    about_tables.doubt_unused(unused, entries, stated, options, notes)
    if stated.tables:
        about_tables.doubt_columns(entries, stated, options, notes)
    all_listed = all(entry.path in stated.entries for entry in entries)
    files_settled = all_listed or options.split or options.ignore in ([], ())
    if not files_settled and about_folders.doubt_files(entries, layout, options, notes):
        return
    if options.label or stated.label_column:
        about_labels.doubt_values(entries, stated, options, notes)
    else:
        about_folders.doubt_classes(root, entries, layout, notes)
    if stated.label_column and not stated.literal:
        about_labels.doubt_agreement(entries, layout, stated, notes)
    if not (options.split or stated.splits_from or layout.split_folders):
        about_folders.doubt_splits(root, entries, notes)
    if not (options.settles_labels or stated.tables or any(entry.label for entry in entries)):
        about_tables.doubt_annotations(paths, entries, notes)


def _files_from(entries: list[Entry], stated: Stated) -> str:
    if not stated.tables:
        return ""
    listed = sum(entry.path in stated.entries for entry in entries)
    how_many = "all" if listed == len(entries) else f"{listed:,} of them"
    return f", {how_many} named in the column {stated.file_column!r} of {stated.name}"


def _labels_from(entries: list[Entry], stated: Stated, options: Options) -> str:
    if options.label:
        return "your function `label`"
    if stated.label_column:
        unlisted = any(entry.label and entry.path not in stated.entries for entry in entries)
        others = ", and the folders of the unlisted files" * unlisted
        edited = " after edit_table" * bool(options.edit_table)
        return f"the column {stated.label_column!r} of {stated.name}{edited}{others}"
    if first := next((entry for entry in entries if entry.label), None):
        return f"the folders: {first.path!r} is {first.label!r}"
    return "none found. Pass label, table or label_column if there are some"


def _splits_from(layout: Layout, stated: Stated, options: Options) -> str:
    if options.split:
        return "your function `split`"
    folders = f"the folders {some(layout.split_folders)}" if layout.split_folders else ""
    if stated.splits_from:
        return f"{stated.splits_from} {stated.name}" + (folders and f", or else {folders}")
    return folders or "none found, so every file is in train"
