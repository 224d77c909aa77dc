"""List a folder's files, and read splits and classes from where they lie."""

import os
import re
import unicodedata
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from feedlab.paths import cache_dir

LITTER = {
    "$recycle.bin", "@eadir", "__macosx", "__pycache__", "desktop.ini", "ehthumbs.db", "icon\r",
    "lost+found", "system volume information", "thumbs.db",
}  # fmt: skip
GENERIC = r"(set|split|data(set)?|images?|imgs?|photos|audio|clips|wavs?|files)"
SPLIT_WORDS = {
    "train": "train(ing)?",
    "validation": "val(id(ation)?)?|dev",
    "test": "test(ing)?",
    "eval": "eval(uation)?",
}


@dataclass(slots=True)
class Entry:
    """A file, by its path below the folder. `extras` are a table's other cells."""

    path: str
    split: str = "train"
    label: str = ""
    extras: dict[str, str] | None = None


def list_files(root: Path, left_out: dict[str, str]) -> list[str]:
    """Every file but the litter, in order. Links are followed, except round in a circle."""

    def below(folder: str, prefix: str, above: set[str]) -> Iterator[str]:
        if (real := os.path.realpath(folder)) in above:
            return
        try:
            with os.scandir(folder) as scan:
                found = sorted((entry.name, entry.is_dir()) for entry in scan)
        except OSError as error:
            left_out[prefix or "."] = f"The folder cannot be listed ({error.strerror})."
            return
        for name, is_folder in found:
            if name.startswith((".", "~$")) or name.lower() in LITTER:
                continue
            if is_folder:
                yield from below(f"{folder}/{name}", f"{prefix}{name}/", above | {real})
            else:
                yield prefix + name

    return list(below(str(root), "", {str(cache_dir())}))


def tidy(name: str) -> str:
    """One spelling of a name, whichever system wrote its accents."""
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", text).strip()


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: "Val" and "seg_train" do, "test tube" does not."""
    for split, words in SPLIT_WORDS.items():
        pattern = rf"(\d+[ _.-]*|(seg|{GENERIC})[ _-]?)?({words})([ _-]?({GENERIC}|\d+))?"
        if re.fullmatch(pattern, name.strip(), re.I):
            return split
    return None


def splits_of(names: set[str]) -> dict[str, str]:
    """Each name's split. "eval" is the test set, unless there is one already."""
    found = {name: split for name in sorted(names) if (split := split_named(name))}
    spare = "validation" if "test" in found.values() else "test"
    return {name: spare if split == "eval" else split for name, split in found.items()}


def arrange(
    paths: list[str], left_out: dict[str, str], *, labels: Set[str] = frozenset()
) -> list[Entry]:
    """Give each file the split and the class that its folders name. A table may know `labels`."""
    places = _unwrapped({path.rpartition("/")[0] for path in paths})
    if len({parts[0] for parts in places.values() if parts}) > 1 and all(
        len(parts) > 1 and split_named(parts[1]) and not split_named(parts[0])
        for parts in places.values()
    ):  # class/split, the other way round
        places = {folder: [parts[1], parts[0]] for folder, parts in places.items()}
    tops = {parts[0] for parts in places.values() if parts}
    splits = {} if tops <= labels else _split_folders([p for p in places.values() if p])
    entries = []
    for path in paths:
        parts, split = places[path.rpartition("/")[0]], "train"
        if splits:
            if not parts or parts[0] not in splits:
                left_out[path] = f"It is in none of the split folders {list(splits)}."
                continue
            split, wrapper, parts = splits[parts[0]], parts[0], parts[1:]
            if parts and (parts[0] == wrapper or re.fullmatch(GENERIC, parts[0], re.I)):
                # As in seg_train/seg_train/forest. But train/train/1.jpg shows a train.
                parts = parts[1:] or parts
        entries.append(Entry(path, split, tidy(parts[0]) if parts else ""))
    classes = {entry.label for entry in entries} - {""}
    if len(classes) == 1 and re.fullmatch(GENERIC, classes.pop(), re.I):
        return [Entry(entry.path, entry.split) for entry in entries]
    return entries


def _unwrapped(folders: set[str]) -> dict[str, list[str]]:
    """Each folder's names, without those that merely wrap everything, as unzipping leaves them."""
    places = {folder: folder.split("/") if folder else [] for folder in folders}
    while places and all(len(parts) > 1 for parts in places.values()):
        outermost = {parts[0] for parts in places.values()}
        if len(outermost) > 1 or split_named(outermost.pop()):
            break
        places = {folder: parts[1:] for folder, parts in places.items()}
    return places


def _split_folders(places: list[list[str]]) -> dict[str, str]:
    """The top folders that are splits, or none if they are classes such as bus, car and train."""
    splits = splits_of({parts[0] for parts in places})
    others = [parts for parts in places if parts[0] not in splits]
    in_train = [parts for parts in places if splits.get(parts[0]) == "train"]
    holds_classes = len(in_train) > 1 and all(len(parts) > 1 for parts in in_train)
    if others and not (holds_classes and (len(splits) > 1 or max(map(len, others)) == 1)):
        return {}
    for split in set(splits.values()):
        if len(rivals := [name for name in splits if splits[name] == split]) > 1:
            raise ValueError(
                f"The folders {rivals} all name the split {split!r}. Merge them. If they are "
                "classes, put them in a folder called train."
            )
    return splits
