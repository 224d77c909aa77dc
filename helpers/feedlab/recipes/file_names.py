"""List a folder's files, and find those that a table names, however their names were typed."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from .sources import AUDIO_SUFFIXES, IMAGE_SUFFIXES

Reading = list[list[Path]]  # for each name, the files that it could mean


def kind_of(file: Path) -> str | None:
    suffix = file.suffix.lower()
    return "image" if suffix in IMAGE_SUFFIXES else "audio" if suffix in AUDIO_SUFFIXES else None


def files_in(folder: Path) -> list[Path]:
    """Every file below a folder, without the hidden ones."""
    found = []
    for here, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir"))]
        found += [Path(here, name) for name in files if not name.startswith((".", "~$"))]
    return sorted(found)


def find_listed(names: Sequence[str], table: Path, folder: Path, present: list[Path]) -> list[Path]:
    """The file that each name stands for. All the names are read in one and the same way."""
    names = [name.replace("\\", "/") for name in names]
    for base in (folder, table.parent, folder.parent):
        if all((base / name).is_file() for name in names):
            return [base / name for name in names]
    readings = [*_below_one_folder(names, folder, present), _by_name_alone(names, folder, present)]
    whole = {tuple(files[0] for files in r) for r in readings if all(len(f) == 1 for f in r)}
    if len(whole) > 1:
        places = sorted(str(files[0].parent) for files in whole)
        raise ValueError(
            f"The names in {table} fit each of {places}. Give one of those as the folder, and "
            "name the `table`."
        )
    if not whole:
        best = max(readings, key=lambda reading: sum(map(bool, reading)))
        lost = [name for name, files in zip(names, best, strict=True) if len(files) != 1]
        raise FileNotFoundError(
            f"{len(lost):,} name(s) in {table} match no single file in {folder}, such as "
            f"{lost[0]!r}. Correct or delete their rows, or name the right `file_column`."
        )
    return list(whole.pop())


def _below_one_folder(names: list[str], folder: Path, present: list[Path]) -> Iterator[Reading]:
    """For each subfolder, the names as paths below it, in any case and perhaps with no suffix."""
    below = defaultdict[Path, dict[str, list[Path]]](lambda: defaultdict(list))
    for file in present:
        for base in (base for base in file.parents if base.is_relative_to(folder)):
            for form in (file, file.with_suffix("")):
                below[base][_folded(form.relative_to(base).as_posix())].append(file)
    for known in below.values():
        yield [known.get(_folded(name), []) for name in names]


def _by_name_alone(names: list[str], folder: Path, present: list[Path]) -> Reading:
    """For names with no folder, or with that of another machine. No two files may share a name."""
    by_name = {_folded(name): file for file in present for name in (file.name, file.stem)}
    paths = [PurePosixPath(name) for name in names]
    has_one_folder = len({path.parent for path in paths}) == 1

    def matches(path: PurePosixPath) -> list[Path]:
        file = by_name.get(_folded(path.name))
        if file is None or len(by_name) < 2 * len(present):
            return []
        is_same_folder = _folded(path.parent.name) in ("", _folded(file.parent.name))
        return [file] if is_same_folder or (has_one_folder and file.parent == folder) else []

    return [*map(matches, paths)]


def find_by_endings(names: Sequence[str], folder: Path) -> list[Path | None]:
    """The file for each name, if there is one. A name may begin with another machine's folders.

    All names lose as few of their first folders as will do, and are then looked for in one place.
    So a namesake elsewhere never stands in for a file that is missing.
    """
    names = [name.replace("\\", "/") for name in names]
    if all((folder / name).is_file() for name in names):
        return [folder / name for name in names]
    present = {_folded(file.relative_to(folder).as_posix()): file for file in files_in(folder)}
    parts = [_folded(name).split("/") for name in names]
    for kept in range(max(map(len, parts)), 0, -1):
        endings = ["/".join(part[-kept:]) for part in parts]
        wanted = set(endings)
        places = {path[: len(path) - len(end)] for path in present for end in _ends(path) & wanted}
        fitting = [""] if "" in places else sorted(places)
        if len(fitting) > 1:
            raise ValueError(f"A file_name fits in each of {fitting[:5]}. Give one as the folder.")
        if fitting:
            return [present.get(fitting[0] + ending) for ending in endings]
    raise FileNotFoundError(f"No file_name, such as {names[0]!r}, matches a file in {folder}.")


def _ends(path: str) -> set[str]:
    return {path.split("/", cuts)[-1] for cuts in range(path.count("/") + 1)}


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.removeprefix("./")).casefold()
