"""Read splits and classes from the names of the folders."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Set
from typing import NamedTuple

from feedlab.loading.names import GENERIC, folder_of, split_named, splits_of, tidy

FILES_PER_STRAY = 3  # a wrapper may hold a preview or two, but not a third of the files


class Place(NamedTuple):
    """What a folder's path says. An empty `split` or `label` means that it says nothing of that."""

    split: str
    label: str
    label_depth: int  # which part of the path names the class


class Layout(NamedTuple):
    places: dict[str, Place]
    split_folders: dict[str, str]

    def place(self, path: str) -> Place:
        return self.places[folder_of(path)]


def arrange(paths: Iterable[str], labels: Set[str] = frozenset()) -> Layout:
    """The layout of these files. `labels` are known from elsewhere, and so are no splits."""
    names = _unwrapped(Counter(map(folder_of, paths)))
    wrappers = max((folder.count("/") + 1 - len(p) for folder, p in names.items() if p), default=0)
    tops = {parts[0] for parts in names.values() if parts}
    below = [parts[1] if len(parts) > 1 else "" for parts in names.values()]
    each_has_splits = min(map(len, _subfolders(names.values()).values()), default=0) > 1
    no_splits_on_top = len(splits_of(tops)) < (len(tops) if each_has_splits else 1)
    class_first = len(tops) > 1 and all(map(split_named, below)) and no_splits_on_top
    if class_first:
        names = {folder: [parts[1], parts[0]] for folder, parts in names.items()}
    held = _subfolders(names.values())
    splits = {} if tops <= labels else _split_folders(held)
    classes = {name for inside in held.values() if len(inside) > 1 for name in inside}
    skipped = {top: 1 + _wraps(top, min(held[top]), classes) if splits else 0 for top in held}
    places = {}
    for folder, parts in names.items():
        split, depth = (splits.get(parts[0], ""), skipped[parts[0]]) if parts else ("", 0)
        label = tidy(parts[depth]) if depth < len(parts) else ""
        places[folder] = Place(split, label, wrappers + (0 if class_first else depth))
    found = {place.label for place in places.values() if place.split or not splits} - {""}
    if len(found) == 1 and re.fullmatch(GENERIC, min(found), re.I):
        places = {folder: place._replace(label="") for folder, place in places.items()}
    return Layout(places, splits)


def _unwrapped(files_in: Counter[str]) -> dict[str, list[str]]:
    """Each folder's names, without those that merely wrap the rest, as unzipping leaves them."""
    places = {folder: folder.split("/") if folder else [] for folder in files_in}
    while len(outermost := {parts[0] for parts in places.values() if parts}) == 1:
        strays = sum(files_in[folder] for folder, parts in places.items() if len(parts) < 2)
        if split_named(outermost.pop()) or strays * FILES_PER_STRAY >= files_in.total():
            break
        places = {folder: parts[1:] for folder, parts in places.items()}
    return places


def _subfolders(places: Iterable[list[str]]) -> dict[str, set[str]]:
    """What each top folder holds. An empty name stands for files."""
    held = defaultdict[str, set[str]](set)
    for parts in filter(None, places):
        held[parts[0]].add(parts[1] if len(parts) > 1 else "")
    return held


def _split_folders(held: dict[str, set[str]]) -> dict[str, str]:
    """The top folders that are splits, or none if they are classes such as bus, car and train."""
    splits = splits_of(held)
    rest = [top for top in held if top not in splits]
    if splits and "train" not in splits.values() and re.fullmatch(GENERIC, "/".join(rest), re.I):
        return {rest[0]: "train", **splits}  # images/ beside test/
    if others := [held[top] for top in rest]:
        classes = set().union(*(held[top] for top in splits if splits[top] == "train"))
        flat = all(re.fullmatch(f"{GENERIC}?", name, re.I) for names in others for name in names)
        twin = len(others) == 1 and len(others[0] & classes) > 1
        lone_train = len(classes) > 1 and (flat or twin)
        if not classes or "" in classes or not (len(splits) > 1 or lone_train):
            return {}
    return splits


def _wraps(top: str, name: str, classes: set[str]) -> bool:
    """Whether a split's subfolder is no class, as in seg_train/seg_train/forest."""
    generic = name == top or split_named(name) or re.fullmatch(GENERIC, name, re.I)
    return bool(generic) and name not in classes
