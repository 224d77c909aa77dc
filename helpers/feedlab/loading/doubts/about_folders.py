"""Folders that may be no classes, and files that may be no samples."""

import glob
import re
from collections import Counter, defaultdict
from pathlib import Path

from feedlab.loading.doubts.about_labels import mostly_alone
from feedlab.loading.entries import Entry
from feedlab.loading.layout import Layout
from feedlab.loading.names import MASKS, folder_of, split_named, splits_of, stem_of
from feedlab.loading.notes import Choice, Notes, argument, some, split_line
from feedlab.loading.options import Options

FACE_MASKS = re.compile(r"(no|non|not|without|un)[ _-]?mask", re.I)  # there, `mask` is a class
MASK_ENDING = re.compile(r"(.+)([_.-](mask|seg|segmentation|gt|label))(_\d+)?", re.I)
SPARE = re.compile(r"_.+_|unlabell?ed|unsorted|thumbnails?|thumbs|previews?", re.I)
PARTS = re.compile(r"(fold|part|batch|day|session|shard|chunk|images?|audio)[ _-]?\d+", re.I)
CONTAINER = re.compile(r"image|img|jpe?g|png|wav|audio|clip|photo|data|file", re.I)
NUMBERED = re.compile(r"(\D.*?)([._ -])\d+")
CAMERA_PREFIXES = re.compile(r"im(a?ge?)?|dsc[fn]?|pxl|photo|pic(ture)?|frame|clip|rec|take", re.I)
PAIRED_SHARE = 0.5  # masks are named after their images, though some images may be missing
NO_LABELS = ("If there are no classes", "label=lambda path: None")


def doubt_files(entries: list[Entry], layout: Layout, options: Options, notes: Notes) -> bool:
    """Masks, a second copy and spare folders are loaded like any sample. True if there are any."""
    paths = [entry.path for entry in entries]
    wanted = {entry.label for entry in entries} if options.label else set()
    odd_classes = [] if options.label else [_copies(entries, layout), _spare(entries)]
    for cause, patterns in (_masks(paths), *odd_classes):
        if patterns and wanted.isdisjoint(patterns):
            notes.say(
                f"{cause} They were loaded like any other file.",
                ("To leave them out", f"ignore={argument(patterns)}"),
                ("If they belong to the data", "ignore=[]"),
            )
            return True
    return False


def _masks(paths: list[str]) -> tuple[str, list[str]]:
    def identity(path: str) -> str:
        return "-".join(re.findall(r"\d+", stem_of(path))) or stem_of(path)

    folders = set(map(folder_of, paths))
    outermost = {f: next(filter(MASKS.fullmatch, f.split("/")), "") for f in folders}
    masks = [path for path in paths if outermost[folder_of(path)]]
    others = {identity(path) for path in paths if masks and not outermost[folder_of(path)]}
    paired = sum(identity(path) in others for path in masks) > PAIRED_SHARE * len(masks)
    if paired and not any(map(FACE_MASKS.search, folders)):
        names = sorted(set(outermost.values()) - {""})
        cause = (
            f"The files in {some(names)} look like masks or targets for the others, not a class."
        )
        return cause, [glob.escape(name) for name in names]
    stems = set(map(stem_of, paths))
    found = filter(None, map(MASK_ENDING.fullmatch, stems))
    endings = sorted({match[2] for match in found if match[1] in stems})
    cause = f"The files whose names end in {endings} look like masks for the others."
    return cause, [f"*{ending}[._]*" for ending in endings]


def _copies(entries: list[Entry], layout: Layout) -> tuple[str, list[str]]:
    classes, inside = {entry.label for entry in entries}, defaultdict[str, set[str]](set)
    for folder, (_, label, depth) in layout.places.items():
        is_class = label in classes and not split_named(label)
        if (
            is_class
            and label
            and len(parts := folder.split("/")) > depth + 1
            and parts[depth + 1] != label
        ):
            inside["/".join(parts[: depth + 1])].add(parts[depth + 1])
    copies = sorted(folder for folder, names in inside.items() if len(names & classes) > 1)
    cause = f"The folders {some(copies)} hold the class folders again, as a second copy would."
    return cause, [f"/{glob.escape(folder)}" for folder in copies]


def _spare(entries: list[Entry]) -> tuple[str, list[str]]:
    names = sorted(filter(SPARE.fullmatch, {entry.label for entry in entries}))
    return f"The folders {some(names)} are not named like classes.", list(map(glob.escape, names))


def doubt_classes(root: Path, entries: list[Entry], layout: Layout, notes: Notes) -> None:
    """For labels that come from the folders."""
    counts = Counter(entry.label for entry in entries if entry.label)
    if not counts:
        return _doubt_file_names(entries, notes)
    folders = {folder_of(entry.path): layout.place(entry.path) for entry in entries}
    labelled = {folder: place for folder, place in folders.items() if place.label}
    below = {
        folder: folder.split("/")[place.label_depth + 1 :] for folder, place in labelled.items()
    }
    bare = sorted({folder.rpartition("/")[2] for folder in folders.keys() - labelled.keys()})
    guard = f"None if path.parent.name in {bare} else " if bare else ""
    deeper = {
        (labelled[folder].label, parts[0])
        for folder, parts in below.items()
        if parts and not (layout.split_folders and split_named(parts[0]))
    }
    held = defaultdict[str, set[str]](set)
    for label, name in deeper:
        held[label].add(name)
    shared = Counter(frozenset(names) for names in held.values() if len(names) > 1)
    choices: list[Choice] = [NO_LABELS]
    if (all(below.values()) and len(deeper) > len(counts)) or max(shared.values(), default=0) > 1:
        cause = f"they hold further folders, such as {some(sorted({name for _, name in deeper}))}"
        choices = [("For the innermost folders", f"label=lambda path: {guard}path.parent.name")]
    elif not layout.split_folders and set(splits_of(counts).values()) - {"train"}:
        cause = "some are named like splits"
    elif all(map(PARTS.fullmatch, counts)):
        cause = "they are named like parts of a collection"
    elif len(counts) == 1 and CONTAINER.search(min(counts)):
        cause = "there is only one, and it is named like a place for files"
    elif mostly_alone(counts):
        cause = "most hold a single file"
    else:
        return None
    heights, depths = set(map(len, below.values())), {p.label_depth for p in labelled.values()}
    if len(heights) == 1:
        name = f"path.parents[{min(heights)}].name" if min(heights) else "path.parent.name"
        choices.append(("If they are the classes", f"label=lambda path: {guard}{name}"))
    elif len(depths) == 1:
        name = f"path.relative_to({str(root)!r}).parts[{min(depths)}]"
        choices.append(("If they are the classes", f"label=lambda path: {guard}{name}"))
    notes.say(f"The folders {some(sorted(counts))} were taken for classes, but {cause}.", *choices)


def _doubt_file_names(entries: list[Entry], notes: Notes) -> None:
    stems = [stem_of(entry.path) for entry in entries if entry.split == "train"]
    matches = list(filter(None, map(NUMBERED.fullmatch, stems)))
    starts, marks = Counter(match[1] for match in matches), {match[2] for match in matches}
    plain = not any(CAMERA_PREFIXES.fullmatch(start) or split_named(start) for start in starts)
    repeated = len(starts) > 1 and min(starts.values()) > 1
    if plain and repeated and len(matches) == len(stems) and len(marks) == 1:
        line = f"label=lambda path: path.stem.rpartition({min(marks)!r})[0]"
        cause = f"No labels were found, but the files' names begin with {some(sorted(starts))}."
        notes.say(cause, ("If those are the classes", line), NO_LABELS)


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
