"""Folders that may be no classes, and files that may be no samples."""

import glob
import re
from collections import Counter, defaultdict
from pathlib import Path

from feedlab.loading.doubts.about_labels import mostly_alone
from feedlab.loading.entries import Entry
from feedlab.loading.layout import Layout
from feedlab.loading.names import MASKS, folder_of, split_named, splits_of, stem_of
from feedlab.loading.notes import Notes, argument, some, split_line
from feedlab.recipes.identical import identical_groups

FACE_MASKS = re.compile(r"(no|non|not|without|un)[ _-]?mask", re.I)  # there, `mask` is a class
MASK_ENDING = re.compile(r"(.+)([_.-](mask|seg|segmentation|gt|label))(_\d+)?", re.I)
SPARE = re.compile(r"_.+_|unlabell?ed|unsorted|thumbnails?|thumbs|previews?", re.I)
PARTS = re.compile(r"(fold|part|batch|day|session|shard|chunk|images?|audio)[ _-]?\d+", re.I)


def doubt_files(entries: list[Entry], layout: Layout, notes: Notes) -> bool:
    """Masks, a second copy and spare folders are loaded like any sample. True if there are any."""
    classes = {entry.label for entry in entries} - {""}
    for patterns, cause in [
        (_masks(entries), "look like masks or targets for the others, not a class"),
        (_copies(classes, layout), "hold the class folders again, as a second copy would"),
        (sorted(map(glob.escape, filter(SPARE.fullmatch, classes))), "are not named like classes"),
    ]:
        if patterns:
            notes.say(
                f"{some(patterns)} {cause}. They were loaded like any other file.",
                ("To leave them out", f"ignore={argument(patterns)}"),
                ("If they belong to the data", "ignore=[]"),
            )
            return True
    return False


def _masks(entries: list[Entry]) -> list[str]:
    folders = {folder_of(entry.path) for entry in entries}
    names = {next(filter(MASKS.fullmatch, folder.split("/")), "") for folder in folders}
    if "" in names and len(names) > 1 and not any(map(FACE_MASKS.search, folders)):
        return sorted(names - {""})
    stems = {stem_of(entry.path) for entry in entries}
    found = filter(None, map(MASK_ENDING.fullmatch, stems))
    return sorted({f"*{match[2]}[._]*" for match in found if match[1] in stems})


def _copies(classes: set[str], layout: Layout) -> list[str]:
    inside = defaultdict[str, set[str]](set)
    for folder, (_, label, depth) in layout.places.items():
        if label in classes and not split_named(label):
            parts = folder.split("/")
            inside["/".join(parts[: depth + 1])].update(parts[depth + 1 : depth + 2])
    return sorted(f"/{glob.escape(f)}" for f, names in inside.items() if len(names & classes) > 1)


def doubt_classes(root: Path, entries: list[Entry], layout: Layout, notes: Notes) -> None:
    """For labels that come from the folders."""
    counts = Counter(entry.label for entry in entries if entry.label)
    held, bare = defaultdict[str, set[str]](set), set[str]()
    for folder, (_, label, depth) in layout.places.items():
        parts = folder.split("/")
        if label:
            held[label].update(name for name in parts[depth + 1 :][:1] if not split_named(name))
        else:
            bare.add(parts[-1])
    start = "label=lambda path: " + f"None if path.parent.name in {sorted(bare)} else " * bool(bare)
    choices = [("If there are no classes", "label=lambda path: None")]
    nested = [names for names in held.values() if len(names) > 1]
    if nested and (all(held.values()) or len(set(map(frozenset, nested))) < len(nested)):
        cause = f"they hold further folders, such as {some(sorted(nested[0]))}"
        choices = [("For the innermost folders", f"{start}path.parent.name")]
    elif len(counts) == 1:
        cause = "there is only one"
    elif counts and all(map(PARTS.fullmatch, counts)):
        cause = "they are named like parts of a collection"
    elif mostly_alone(counts):
        cause = "most hold a single file"
    else:
        return
    if len(depths := {place.label_depth for place in layout.places.values() if place.label}) == 1:
        name = f"path.relative_to({str(root)!r}).parts[{min(depths)}]"
        choices.append(("If they are the classes", start + name))
    notes.say(f"The folders {some(sorted(counts))} were taken for classes, but {cause}.", *choices)


def doubt_splits(root: Path, entries: list[Entry], notes: Notes) -> None:
    """For files that all went into train, though folders on their way are named like splits."""
    folders = [folder.split("/") for folder in {folder_of(entry.path) for entry in entries}]
    for depth in range(max(map(len, folders))):
        splits = splits_of({parts[depth] for parts in folders if len(parts) > depth})
        if set(splits.values()) - {"train"}:
            notes.say(
                f"The folders {some(splits)} were not taken for splits, because the folders "
                "beside them are laid out differently. Every file went into train.",
                ("If they are splits", split_line(root, splits)),
                ("If they are not", "split=lambda path: 'train'"),
            )
            return


def doubt_copies(root: Path, entries: list[Entry], notes: Notes) -> None:
    """A recording whose parts a table puts in several splits is one file, and no copy."""
    splits = {entry.path: entry.split for entry in entries}
    if len(set(splits.values())) < 2:
        return
    paths, sides = list(splits), list(splits.values())
    if groups := identical_groups([f"{root}/{path}" for path in paths], sides):
        pairs = [" = ".join({sides[n]: paths[n] for n in group}.values()) for group in groups]
        notes.say(
            f"{len(groups):,} file(s) are in more than one split, byte for byte: {some(pairs)}. A "
            "score on them shows only that the model remembers. Pass the copies as `ignore`, and "
            "see lesson 20 for copies that were resized."
        )
