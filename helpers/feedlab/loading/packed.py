"""Datasets whose rows are in Parquet or Arrow files, on the Hub or in a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Audio, ClassLabel, Dataset, DatasetDict, Image, Value
from datasets.info import DatasetInfosDict
from datasets.table import embed_table_storage

from feedlab.base.paths import datasets_cache_dir
from feedlab.loading.doubts.about_labels import mostly_alone
from feedlab.loading.entries import as_text, class_names
from feedlab.loading.names import MEDIA, SPLITS, splits_of
from feedlab.loading.notes import Notes, advice
from feedlab.loading.options import Options
from feedlab.loading.report import Loaded, reported
from feedlab.recipes import audio, images
from feedlab.recipes.sources import Unreadable

COLUMN_OPTIONS = {"file_column", "label_column"}  # the others are about files in a folder
ROWS_PER_WRITE = 50  # large photographs, of which no more need be in memory at once
ROWS_SNIFFED = 10  # the first may be empty or damaged


def is_packed(folder: Path) -> bool:
    """Whether the rows are in Parquet or Arrow files, as on the Hub, with no loose media beside."""
    packed = False
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "assets"]
        suffixes = [name.rpartition(".")[2].lower() for name in names]
        beside_the_card = place == str(folder) and "README.md" in names and "csv" not in suffixes
        if not beside_the_card and any(map(MEDIA.fullmatch, names)):
            return False
        packed = packed or "parquet" in suffixes or "arrow" in suffixes
    return packed


def load_packed(
    location: str, title: str, name: str | None, options: Options, notes: Notes
) -> Loaded:
    if unfit := sorted(set(options.given) - COLUMN_OPTIONS):
        raise ValueError(
            f"{unfit} are for a folder of loose files, which {title} is not. Name its columns "
            "with file_column and label_column, or change the result with `map` or `filter`."
        )
    with explaining_failures(location):
        found = datasets.load_dataset(location, name, cache_dir=str(datasets_cache_dir()))
    meant = splits_of(map(str, found))
    stored = {split: own for own, split in meant.items()} | {s: s for s in SPLITS if s in found}
    if not stored:
        raise ValueError(
            f"{title} has the splits {list(found)} and none of {list(SPLITS)}. "
            "Load the one you want with datasets.load_dataset(..., split=...)."
        )
    splits = DatasetDict({split: found[stored[split]] for split in SPLITS if split in stored})
    splits, media, was_raw = _with_media(splits, options)
    splits, labels = _with_labels(splits, options, notes, encode=was_raw)
    others = [str(own) for own in found if own not in stored.values()]
    return reported(
        splits,
        files=title + (f", configuration {name!r}" if name else "") + media,
        labels=labels,
        splits=f"its own, {list(stored.values())}" + (f"; not loaded: {others}" if others else ""),
    )


@contextmanager
def explaining_failures(location: str) -> Iterator[None]:
    """Around a call of `datasets`, whose advice is in terms of its own arguments."""
    try:
        yield
    except (ConnectionError, FileNotFoundError) as error:
        remedy = "Give a folder of images or clips in class folders, or of Parquet files."
        if not Path(location).is_dir():
            remedy = f"It was taken for a Hub id, because {where_it_was_sought(location)} "
            remedy += "Check the spelling and your connection, or use a sample set."
        raise type(error)(f"Could not load {location!r}. {remedy} ({error})") from error
    except ValueError as error:
        if not (
            listed := re.search(r"(?:available configs|Available): (\['(.*?)'.*\])", str(error))
        ):
            raise
        cause = f"{location!r} needs the name of one of its configurations, {listed[1]}."
        raise ValueError(advice(cause, ("For the first", f"name={listed[2]!r}"))) from error


def where_it_was_sought(source: str) -> str:
    path = Path(source).expanduser()
    return f"there is no folder {path.absolute()}." + (
        " A relative path starts at the working folder, and a notebook's is the one it lies in."
        * (not path.is_absolute())
    )


def _column(splits: DatasetDict, option: str, told: object) -> str:
    columns = next(iter(splits.values())).column_names
    if told not in columns:
        raise ValueError(f"{option}={told!r} is not in the dataset. Its columns are {columns}.")
    return str(told)


def _renamed(splits: DatasetDict, column: str, standard: str) -> DatasetDict:
    if column == standard:
        return splits
    if standard in next(iter(splits.values())).column_names:
        splits = splits.rename_column(standard, f"{standard}_")
    return splits.rename_column(column, standard)


def _with_media(splits: DatasetDict, options: Options) -> tuple[DatasetDict, str, bool]:
    """Also what to report, and whether the files were stored as plain bytes."""
    first = next(iter(splits.values()))
    columns = list(first.features)
    if options.file_column is not None:
        columns = [_column(splits, "file_column", options.file_column)]
    kinds = {c: type(f) for c in columns if isinstance(f := first.features[c], Image | Audio)}
    if was_raw := not kinds:
        kinds = {column: kind for column in columns if (kind := _sniffed(first, column))}
    if options.file_column is not None and not kinds:
        raise ValueError(f"The column {options.file_column!r} holds neither images nor clips.")
    said = ""
    for standard, feature in [("image", Image()), ("audio", Audio(decode=False))]:
        if found := [column for column, kind in kinds.items() if kind is type(feature)]:
            column = standard if standard in found else found[0]
            if was_raw or standard == "audio":
                splits = splits.cast_column(column, feature)
            if was_raw or options.file_column or standard not in first.features:
                splits = _renamed(splits, column, standard)
            said += f", column {column!r}"
    return splits, said, was_raw and bool(kinds)


def _sniffed(dataset: Dataset, column: str) -> type | None:
    """pandas stores a file as bytes, alone or beside its path, and does not say what they are."""
    stored = dataset.features.arrow_schema.field(column).type
    in_struct = pa.types.is_struct(stored) and "bytes" in [part.name for part in stored]
    if not (in_struct or pa.types.is_binary(stored) or pa.types.is_large_binary(stored)):
        return None
    for value in filter(None, dataset.data[column][:ROWS_SNIFFED].to_pylist()):
        content = (value["bytes"] if in_struct else value) or b""
        with suppress(Unreadable), images.opened(content):
            return Image
        with suppress(Unreadable), audio.opened(content):
            return Audio
    return None


def _with_labels(
    splits: DatasetDict, options: Options, notes: Notes, *, encode: bool
) -> tuple[DatasetDict, str]:
    features = next(iter(splits.values())).features
    classes = [column for column, held in features.items() if isinstance(held, ClassLabel)]
    if options.label_column is False:
        return splits, "left as they are stored"
    if options.names_label_column:
        column = _column(splits, "label_column", options.label_column)
    elif "label" in features or classes:
        column = "label" if "label" in features else classes[0]
        if column != "label" and len(classes) > 1:
            notes.say(
                f"The columns {classes} all hold classes. {column!r} was taken for the label.",
                *((f"For {name!r}", f"label_column={name!r}") for name in classes),
            )
    else:
        return splits, f"none found. If one of {list(features)} holds classes, pass label_column"
    splits, held = _renamed(splits, column, "label"), features[column]
    if column in classes:
        return splits, f"the column {column!r}"
    whole = isinstance(held, Value) and bool(re.search("int|string|bool", held.dtype))
    if not (options.names_label_column or (encode and whole)):
        return splits, "the column 'label', as stored. For classes, pass label_column='label'"
    labels = {split: list(map(as_text, rows["label"][:])) for split, rows in splits.items()}
    feature = ClassLabel(names=class_names(label for held in labels.values() for label in held))
    counts = Counter(label for held in labels.values() for label in held if label)
    if mostly_alone(counts):
        notes.say(
            f"The column {column!r} gave {len(counts):,} classes for {counts.total():,} rows. That "
            "looks like a number to predict or a text, and labels are classes.",
            ("To keep it as an ordinary column", "label_column=False"),
        )
    for split, rows in splits.items():
        numbers = [feature.str2int(label) if label else -1 for label in labels[split]]
        splits[split] = rows.remove_columns("label").add_column("label", numbers, feature=feature)
    return splits, f"the values in the column {column!r}"


def pack(splits: DatasetDict, rows: int, folder: Path) -> None:
    """Write at most `rows` of each split as Parquet, with the card that the Hub would have."""
    if any(map(_repeats_recordings, splits.values())):
        raise ValueError(
            "These rows are parts of long recordings, and each row of a Parquet copy would hold "
            "its whole recording. Read the folder with feedlab.load, or cut it into clips."
        )
    folder.mkdir()
    sizes = datasets.SplitDict()
    for split, dataset in splits.items():
        some = dataset.shuffle(seed=0).take(rows) if len(dataset) > rows else dataset
        with pq.ParquetWriter(folder / f"{split}.parquet", some.features.arrow_schema) as file:
            size = 0
            for table in map(embed_table_storage, some.with_format("arrow").iter(ROWS_PER_WRITE)):
                file.write_table(table.cast(file.schema))
                size += table.nbytes
        sizes.add(datasets.SplitInfo(split, size, len(some)))
    info = datasets.DatasetInfo(features=some.features, splits=sizes)
    DatasetInfosDict(default=info).write_to_directory(str(folder))


def _repeats_recordings(dataset: Dataset) -> bool:
    if "start" not in dataset.features or not isinstance(dataset.features.get("audio"), Audio):
        return False
    stored, paths = dataset.data["audio"].flatten()
    return stored.null_count == len(dataset) > len(paths.unique())
