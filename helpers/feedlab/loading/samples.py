"""Find and load the sample sets, a folder, or a dataset on the Hub."""

import difflib
import inspect
import os
import re
import shutil
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import datasets
from datasets import ClassLabel
from filelock import FileLock

from feedlab.base.paths import (
    cache_dir,
    course_dir,
    datasets_cache_dir,
    digest,
    explaining_cache_errors,
)
from feedlab.base.scratch import replacing
from feedlab.loading import galaxies, packed, prompts, scenes
from feedlab.loading.files.checks import ARCHIVES
from feedlab.loading.loose import load_folder
from feedlab.loading.notes import Notes, advice
from feedlab.loading.options import Column, LabelOf, Options, SplitOf
from feedlab.loading.report import Loaded, reported
from feedlab.loading.scales import check_white
from feedlab.recipes.images import Colour

SAMPLE_SETS = ("commands", "fashion", "galaxies", "prompts", "scenes", "sky", "speech")
GENERATED = {"galaxies": galaxies.write_galaxies, "prompts": prompts.write, "scenes": scenes.write}
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
CALLER = 3  # a warning from a function that `load` calls points at the user's line


def sample_path(name: str) -> Path:
    """The folder of a sample set's files, which `datasets.load_dataset` reads as it is."""
    if name not in SAMPLE_SETS:
        raise ValueError(f"There is no sample set {name!r}. {_sample_sets_hint(name)}")
    with explaining_cache_errors():
        if name in GENERATED:
            return _generated(name)
        return _without_brackets(course_dir() / "data" / name)


def load(
    source: str | os.PathLike[str],
    *,
    name: str | None = None,
    white: float | None = None,
    background: Colour = "white",
    default_label: str | None = None,
    table: Any = None,
    file_column: Column | None = None,
    label_column: Column | Literal[False] | None = None,
    label: LabelOf | None = None,
    split: SplitOf | None = None,
    edit_table: Callable[[Any], Any] | None = None,
    keep_unlisted: bool | None = None,
    ignore: str | Sequence[str] | None = None,
) -> Loaded:
    """Load a sample set by name, a folder, or a Hub id with its configuration `name`.

    For a folder that has a sample set's name, write "./scenes" or give a `Path`.

    The result is a `DatasetDict` whose `.report` says where the files, labels and splits came
    from. The media column is called `image` or `audio` and the class column `label`, whatever the
    source calls them. Audio is left undecoded, for `read_audio`. In a folder, damaged files are
    left out and named in a `LeftOutWarning`, and `white` sets the scale of 16-bit and float images.
    Transparency is laid over `background`. A dataset that has no labels gets `default_label` for
    every row. With `start` and `end` in a table, a row is that part of its recording.

    Where a folder can be read in several ways, a warning gives the arguments that settle it:

    table: a path, a pattern or a list of them, or a pandas DataFrame, which is taken literally.
    file_column, label_column: a column's name or place. `label_column=False` takes no labels
        from the table, which keeps a number to predict, or several labels, as an ordinary column.
    label, split: functions of a file's `Path`. A split of None leaves the file out.
    edit_table: a function that gets the tables as one DataFrame, and returns the one to follow.
    keep_unlisted: whether files that no table lists are loaded too, as their folders say.
    ignore: names or patterns of the folders and files to skip, such as "masks" or "*_small.jpg".

    A table's names are all read in one way. If none is a path from the table's folder, they are
    sought in the folders of their own split, or else in those of no split and in `train`. A table
    that you did not name is passed over if it is named as predictions or a submission, or has over
    16 MB and its first rows name none of these files.

    Without `white`, deep images of one size get 65,535 or 1.0 if any of them reaches a sixteenth of
    that. The rest share one guess, such as 255, 4,095 or their own range.
    """
    options = Options(
        table, file_column, label_column, label, split, edit_table, keep_unlisted, ignore
    )
    with explaining_cache_errors():
        return _load(source, name, white, background, default_label, options)


def hub_layout(
    source: str | os.PathLike[str],
    *,
    rows: int = 2000,
    name: str | None = None,
    white: float | None = None,
    background: Colour = "white",
    table: Any = None,
    file_column: Column | None = None,
    label_column: Column | Literal[False] | None = None,
    label: LabelOf | None = None,
    split: SplitOf | None = None,
    edit_table: Callable[[Any], Any] | None = None,
    keep_unlisted: bool | None = None,
    ignore: str | Sequence[str] | None = None,
) -> str:
    """Something that `datasets.load_dataset` reads correctly, for any source that `load` takes.

    A folder of loose files is packed into our cache as Parquet with a card, `rows` to a split.
    So is any other source for which you give `name` or another of `load`'s options.
    """
    options = Options(
        table, file_column, label_column, label, split, edit_table, keep_unlisted, ignore
    )
    with explaining_cache_errors():
        location = _locate(source)
        if name is None and not options.given:
            if not Path(location).is_dir():
                _check_on_the_hub(location)
                return location
            if source in SAMPLE_SETS or packed.is_packed(Path(location)):
                return str(_without_brackets(Path(location)))
        splits = _load(source, name, white, background, "unlabelled", options)
        content = [(part.cache_files, part.features) for part in splits.values()]
        make = partial(packed.pack, splits, rows)
        return str(_made_once(f"packed-{digest(content, rows, file_column, label_column)}", make))


def _load(
    source: str | os.PathLike[str],
    name: str | None,
    white: float | None,
    background: Colour,
    default_label: str | None,
    options: Options,
) -> Loaded:
    check_white(white)
    location, notes = _locate(source), Notes()
    folder, is_sample = Path(location), source in SAMPLE_SETS
    about_files = set(options.given) - packed.COLUMN_OPTIONS
    could_be_loose = folder.is_dir() and name is None and (about_files or not is_sample)
    if could_be_loose and not packed.is_packed(folder):
        loaded = load_folder(folder, white, background, options, notes)
    else:
        title = f"{location!r} on the Hub"
        if folder.is_dir():
            title = f"the sample set {source!r}" if is_sample else location
            location = str(_without_brackets(folder))
        loaded = packed.load_packed(location, title, name, options, notes)
    if default_label is not None:
        loaded = _with_label(loaded, default_label)
    loaded.report = replace(
        loaded.report, left_out=dict(sorted(notes.left_out.items())), warnings=tuple(notes.doubts)
    )
    for warning in notes.warnings():
        warnings.warn(warning, stacklevel=CALLER)
    return loaded


def _with_label(loaded: Loaded, label: str) -> Loaded:
    if any("label" in rows.column_names for rows in loaded.values()):
        return loaded
    only = ClassLabel(names=[label])
    return reported(
        {s: rows.add_column("label", [0] * len(rows), feature=only) for s, rows in loaded.items()},
        files=loaded.report.files,
        labels=f"none found, so every row has the label {label!r}",
        splits=loaded.report.splits,
    )


def _check_on_the_hub(hub_id: str) -> None:
    """Only a warning, since the caller may give `load_dataset` a token or a name that we lack."""
    try:
        with packed.explaining_failures(hub_id):
            builder = datasets.load_dataset_builder(hub_id, cache_dir=str(datasets_cache_dir()))
    except Exception as error:
        warnings.warn(str(error), stacklevel=CALLER)
        return
    features = builder.info.features or {}
    classes = [column for column, held in features.items() if isinstance(held, ClassLabel)]
    if classes and "label" not in features:
        cause = f"{hub_id!r} has no column `label`: its classes are in {classes}."
        choices = [(f"For a copy with {c!r} renamed", f"label_column={c!r}") for c in classes]
        warnings.warn(advice(cause, *choices), stacklevel=CALLER)


def _locate(source: str | os.PathLike[str]) -> str:
    if source in SAMPLE_SETS:
        return str(sample_path(str(source)))
    path = Path(source).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if path.exists():
        first = "Unpack it. " * (path.suffix.lower() in ARCHIVES)
        raise NotADirectoryError(
            f"{path} is a file. {first}Give the folder that holds the dataset."
        )
    if isinstance(source, str) and HUB_ID.fullmatch(source):
        return source
    raise FileNotFoundError(
        f"{str(source)!r} is not a sample set or a Hub id such as 'owner/name', and "
        f"{packed.where_it_was_sought(str(source))} {_sample_sets_hint(str(source))}"
    )


def _sample_sets_hint(name: str) -> str:
    close = difflib.get_close_matches(str(name), SAMPLE_SETS, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"The sets are {', '.join(SAMPLE_SETS)}."


def _without_brackets(folder: Path) -> Path:
    """The folder, or a copy if `datasets` would take its path for a pattern and find nothing."""
    if not re.search(r"[][*?]", str(folder)):
        return folder
    state = [(file, file.stat().st_size, file.stat().st_ctime_ns) for file in folder.rglob("*")]
    return _made_once(f"copy-{digest(sorted(state))}", partial(shutil.copytree, folder))


def _generated(name: str) -> Path:
    # Named after the generator's source, so that a changed one never serves old files.
    version = digest(Path(inspect.getfile(GENERATED[name])).read_bytes())
    return _made_once(f"generated-{name}-{version}", GENERATED[name])


def _made_once(name: str, make: Callable[[Path], object]) -> Path:
    folder = cache_dir() / name
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            with replacing(folder) as draft:
                make(draft)
    return folder
