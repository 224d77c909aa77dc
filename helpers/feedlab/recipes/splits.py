"""A folder or a Hub dataset as `datasets` splits, with the same columns and classes in each."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import datasets
import pyarrow
from datasets import ClassLabel, Dataset, DatasetDict

from .file_names import files_in, kind_of
from .folders import Table, list_folder, media_among
from .held_out import hold_out
from .labels import class_names, is_missing
from .tables import HEADINGS, SPLITS, Columns, Row
from .times import time_columns, times_in

FEATURES = {"image": datasets.Image, "audio": datasets.Audio}


def load_splits(
    source: str | os.PathLike[str],
    name: str | None = None,
    *,
    table: Table = None,
    file_column: str | None = None,
    label_column: str | None = None,
    text_column: str | None = None,
    group_column: str | None = None,
    names: Sequence[str] | None = None,
) -> DatasetDict:
    """Splits with an undecoded `image` or `audio`, and with `label` or `text` where there is one.

    `source` is a folder of class folders, a folder with a CSV or TSV `table`, a saved or Parquet
    dataset, or a Hub id with its configuration `name`. A row with no class has the label -1.
    A `group_column`, such as a speaker's id, is kept as `group`.

    A table has commas, semicolons or tabs. In a TSV, quotation marks are text. A column of split
    names, or `is_valid`, gives the splits. File names may have backslashes, lack their suffix or
    folder, or differ in case, as long as only one reading fits every row.
    """
    if not isinstance(source, str | os.PathLike) or hasattr(table, "columns"):
        raise TypeError("Give paths here. Give a DataFrame's columns to a dataset directly.")
    folder, columns = (
        Path(source).expanduser(),
        Columns(file_column, label_column, text_column, group_column),
    )
    files = files_in(folder.resolve())
    media, packed = media_among(files), [f for f in files if f.suffix in (".parquet", ".arrow")]
    if len(media) > len(packed):  # a packed dataset's card may have a picture
        listed = list_folder(folder.resolve(), files, table, columns)
        splits = _from_rows(listed, kind_of(Path(listed[0]["file"])) or kind_of(media[0]))
    else:
        splits = {SPLITS.get(s.lower(), s): rows for s, rows in _packed(source, name).items()}
        splits = {split: _with_our_columns(rows, columns) for split, rows in splits.items()}
    return with_shared_classes(splits, names)


def _from_rows(rows: list[Row], kind: Any) -> dict[str, Dataset]:
    targets = [role for role in ("label", "text", "group") if any(row.get(role) for row in rows)]
    splits = {}
    for split in dict.fromkeys(SPLITS.values()):
        if own := [row for row in rows if row["split"] == split]:
            values: Any = {role: [row.get(role) or None for row in own] for role in targets}
            values[kind] = [{"bytes": None, "path": row["file"]} for row in own]
            if kind == "audio" and any(map(time_columns, rows)):
                starts, ends = zip(*map(_times_of, own), strict=True)
                values["start"], values["end"] = (
                    pyarrow.array(t, "float64") for t in (starts, ends)
                )
            table = Dataset.from_dict(values)
            splits[split] = table.cast_column(kind, FEATURES[kind](decode=False))
    return splits


def _times_of(row: Row) -> tuple[Any, Any]:
    try:
        return times_in(row, time_columns(row))
    except ValueError as fault:
        raise ValueError(f"In a row for {row['file']}, {fault}. Correct it.") from None


def _packed(source: str | os.PathLike[str], name: str | None) -> Any:
    folder = Path(source).expanduser()
    if (folder / "dataset_dict.json").exists():
        return datasets.load_from_disk(str(folder))
    if (folder / "state.json").exists():
        return {"train": datasets.load_from_disk(str(folder))}
    if folder.is_file():
        raise NotADirectoryError(f"{folder} is a file. Give the folder, and name the `table`.")
    if folder.is_dir() and not any(folder.rglob("*.parquet")):
        raise FileNotFoundError(f"{folder} holds no images, clips or Parquet files.")
    if not folder.is_dir() and str(source).count("/") != 1:
        raise FileNotFoundError(f"There is no folder {folder}, and a Hub id looks like owner/name.")
    return datasets.load_dataset(str(folder) if folder.is_dir() else str(source), name)


def _with_our_columns(rows: Dataset, columns: Columns) -> Dataset:
    def of_type(kind: type) -> list[str]:
        return [column for column, feature in rows.features.items() if isinstance(feature, kind)]

    chosen = {
        **{role: of_type(kind) for role, kind in FEATURES.items()},
        "label": [c for c in HEADINGS["label"] if c in rows.features] or of_type(ClassLabel),
        "text": [c for c in HEADINGS["text"] if c in rows.features],
        "group": [],
    }
    named: Any = {"label": columns.label, "text": columns.text, "group": columns.group}
    named |= {role: columns.file for role in FEATURES if chosen[role]}
    for role, found in chosen.items():
        found = [named[role]] if named.get(role) else [role] if role in found else found
        if len(found) > 1 or not set(found) <= set(rows.features):
            argument = "file" if role in FEATURES else role
            raise ValueError(
                f"The columns are {rows.column_names}. Choose the `{argument}_column`."
            )
        if found and found != [role]:
            rows = rows.remove_columns([role] if role in rows.features else [])
            rows = rows.rename_column(found[0], role)
        if found and role in FEATURES:
            rows = rows.cast_column(role, FEATURES[role](decode=False))
    return rows


def with_shared_classes(splits: Any, names: Sequence[str] | None = None) -> DatasetDict:
    """The splits, with one number for each class in all of them. Classes are matched by name."""
    features = [rows.features["label"] for rows in splits.values() if "label" in rows.features]
    stated = [getattr(feature, "names", None) for feature in features]
    if not features or (names is None and stated[0] and stated.count(stated[0]) == len(stated)):
        return DatasetDict(splits)
    labels = {split: _labels_as_text(rows) for split, rows in splits.items()}
    found = {label for held in labels.values() for label in held if label is not None}
    if names is not None and found - set(names):  # they may be the classes' numbers
        by_number: Any = {None: None, **{str(number): name for number, name in enumerate(names)}}
        if not found <= set(by_number):
            raise ValueError(f"The labels {sorted(found - set(names))[:5]} are not in `names`.")
        labels = {split: [by_number[label] for label in held] for split, held in labels.items()}
    classes, shared = ClassLabel(names=list(names or class_names(found))), DatasetDict()
    for split, rows in splits.items():
        numbers = [-1 if label is None else classes.str2int(label) for label in labels[split]]
        rest = rows.select_columns([column for column in rows.features if column != "label"])
        shared[split] = rest.add_column("label", numbers, feature=classes)
    return shared


def _labels_as_text(rows: Dataset) -> list[str | None]:
    if "label" not in rows.features:
        return [None] * len(rows)
    names, labels = getattr(rows.features["label"], "names", None), rows.with_format(None)["label"]
    if any(isinstance(label, list) for label in labels[:1]):
        raise ValueError("A row has several labels. Give its column to a dataset as `labels`.")
    return [None if is_missing(x) else names[x] if names else _as_text(x) for x in labels[:]]


def _as_text(label: Any) -> str:
    """pandas saves whole numbers as 1.0 if their column has a gap."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(label).strip())


def train_and_validation(
    splits: Any, target: str = "label", *, share: float = 0.2, **reading: Any
) -> tuple[Dataset, Dataset]:
    """The training split, and the validation or else the test split, if that has a `target`.

    `target` is "label" or "text". With neither split, `hold_out` takes `share` of training.
    """
    splits = with_shared_classes(splits)
    if target == "text":
        splits = {split: _with_text(rows) for split, rows in splits.items()}
    if "train" not in splits:
        raise ValueError(f"There is no split 'train' among {list(splits)}.")
    train = splits["train"]
    if target not in train.features:
        raise ValueError(f"The rows have no {target}. Name a `table`, or its `{target}_column`.")
    if target == "label" and len(names := train.features["label"].names) < 2:
        raise ValueError(
            f"The only class is {names}. Give the folder that holds the class folders."
        )
    for name in ("validation", "test"):
        held = (
            splits[name][target][:] if target in getattr(splits.get(name), "features", ()) else []
        )
        if not all(map(is_missing, held)):
            if target == "label" and (new := set(held) - set(train["label"][:]) - {-1}):
                unseen = train.features["label"].int2str(sorted(new))
                raise ValueError(
                    f"{name} has the classes {unseen}, and train does not. Rename them."
                )
            return train, splits[name]
    return hold_out(train, share, by_class=target == "label", **reading)


def _with_text(rows: Dataset) -> Dataset:
    found = [heading for heading in HEADINGS["text"] if heading in rows.features]
    return rows.rename_column(found[0], "text") if len(found) == 1 and found != ["text"] else rows
