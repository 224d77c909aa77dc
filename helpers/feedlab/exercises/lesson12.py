"""Checks for lesson 12."""

import io
import random
from collections.abc import Callable, Iterable
from numbers import Real
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Dataset, Subset

from feedlab.exercises.judging import (
    Answer,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_no_loop,
    expect_tensor,
    expect_type,
    side_by_side,
)

SHARE_TOLERANCE = 1e-4  # far above float32's rounding, and far below one file's share


def _drafted_by(width: int, height: int, size: int) -> int:
    """The factor that Pillow itself picks for a JPEG as large as the box."""
    file = io.BytesIO()
    Image.new("L", (width, height)).save(file, "JPEG")
    with Image.open(file) as image:
        image.draft("L", (size, size))
        return round(width / image.width)


def reduction(answer: Answer) -> str:
    rng = random.Random(0)
    for size in (224, 37):
        around = [factor * size + off for factor in (2, 4, 8, 1) for off in (0, -1, size // 2)]
        for shorter in [*around, 3 * size, 7 * size, *([17 * size] if size < 100 else [])]:
            longer = shorter + rng.randint(1, 2 * size)
            for width, height in [(shorter, longer), (longer, shorter)]:
                left, top = rng.randrange(4 * size), rng.randrange(4 * size)
                box = (left, top, left + width, top + height)
                got = answer(box, size)
                got = got.item() if torch.is_tensor(got) and got.ndim == 0 else got
                expect_type(got, Real, "a number")
                given = f"For the box {box}, which is {width} × {height}, and size {size}"
                expect(got in (1, 2, 4, 8), f"{given}, you return {got}, and not 1, 2, 4 or 8.")
                wanted = _drafted_by(width, height, size)
                expect(
                    got <= wanted,
                    f"{given}, you return {got}. That leaves {width / got:g} × {height / got:g}, "
                    "which is too small.",
                )
                expect(
                    got == wanted,
                    f"{given}, you return {got}. But {wanted} still leaves {width / wanted:g} × "
                    f"{height / wanted:g}, which is enough.",
                )
    return "Those are the factors that `draft` picks."


def _row(values: torch.Tensor) -> list[float]:
    return [round(value, 3) for value in values.tolist()]


def _cut_mix_once(
    answer: Answer, shape: tuple[int, ...], labels: list[int], box: tuple[int, ...], classes: int
) -> None:
    images, (left, top, right, bottom) = torch.rand(shape), box
    got = call_unchanged(answer, images, torch.tensor(labels), box, classes)
    expect_type(got, tuple | list, "a pair: the images and their labels")
    expect(len(got) == 2, f"You return {len(got)} values, but should return images and labels.")
    inside = torch.zeros(shape[2:], dtype=torch.bool)
    inside[top:bottom, left:right] = True
    before = torch.arange(len(labels)) - 1
    wanted = torch.where(inside, images[before], images)
    expect_tensor(got[0], wanted, "Your batch of images")
    if not close(got[0], wanted):
        from_next = close(got[0], torch.where(inside, images[(before + 2) % len(labels)], images))
        worst = int((got[0] - wanted).abs().flatten(1).amax(1).argmax())
        cause = "comes from the next image, not the one before" if from_next else "is not right"
        raise Wrong(
            f"With the box {box}, what you paste into image {worst} {cause}.",
            side_by_side(got[0][worst], wanted[worst]),
        )
    own, share = torch.eye(classes)[labels], inside.float().mean()
    soft, yours = torch.lerp(own, own[before], share), got[1]
    expect_type(yours, torch.Tensor, "a tensor", "Your batch of labels")
    like = soft.to(yours.dtype) if yours.is_floating_point() else soft
    expect_tensor(yours, like, f"With {classes} classes, your batch of labels")
    worst = int((yours - soft).abs().amax(1).argmax())
    swapped = close(yours, torch.lerp(own[before], own, share))
    expect(
        close(yours, soft),
        f"Image {worst} is of class {labels[worst]}, and {share:.1%} of it now comes from class "
        f"{labels[worst - 1]}. Its label is {_row(yours[worst])}, but should be "
        f"{_row(soft[worst])}.{' The two shares are swapped.' if swapped else ''}",
    )


def cut_mix(answer: Answer) -> str:
    _cut_mix_once(answer, (4, 3, 20, 20), [0, 1, 2, 3], (2, 5, 16, 11), 4)
    _cut_mix_once(answer, (6, 3, 12, 30), [2, 2, 0, 1, 1, 0], (11, 0, 30, 10), 5)
    _cut_mix_once(answer, (3, 1, 9, 7), [1, 0, 1], (3, 4, 3, 4), 2)
    _cut_mix_once(answer, (1, 3, 8, 8), [1], (0, 0, 4, 4), 3)
    expect_no_loop(
        lambda rows: answer(torch.rand(rows, 3, 4, 4), torch.arange(rows) % 3, (0, 1, 2, 3), 3),
        "Neither the pixels nor the labels need a loop: see the hints.",
    )
    return "The labels are mixed in the same shares as the pixels."


def weights(answer: Answer) -> str:
    rng = random.Random(0)
    for counts, shares in [
        ([9, 3], [0.5, 0.5]),
        ([40, 7, 3], [0.5, 0.3, 0.2]),
        ([5, 0, 21, 2, 8], [0.1, 0.0, 0.25, 0.65, 0.0]),
        ([4, 6, 0], [0.7, 0.3, 0.0]),
    ]:
        labels = [label for label, count in enumerate(counts) for _ in range(count)]
        rng.shuffle(labels)
        got = answer(list(labels), list(shares))
        expect_type(got, Iterable, "a list of weights")
        expect(not isinstance(got, dict), "You return a dict, but the sampler needs a list.")
        values = np.array([float(weight) for weight in got])
        per_class = " That is one for each class." if len(values) == len(counts) else ""
        expect(
            len(values) == len(labels),
            f"For {len(labels)} files, you return {len(values)} weights.{per_class}",
        )
        given = f"For classes of {counts} files and the shares {shares}"
        expect(
            np.isfinite(values).all() and values.min() >= 0 and values.sum() > 0,
            f"{given}, your weights run from {values.min():g} to {values.max():g}. They must be "
            "finite, none may be negative, and not all may be 0.",
        )
        probabilities = values / values.sum()
        drawn = np.bincount(labels, probabilities, len(counts))
        expect(
            np.allclose(drawn, shares, rtol=0, atol=SHARE_TOLERANCE),
            f"{given}, your weights give the classes the probabilities {drawn.round(3).tolist()}.",
        )
        each = (drawn / np.maximum(counts, 1))[labels]
        expect(
            np.allclose(probabilities, each, rtol=0, atol=SHARE_TOLERANCE),
            f"{given}, some files are more likely than others of their class.",
        )
    return "Each class is sampled with the probability that `shares` gives it."


class _Named(Dataset[tuple[str, int]]):
    """Its samples are text, which says what was done to them."""

    def __init__(self, prefix: str, count: int) -> None:
        self.names = [f"{prefix}{number}.jpg" for number in range(count)]
        self.transform: Callable[[str], str] = lambda name: f"augmented {name}"

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> tuple[str, int]:
        return self.transform(self.names[index]), index % 3


def _samples(dataset: Any) -> list[Any]:
    return [dataset[index] for index in range(len(dataset))]


def own_transform(answer: Answer) -> str:
    for prefix, count, indices, word in [
        ("a", 9, [7, 2, 4], "centred"),
        ("b", 30, [29, 0], "grey"),
    ]:
        dataset = _Named(prefix, count)
        subset, sibling = Subset(dataset, list(indices)), Subset(dataset, [1, 3])
        before = _samples(subset), _samples(sibling)
        got = answer(subset, lambda name, word=word: f"{word} {name}")
        expect(got is not None, "Your result is None. Is a `return` missing?")
        expect(
            hasattr(got, "__len__") and hasattr(got, "__getitem__"),
            f"Your result is of type {type(got).__name__}, but should be a dataset.",
        )
        expect(
            not isinstance(got, list | tuple),
            f"Your result is a {type(got).__name__} of finished samples. Return a dataset, which "
            "reads a sample when it is asked for it.",
        )
        expect(
            len(got) == len(indices),
            f"The subset has {len(indices)} samples, but your result has {len(got)}.",
        )
        samples = _samples(got)
        expect(
            _samples(sibling) == before[1],
            "Another subset of the same dataset has changed too: they still share a transform.",
        )
        expect(_samples(subset) == before[0], "The subset that you were given has changed.")
        wanted = [(f"{word} {prefix}{index}.jpg", index % 3) for index in indices]
        expect(
            samples == wanted,
            f"In this test, a transform puts a word before a file's name: the old one 'augmented', "
            f"and the new one {word!r}. Your samples are {samples}, but should be {wanted}.",
        )
    return "The new dataset has its own transform, and the old subsets are unchanged."


CHECKS = {
    "12-reduction": reduction,
    "12-cutmix": cut_mix,
    "12-weights": weights,
    "12-own-transform": own_transform,
}
