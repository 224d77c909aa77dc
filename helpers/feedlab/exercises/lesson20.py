"""Checks for lesson 20."""

import random
from itertools import pairwise
from typing import Any

import torch

from feedlab.exercises.judging import Answer, Judge, Wrong, call_unchanged, expect

CLASSES = ["ant", "bee", "cat", "dog", "eel", "fox"]


def _as_numbers(got: Any, count: int) -> list[int]:
    expect(got is not None, "Your result is None. Is a `return` missing?")
    is_sequence = isinstance(got, list | tuple) or hasattr(got, "tolist")
    expect(is_sequence, f"Your result is of type {type(got).__name__}, but should be a list.")
    expect(len(got) == count, f"Your result has {len(got)} entries, but should have {count}.")
    expect(all(hasattr(one, "__index__") for one in got), "Each entry should be a whole number.")
    return [int(one) for one in got]


def linked_groups(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [
        ([0, 1, 2], []),
        ([0, 1, 2, 1, 1], [(3, 4), (4, 1)]),
        ([0] * 4, [(2, 3), (0, 1), (3, 1)]),
    ]
    for count in (7, 8, 9, 9, 10, 10, 12, 30):
        kinds, pairs = [rng.randrange(3) for _ in range(count)], list[tuple[int, int]]()
        for kind in range(3):
            chain = [row for row in rng.sample(range(count), count) if kinds[row] == kind]
            pairs += pairwise(chain)
        cases.append(([kinds.index(kind) for kind in kinds], rng.sample(pairs, len(pairs))))
    for wanted, pairs in cases:
        got = _as_numbers(answer(len(wanted), list(pairs)), len(wanted))
        for row, (yours, lowest) in enumerate(zip(got, wanted, strict=True)):
            expect(
                yours == lowest,
                f"With the pairs {pairs}, you give row {row} the number {yours}. The lowest row "
                f"that it is linked to is {lowest}.",
            )
    return "Split by these numbers as you would by speaker. `recipes.copy_groups` makes them."


def renumber(answer: Answer) -> str:
    rng = random.Random(0)
    for names in (CLASSES[1:], rng.sample(CLASSES, 4), ["cat", "yak", "bee"]):
        usable = [number for number, name in enumerate(names) if name in CLASSES]
        labels = [*rng.choices(usable, k=5), -1, *usable]
        about = f"For the labels {labels} of {names}, and training's {CLASSES}"
        try:
            got = _as_numbers(answer(list(labels), list(names), list(CLASSES)), len(labels))
        except ValueError as error:
            raise Wrong(
                f"{about}, you raise `{error}`. Training has every class that is used."
            ) from None
        wanted = [-1 if label < 0 else CLASSES.index(names[label]) for label in labels]
        expect(got == wanted, f"{about}, you return {got}, and not {wanted}.")
    try:
        answer([0, 1], ["cat", "yak"], list(CLASSES))
    except ValueError as error:
        expect(
            "yak" in str(error), f"Your error says `{error}`, and does not name the class 'yak'."
        )
        return "The recipes do this when you give a dataset the training set's `names`."
    raise Wrong(
        "Training has no class 'yak', and you raise no `ValueError` for a label that is one."
    )


def mismatch(answer: Answer) -> str:
    def per_channel(*values: float) -> torch.Tensor:
        return torch.tensor(values)[:, None, None]

    image, grey = torch.rand(3, 20, 30), torch.rand(1, 20, 30).repeat(3, 1, 1)
    speck = image.clone()
    speck[0, 0, 0] += 1
    cases = [
        ("a copy", image, image.clone(), "same"),
        ("a copy with one pixel changed", image, speck, "same"),
        ("a grey image, with its channels reversed", grey, grey.flip(0), "same"),
        ("reversed channels", image, image.flip(0) + 0.002, "channels"),
        ("values from 0 to 255", image, image * 255, "statistics"),
        (
            "another mean and deviation for each channel",
            image,
            (image - per_channel(0.1, 0.5, 0.9)) / per_channel(0.2, 0.3, 0.5),
            "statistics",
        ),
        ("a little noise", image, image + 0.05 * torch.randn_like(image), "other"),
        ("a mirror image", image, image.flip(2), "other"),
        ("an image that is upside down", image, image.flip(1), "other"),
    ]
    for about, trained, served, wanted in cases:
        got = call_unchanged(answer, trained, served)
        expect(
            isinstance(got, str) and got == wanted,
            f"For {about}, you return {got!r}, and not {wanted!r}.",
        )
    return 'With real paths, "other" most often means another resize or crop.'


CHECKS: dict[str, Judge] = {
    "20-groups": linked_groups,
    "20-renumber": renumber,
    "20-mismatch": mismatch,
}
