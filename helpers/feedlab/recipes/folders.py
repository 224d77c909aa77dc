"""List a folder's images or clips, each with its split and its class or transcript."""

import os
from collections import Counter
from pathlib import Path
from typing import Literal

from .file_names import find_listed, kind_of
from .tables import OTHER_TABLES, SPLITS, Columns, Row, read_table, split_named
from .times import TIMES

Table = str | os.PathLike[str] | Literal[False] | None
TABLES = (".csv", ".tsv")


def media_among(files: list[Path]) -> list[Path]:
    """The images or else the clips, whichever are more."""
    kinds = Counter(filter(None, map(kind_of, files)))
    commonest = max(sorted(kinds), key=kinds.__getitem__, default="none")
    return [file for file in files if kind_of(file) == commonest]


def list_folder(
    folder: Path, files: list[Path], table: Table, columns: Columns, split: str | None = None
) -> list[Row]:
    """A row for each sample, from the folder's tables or else from its class folders."""
    media = media_among(files)
    if tables := _tables_in(folder, files, table):
        rows = []
        for one in tables:
            rows += (listed := _listed(one, folder, media, columns, split))
            # A small release of Common Voice has an empty dev.tsv.
            if not listed and (len(tables) == 1 or SPLITS[one.stem.lower()] == "train"):
                raise ValueError(f"{one} has no rows. List the files, or name another `table`.")
    elif split is None and (parts := _split_folders(folder, media)):
        _check_for_tables([f for f in files if _top(f, folder) not in parts], table)
        rows = []
        for part in parts:
            own = [file for file in files if _top(file, folder) == part]
            rows += list_folder(part, own, table, columns, split_named(part.name))
    else:
        _check_for_tables(files, table)
        rows = _by_class_folders(folder, media, table, columns, split or "train")
    whole = [
        row["file"]
        for row in rows
        if not {*TIMES} & {*row} or kind_of(Path(row["file"])) != "audio"
    ]
    if twice := [file for file, count in Counter(whole).items() if count > 1]:
        raise ValueError(
            f"{len(twice):,} file(s) are listed twice, such as {twice[0]}. A file must be one "
            "sample: delete the repeated rows, or give a recording's parts a `start` and an `end`."
        )
    return rows


def _top(file: Path, folder: Path) -> Path:
    """The entry of `folder` that is or holds the file."""
    return folder / file.parts[len(folder.parts)]


def _tables_in(folder: Path, files: list[Path], table: Table) -> list[Path]:
    if table is False:
        return []
    if table is not None:
        given = Path(table).expanduser()
        return [(given if given.exists() else folder / given).resolve()]
    found = [file for file in files if file.suffix.lower() in TABLES and file.parent == folder]
    if any(SPLITS.get(file.stem.lower()) == "train" for file in found):
        return [file for file in found if file.stem.lower() in SPLITS]
    if len(found) > 1:
        raise ValueError(f"{folder} has the tables {[f.name for f in found]}. Name the `table`.")
    return found


def _check_for_tables(files: list[Path], table: Table) -> None:
    """The labels may be in a table that we would not look at, and the folders mere batches."""
    unread = [file for file in files if file.suffix.lower() in (*TABLES, *OTHER_TABLES)]
    if unread and table is None:
        raise ValueError(
            f"Does {unread[0]} hold the labels? If so, name it, as a CSV file, as the `table`. To "
            "take the classes from the folders instead, pass table=False."
        )


def _split_folders(folder: Path, media: list[Path]) -> list[Path]:
    """The folder of each split. There are none if the subfolders are classes."""
    parts = sorted({_top(file, folder) for file in media})
    splits = {split_named(part.name) if part.is_dir() else None for part in parts}
    if None not in splits and len(splits) == len(parts):
        return parts
    # A class may be called "train", but it holds files, and not folders of classes.
    for file in media:
        if (part := _top(file, folder)).name.lower() in SPLITS and file.parent != part:
            others = [other.name for other in parts if other.name.lower() not in SPLITS]
            raise ValueError(
                f"{folder} has the split {part.name!r} beside {others[:5]}. Move those away, or "
                "give the split's own folder."
            )
    return []


def _by_class_folders(
    folder: Path, media: list[Path], table: Table, columns: Columns, split: str
) -> list[Row]:
    if any(named is not None for named in columns) and split != "test":
        raise ValueError(f"A column was named, but {folder} has no CSV file. Name the `table`.")
    places = [(file, file.relative_to(folder).parts) for file in media]
    if table is None and (nested := next((parts for _, parts in places if len(parts) > 2), None)):
        raise ValueError(
            f"Is the class of {Path(folder, *nested)} {nested[0]!r} or {nested[-2]!r}? For the "
            "first, pass table=False. Otherwise give the folder that holds the class folders, or "
            "list the files in a `table`."
        )
    return [
        {"file": str(file), "label": parts[0] if parts[1:] else "", "split": split}
        for file, parts in places
    ]


def _listed(
    table: Path, folder: Path, media: list[Path], columns: Columns, split: str | None
) -> list[Row]:
    split = split or SPLITS.get(table.stem.lower())
    rows = read_table(table, columns, needs_targets=split != "test")  # a competition's has none
    if not rows:
        return []
    own = [file for file in media if split and _split_of_folder(file, folder) == split]
    files = find_listed([row["file"] for row in rows], table, folder, own or media)
    by_folder = [_split_of_folder(file, folder) for file in files]
    in_split_folders = all(by_folder)
    for row, file, of_folder in zip(rows, files, by_folder, strict=True):
        stated = row.get("split", split or (in_split_folders and of_folder) or "train")
        if not (known := split_named(stated)):
            raise ValueError(f"{table} gives {file.name} the split {stated!r}. Use {list(SPLITS)}.")
        row.update(file=os.path.normpath(file), split=known)
    return rows


def _split_of_folder(file: Path, folder: Path) -> str | None:
    """The split whose folder holds the file, if one does."""
    parts = file.relative_to(folder).parts if file.is_relative_to(folder) else ()
    return split_named(parts[0]) if parts[1:] else None
