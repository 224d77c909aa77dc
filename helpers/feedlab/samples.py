"""Find and load the sample sets, a folder, or a dataset on the Hub."""

import difflib
import hashlib
import os
import re
import tempfile
from pathlib import Path

import datasets
from datasets import Audio, ClassLabel, Dataset, DatasetDict, Image
from filelock import FileLock

from feedlab import galaxies
from feedlab.paths import cache_dir, course_dir, datasets_cache_dir

SAMPLE_SETS = ("commands", "fashion", "galaxies", "sky", "speech")
SPLITS = ("train", "validation", "test")
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def sample_path(name: str) -> Path:
    """The folder of a sample set's files, which `datasets.load_dataset` reads as it is."""
    if name not in SAMPLE_SETS:
        raise ValueError(f"There is no sample set {name!r}. {_sample_sets_hint(name)}")
    return _simulated_galaxies() if name == "galaxies" else course_dir() / "data" / name


def load(source: str | os.PathLike[str], *, name: str | None = None) -> DatasetDict:
    """Load a sample set by name, a folder, or a Hub id with its configuration `name`.

    The media column is called `image` or `audio` and the class column `label`, whatever the
    source calls them. Audio is left undecoded, for `read_audio`.
    """
    location = _locate(source)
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


def _simulated_galaxies() -> Path:
    # Named after the simulator's source, so that a changed simulator never serves old files.
    version = hashlib.sha256(Path(galaxies.__file__).read_bytes()).hexdigest()[:8]
    folder = cache_dir() / f"simulated-galaxies-{version}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache_dir()) as staging:
                galaxies.write_galaxies(Path(staging, "set"))
                Path(staging, "set").rename(folder)
    return folder
