"""Match a name in a table to a file."""

import os
import posixpath
import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from feedlab.loading.names import MASKS, MEDIA, folder_of, is_document, split_named, tidy
from feedlab.loading.notes import some

DRIVE = re.compile(r"[A-Za-z]:|//")
ENDING = re.compile(r"\.([a-z][a-z0-9]*|0)$")  # an extension, or the end of an id saved as 12.0


def folded(path: str) -> str:
    return tidy(path).casefold().replace("\\", "/")


class Finder:
    """Match exactly, then in any letter case, then without the extension or the first folders."""

    def __init__(self, root: Path, paths: list[str]) -> None:
        self.root = root.as_posix().rstrip("/") + "/"
        self.files = {path: None for path in paths if not is_document(path)}
        self._real = cache(lambda folder: Path(folder).resolve().as_posix().rstrip("/") + "/")
        self._by_ending: dict[int, dict[str, list[str]]] = {}

    def knows(self, cell: object) -> bool:
        """Whether some file has this name, whatever the folders and the extension."""
        name = folded(str(cell)).rpartition("/")[2]
        return bool(self._ending_in(name) or self._ending_in(ENDING.sub("", name)))

    def find(self, written: str, folder: str | None, split: str) -> str | None:
        """The file that a table in `folder` means. One that lies nowhere may use Python's paths."""
        path = written.replace("\\", "/")
        full = path if DRIVE.match(path) else posixpath.join(self.root, folder or "", path)
        full = posixpath.normpath(full) + "/"
        relative = full.removeprefix(self.root)[:-1]
        if relative not in self.files and (folder is None or posixpath.isabs(path)):
            real = self._real(posixpath.dirname(path)) + posixpath.basename(path)
            if real.startswith(self.root) and real.removeprefix(self.root) in self.files:
                full, relative = real, real.removeprefix(self.root)
        if not full.startswith(self.root):
            raise ValueError(_outside(written, ""))
        matches = [relative] if relative in self.files else self._nearest(relative, path)
        # A split's table speaks of that split's files.
        home = split_named(folder.rpartition("/")[2]) if folder else None
        if home or (split and len(matches) > 1):
            own = [m for m in matches if (home or split) in map(split_named, m.split("/"))]
            matches = own if home else own or matches
        if len(matches) > 1:
            matches = list(filter(_may_be_a_sample, matches)) or matches
        if len(matches) > 1:
            raise ValueError(f"{written!r} could be any of {some(matches)}. Give its path.")
        if matches and not self._lies_inside(self.root + matches[0]):
            raise ValueError(_outside(written, ", through a link"))
        return matches[0] if matches else None

    def _lies_inside(self, file: str) -> bool:
        is_link = os.path.islink(file)  # noqa: PTH114 (a Path for each file doubles the time)
        return self._real(file if is_link else folder_of(file)).startswith(self.root)

    def _nearest(self, relative: str, written: str) -> list[str]:
        by_end = self._ending_in(folded(written)) or self._ending_in(written.removesuffix(".0"))
        if len(by_end) == 1:
            return by_end
        whole = self._ending_in(folded(relative))
        return [path for path in whole if path.count("/") == relative.count("/")] or by_end

    def _ending_in(self, ending: str) -> list[str]:
        """One look-up in an index, since a search for each row would take quadratic time."""
        parts = ending.count("/") + 1
        if parts not in self._by_ending:
            index = self._by_ending[parts] = defaultdict(list)
            for path in self.files:
                if len(last := folded(path).split("/")[-parts:]) == parts:
                    index[tail := "/".join(last)].append(path)
                    if "." in last[-1]:
                        index[tail.rpartition(".")[0]].append(path)
        return self._by_ending[parts].get(ending, [])


def _may_be_a_sample(path: str) -> bool:
    """A sample shares its name with its mask, and with features that were saved beside it."""
    return bool(MEDIA.fullmatch(path)) and not any(map(MASKS.fullmatch, path.split("/")[:-1]))


def _outside(written: str, how: str) -> str:
    return (
        f"{written!r} leads outside the folder{how}. "
        "Keep the files inside it, and write their paths from where the table lies."
    )
