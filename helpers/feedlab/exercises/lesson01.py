"""Checks for lesson 01."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from datasets import ClassLabel, Dataset, Features, Image, Value
from PIL import UnidentifiedImageError

from feedlab.exercises.judging import Answer, Wrong, expect, expect_type

NAMES = ["wren", "crow", "dodo", "swift", "owl", "emu", "kite"]


def features(answer: Answer) -> str:
    for names in (NAMES[:4], NAMES[4:6], NAMES[::-1]):
        got = answer(list(names))
        expect_type(got, Features, "a `Features`")
        columns = ["photo", "species", "weight"]
        expect(set(got) == set(columns), f"Your columns are {list(got)}, but should be {columns}.")
        for column, kind in got.items():
            expect(not isinstance(kind, type), f"`{column}` is a class. Call it, with parentheses.")
        photo, species, weight = (got[column] for column in columns)
        expect(isinstance(photo, Image), f"`photo` is {photo!r}, which is not the type of images.")
        expect(
            isinstance(species, ClassLabel),
            f"`species` is {species!r}. A model needs integers, and you need their names: "
            "one type keeps both.",
        )
        expect(
            list(species.names) == names,
            f"Given the names {names}, your label has {species.names}.",
        )
        expect(
            isinstance(weight, Value) and weight.dtype == "float32",
            f"`weight` is {weight!r}, but should be a single value with a 32-bit float dtype.",
        )
    return "You will pass such `Features` to `map` in lesson 04."


def _undecodable(sizes: Mapping[str, int]) -> Dataset:
    """Rows of each class, mixed. In place of an image file, each holds its own row number."""
    labels = [label for label, size in enumerate(sizes.values()) for _ in range(size)]
    random.Random(len(labels)).shuffle(labels)
    # Stored backwards among other rows, and shown through `select`, as a shuffled dataset is.
    stored = [*enumerate(labels), (-1, 0), (-2, 0), (-3, 1)][::-1]
    columns = {
        "image": [{"bytes": b"row %d" % row, "path": None} for row, _ in stored],
        "label": [label for _, label in stored],
    }
    table = Dataset.from_dict(columns).cast_column("image", Image())
    table = table.cast_column("label", ClassLabel(names=list(sizes)))
    return table.select([len(stored) - 1 - row for row in range(len(labels))])


def _without_decoding(answer: Answer, dataset: Dataset, *arguments: Any) -> Any:
    before = dataset.format, dataset.features.copy()
    try:
        got = answer(dataset, *arguments)
    except UnidentifiedImageError:
        raise Wrong(
            "You decoded an image. Reading a whole row does that, even if you use only its label."
        ) from None
    expect(
        (dataset.format, dataset.features) == before,
        "Your function changed the format or the features of the dataset that it was given. "
        "Methods that start with `with_` return a new dataset, and those with `set_` do not.",
    )
    return got


SIZES = [
    {"wren": 5, "crow": 9, "dodo": 4, "swift": 7},
    {"owl": 6, "emu": 1, "dodo": 0, "kite": 8, "crow": 2},
    {"kite": 11, "wren": 30, "emu": 0},
]


def count(answer: Answer) -> str:
    for sizes in SIZES:
        dataset, names = _undecodable(sizes), list(sizes)
        got = _without_decoding(answer, dataset)
        expect_type(got, Mapping, "a dict")
        expect(
            set(got) <= set(names),
            f"Your keys are {list(got)}, but should be the class names, {names}.",
        )
        in_table = Counter(names[label] for label in dataset.data["label"].to_pylist())
        shared = all(got.get(name, 0) == in_table[name] for name in names)
        cause = " Your counts are those of the shared table, including rows that were not selected."
        for name, size in sizes.items():
            expect(name in got, f"{name!r} is missing. It has {size} rows, and needs a count.")
            expect(
                got[name] == size,
                f"You count {got[name]!r} for {name!r}, which has {size} rows.{cause * shared}",
            )
    return "No image was decoded."


def balanced(answer: Answer) -> str:
    for sizes, n in zip([*SIZES, SIZES[0]], [3, 2, 12, 1], strict=True):
        dataset = _undecodable(sizes)
        got = _without_decoding(answer, dataset, n)
        expect_type(got, Dataset, "a Dataset")
        expect(
            isinstance(got.features.get("image"), Image) and "label" in got.features,
            f"Your dataset has the columns {got.features}. Keep `image` and `label` as they were.",
        )
        expect(
            got.features["image"].decode,
            "Your `image` column is left with `decode=False`, so its rows give bytes, not images.",
        )
        table, labels = got.with_format("arrow")[:], dataset["label"][:]
        rows = [int(image["bytes"].removeprefix(b"row ")) for image in table["image"].to_pylist()]
        expect(
            min(rows, default=0) >= 0,
            "Your dataset has rows of the shared table that are not in the given dataset.",
        )
        for label, (name, size) in enumerate(sizes.items()):
            kept = sorted(row for row in rows if labels[row] == label)
            expect(len(kept) == min(n, size), f"With {n=} you kept {len(kept)} of {size} {name!r}.")
            in_class = [row for row, other in enumerate(labels) if other == label]
            expect(
                kept == in_class[:n],
                f"The class {name!r} is in the rows {in_class}. With {n=} you kept {kept}, "
                "which are not its first rows.",
            )
        expect(rows == sorted(rows), "These are the right rows, but not in their original order.")
        expect(
            table["label"].to_pylist() == [labels[row] for row in rows],
            "These are the right images, but their labels have changed.",
        )
    return "These are the right rows, and no image was decoded."


@dataclass
class _Pass:
    """A pass through the reader's buffer. `read[n]` rows had gone in when `order[n]` came out."""

    total: int
    size: int
    order: list[int] = field(default_factory=list)
    read: list[int] = field(default_factory=list)

    def __str__(self) -> str:
        return f"With {self.total} rows and size={self.size}"


def _shuffled(answer: Answer, total: int, size: int, seed: int = 0) -> _Pass:
    """Run the buffer, and object unless every row comes out once."""
    run, read, ended = _Pass(total, size), 0, False

    def stream() -> Iterator[dict[str, int]]:
        nonlocal read, ended
        for read in range(1, total + 1):
            yield {"row": read - 1}
        ended = True

    rows, yielded_after_end = answer(stream(), size, random.Random(seed)), False
    expect_type(rows, Iterator, "a generator")
    for row in islice(rows, 2 * total + 1):
        expect(
            isinstance(row, dict) and row.get("row") in range(total),
            f"You yielded {row!r:.80}, which is not one of the rows. They look like {{'row': 0}}.",
        )
        run.order.append(row["row"])
        run.read.append(read)
        yielded_after_end = ended
    lost = sorted(set(range(total)) - set(run.order))
    repeated = sorted(row for row, times in Counter(run.order).items() if times > 1)
    faults = [
        f"{len(some)} {fault}, such as {some[:3]}"
        for some, fault in [(lost, "never came out"), (repeated, "came out more than once")]
        if some
    ]
    cause = ""
    if ended and not yielded_after_end and not repeated and len(lost) in (size - 1, size):
        cause = " That is about one full buffer, and nothing came out after the input had ended."
    expect(not faults, f"{run}, {', and '.join(faults)}.{cause}")
    return run


def _expect_a_full_buffer(run: _Pass) -> None:
    """While input remains, `size` rows are waiting, perhaps with one that has just arrived."""
    in_blocks = any(
        all(row // block == place // block for place, row in enumerate(run.order))
        for block in (run.size, run.size + 1)
    )
    for out, read in enumerate(run.read):
        state = f"{run}, you had read {read} rows when {out} had come out"
        expect(read - out <= run.size + 1, f"{state}, so you held {read - out} rows at once.")
        if read < run.total and read - out < run.size:
            cause = " You shuffle block by block. Replace each row as you yield it."
            cause *= in_blocks and run.order != sorted(run.order)
            raise Wrong(f"{state}, so you chose the next from {read - out}.{cause}")


def _expect_fair_picks(answer: Answer) -> None:
    # A fair pick has a share of 1/4, or 1/5 if the new row takes part. The bounds lie over ten
    # standard deviations from both.
    picks, size, least, most = 4000, 4, 0.13, 0.33
    run = _shuffled(answer, picks + 2 * size, size)
    waiting, by_age = list(range(run.total)), Counter[int]()
    for row in run.order[:picks]:
        by_age[waiting.index(row)] += 1
        waiting.remove(row)
    shares = [by_age[age] / picks for age in range(size)]
    expect(
        least < min(shares) and max(shares) < most,
        f"With size={size}, the rows in the buffer, from the oldest to the newest, were picked "
        f"{', '.join(f'{share:.0%}' for share in shares)} of the time. "
        "Each needs the same probability.",
    )


def buffer(answer: Answer) -> str:
    for total, size in [(200, 10), (90, 25), (30, 3), (9, 1), (20, 50), (6, 6), (0, 4)]:
        _expect_a_full_buffer(_shuffled(answer, total, size))
    first, again, other = (_shuffled(answer, 200, 20, seed).order for seed in (0, 0, 1))
    expect(first[:150] != list(range(150)), "The rows come out in order. Pick one at random.")
    expect(first == again, "The same `rng` gave a different order. Use only `rng`.")
    expect(
        first[:150] != other[:150],
        "Another `rng` gave the same order. Take your random numbers from `rng`.",
    )
    _expect_fair_picks(answer)
    # A fair shuffle misses one of the 6 orders in 200 tries about once in 10^15.
    orders = {tuple(_shuffled(answer, 3, 5, seed).order) for seed in range(200)}
    expect(
        len(orders) == 6,
        f"With size=5 and 200 different `rng`s, 3 rows came out in only {len(orders)} of their 6 "
        "orders. What is left in the buffer at the end needs a shuffle from `rng` too.",
    )
    return "That is the whole mechanism behind a stream's `shuffle`."


CHECKS = {"01-features": features, "01-count": count, "01-balanced": balanced, "01-buffer": buffer}
