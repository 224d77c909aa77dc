"""Find and load the sample sets, a folder, or a dataset on the Hub."""

import difflib
import os
import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import datasets
import pyarrow.parquet as pq
from datasets import Audio, ClassLabel, Dataset, DatasetDict, Image
from datasets.info import DatasetInfosDict
from datasets.table import embed_table_storage
from filelock import FileLock

from feedlab.base.paths import cache_dir, course_dir, datasets_cache_dir, digest, replacing
from feedlab.loading import galaxies
from feedlab.loading.decoding.images import check_white
from feedlab.loading.folders import SPLITS, load_folder
from feedlab.loading.report import Loaded, reported

SAMPLE_SETS = ("commands", "fashion", "galaxies", "sky", "speech")
LOOSE_MEDIA = re.compile(r".*\.(bmp|flac|gif|heic|jpe?g|m4a|mp3|ogg|opus|png|tiff?|wav|webp)", re.I)
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def sample_path(name: str) -> Path:
    """The folder of a sample set's files, which `datasets.load_dataset` reads as it is."""
    if name not in SAMPLE_SETS:
        raise ValueError(f"There is no sample set {name!r}. {_sample_sets_hint(name)}")
    if name == "galaxies":
        return _simulated_galaxies()
    return _without_brackets(course_dir() / "data" / name)


def load(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    white: float | None = None,
    default_label: str | None = None,
    table: Any = None,
    file_column: str | None = None,
    label_column: str | None = None,
    label: Callable[[Path], object] | None = None,
    split: Callable[[Path], str | None] | None = None,
) -> Loaded:
    """Load a sample set by name, a folder, or a Hub id with its configuration `name`.

    The media column is called `image` or `audio` and the class column `label`, whatever the
    source calls them. Audio is left undecoded, for `read_audio`. In a folder, damaged files are
    left out and named in a `LeftOutWarning`, and `white` sets the scale of 16-bit and float images.
    A dataset that has no labels gets `default_label` for every row.
    """
    if any(told is not None for told in (table, file_column, label_column, label, split)):
        raise NotImplementedError("table, file_column, label_column, label and split")
    data = _load(source, name, white, default_label)
    return reported(data, files=str(source), labels="the source", splits="the source")


def _load(
    source: str | os.PathLike[str], name: str | None, white: float | None, default_label: str | None
) -> DatasetDict:
    check_white(white)
    if default_label is not None:
        splits = load(source, name=name, white=white)
        return DatasetDict({s: _with_label(rows, default_label) for s, rows in splits.items()})
    location = _locate(source)
    if source not in SAMPLE_SETS and Path(location).is_dir():
        if name is None and not _is_packed(Path(location)):
            return load_folder(Path(location), white)
        location = str(_without_brackets(Path(location)))
    try:
        loaded = datasets.load_dataset(location, name, cache_dir=str(datasets_cache_dir()))
    except (ConnectionError, FileNotFoundError) as error:
        if Path(location).is_dir():
            remedy = "Give a folder of images or clips in class folders, or of Parquet files."
        else:
            remedy = "It is not a folder here, so it was taken for a Hub id. Check the spelling "
            remedy += "and your connection, or use a sample set."
        raise type(error)(f"Could not load {str(source)!r}. {remedy} ({error})") from error
    splits = {split: _with_standard_columns(loaded[split]) for split in SPLITS if split in loaded}
    if not splits:
        raise ValueError(
            f"{str(source)!r} has the splits {list(loaded)} and none of {list(SPLITS)}. "
            "Load the one you want with datasets.load_dataset(..., split=...)."
        )
    return DatasetDict(splits)


def hub_layout(
    source: str | os.PathLike[str],
    *,
    rows: int = 2000,
    name: str | None = None,
    white: float | None = None,
    table: Any = None,
    file_column: str | None = None,
    label_column: str | None = None,
    label: Callable[[Path], object] | None = None,
    split: Callable[[Path], str | None] | None = None,
) -> str:
    """Something that `datasets.load_dataset` reads correctly, for any source that `load` takes.

    A folder of loose files is packed into our cache as Parquet with a card, `rows` to a split.
    """
    location = _locate(source)
    if source in SAMPLE_SETS or not Path(location).is_dir():
        return location
    if _is_packed(Path(location)):
        return str(_without_brackets(Path(location)))
    splits = load(
        source, name=name, white=white, default_label="unlabelled", table=table,
        file_column=file_column, label_column=label_column, label=label, split=split,
    )  # fmt: skip

    def pack(folder: Path) -> None:
        folder.mkdir()
        sizes = datasets.SplitDict()
        for split, dataset in splits.items():
            some = dataset.shuffle(seed=0).take(rows) if len(dataset) > rows else dataset
            with pq.ParquetWriter(folder / f"{split}.parquet", some.features.arrow_schema) as file:
                size = 0
                for table in map(embed_table_storage, some.with_format("arrow").iter(50)):
                    file.write_table(table.cast(file.schema))
                    size += table.nbytes
            sizes.add(datasets.SplitInfo(split, size, len(some)))
        info = datasets.DatasetInfo(features=some.features, splits=sizes)
        DatasetInfosDict(default=info).write_to_directory(str(folder))

    return str(_made_once(f"packed-{digest(splits.cache_files, rows)}", pack))


def _with_label(dataset: Dataset, label: str) -> Dataset:
    if "label" in dataset.column_names:
        return dataset
    return dataset.add_column("label", [0] * len(dataset), feature=ClassLabel(names=[label]))


def _locate(source: str | os.PathLike[str]) -> str:
    if isinstance(source, str) and source in SAMPLE_SETS:
        return str(sample_path(source))
    path = Path(source).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if path.exists():
        raise NotADirectoryError(f"{path} is a file. Give the folder that holds the dataset.")
    if isinstance(source, str) and HUB_ID.fullmatch(source):
        return source
    raise FileNotFoundError(
        f"{str(source)!r} is not a sample set, a folder, or a Hub id such as 'owner/name'. "
        + _sample_sets_hint(str(source))
    )


def _is_packed(folder: Path) -> bool:
    """Whether the rows are in Parquet or Arrow files, as on the Hub, with no loose media beside."""
    packed = False
    for place, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name[0] != "." and name != "assets"]
        suffixes = [name.rpartition(".")[2].lower() for name in names]
        beside_the_card = place == str(folder) and "README.md" in names and "csv" not in suffixes
        if not beside_the_card and any(map(LOOSE_MEDIA.fullmatch, names)):
            return False
        packed = packed or "parquet" in suffixes or "arrow" in suffixes
    return packed


def _sample_sets_hint(name: str) -> str:
    close = difflib.get_close_matches(str(name), SAMPLE_SETS, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"The sets are {', '.join(SAMPLE_SETS)}."


def _with_standard_columns(dataset: Dataset) -> Dataset:
    for standard, kind in [("image", Image), ("audio", Audio), ("label", ClassLabel)]:
        found = [column for column, held in dataset.features.items() if isinstance(held, kind)]
        if found and standard not in dataset.column_names:
            dataset = dataset.rename_column(found[0], standard)
    if isinstance(dataset.features.get("audio"), Audio):
        dataset = dataset.cast_column("audio", Audio(decode=False))
    return dataset


def _without_brackets(folder: Path) -> Path:
    """The folder, or a copy if `datasets` would take its path for a pattern and find nothing."""
    if not re.search(r"[][*?]", str(folder)):
        return folder
    state = [(file, file.stat().st_size, file.stat().st_ctime_ns) for file in folder.rglob("*")]
    return _made_once(f"copy-{digest(sorted(state))}", partial(shutil.copytree, folder))


def _simulated_galaxies() -> Path:
    # Named after the simulator's source, so that a changed simulator never serves old files.
    version = digest(Path(galaxies.__file__).read_bytes())
    return _made_once(f"simulated-galaxies-{version}", galaxies.write_galaxies)


def _made_once(name: str, make: Callable[[Path], object]) -> Path:
    folder = cache_dir() / name
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as draft:
                make(draft)
    return folder
