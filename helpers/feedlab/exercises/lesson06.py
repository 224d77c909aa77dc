"""Checks for lesson 06."""

import random
from collections.abc import Mapping
from itertools import pairwise
from numbers import Integral

import torch
from torch.utils.data import default_collate

from feedlab.exercises.judging import Answer, close, expect, expect_tensor, expect_type


def collate(answer: Answer) -> str:
    for counts in ([2, 2, 2], [3, 0, 1, 5]):
        samples = [{"pixels": torch.rand(3, 4, 6), "boxes": torch.rand(k, 4)} for k in counts]
        got = answer(samples)
        expect_type(got, Mapping, "a dict")
        expect(set(got) == {"pixels", "boxes"}, f"Your keys are {list(got)}, not pixels and boxes.")
        pixels = default_collate([sample["pixels"] for sample in samples])
        expect_tensor(got["pixels"], pixels, "Your `pixels`")
        expect(close(got["pixels"], pixels), "`pixels` should keep the samples' order.")
        expect_type(got["boxes"], list, "a list with a tensor for each sample", "Your `boxes`")
        expect(
            len(got["boxes"]) == len(samples),
            f"For samples with {counts} boxes, your list has {len(got['boxes'])} entries. "
            "Each sample needs its place, even with no boxes.",
        )
        for boxes, sample in zip(got["boxes"], samples, strict=True):
            expect_tensor(boxes, sample["boxes"], "An entry of `boxes`")
            expect(close(boxes, sample["boxes"]), "The boxes should stay with their pictures.")
    return "Detection models take their targets in just this form."


def workers(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [(rng.randint(5, 400), rng.randint(10, 90), rng.randint(2, 12)) for _ in range(40)]
    for fetch_ms, step_ms, cores in [(70, 30, 8), (60, 30, 8), (10, 30, 8), (900, 30, 4), *cases]:
        got = answer(fetch_ms, step_ms, cores)
        given = f"For {fetch_ms=}, {step_ms=} and {cores=} you say {got!r}."
        expect(isinstance(got, Integral), f"{given} It should be a whole number, an int.")
        expect(got <= cores, f"{given} That is more workers than there are cores to run them.")
        expect(
            got == cores or got * step_ms >= fetch_ms,
            f"{given} So few would not keep up, and there are cores to spare.",
        )
        expect((got - 1) * step_ms < fetch_ms, f"{given} One fewer would keep up too.")
    return "When the answer is capped by the cores, only doing less work will help."


def buckets(answer: Answer) -> str:
    lengths = random.Random(0).sample(range(100, 5000), 805)

    def epoch(seed: int) -> list[list[int]]:
        got = answer(list(lengths), 8, random.Random(seed))
        expect_type(got, list, "a list of batches")
        return [[int(index) for index in batch] for batch in got]

    batches = epoch(0)
    indices = sorted(index for batch in batches for index in batch)
    expect(
        indices == list(range(805)),
        f"Each of the 805 indices should come once. You have {len(indices)} numbers, "
        f"and {len(set(range(805)) - set(indices))} indices are missing.",
    )
    expect(
        sorted(map(len, batches)) == [5] + [8] * 100, "All batches but one should hold 8 indices."
    )
    longest = [max(lengths[index] for index in batch) for batch in batches]
    padding = 1 - sum(lengths) / sum(
        n * len(batch) for n, batch in zip(longest, batches, strict=True)
    )
    expect(
        padding < 0.15,
        f"{padding:.0%} of your batches is padding. Sort by length, in pools of ten batches.",
    )
    ranges = sorted((min(lengths[i] for i in b), max(lengths[i] for i in b)) for b in batches)
    expect(
        any(first[1] > second[0] for first, second in pairwise(ranges)),
        "You sorted the whole dataset, so every epoch has the same batches. Sort it in pools.",
    )
    rising = sum(first < second for first, second in pairwise(longest))
    expect(25 < rising < 75, "The batches still run in order of length. Shuffle them at the end.")
    # One pool's ten batches never overlap in length. Ten batches from different pools do.
    spans = sorted(
        (min(lengths[i] for i in batch), top)
        for batch, top in zip(batches[:10], longest, strict=False)
    )
    expect(
        any(first[1] > second[0] for first, second in pairwise(spans)),
        "Each pool's batches still come together. Shuffle all the batches at the end.",
    )
    expect(batches == epoch(0), "The same `rng` gave other batches. Use only `rng`.")
    again = {frozenset(batch) for batch in batches} & {frozenset(batch) for batch in epoch(1)}
    expect(
        len(again) < 10,
        "Every epoch has the same batches. Shuffle first, and keep the pools small.",
    )
    return f"Only {padding:.0%} is padding, and each epoch has new batches."


CHECKS = {"06-collate": collate, "06-workers": workers, "06-buckets": buckets}
