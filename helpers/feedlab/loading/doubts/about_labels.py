"""Labels that may be no classes, and classes that disagree with the folders or between splits."""

import re
from collections import Counter

from feedlab.loading.entries import Entry, class_names
from feedlab.loading.layout import Layout
from feedlab.loading.names import MEDIA, NUMBER, split_named
from feedlab.loading.notes import Notes, some
from feedlab.loading.options import Options
from feedlab.loading.tables.rows import Stated

MAYBE_MISSING = {"NA", "nan", "NULL", "null", "None", "<NA>", "NaT", "\\N"}
FEWEST_TO_JUDGE = 20  # among fewer rows, a class for each is just a small table
LONELY_SHARE = 0.5  # if most rows have a class to themselves, no classifier can learn from them


def doubt_values(entries: list[Entry], stated: Stated, options: Options, notes: Notes) -> None:
    """For labels that come from a table or from the user's function."""
    counts, column = Counter(entry.label for entry in entries if entry.label), stated.label_column
    source = f"The column {column!r} of {stated.name}" if column else "The function `label`"
    if column and not counts:
        notes.say(
            f"{source} is empty, and gives no labels.", ("If there are none", "label_column=False")
        )
    as_classes = (
        "If they are classes",
        f"label_column={column!r}" + ", edit_table=lambda rows: rows" * (not stated.literal),
    )
    if not stated.literal and column and (missing := sorted(counts.keys() & MAYBE_MISSING)):
        blanked = f"edit_table=lambda rows: rows.replace({{{column!r}: {missing}}}, '')"
        notes.say(
            f"{source} holds {missing}, which may be missing values, and were taken for classes. "
            "A DataFrame, given as table or made by edit_table, is taken literally.",
            ("If they are missing, and those files are not to be trained on", blanked),
            as_classes,
        )
    values = [label for label in counts if label not in MAYBE_MISSING]
    numbers = bool(values) and all(map(NUMBER.fullmatch, values))
    fractions = numbers and not all(value.lstrip("+-").isdecimal() for value in values)
    lonely = mostly_alone(counts)
    insisted = not column or (stated.literal and options.names_label_column)
    ordinary = "label_column=False"
    if (fractions and lonely) or (not insisted and (fractions or (numbers and lonely))):
        kind = "a number to predict"
        if len(values) == len(counts) and not any("," in value for value in values):
            ordinary += f", edit_table=lambda rows: rows.astype({{{column!r}: float}})"
    elif insisted:
        return
    elif several := _with_several(values):
        kind = f"several labels in a cell, as in {several!r}"
    elif lonely or (values and all(map(MEDIA.fullmatch, values))):
        kind = "text or a name for each file"
    else:
        return
    cause = (
        f"{source} gave {len(counts):,} classes for {counts.total():,} rows, {some(counts)}. "
        f"That looks like {kind}, and labels are classes."
    )
    choices = [("To keep it as an ordinary column", ordinary), as_classes][: 1 + (not insisted)]
    if not column:
        cause, choices = f"{cause} Give the numbers as a column of a DataFrame, in table.", []
    notes.say(cause, *choices)


def mostly_alone(counts: Counter[str]) -> bool:
    alone = sum(count == 1 for count in counts.values())
    return counts.total() >= FEWEST_TO_JUDGE and alone > LONELY_SHARE * counts.total()


def _with_several(labels: list[str]) -> str | None:
    """A label that joins others. Spaces and commas also occur within names, so they need proof."""
    if marked := [label for label in labels if re.search(r"\S ?\| ?\S|^\[.*\]$", label)]:
        return marked[0]
    whole = set(labels)
    for mark in ";,+ ":
        parts = {label: {part.strip() for part in label.split(mark)} - {""} for label in labels}
        joined = [label for label in labels if len(parts[label]) > 1]
        if of_labels := [label for label in joined if parts[label] <= whole]:
            return of_labels[0]
        words, sizes = set().union(*parts.values()), set(map(len, parts.values()))
        if joined and len(sizes) > 1 and len(words) < len(labels):
            return joined[0]
    return None


def doubt_agreement(entries: list[Entry], layout: Layout, stated: Stated, notes: Notes) -> None:
    classes = {label for label in {e.label for e in entries} if label and not split_named(label)}
    by_folder = ((entry, layout.place(entry.path).label) for entry in entries)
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
