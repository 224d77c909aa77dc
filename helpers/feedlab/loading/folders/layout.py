"""List a folder's files, and read splits and classes from where they lie."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path

from feedlab.base.paths import cache_dir

LITTER = {
    "$recycle.bin", "@eadir", "__macosx", "__pycache__", "desktop.ini", "ehthumbs.db", "icon\r",
    "lost+found", "system volume information", "thumbs.db",
}  # fmt: skip
GENERIC = r"(set|split|data(set)?|images?|imgs?|photos|audio|clips|wavs?|files)"
SPLIT_WORDS = {
    "train": "train(ing)?",
    "validation": "val(id(ation)?)?|dev",
    "test": "test(ing)?|hold[ _-]?out",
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
            if re.match(r"\.\D|~\$", name) or name.lower() in LITTER:  # ".22" is a calibre
                continue
            if is_folder:
                yield from below(f"{folder}/{name}", f"{prefix}{name}/", above | {real})
            else:
                yield prefix + name

    return list(below(str(root), "", {str(cache_dir())}))


def tidy(name: str) -> str:
    """One spelling of a name, whichever system wrote its accents."""
    text = name.encode(errors="surrogateescape").decode(errors="replace")
    return unicodedata.normalize("NFC", text).replace("\u200b", "").strip()


def split_named(name: str) -> str | None:
    """The split that a whole name stands for: "Val" and "train_set" do, "test tube" does not."""
    for split, words in SPLIT_WORDS.items():
        pattern = rf"(\d+[ _.-]*|{GENERIC}[ _-]?)?({words})([ _-]?({GENERIC}|\d+))?"
        if re.fullmatch(pattern, name.strip(), re.I):
            return split
    return None


def splits_of(names: set[str]) -> dict[str, str]:
    """Each name's split. "eval" is the test set, unless there is one already."""
    found = {name: split for name in sorted(names) if (split := split_named(name))}
    alike = defaultdict[str, dict[str, str]](dict)
    for name in sorted(names):  # such as cars_train and cars_test, which differ in that word alone
        words = re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+", name)
        if len(held := [split for word in words if (split := split_named(word))]) == 1:
            alike[" ".join(word.lower() for word in words if not split_named(word))][name] = held[0]
    for group in alike.values():
        if "train" in group.values() and len(set(group.values())) > 1:
            found |= group
    spare = "validation" if "test" in found.values() else "test"
    return {name: spare if split == "eval" else split for name, split in found.items()}


def arrange(
    paths: list[str], left_out: dict[str, str], notes: list[str], *, labels: Set[str] = frozenset()
) -> list[Entry]:
    """Give each file the split and the class that its folders name. A table may know `labels`."""
    places = _unwrapped(Counter(path.rpartition("/")[0] for path in paths))
    tops = {parts[0] for parts in places.values() if parts}
    below = [parts[1] if len(parts) > 1 else "" for parts in places.values()]
    if len(tops) > 1 and all(map(split_named, below)) and not splits_of(tops):  # class/split
        places = {folder: [parts[1], parts[0]] for folder, parts in places.items()}
    splits = {} if tops <= labels else _split_folders([p for p in places.values() if p])
    placed = (
        _below_splits(places, splits) if splits else {f: ("train", p) for f, p in places.items()}
    )
    entries = []
    for path in paths:
        if (folder := path.rpartition("/")[0]) in placed:
            split, parts = placed[folder]
            entries.append(Entry(path, split, tidy(parts[0]) if parts else ""))
        else:
            left_out[path] = f"It is in none of the split folders {list(splits)}."
    classes = {entry.label for entry in entries} - {""}
    if len(classes) == 1 and re.fullmatch(GENERIC, min(classes), re.I):
        return [Entry(entry.path, entry.split) for entry in entries]
    if not labels and not splits and _look_like_splits(list(places.values())):
        notes.append(
            f"The folders {sorted(classes)[:6]} were taken for classes. If they are not, load just "
            "one of them, or keep only folders called train, val and test."
        )
    return entries


def _unwrapped(files_in: Counter[str]) -> dict[str, list[str]]:
    """Each folder's names, without those that merely wrap the rest, as unzipping leaves them."""
    places = {folder: folder.split("/") if folder else [] for folder in files_in}
    while len(outermost := {parts[0] for parts in places.values() if parts}) == 1:
        strays = sum(files_in[folder] for folder, parts in places.items() if len(parts) < 2)
        if split_named(outermost.pop()) or 3 * strays >= files_in.total():
            break
        places = {folder: parts[1:] for folder, parts in places.items()}
    return places


def _subfolders(places: Iterable[list[str]]) -> dict[str, set[str]]:
    """What each top folder holds. An empty name stands for files."""
    held = defaultdict[str, set[str]](set)
    for parts in filter(None, places):
        held[parts[0]].add(parts[1] if len(parts) > 1 else "")
    return held


def _look_like_splits(places: list[list[str]]) -> bool:
    held = _subfolders(places)
    shared = Counter(frozenset(names) for names in held.values() if len(names) > 1)
    return len(splits_of(set(held))) > 1 or max(shared.values(), default=0) > 1


def _split_folders(places: list[list[str]]) -> dict[str, str]:
    """The top folders that are splits, or none if they are classes such as bus, car and train."""
    held = _subfolders(places)
    splits = splits_of(set(held))
    if others := [names for top, names in held.items() if top not in splits]:
        classes = set().union(*(held[top] for top in splits if splits[top] == "train"))
        flat = all(re.fullmatch(f"{GENERIC}?", name, re.I) for names in others for name in names)
        twin = len(others) == 1 and len(others[0] & classes) > 1
        lone_train = len(classes) > 1 and (flat or twin)
        if not classes or "" in classes or not (len(splits) > 1 or lone_train):
            return {}
    for split in set(splits.values()):
        if len(rivals := [name for name in splits if splits[name] == split]) > 1:
            raise ValueError(
                f"The folders {rivals} all name the split {split!r}. Merge them. If they are "
                "classes, put them in a folder called train."
            )
    return splits


def _below_splits(
    places: dict[str, list[str]], splits: dict[str, str]
) -> dict[str, tuple[str, list[str]]]:
    """Each folder's split and further names, without a wrapper as in seg_train/seg_train/forest."""
    held = _subfolders(places.values())
    classes = {name for names in held.values() if len(names) > 1 for name in names}

    def wraps(top: str, name: str) -> bool:
        generic = name == top or split_named(name) or re.fullmatch(GENERIC, name, re.I)
        return bool(generic) and name not in classes

    skipped = {top: 2 if wraps(top, min(held[top])) else 1 for top in splits}
    return {
        folder: (splits[parts[0]], parts[skipped[parts[0]] :])
        for folder, parts in places.items()
        if parts and parts[0] in splits
    }
