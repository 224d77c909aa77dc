"""Find the files that a table names. All of a table's names are read in one and the same way."""

import glob
import os
import posixpath
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from feedlab.loading.names import MASKS, MEDIA, folder_of, is_document, splits_of, stem_of, tidy
from feedlab.loading.notes import advice, some
from feedlab.loading.tables.formats import Table

DRIVE = re.compile(r"[A-Za-z]:|//")
NUMBERED = re.compile(r"(?<![^/])0*(\d+?)(?:\.0|(\.[a-z]\w*))?$")  # 007.jpg, 7 or 7.0
OUTSIDE = (
    "Keep the files inside it, and write their paths from where the table lies. Or read the table "
    "with pandas, correct the paths there, and pass the DataFrame as table."
)

Reading = list[list[str]]  # for each name, the files that it could mean


class FileIndex:
    """The folder's files, by how their paths end. A search for each row would be quadratic."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        self.root = root.as_posix().rstrip("/") + "/"
        self.files = {path: None for path in paths if not is_document(path)}
        folders = set(map(folder_of, self.files))
        self._splits = splits_of({name for folder in folders for name in folder.split("/")})
        self._real = cache(lambda folder: Path(folder).resolve().as_posix().rstrip("/") + "/")
        self._by_ending: dict[int, dict[str, list[str]]] = {}

    def knows(self, cell: object) -> bool:
        """Whether some file has this name, whatever the folders and the extension."""
        name = str(cell).replace("\\", "/").rpartition("/")[2]
        other_kind = MEDIA.fullmatch(name) and self._ending_in(stem_of(name))
        return bool(name and (self._ending_in(name) or other_kind))

    def find(self, table: Table, names: list[str], splits: list[str]) -> list[str | None]:
        """Each name's file, or None if it is missing. `splits` has each row's, where known."""
        names = [name.replace("\\", "/") for name in names]
        starts = [self.root + (table.folder or "")]
        reading = self._as_paths(names, starts[0])
        if not any(reading):
            reading = self._as_endings(table, names, splits)
        if table.folder is None:  # a DataFrame may hold paths as Python's `open` takes them
            starts.append(Path.cwd().as_posix())
            reading = reading if any(reading) else self._as_paths(names, starts[1])
        rows = list(zip(table.lines, names, reading, strict=True))
        # If 1.jpg is missing, then 01.jpg, which has a row of its own, does not stand in for it.
        taken = {path for _, name, paths in rows for path in paths if _spells(name, path)}
        found: list[str | None] = []
        for line, name, paths in rows:
            paths = [p for p in paths if _spells(name, p)] or [p for p in paths if p not in taken]
            if len(paths := _samples(paths)) > 1:
                raise ValueError(_ambiguous(table.where(line), name, paths))
            if fault := self._way_out(name, paths, starts):
                raise ValueError(f"{table.where(line)}: {name!r} {fault}. {OUTSIDE}")
            found.append(paths[0] if paths else None)
        return found

    def _as_paths(self, names: list[str], start: str) -> Reading:
        paths = (self._below_root(name, start) if name else None for name in names)
        return [[p] if p in self.files else self._ending_in(f"/{p}") if p else [] for p in paths]

    def _as_endings(self, table: Table, names: list[str], splits: list[str]) -> Reading:
        """For names without their first folders. A split's rows share the nearest kind of place."""
        home = self._split_of(table.folder or "")

        @cache
        def distance(folder: str, split: str) -> tuple[bool, int] | None:
            lies_in = self._split_of(folder) if split else ""
            is_mask = any(map(MASKS.fullmatch, folder.split("/")))
            # Validation files are often cut from train/, and test files sometimes.
            from_train = {"train": 1 + (split == "test")} if home in ("", "train") else {}
            steps = {"": 1, **from_train, split: 0}
            return (is_mask, steps[lies_in]) if lies_in in steps else None

        rows = [(name, split or home) for name, split in zip(names, splits, strict=True)]
        distances = defaultdict[str, set[tuple[bool, int] | None]](set)
        for name, split in set(rows):
            distances[split] |= {distance(folder_of(p), split) for p in self._ending_in(name)}
        nearest = {split: min(filter(None, held), default=()) for split, held in distances.items()}
        reading = []
        for line, (name, split) in zip(table.lines, rows, strict=True):
            paths = self._ending_in(name)
            paths = _samples([p for p in paths if distance(folder_of(p), split) == nearest[split]])
            if len(set(map(folder_of, paths))) > 1:
                raise ValueError(_ambiguous(table.where(line), name, paths))
            reading.append(paths)
        return reading

    def _split_of(self, folder: str) -> str:
        return next(filter(None, map(self._splits.get, folder.split("/"))), "")

    def _below_root(self, name: str, start: str) -> str | None:
        full = posixpath.normpath(name if DRIVE.match(name) else posixpath.join(start, name))
        if not f"{full}/".startswith(self.root):  # it may come in through a link
            full = self._real(posixpath.dirname(full)) + posixpath.basename(full)
        return full[len(self.root) :] if f"{full}/".startswith(self.root) else None

    def _way_out(self, name: str, paths: list[str], starts: list[str]) -> str:
        if not paths:
            outside = all(self._below_root(name, start) is None for start in starts)
            return "leads outside the folder" if outside else ""
        file = self.root + paths[0]
        is_link = os.path.islink(file)  # noqa: PTH114 (a Path for each file doubles the time)
        inside = self._real(file if is_link else folder_of(file)).startswith(self.root)
        return "" if inside else "leads outside the folder, through a link"

    def _ending_in(self, ending: str) -> list[str]:
        """An ending that starts with a slash is a whole path. It may lack the extension."""
        parts = ending.count("/") + 1
        if parts not in self._by_ending:
            index = self._by_ending[parts] = defaultdict(list)
            for path in self.files:
                if len(last := f"/{path}".split("/")[-parts:]) == parts:
                    bare = [*last[:-1], stem_of(path)]
                    for spelling in {_plain("/".join(last)), _plain("/".join(bare))}:
                        index[spelling].append(path)
        return self._by_ending[parts].get(_plain(ending), [])


def _plain(path: str) -> str:
    """In lower case, and a number without its zeros, which spreadsheets and pandas drop."""
    return NUMBERED.sub(lambda number: number[1] + (number[2] or ""), tidy(path).casefold())


def _spells(name: str, path: str) -> bool:
    return name.rpartition("/")[2] in (path.rpartition("/")[2], stem_of(path))


def _samples(paths: list[str]) -> list[str]:
    """A sample may share its name with features that were saved beside it."""
    return list(filter(MEDIA.fullmatch, paths)) or paths


def _ambiguous(where: str, name: str, paths: list[str]) -> str:
    cause = f"{where}: {name!r} could be any of {some(paths)}. Give its path."
    folders = sorted(set(map(folder_of, paths)))
    if len(folders) != 2 or f"{folders[1]}/".startswith(f"{folders[0]}/".lstrip("/")):
        return cause
    lines = [f"ignore={'/' + glob.escape(folder)!r}" for folder in reversed(folders)]
    whens = [f"If the table is about the files in {folder!r}" for folder in folders]
    return advice(cause, *zip(whens, lines, strict=True))
