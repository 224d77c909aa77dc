"""Find the files that a table names, however their names were typed."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

Reading = list[list[Path]]  # for each name, the files that it could mean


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


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.removeprefix("./")).casefold()
