"""List a folder's files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from feedlab.base.paths import cache_dir
from feedlab.loading.notes import Notes

LITTER = {
    "$recycle.bin", "@eadir", "__macosx", "__pycache__", "desktop.ini", "ehthumbs.db", "icon\r",
    "lost+found", "system volume information", "thumbs.db",
}  # fmt: skip
HIDDEN = re.compile(r"\.\D|~\$")  # ".22" is a calibre


def list_files(root: Path, ignore: list[str], notes: Notes) -> list[str]:
    """Every file but the litter, in order. Links are followed, except round in a circle."""
    matched = set[str]()

    def ignored(path: str) -> bool:
        matching = [pattern for pattern in ignore if PurePosixPath("/", path).match(pattern)]
        matched.update(matching)
        return bool(matching)

    def below(folder: str, prefix: str, above: set[str]) -> Iterator[str]:
        if (real := os.path.realpath(folder)) in above:
            return
        try:
            with os.scandir(folder) as scan:
                found = sorted((entry.name, entry.is_dir()) for entry in scan)
        except OSError as error:
            notes.left_out[prefix or "."] = f"The folder cannot be listed ({error.strerror})."
            return
        for name, is_folder in found:
            if HIDDEN.match(name) or name.lower() in LITTER or ignored(prefix + name):
                continue
            if is_folder:
                yield from below(f"{folder}/{name}", f"{prefix}{name}/", above | {real})
            else:
                yield prefix + name

    paths = list(below(str(root), "", {str(cache_dir())}))
    if idle := [pattern for pattern in ignore if pattern not in matched]:
        notes.say(f"Nothing in {root} matches ignore={idle}. Check the spelling and the case.")
    return paths
