"""Load a folder of loose images or clips as people really keep them, without writing to it."""

from pathlib import Path

from feedlab.loading.assignment import assign, merge_spellings
from feedlab.loading.doubts import about_folders, about_labels, about_tables
from feedlab.loading.entries import Entry
from feedlab.loading.files.arrow_rows import as_datasets
from feedlab.loading.files.checks import check_files
from feedlab.loading.files.inventory import list_files
from feedlab.loading.files.plain_copies import usable_paths
from feedlab.loading.layout import Layout
from feedlab.loading.names import tidy
from feedlab.loading.notes import Notes, some
from feedlab.loading.options import Options, as_list
from feedlab.loading.report import Loaded, reported
from feedlab.loading.tables.file_index import FileIndex
from feedlab.loading.tables.rows import Stated, merge_repeats, read_rows
from feedlab.loading.tables.search import Candidate, find_tables
from feedlab.loading.tables.segments import mark_segments
from feedlab.recipes.images import Colour


def load_folder(
    root: Path, white: float | None, background: Colour, options: Options, notes: Notes
) -> Loaded:
    paths = list_files(root, as_list(options.ignore), notes)
    # The tables come first, so that a fault in one is told before the long work of decoding.
    stated, unused = _read_tables(root, paths, options, notes)
    tables = set(stated.tables)
    facts = check_files(root, [path for path in paths if path not in tables], notes)
    stated.rows = [row for row in stated.rows if row.path in facts]
    mark_segments(stated.rows, {path: f.seconds for path, f in facts.items() if f.kind == "audio"})
    stated.rows = merge_repeats(stated, notes)
    entries, layout = assign(root, facts, stated, options, notes)
    if not entries:
        remedy = "Give a folder that has them in class folders or lists them in metadata.csv, or "
        remedy += "a folder of Parquet files."
        if facts and options.split:
            remedy = "The function `split` must give 'train', 'validation' or 'test' for some."
        cause = f"Found no usable images or clips in {root}. {remedy}"
        raise FileNotFoundError("\n".join([cause, *map(str, notes.warnings())]))
    _doubt(root, entries, layout, stated, unused, options, notes)
    if not options.label and not (stated.label_column and stated.literal):
        merge_spellings(entries, notes)
    about_labels.doubt_training(entries, notes)
    about_folders.doubt_copies(root, entries, notes)
    facts = {entry.path: facts[entry.path] for entry in entries}
    files = usable_paths(root, facts, white, background, notes)
    kind = "clip(s)" if facts[entries[0].path].kind == "audio" else "image(s)"
    return reported(
        as_datasets(root, entries, facts, files, gap=None if stated.literal else ""),
        files=f"{len(facts):,} {kind} in {tidy(str(root))}{_files_from(entries, stated)}",
        labels=_labels_from(entries, stated, options),
        splits=_splits_from(layout, stated, options),
    )


def _read_tables(
    root: Path, paths: list[str], options: Options, notes: Notes
) -> tuple[Stated, list[Candidate]]:
    index = FileIndex(root, paths)
    tables, unused = find_tables(root, paths, index, options)
    return read_rows(tables, index, options, notes), unused


def _doubt(
    root: Path,
    entries: list[Entry],
    layout: Layout,
    stated: Stated,
    unused: list[Candidate],
    options: Options,
    notes: Notes,
) -> None:
    """Only what `load` decided for itself is doubted, and what follows from a doubt is not."""
    if stated.tables:
        about_tables.doubt_columns(entries, stated, options, notes)
    about_tables.doubt_unused(unused, entries, stated, options, notes)
    files_settled = all(e.table for e in entries) or options.split or options.ignore in ([], ())
    if not files_settled and about_folders.doubt_files(entries, layout, notes):
        return
    if stated.label_column:
        about_labels.doubt_values(entries, stated, options, notes)
    if not (options.label or stated.label_column or stated.has_transcripts):
        about_folders.doubt_classes(root, entries, layout, notes)
    if stated.label_column and not stated.literal:
        about_labels.doubt_agreement(entries, layout, stated, notes)
    if not (options.split or stated.has_splits or layout.split_folders):
        about_folders.doubt_splits(root, entries, notes)


def _files_from(entries: list[Entry], stated: Stated) -> str:
    if not stated.tables:
        return ""
    listed = len({entry.path for entry in entries if entry.table})
    how_many = "all" if all(entry.table for entry in entries) else f"{listed:,} of them"
    cut = ", and cut into rows by start and end" * any(entry.segment for entry in entries)
    return f", {how_many} named in the column {stated.file_column!r} of {stated.name}{cut}"


def _labels_from(entries: list[Entry], stated: Stated, options: Options) -> str:
    if options.label:
        return "your function `label`"
    if stated.label_column:
        unlisted = any(entry.label and not entry.table for entry in entries)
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
    if stated.has_splits:
        source = f"the column {stated.split_column!r}" if stated.split_column else "the name"
        return f"{source} of {stated.name}" + (folders and f", or else {folders}")
    return folders or "none found, so every file is in train"
