"""What the datasets of files share: taking files and labels as people hold them, and threads."""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from typing import Any

import torch
from torch.utils.data import Dataset, get_worker_info

from .labels import Names, as_list, encode_labels
from .ranks import fresh_place, from_all_ranks, rank_and_ranks, seeded
from .sources import Unreadable, name_of
from .times import TIMES, part_of

Sample = dict[str, torch.Tensor]
Transform = Callable[[Any], Any]
LABEL_COLUMNS = ("label", "labels")
THREADS = 4  # decoders release the GIL, but the Python around them does not
MOST_NAMED = 10  # of the files in one error
ROWS_AT_A_TIME = 64  # whose bytes are in memory while files are checked


def undecoded(table: Any, column: str) -> Any:
    """A `datasets` table whose `column` gives each file's bytes or path, for our own decoders."""
    import datasets

    if not isinstance(table, datasets.Dataset):
        raise TypeError(
            f"Expected a datasets.Dataset, not {type(table).__name__}. Pick one split, such as "
            'dataset["train"], and load it without streaming.'
        )
    if table.format["type"] == "custom":
        raise ValueError(
            "This dataset has a transform, which would be skipped, because the recipe reads the "
            "stored values. Pass dataset.with_format(None), and give the recipe your `transform`."
        )
    if column not in table.column_names:
        raise ValueError(f"There is no column {column!r}. Rename one of {table.column_names}.")
    feature, table = table.features[column], table.with_format(None)
    is_decoded = isinstance(feature, datasets.Image | datasets.Audio) and feature.decode
    return table.cast_column(column, type(feature)(decode=False)) if is_decoded else table


class Files:
    """Paths or bytes in a list, an array or a pandas column, or a column of a `datasets` table.

    In a table of audio, a row with "start" and "end" is that part of its recording.
    """

    def __init__(self, files: Any, column: str) -> None:
        if hasattr(files, "column_name"):  # this is table["image"], which would decode each row
            files, column = files.source, files.column_name
        if isinstance(files, str | os.PathLike) or hasattr(files, "columns"):
            raise TypeError("Give a list or a column of files. `load_splits` lists a folder's.")
        self.column, self.is_table = column, hasattr(files, "cast_column")
        if self.is_table:
            times = [name for name in TIMES if column == "audio" and name in files.column_names]
            self.rows = undecoded(files, column).select_columns([column, *times])
            return
        self.rows = as_list(files)
        for number, file in enumerate(self.rows):
            if file is None or isinstance(file, int | float):
                raise ValueError(f"Row {number} has no file, but {file!r}. Filter it out.")

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, indices: Iterable[int]) -> list[Any]:
        if not self.is_table:
            return [self.rows[index] for index in indices]
        rows = self.rows[[int(index) for index in indices]]
        return list(map(part_of, rows[self.column], *(rows.get(t, repeat(None)) for t in TIMES)))

    def name_of(self, index: int) -> str:
        return f"row {index} ({name_of(self.take([index])[0])})"


def labels_for(files: Files, given: Any, labels: Any, names: Names) -> tuple[Any, Any]:
    """The encoded labels, or None, and their names. A table that was `given` brings its own."""
    if labels is None and hasattr(given, "cast_column"):
        labels = next((given[name] for name in LABEL_COLUMNS if name in given.column_names), None)
    if labels is None:
        return None, names
    if hasattr(labels, "column_name"):  # a column of a `datasets` table
        feature = labels.source.features[labels.column_name]
        labels = labels.source.with_format(None)[labels.column_name][:]
        if stored := getattr(getattr(feature, "feature", feature), "names", None):
            labels = labels if names is None else [by_name(label, stored) for label in labels]
            names = stored if names is None else names
    if len(files) != (count := len(as_list(labels))):
        raise ValueError(f"There are {len(files)} files, but {count} labels.")
    return encode_labels(labels, names, files.name_of)


def by_name(label: Any, names: list[str]) -> Any:
    """Two splits may number their classes differently, so they are matched by name."""
    if isinstance(label, list):
        return [by_name(part, names) for part in label]
    return label if label is None or label < 0 else names[label]


class Samples(Dataset):
    """Files with their labels. A subclass says how a batch of files becomes a model's inputs."""

    def __init__(self, files: Any, labels: Any, names: Names, column: str = "image") -> None:
        self.files = Files(files, column)
        self.labels, self.names = labels_for(self.files, files, labels, names)

    def sources(self, indices: Sequence[int]) -> list[Any]:
        return self.files.take(indices)

    def inputs(self, files: list[Any]) -> list[Sample]:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.files)

    def __getitems__(self, indices: Sequence[int]) -> list[Sample]:
        with seeded(*fresh_place()):
            samples = self.inputs(self.sources(indices))
        if self.labels is not None:
            for sample, index in zip(samples, indices, strict=True):
                sample["labels"] = self.labels[index]
        return samples

    def __getitem__(self, index: int) -> Sample:
        if not -len(self) <= index < len(self):
            raise IndexError(f"Index {index} is outside this dataset's {len(self)} rows.")
        return self.__getitems__([index])[0]


class DecodedImages(Samples):
    """Image files, decoded on threads into uint8 `pixels`. A subclass makes each square."""

    def __init__(
        self,
        files: Any,
        labels: Any,
        size: int,
        threads: int | None,
        *,
        transform: Transform | None = None,
        names: Names = None,
        white: float | None = None,
        background: Any = "white",
    ) -> None:
        super().__init__(files, labels, names)
        if not hasattr(size, "__index__") or size < 1:
            raise ValueError(f"size must be one whole number, the side of a square, not {size!r}.")
        self.size, self.threads, self.transform = int(size), threads, transform
        self.white, self.background = white, background

    def decode(self, file: Any, rng: random.Random) -> torch.Tensor:
        raise NotImplementedError

    def inputs(self, files: list[Any]) -> list[Sample]:
        # Threads run in any order, so each image has its own generator, and `transform` waits.
        rngs = [random.Random(random.getrandbits(64)) for _ in files]
        images = in_threads(self.threads, self.decode, files, rngs)
        return [{"pixels": self.transform(one) if self.transform else one} for one in images]


def in_threads(threads: int | None, work: Callable[..., Any], *arguments: Any) -> list[Any]:
    """`map` on threads. With None there are four, unless several workers use the cores already."""
    worker = get_worker_info()
    threads = threads or (1 if worker and worker.num_workers > 1 else THREADS)
    if threads == 1:
        return list(map(work, *arguments))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, *arguments))


def map_over_ranks(files: Files, work: Callable[[Any], Any]) -> list[Any]:
    """The result for each file, or else why it cannot be read. The ranks share the work."""

    def attempt(file: Any) -> Any:
        try:
            return work(file)
        except (Unreadable, OSError) as error:
            return Unreadable(str(error))

    def of_this_rank() -> Iterator[tuple[int, Any]]:
        rank, ranks = rank_and_ranks()
        mine = range(rank, len(files), ranks)
        for start in range(0, len(mine), ROWS_AT_A_TIME):
            some = mine[start : start + ROWS_AT_A_TIME]
            yield from zip(some, in_threads(THREADS, attempt, files.take(some)), strict=True)

    results = dict(pair for share in from_all_ranks(list(of_this_rank())) for pair in share)
    return [results[index] for index in range(len(files))]


def first_few(lines: Sequence[Any]) -> str:
    more = [f"... and {len(lines) - MOST_NAMED:,} more"] if len(lines) > MOST_NAMED else []
    return "".join(f"\n  {line}" for line in [*lines[:MOST_NAMED], *more])


def refuse_or_skip(title: str, problems: Sequence[str], skip: bool, *, has_rest: bool) -> None:
    """Name what cannot be used: in an error, unless the user has asked to go on without it."""
    found = f"{title}:{first_few(problems)}"
    if problems and not has_rest:
        raise ValueError(f"{found}\nNothing else is left.")
    if problems and not skip:
        raise ValueError(f"{found}\nMend them, or leave them out with `skip_unusable`.")
    if problems and rank_and_ranks()[0] == 0:
        print(f"{found}\nThey are left out.")


def check_files(*tables: Any, **decoding: Any) -> None:
    """Decode each image of these tables once, so that a bad file stops a run before it begins.

    `decoding` is `white` and `background`. On several ranks, all must call this.
    """
    from .images import eight_bits, opened

    def decode(file: Any) -> None:
        with opened(file) as image:
            image.draft("RGB", (1, 1))  # a JPEG is still read to its end, with far less work
            eight_bits(image, **decoding).load()

    results = [result for one in tables for result in map_over_ranks(Files(one, "image"), decode)]
    if errors := [error for error in results if error]:
        raise Unreadable(f"{len(errors):,} file(s) cannot be used:{first_few(errors)}")
