"""Lists and columns that were not used, and may hold the labels or the splits."""

import re
from collections import Counter
from os.path import commonprefix

from feedlab.loading.entries import Entry
from feedlab.loading.names import SPLITS, splits_of, stem_of, suffix_of
from feedlab.loading.notes import Choice, Notes, argument, some
from feedlab.loading.options import Options
from feedlab.loading.tables import columns
from feedlab.loading.tables.formats import Table
from feedlab.loading.tables.headings import TEXT_HEADINGS, among, key
from feedlab.loading.tables.rows import Stated
from feedlab.loading.tables.search import ABOUT_SPLITS, Candidate

LIKE_LABELS = re.compile(r"label|class|categ|species|breed|diagnos|emotion|genre|target|tags")
LIKE_SPLITS = re.compile(r"partition|subset|usage|is(train|val|test).*")
MOST_OFFERS = 3  # more lines than this hide the likely one
MOST_NAMED = 6  # more tables than this do not fit on a line that one would paste


def doubt_unused(
    unused: list[Candidate], entries: list[Entry], stated: Stated, options: Options, notes: Notes
) -> None:
    classes = {entry.label for entry in entries}
    open_labels = not (options.settles_labels or stated.label_column or stated.has_transcripts)
    lacks_labels = open_labels and ("" in classes or len(classes) == 1)
    lacks_splits = not options.split and all(entry.split == "train" for entry in entries)
    unused = [
        Candidate(table, column)
        for table, column in unused
        if lacks_labels
        or (open_labels and column and table.has_headings)
        or (lacks_splits and _speaks_of_splits(table))
    ]
    if not unused:
        return
    unused.sort(key=lambda c: (not c.file_column, not _split_of(c.table), len(c.table.name)))
    first, files = unused[0]
    cause = f"{first.name} seems to describe these files, and was not used."
    if others := [table.name for table, _ in unused[1:]]:
        cause += f" The same goes for {some(others)}."
    choices, spoken = [], [table for table, _ in unused if among(table.columns, TEXT_HEADINGS)]
    if files:
        # Only the first rows were read, so keep_unlisted sees to it that no file is lost.
        names = [table.name for table, column in unused if column and _go_together(first, table)]
        line = f"{_table_argument([*stated.tables, *names])}, keep_unlisted=True"
        choices = [("To use it", line)]
        if among(first.columns, TEXT_HEADINGS):
            choices = [(f"For the transcripts in {t.name}", f"table={t.name!r}") for t in spoken]
        elif open_labels:
            cells = {name: column for name, column in first.columns.items() if name != files}
            offers = [
                *_label_offers(cells, classes),
                ("For its splits and other columns alone", "label_column=False"),
            ]
            choices = [(when, f"{line}, {offer}") for when, offer in offers]
    else:
        cause += " To use it, pass a DataFrame as table, or functions as label and split."
    notes.say(cause, *choices, ("To go on without it", _table_argument(stated.tables)))


def doubt_columns(entries: list[Entry], stated: Stated, options: Options, notes: Notes) -> None:
    """For the other columns of the tables that were followed."""
    listed = [entry for entry in entries if entry.table]
    cells = {
        name: ["" if (cell := entry.extras.get(name)) is None else str(cell) for entry in listed]
        for name in {name: None for entry in listed for name in entry.extras}
    }
    if not (options.settles_labels or stated.label_column or stated.has_transcripts):
        _doubt_label_columns(cells, [entry.label for entry in listed], stated, notes)
    if not options.split and all(entry.split == "train" for entry in entries):
        for name in filter(lambda name: LIKE_SPLITS.fullmatch(key(name)), cells):
            _doubt_split_column(name, cells[name], stated, notes)


def _doubt_label_columns(
    cells: dict[str, list[str]], by_folder: list[str], stated: Stated, notes: Notes
) -> None:
    if len(set(by_folder) - {""}) > 1:  # then only a column that is named like labels is a rival
        cells = {
            name: column
            for name, column in cells.items()
            if LIKE_LABELS.search(key(name)) and not columns.are_one_to_one(by_folder, column)
        }
        if not cells:
            return
    cause = f"{stated.name} gives no labels: it has no column called `label`."
    without = "For the folders as classes" if any(by_folder) else "If there are none"
    notes.say(cause, *_label_offers(cells, set(by_folder)), (without, "label_column=False"))


def _doubt_split_column(name: str, cells: list[str], stated: Stated, notes: Notes) -> None:
    values = [value for value, _ in Counter(cells).most_common() if value]
    if 1 < len(values) <= len(SPLITS):
        meant = SPLITS if len(values) == len(SPLITS) else ("train", "test")
        meaning = dict(zip([values[0], *sorted(values[1:])], meant, strict=True))
        split = f"rows[{name!r}].astype(str).map({meaning})"
        notes.say(
            f"The column {name!r} of {stated.name} may give splits, but holds {values}. "
            "Every file went into train.",
            ("If this is what they mean", f"edit_table=lambda rows: rows.assign(split={split})"),
            ("If they are no splits", "split=lambda path: 'train'"),
        )


def _split_of(table: Table) -> str | None:
    return next(iter(splits_of([stem_of(table.name)], loosely=True).values()), None)


def _speaks_of_splits(table: Table) -> bool:
    in_name = _split_of(table) or ABOUT_SPLITS.search(stem_of(table.name))
    in_headings = any(LIKE_SPLITS.fullmatch(key(heading)) for heading in table.columns)
    return bool(in_name or in_headings or columns.split_column(table))


def _go_together(first: Table, other: Table) -> bool:
    adds_splits = _speaks_of_splits(other) and not _speaks_of_splits(first)
    return adds_splits or other.columns.keys() == first.columns.keys()


def _table_argument(names: list[str]) -> str:
    """A list, or a pattern for many tables whose names begin alike."""
    start = commonprefix([stem_of(name) for name in names])  # noqa: RUF071 (letter by letter)
    if len(names) > MOST_NAMED and start:
        return f"table={f'**/{start}*{suffix_of(names[0])}'!r}"
    return f"table={argument(names)}"


def _label_offers(cells: dict[str, list[str]], classes: set[str]) -> list[Choice]:
    """A choice for each column that could hold classes, the likeliest first."""
    values = {name: set(column) - {""} for name, column in cells.items()}
    flags = [name for name in cells if values[name] and values[name] <= {"0", "1", "0.0", "1.0"}]
    rows = [row for row in zip(*(cells[name] for name in flags), strict=True) if any(row)]
    if len(flags) > 1 and all(all(row) and sum(map(float, row)) == 1 for row in rows):
        hot = f"rows[{flags}].dropna().astype(float).idxmax(axis=1)"
        line = f"edit_table=lambda rows: rows.assign(label={hot})"
        return [("For a class from the one-hot columns", line)]
    likely = [name for name in cells if LIKE_LABELS.search(key(name)) or values[name] & classes]
    repeating = [name for name in cells if 1 < len(values[name]) < len(cells[name])]
    if list(cells) == ["1"]:  # a file and its label, with no headings
        likely = ["1"]
    return [
        (
            f"If the classes are {some(sorted(values[name]))}",
            f"label_column={name if name.isdecimal() else repr(name)}",
        )
        for name in (likely or sorted(repeating, key=lambda n: len(values[n])))[:MOST_OFFERS]
    ]
