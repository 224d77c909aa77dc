"""Labels that may be no classes, and classes that disagree with the folders or between splits."""

import re
from collections import Counter

from feedlab.loading.entries import Entry, class_names
from feedlab.loading.layout import Layout
from feedlab.loading.names import NUMBER, split_named
from feedlab.loading.notes import Notes, some
from feedlab.loading.options import Options
from feedlab.loading.tables.rows import Stated

MAYBE_MISSING = {"NA", "nan", "NULL", "null", "None", "<NA>", "NaT", "\\N"}
FEWEST_TO_JUDGE = 20  # among fewer rows, a class for each is just a small table
LONELY_SHARE = 0.5  # if most rows have a class to themselves, no classifier can learn from them


def doubt_values(entries: list[Entry], stated: Stated, options: Options, notes: Notes) -> None:
    """For labels that come from a table."""
    counts, column = Counter(entry.label for entry in entries if entry.label), stated.label_column
    source = f"The column {column!r} of {stated.name}"
    literally = ", edit_table=lambda rows: rows" * (not stated.literal)
    as_classes = ("If they are classes", f"label_column={column!r}{literally}")
    if not stated.literal and (missing := sorted(counts.keys() & MAYBE_MISSING)):
        blanked = f"edit_table=lambda rows: rows.replace({{{column!r}: {missing}}}, '')"
        notes.say(
            f"{source} holds {missing}, which may be missing values, and were taken for classes. "
            "A DataFrame, given as table or made by edit_table, is taken literally.",
            ("If they are missing, and those files are not to be trained on", blanked),
            as_classes,
        )
    values = counts.keys() - MAYBE_MISSING
    numbers = all(map(NUMBER.fullmatch, values))
    insisted = stated.literal and options.names_label_column
    if insisted and not (numbers and mostly_alone(counts)):
        return
    if numbers and (mostly_alone(counts) or not all(v.lstrip("+-").isdecimal() for v in values)):
        kind = "a number to predict"
    elif several := _with_several(values):
        kind = f"several labels in a cell, as in {several!r}"
    elif mostly_alone(counts):
        kind = "text or a name for each file"
    else:
        return
    notes.say(
        f"{source} gave {len(counts):,} classes for {counts.total():,} rows, {some(counts)}. "
        f"That looks like {kind}, and labels are classes.",
        ("To keep it as an ordinary column", "label_column=False"),
        *([] if insisted else [as_classes]),
    )


def mostly_alone(counts: Counter[str]) -> bool:
    alone = sum(count == 1 for count in counts.values())
    return counts.total() >= FEWEST_TO_JUDGE and alone > LONELY_SHARE * counts.total()


def _with_several(labels: set[str]) -> str | None:
    """A label that joins others. Spaces and commas also occur within names, so they need proof."""
    for label in sorted(labels):
        parts = set(re.split("[;,+ ]+", label))
        if re.search(r"\||^\[.*\]$", label) or (len(parts) > 1 and len(parts & labels) > 1):
            return label
    words = {word for label in labels for word in re.split("[;,+ ]+", label)}
    return max(labels, key=len) if len(words) < len(labels) else None


def doubt_agreement(entries: list[Entry], layout: Layout, stated: Stated, notes: Notes) -> None:
    classes = {label for label in {e.label for e in entries} if label and not split_named(label)}
    by_folder = ((entry, layout.place(entry.path).label) for entry in entries if not entry.segment)
    if odd := [e.path for e, label in by_folder if label in classes and label != e.label]:
        notes.say(
            f"{len(odd):,} file(s), such as {odd[0]}, lie in another class's folder than "
            f"{stated.name} says. The table was followed.",
            ("If the table is right", "edit_table=lambda rows: rows"),
            ("If the folders are", "label_column=False"),
        )


def doubt_training(entries: list[Entry], notes: Notes) -> None:
    trained = {entry.label for entry in entries if entry.split == "train"}
    unseen = [name for name in class_names(e.label for e in entries) if name not in trained]
    if trained and unseen:
        notes.say(f"The train split has no file of the classes {some(unseen)}.")
