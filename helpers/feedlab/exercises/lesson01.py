"""Checks for lesson 01."""

import random
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from datasets import ClassLabel, Dataset, Features, Image, concatenate_datasets
from PIL import UnidentifiedImageError

from feedlab.exercises.judging import Answer, Wrong, expect, expect_type

NAMES = ["wren", "crow", "dodo", "swift"]


def features(answer: Answer) -> str:
    for names in (NAMES, ["owl", "emu"]):
        got = answer(list(names))
        expect_type(got, Features, "a `Features`")
        columns = ["photo", "species", "weight"]
        expect(set(got) == set(columns), f"Your columns are {list(got)}, but should be {columns}.")
        for column, kind in got.items():
            expect(not isinstance(kind, type), f"`{column}` is a class. Call it, with parentheses.")
        expect(
            isinstance(got["photo"], Image),
            f"`photo` is {got['photo']}, which would not be decoded into a picture.",
        )
        expect(
            isinstance(got["species"], ClassLabel),
            f"`species` is {got['species']}. A model needs integers, and you need their names: "
            "one type keeps both.",
        )
        expect(
            got["species"].names == names,
            f"Given the names {names}, your label has {got['species'].names}.",
        )
        expect(
            getattr(got["weight"], "dtype", None) == "float32",
            f"`weight` is {got['weight']!r}, but should be a value with a 32-bit float dtype.",
        )
    return "You will pass such `Features` to `map` in lesson 04."


def _undecodable(sizes: list[int]) -> Dataset:
    """`sizes[n]` rows of class n, mixed. `nth` counts the rows of each class from zero."""
    labels = [label for label, size in enumerate(sizes) for _ in range(size)]
    random.Random(0).shuffle(labels)
    columns: dict[str, Any] = {
        "image": [{"bytes": b"damaged", "path": None}] * len(labels),
        "label": labels,
        "row": list(range(len(labels))),
        "nth": [labels[:row].count(label) for row, label in enumerate(labels)],
    }
    # Stored backwards and shown through `select`, as a shuffled dataset is.
    backwards = Dataset.from_dict({name: values[::-1] for name, values in columns.items()})
    table = concatenate_datasets([backwards, backwards.take(3)]).cast_column("image", Image())
    return table.cast_column("label", ClassLabel(names=NAMES)).select(columns["row"][::-1])


def _without_decoding(answer: Answer, *arguments: Any) -> Any:
    try:
        return answer(*arguments)
    except UnidentifiedImageError:
        raise Wrong(
            "You decoded an image. Reading a whole row does that, even if you use only its label."
        ) from None


def count(answer: Answer) -> str:
    for sizes in ([5, 9, 2, 7], [3, 1, 0, 8]):
        got = _without_decoding(answer, _undecodable(sizes))
        expect_type(got, Mapping, "a dict")
        expect(
            set(got) <= set(NAMES),
            f"Your keys are {list(got)}, but should be the class names, such as {NAMES[0]!r}.",
        )
        for name, size in zip(NAMES, sizes, strict=True):
            expect(name in got, f"{name!r} is missing. It has {size} rows, and should say so.")
            expect(got[name] == size, f"You count {got[name]} for {name!r}, which has {size} rows.")
    return "No image was decoded."


def balanced(answer: Answer) -> str:
    for sizes, n in [([5, 9, 4, 7], 3), ([6, 1, 0, 8], 2)]:
        got = _without_decoding(answer, _undecodable(sizes), n)
        expect_type(got, Dataset, "a Dataset")
        expect(got.features.get("image") == Image(), "Keep the `image` column, with its type.")
        labels, rows = got["label"][:], got["row"][:]
        for label, size in enumerate(sizes):
            expect(
                labels.count(label) == min(n, size),
                f"With {n=} you kept {labels.count(label)} of {size} rows of {NAMES[label]!r}.",
            )
        expect(
            max(got["nth"][:]) < n and len(set(rows)) == len(rows),
            "The counts are right, but these are not the first rows of each class.",
        )
        expect(rows == sorted(rows), "These are the right rows, but not in their original order.")
    return "The result shares the original's table, and no image was decoded."


def buffer(answer: Answer) -> str:
    def run(total: int, size: int, seed: int) -> list[int]:
        read: list[int] = []

        def stream() -> Iterator[int]:
            for row in range(total):
                read.append(row)
                yield row

        rows = answer(stream(), size, random.Random(seed))
        expect_type(rows, Iterable, "a generator")
        out: list[int] = []
        for row in rows:
            held = len(read) - len(out)
            expect(held <= size + 1, f"With size={size} you held {held} rows at once.")
            out.append(row)
            expect(len(out) <= total, f"You yielded more rows than the {total} that came in.")
        lost = sorted(set(range(total)) - set(out))
        expect(
            not lost,
            f"With {total} rows and size={size}, {len(lost)} never came out, such as {lost[:3]}. "
            "What is still in the buffer when the input ends?",
        )
        return out

    order = run(200, 10, seed=0)
    expect(order[:150] != sorted(order[:150]), "The rows come out in order. Pick one at random.")
    expect(order == run(200, 10, seed=0), "The same `rng` gave another order. Use only `rng`.")
    expect(order != run(200, 10, seed=1), "Another `rng` gave the same order. Draw from `rng`.")
    expect(
        any(
            row // 10 != place // 10 and row // 11 != place // 11 for place, row in enumerate(order)
        ),
        "You shuffle block by block. Refill each place as it comes free, so that blocks mix.",
    )
    expect(
        run(20, 50, seed=0) != list(range(20)), "Mix what is left in the buffer at the end, too."
    )
    return "That is the whole mechanism behind a stream's `shuffle`."


CHECKS = {"01-features": features, "01-count": count, "01-balanced": balanced, "01-buffer": buffer}
