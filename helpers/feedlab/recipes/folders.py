"""List a folder's images or clips, each with its split and its class or transcript."""

import os
from collections import Counter
from pathlib import Path
from typing import Literal

from .sources import AUDIO_SUFFIXES, IMAGE_SUFFIXES
from .tables import Columns, Row, find_listed, read_table

Table = str | os.PathLike[str] | Literal[False] | None
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def kind_of(file: Path) -> str | None:
    suffix = file.suffix.lower()
    return "image" if suffix in IMAGE_SUFFIXES else "audio" if suffix in AUDIO_SUFFIXES else None


def media_in(folder: Path) -> list[Path]:
    """The images or else the clips below a folder, whichever are more, without hidden ones."""
    found = []
    for here, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX", "@eaDir"))]
        found += [Path(here, name) for name in files if not name.startswith(".")]
    kinds = Counter(filter(None, map(kind_of, found)))
    commonest = max(sorted(kinds), key=kinds.__getitem__, default="none")
    return sorted(file for file in found if kind_of(file) == commonest)


def list_folder(
    folder: Path, media: list[Path], table: Table, columns: Columns, split: str | None = None
) -> list[Row]:
    """A row for each sample, from the folder's tables or else from its class folders."""
    if tables := _tables_in(folder, table):
        rows = [row for one in tables for row in _listed(one, folder, media, columns, split)]
    elif split is None and (splits := _split_folders(folder, media)):
        rows = [
            row
            for part, files in splits.items()
            for row in list_folder(part, files, table, columns, SPLITS[part.name.lower()])
        ]
    else:
        places = [(file, file.relative_to(folder).parts) for file in media]
        rows = [{"file": str(f), "label": parts[0] if parts[1:] else ""} for f, parts in places]
    if twice := [file for file, count in Counter(row["file"] for row in rows).items() if count > 1]:
        raise ValueError(
            f"{len(twice):,} file(s) are listed twice, such as {twice[0]}. Keep one row."
        )
    return [{"split": split or "train", **row} for row in rows]


def _tables_in(folder: Path, table: Table) -> list[Path]:
    if table is False:
        return []
    if table is not None:
        given = Path(table).expanduser()
        return [(given if given.exists() else folder / given).resolve()]
    found = [f for f in sorted(folder.iterdir()) if f.suffix.lower() in (".csv", ".tsv")]
    found = [file for file in found if not file.name.startswith(".")]
    if any(SPLITS.get(file.stem.lower()) == "train" for file in found):
        return [file for file in found if file.stem.lower() in SPLITS]
    if len(found) > 1:
        raise ValueError(f"{folder} has the tables {[f.name for f in found]}. Name the `table`.")
    return found


def _split_folders(folder: Path, media: list[Path]) -> dict[Path, list[Path]]:
    """Each split's folder with its files. It is empty if the subfolders are classes."""
    parts: dict[Path, list[Path]] = {}
    for file in media:
        parts.setdefault(folder / file.relative_to(folder).parts[0], []).append(file)
    named = [part for part in parts if part.name.lower() in SPLITS]
    if len(named) == len(parts):
        return parts
    # A class may be called "train", but it holds files, and not folders of classes.
    if any(file.parent != part for part in named for file in parts[part]):
        others = [part.name for part in parts if part not in named]
        raise ValueError(
            f"{folder} has the split {named[0].name!r} beside {others[:5]}. Move those away, or "
            "give the split's own folder."
        )
    return {}


def _listed(
    table: Path, folder: Path, media: list[Path], columns: Columns, split: str | None
) -> list[Row]:
    split = split or SPLITS.get(table.stem.lower())
    rows = read_table(table, columns, needs_targets=split != "test")  # a competition's has none
    if not rows:
        raise ValueError(f"{table} has no rows.")
    own = [file for file in media if split and _split_of_folder(file, folder) == split]
    files = find_listed([row["file"] for row in rows], table, folder, own or media)
    by_folder = [_split_of_folder(file, folder) for file in files]
    for row, file, of_folder in zip(rows, files, by_folder, strict=True):
        stated = row.get("split", split or (of_folder if all(by_folder) else None) or "train")
        if stated.lower() not in SPLITS:
            raise ValueError(f"{table} gives {file.name} the split {stated!r}. Use {list(SPLITS)}.")
        row.update(file=os.path.normpath(file), split=SPLITS[stated.lower()])
    return rows


def _split_of_folder(file: Path, folder: Path) -> str | None:
    """The split whose folder holds the file, if one does."""
    parts = file.relative_to(folder).parts if file.is_relative_to(folder) else ()
    return SPLITS.get(parts[0].lower()) if parts[1:] else None
