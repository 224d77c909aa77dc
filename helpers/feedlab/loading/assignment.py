"""Give each file its split and class: from the user's functions, a table, or else its folders."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from feedlab.loading.entries import Entry, as_text
from feedlab.loading.files.checks import FileFacts
from feedlab.loading.layout import Layout, arrange
from feedlab.loading.names import MEDIA, splits_of, tidy
from feedlab.loading.notes import Notes, advice, split_line
from feedlab.loading.options import Options, SplitOf
from feedlab.loading.tables.rows import Stated


def assign(
    root: Path, facts: dict[str, FileFacts], stated: Stated, options: Options, notes: Notes
) -> tuple[list[Entry], Layout]:
    entries = stated.rows + _unlisted(list(facts), stated, options, notes)
    if not any(entry.segment for entry in entries):  # segments keep the table's order
        entries.sort(key=lambda entry: entry.path.split("/"))
    if options.split:
        entries = _split_by(options.split, root, entries, notes)
    entries = _of_one_kind(entries, facts, notes)
    for entry in entries if options.label else ():
        entry.label = _ask(options.label, "label", root, entry.path)
    layout = arrange((entry.path for entry in entries), {entry.label for entry in entries} - {""})
    if not options.label and not stated.label_column:
        _label_by_folder(entries, layout, told_splits=bool(options.split))
    entries = _split_by_folder(root, entries, layout, stated, notes)
    # In a split that has labels, a file without one would fail in the loss, mid-epoch.
    with_labels = {entry.split for entry in entries if entry.label}
    strays = {entry.name for entry in entries if not entry.label and entry.split in with_labels}
    notes.leave_out(strays, "It has no class, and the others in its split have one.")
    return [entry for entry in entries if entry.name not in strays], layout


def _unlisted(paths: list[str], stated: Stated, options: Options, notes: Notes) -> list[Entry]:
    """The files to load though no table lists them, since the tables were not meant to."""
    listed = {row.path for row in stated.rows}
    unlisted = [path for path in paths if path not in listed]
    if not stated.tables or not unlisted:
        return list(map(Entry, unlisted))
    labels = {row.label for row in stated.rows} - {""}
    layout = arrange(paths, labels)
    covered = {"", *(row.split for row in stated.rows), *(layout.place(p).split for p in listed)}
    in_class_folders = not labels or any(p.label in labels for p in layout.places.values())
    # A table that was merely found must not overrule the user's function about which files count.
    overruled = options.table is None and (
        options.split or (options.label and not stated.has_splits)
    )
    entries, gained = [], Counter[str]()
    for path in unlisted:
        split, label, _ = layout.place(path)
        own_split = split not in covered
        label = label if own_split or in_class_folders else ""
        keep = overruled or (own_split and label and in_class_folders)
        if keep if options.keep_unlisted is None else options.keep_unlisted:
            entries.append(Entry(path, label=label))
        else:
            notes.left_out[path] = f"It is not listed in {stated.name}."
            if (label or own_split) and (split or not layout.split_folders):
                gained[split or "train"] += 1
    if gained and options.keep_unlisted is None:
        where = " and ".join(f"{count:,} in {split}" for split, count in gained.items())
        when = f"To load the unlisted files as their folders say ({where})"
        notes.left_out_advice = advice("", (when, "keep_unlisted=True"))
    return entries


def _split_by(split: SplitOf, root: Path, entries: list[Entry], notes: Notes) -> list[Entry]:
    """A file for which the function gives None is left out on request, and so with no warning."""
    for entry in entries:
        entry.split = _ask(split, "split", root, entry.path)
    known = splits_of({entry.split for entry in entries}) | {"": ""}
    for entry in entries:
        if entry.split not in known:
            raise ValueError(
                f"split gave {entry.split!r} for {entry.path}. "
                "It must give 'train', 'validation', 'test', or None to leave the file out."
            )
        entry.split = known[entry.split]
    for path in list(filter(MEDIA.fullmatch, notes.left_out)):
        with suppress(Exception):  # the function need not know a file that cannot be used
            if split(root / path) is None:
                del notes.left_out[path]
    return [entry for entry in entries if entry.split]


def _ask(function: Callable[[Path], Any] | None, option: str, root: Path, path: str) -> str:
    try:
        return as_text(function(root / path)) if function else ""
    except Exception as error:
        error.add_note(f"This came from your function `{option}`, for the file {root / path}.")
        raise


def _of_one_kind(entries: list[Entry], facts: dict[str, FileFacts], notes: Notes) -> list[Entry]:
    """The images or the clips, whichever there are more of."""
    clips = [entry for entry in entries if facts[entry.path].kind == "audio"]
    images = [entry for entry in entries if facts[entry.path].kind != "audio"]
    if len(clips) > len(images):
        notes.leave_out((entry.path for entry in images), "It is an image, in a folder of clips.")
        return clips
    notes.leave_out((entry.path for entry in clips), "It is a clip, in a folder of images.")
    return images


def _label_by_folder(entries: list[Entry], layout: Layout, *, told_splits: bool) -> None:
    """A folder such as `test` is no class once the user's function has made it that split."""
    named = {} if layout.split_folders else splits_of({p.label for p in layout.places.values()})
    agreed = all(named.get(layout.place(e.path).label, e.split) == e.split for e in entries)
    are_splits = told_splits and agreed and set(named.values()) - {"train"}
    for entry in entries:
        _, entry.label, depth = layout.place(entry.path)
        if are_splits and (entry.label in named or "train" in named.values()):
            entry.label = tidy("".join(entry.path.split("/")[:-1][depth + 1 : depth + 2]))


def _split_by_folder(
    root: Path, entries: list[Entry], layout: Layout, stated: Stated, notes: Notes
) -> list[Entry]:
    folders, open_entries = layout.split_folders, [entry for entry in entries if not entry.split]
    for split in set(folders.values()) if open_entries else ():
        if len(rivals := [name for name in folders if folders[name] == split]) > 1:
            line = split_line(root, folders)
            cause = (
                f"The folders {rivals} all name the split {split!r}. If they are classes, put "
                "them in a folder called train."
            )
            raise ValueError(advice(cause, ("To join them", line)))
    blank = [entry.where for entry in open_entries if entry.table]
    if blank and stated.split_column and not folders:
        notes.say(
            f"{len(blank):,} row(s), first {blank[0]}, leave the split blank, and went into train.",
            ("If that is right", "edit_table=lambda rows: rows.fillna({'split': 'train'})"),
            ("If they are for testing", "edit_table=lambda rows: rows.fillna({'split': 'test'})"),
        )
    for entry in open_entries:
        entry.split = layout.place(entry.path).split if folders else "train"
    outside = [entry.path for entry in open_entries if not entry.split]
    notes.leave_out(outside, f"It is in none of the split folders {list(folders)}.")
    return [entry for entry in entries if entry.split]


def merge_spellings(entries: list[Entry], notes: Notes) -> None:
    """Swan, SWAN and swan. are one class. A and a are not: they may be the very subject."""
    spellings = defaultdict[str, Counter[str]](Counter)
    for label, count in Counter(entry.label for entry in entries).items():
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".")
        spellings[plain if len(plain) > 1 else label][label] = count
    merged: dict[str, str] = {}
    for plain, counts in spellings.items():
        if len(counts) > 1:
            usual = max(counts, key=lambda label: (counts[label], label == plain, label))
            merged |= dict.fromkeys(counts, usual)
            notes.say(
                f"{sorted(counts)} were taken for one class, {usual!r}. If they are not, rename "
                "one, or give the labels with `label` or a DataFrame."
            )
    for entry in entries if merged else ():
        entry.label = merged.get(entry.label, entry.label)
