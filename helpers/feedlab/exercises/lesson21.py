"""Checks for lesson 21."""

import random

import torch

from feedlab.exercises.judging import (
    Answer,
    Judge,
    call_unchanged,
    expect,
    expect_tensor,
    expect_type,
)

IGNORED = -100
SHAPES = [(256, 1024), (384, 640), (512, 512), (640, 384), (1024, 256)]


def _words(rng: random.Random) -> list[int]:
    return rng.choices(range(10, 20), k=rng.randint(1, 3))


def mark_answers(answer: Answer) -> str:
    rng = random.Random(0)
    for turns, padding, begin, end in [(1, 0, 1, 2), (1, 3, 1, 2), (3, 2, 5, 0), (2, 0, 30, 31)]:
        ids, wanted = list[int](), list[int]()
        for _ in range(turns):
            asked, answered = [*_words(rng), end, begin], [*_words(rng), end]
            ids, wanted = ids + asked + answered, wanted + [IGNORED] * len(asked) + answered
        row, labels = (
            torch.tensor(ids + [end] * padding),
            torch.tensor(wanted + [IGNORED] * padding),
        )
        expect_tensor(got := call_unchanged(answer, row, begin, end), labels)
        for position in (got != labels).nonzero()[:1, 0].tolist():
            expect(
                False,
                f"For {row.tolist()}, with begin={begin} and end={end}, position {position} has "
                f"the label {got[position]}, and should have {labels[position]}.",
            )
    return "It goes by position. Hiding every padding token by its id would hide the answers' ends."


def best_bucket(answer: Answer) -> str:
    rng = random.Random(0)
    # The middle ones are where a difference of ratios, either way up, chooses another bucket.
    wanted_for = {
        (300, 300): 2,
        (90, 150): 1,
        (4000, 500): 4,
        (79, 100): 2,
        (100, 79): 2,
        (131, 100): 3,
        (100, 131): 1,
        (270, 100): 4,
        (100, 270): 0,
    }
    for shape, number in wanted_for.items():
        got = answer(shape, rng.sample(SHAPES, len(SHAPES)))
        expect(got is not None, "Your result is None. Is a `return` missing?")
        is_shape = (
            hasattr(got, "__iter__")
            and getattr(got, "shape", None) != ()
            and tuple(map(int, got)) in SHAPES
        )
        expect(is_shape, f"You return {got!r}, which is not one of `shapes`.")
        expect(
            tuple(map(int, got)) == SHAPES[number],
            f"For an image of {shape} you choose {got}. A crop to {SHAPES[number]} loses less.",
        )
    return "`BucketedImages` chooses in the same way, from each file's header."


def pad_left(answer: Answer) -> str:
    rng = random.Random(0)
    for pad, lengths in [(0, [5, 2, 3]), (2, [1, 4]), (11, [6, 6, 3])]:
        texts = [[*rng.choices(range(12, 40), k=length - 1), pad][::-1] for length in lengths]
        gaps = [[pad] * (max(lengths) - length) for length in lengths]
        ids = torch.tensor([text + gap for text, gap in zip(texts, gaps, strict=True)])
        wanted = torch.tensor([gap + text for text, gap in zip(texts, gaps, strict=True)])
        mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
        got = call_unchanged(answer, ids, mask)
        expect_type(got, tuple | list, "two tensors, `ids, mask`")
        expect(len(got) == 2, f"You return {len(got)} things, and not `ids, mask`.")
        for name, yours, right in zip(("ids", "mask"), got, (wanted, mask.flip(1)), strict=True):
            expect_tensor(yours, right, f"Your `{name}`")
            expect(
                yours.equal(right),
                f"For {ids.tolist()} of the lengths {lengths}, your `{name}` is {yours.tolist()}, "
                f"and not {right.tolist()}.",
            )
    return 'A processor does it for you with `padding_side="left"`.'


CHECKS: dict[str, Judge] = {
    "21-answers": mark_answers,
    "21-bucket": best_bucket,
    "21-left": pad_left,
}
