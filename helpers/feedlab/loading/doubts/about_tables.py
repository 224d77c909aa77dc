"""Lists, columns and annotation files that were not used, and may hold the labels or the splits."""

import re
from collections import Counter
from os.path import commonprefix
from pathlib import PurePosixPath
from typing import Any

from feedlab.loading.entries import Entry
from feedlab.loading.names import SPLITS, splits_of, stem_of, suffix_of
from feedlab.loading.notes import Choice, Notes, argument, some
from feedlab.loading.options import Options
from feedlab.loading.tables import columns
from feedlab.loading.tables.formats import key
from feedlab.loading.tables.rows import Stated
from feedlab.loading.tables.search import Unused

LIKE_LABELS = re.compile(r"label|class|categ|species|breed|diagnos|emotion|genre|target|tags")
LIKE_SPLITS = re.compile(r"partition|subset|usage|is(train|val|test).*")
ANNOTATIONS = {".json", ".txt", ".xml"}
MOST_OFFERS = 3  # more lines than this hide the likely one
MOST_NAMED = 6  # more tables than this do not fit on a line that one would paste
ANNOTATED_SHARE = 0.5  # a detection set leaves some images without objects, and so without a file


def doubt_unused(
    unused: list[Unused], entries: list[Entry], stated: Stated, options: Options, notes: Notes
) -> None:
    lacks_labels = not options.settles_labels and not all(entry.label for entry in entries)
    lacks_splits = not options.split and all(entry.split == "train" for entry in entries)
    untold = not (options.settles_labels or options.split)
    names = [*stated.tables, *(other.sheet.name for other in unused)]
    unused = [
        other
        for other in unused
        if lacks_labels or (lacks_splits and _speaks_of_splits(other)) or (untold and other.notable)
    ]
    if not unused:
        return
    chosen = _one_set([other for other in unused if other.file_column])
    first = (chosen or unused)[0]
    cause = f"{first.sheet.name} {first.cause}, and was not used."
    if others := [other.sheet.name for other in unused if other is not first]:
        cause += f" The same goes for {some(others)}."
    table = _table_argument([*stated.tables, *(other.sheet.name for other in chosen)], names)
    choices = _ways_to_use(chosen, table, entries, stated, options) if chosen and table else []
    if choices:
        cause += " Below, drop keep_unlisted=True to load only the files that are listed."
    else:
        cause += " To use it, pass a DataFrame as table, or functions as label and split."
    if without := _table_argument(stated.tables, names):
        choices.append(("To go on without it", without))
    notes.say(cause, *choices)


def _ways_to_use(
    chosen: list[Unused], table: str, entries: list[Entry], stated: Stated, options: Options
) -> list[Choice]:
    """Only the lists' first rows were read, so keep_unlisted sees to it that no file is lost."""
    first, shape = chosen[0], chosen[0].sheet.columns.keys()
    alike = [other for other in chosen if other.sheet.columns.keys() == shape]
    rest = ", keep_unlisted=True"
    if stated.label_column or options.settles_labels:
        return [("To use it", table + rest)]
    cells = {
        name: [cell for other in alike for cell in other.sheet.columns[name]]
        for name in first.sheet.columns
        if name != first.file_column
    }
    offers = _label_offers(cells, entries, numbered=not first.sheet.has_headings)
    offers.append(("To take its splits and other columns, but no labels", "label_column=False"))
    return [(when, f"{table}, {line}{rest}") for when, line in offers]


def doubt_columns(entries: list[Entry], stated: Stated, options: Options, notes: Notes) -> None:
    """For the other columns of the tables that were followed."""
    listed = [entry for entry in entries if entry.extras]
    names = {name: None for entry in listed for name in entry.extras or ()}

    def column(name: str) -> list[str]:
        cells = ((entry.extras or {}).get(name) for entry in listed)
        return ["" if cell is None else str(cell) for cell in cells]

    if not stated.label_column and not options.settles_labels:
        if not any(entry.label for entry in entries):
            offers = _label_offers({name: column(name) for name in names}, entries)
            cause = f"{stated.name} gives no labels: it has no column called `label`."
            notes.say(cause, *offers, ("If there are none", "label_column=False"))
        else:
            labels = [entry.label for entry in listed]
            for name in filter(lambda name: LIKE_LABELS.search(key(name)), names):
                pairs = set(zip(labels, column(name), strict=True))
                if len(pairs) > min(len(set(labels)), len(set(column(name)))):
                    notes.say(
                        f"The labels are the folders, and differ from {name!r} in {stated.name}.",
                        ("For the column", f"label_column={name!r}"),
                        ("For the folders", "label_column=False"),
                    )
    if not options.split and all(entry.split == "train" for entry in entries):
        for name in filter(lambda name: LIKE_SPLITS.fullmatch(key(name)), names):
            values = [value for value, _ in Counter(column(name)).most_common() if value]
            if 1 < len(values) <= len(SPLITS):
                meant = SPLITS if len(values) == len(SPLITS) else ("train", "test")
                meaning = dict(zip([values[0], *sorted(values[1:])], meant, strict=True))
                split = f"rows[{name!r}].astype(str).map({meaning})"
                notes.say(
                    f"The column {name!r} of {stated.name} may give splits, but holds {values}. "
                    "Every file went into train.",
                    (
                        "If this is what they mean",
                        f"edit_table=lambda rows: rows.assign(split={split})",
                    ),
                    ("If they are no splits", "split=lambda path: 'train'"),
                )


def doubt_annotations(paths: list[str], entries: list[Entry], notes: Notes) -> None:
    """For files that have no labels, beside a text or XML file each, as in YOLO and Pascal VOC."""
    stems = {stem_of(entry.path) for entry in entries}
    beside = [path for path in paths if suffix_of(path) in ANNOTATIONS and stem_of(path) in stems]
    if len(beside) > ANNOTATED_SHARE * len(stems):
        notes.say(
            f"No labels were found. {len(beside):,} annotation file(s), such as {beside[0]}, were "
            "not read. If each gives one class, pass as label a function that reads it.",
            ("To go on without them", "label=lambda path: None"),
        )


def _speaks_of_splits(other: Unused) -> bool:
    name, headings = stem_of(other.sheet.name), map(key, other.sheet.columns)
    in_name = splits_of([name], loosely=True) or re.search("split|partition", name, re.I)
    return bool(
        in_name or columns.split_column(other.sheet) or any(map(LIKE_SPLITS.fullmatch, headings))
    )


def _one_set(lists: list[Unused]) -> list[Unused]:
    """Lists that can be followed together: one for each split, and those that complete them."""
    by_name = splits_of((stem_of(other.sheet.name) for other in lists), loosely=True)
    by_split: dict[str, Unused] = {}
    for other in sorted(lists, key=lambda other: len(stem_of(other.sheet.name))):
        by_split.setdefault(by_name.get(stem_of(other.sheet.name), ""), other)
    chosen = [by_split[split] for split in SPLITS if split in by_split]
    chosen = chosen or sorted(lists, key=_speaks_of_splits)[:1]
    folders = {other.sheet.folder for other in chosen}
    for other in lists:
        alike = other.sheet.columns.keys() == chosen[0].sheet.columns.keys()
        adds_splits = not by_name and other is not chosen[0] and _speaks_of_splits(other)
        if (other.sheet.folder not in folders) if alike else adds_splits:
            chosen.append(other)
            folders.add(other.sheet.folder)
    return chosen


def _table_argument(wanted: list[str], among: list[str]) -> str:
    """A list, or a pattern for many tables, or nothing if no pattern fits just these."""
    if len(wanted) <= MOST_NAMED:
        return f"table={argument(wanted)}"
    start = commonprefix([stem_of(path) for path in wanted])  # noqa: RUF071 (letter by letter)
    name = f"{start}*{suffix_of(wanted[0])}"
    fits = {path for path in among if PurePosixPath(path).match(name)} == set(wanted)
    return f"table={'**/' + name!r}" if fits and not name.startswith("*") else ""


def _label_offers(
    cells: dict[str, list[Any]], entries: list[Entry], *, numbered: bool = False
) -> list[Choice]:
    """A choice for each column that could hold classes, the likeliest first."""
    values = {name: set(column) - {""} for name, column in cells.items()}
    flags = [name for name in cells if values[name] and values[name] <= {"0", "1", "0.0", "1.0"}]
    rows = [row for row in zip(*(cells[name] for name in flags), strict=True) if any(row)]
    if len(flags) > 1 and all(all(row) and sum(map(float, row)) == 1 for row in rows):
        hot = f"rows[{flags}].dropna().astype(float).idxmax(axis=1)"
        when = "For a class from the one-hot columns"
        return [(when, f"edit_table=lambda rows: rows.assign(label={hot})")]
    classes = {entry.label for entry in entries} - {""}

    def likelihood(name: str) -> tuple[bool, bool, bool]:
        words = any(not value.lstrip("-")[:1].isdigit() for value in values[name])
        return bool(values[name] & classes), bool(LIKE_LABELS.search(key(name))), words

    repeating = [n for n in cells if 1 < len(values[n]) < sum(map(bool, cells[n]))]
    likely = [name for name in cells if name in repeating or any(likelihood(name)[:2])]
    likely = [name for name in likely if key(name) not in columns.SPLIT_HEADINGS]
    likely = [name for name in likely if any(likelihood(name)[:2])] or likely
    return [
        (
            f"If the classes are {some(sorted(values[name]))}",
            f"label_column={name if numbered else repr(name)}",
        )
        for name in sorted(likely, key=likelihood, reverse=True)[:MOST_OFFERS]
    ]
