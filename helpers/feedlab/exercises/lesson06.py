"""Checks for lesson 06."""

import math
import random
from collections.abc import Iterable, Mapping
from itertools import pairwise

import numpy as np
import torch
from torch.utils.data import default_collate

from feedlab.exercises.judging import Answer, close, expect, expect_tensor, expect_type
from feedlab.exercises.lesson04 import whole_number

BATCHES_IN_A_POOL = 10
Batches = list[list[int]]


def collate(answer: Answer) -> str:
    for counts, shape in [
        ([2, 2, 2], (3, 4, 6)),
        ([3, 0, 1, 5], (3, 8, 5)),
        ([1], (1, 7, 7)),
        ([0, 0], (3, 2, 2)),
    ]:
        images = [torch.rand(shape) for _ in counts]
        boxes = [100 * torch.rand(count, 4) for count in counts]
        got = answer(
            [{"pixels": p.clone(), "boxes": b.clone()} for p, b in zip(images, boxes, strict=True)]
        )
        expect_type(got, Mapping, "a dict")
        expect({"pixels", "boxes"} <= set(got), f"Your keys are {list(got)}, not pixels and boxes.")
        pixels = default_collate(images)
        expect_tensor(got["pixels"], pixels, f"For {len(counts)} sample(s), your `pixels`")
        expect(close(got["pixels"], pixels), "`pixels` differs from the samples', taken in order.")
        expect_type(got["boxes"], list | tuple, "a list with a tensor per sample", "Your `boxes`")
        given = f"For samples with {counts} boxes, your list has {len(got['boxes'])} entries."
        expect(
            0 not in counts or len(got["boxes"]) != len(counts) - counts.count(0),
            f"{given} Each sample needs an entry, even with no boxes.",
        )
        expect(len(got["boxes"]) == len(counts), f"{given} It should have one for each sample.")
        for number, (entry, wanted) in enumerate(zip(got["boxes"], boxes, strict=True)):
            expect_tensor(entry, wanted, f"Entry {number} of your `boxes`")
            expect(close(entry, wanted), f"Entry {number} does not hold sample {number}'s boxes.")
    return "Detection models take their targets in exactly this form."


def workers(answer: Answer) -> str:
    rng = random.Random(0)
    cases: list[tuple[float, float, int]] = [(70, 30, 8), (60, 30, 8), (10, 30, 8), (900, 30, 4)]
    cases += [(60.25, 30, 8), (7.5, 2.5, 8), (0.5, 40, 2), (90, 30, 1), (500, 10, 64)]
    cases += [(rng.randint(5, 400), rng.randint(10, 90), rng.randint(2, 12)) for _ in range(40)]
    for fetch_ms, step_ms, cores in cases:
        got = answer(fetch_ms, step_ms, cores)
        given = f"For {fetch_ms=}, {step_ms=} and {cores=} you say {got!r}."
        count = whole_number(got, given)
        expect(count <= cores, f"{given} That is more workers than there are cores to run them.")
        expect(
            count == cores or count * step_ms >= fetch_ms,
            f"{given} So few workers would not keep up, and there are unused cores.",
        )
        expect((count - 1) * step_ms < fetch_ms, f"{given} One fewer would keep up too.")
    return "When the answer is limited by the cores, only doing less work will help."


def _epoch(answer: Answer, lengths: np.ndarray, size: int, seed: int) -> Batches:
    """The answer's batches, once they are known to hold each index once, `size` at a time."""
    handed, count = lengths.copy(), len(lengths)
    got = answer(handed, size, random.Random(seed))
    expect_type(got, Iterable, "a list of batches")
    batches = []
    for batch in got:
        expect_type(batch, Iterable, "a list of indices", "A batch")
        batches.append([whole_number(index, f"A batch holds {index!r}.") for index in batch])
    expect(np.array_equal(handed, lengths), "Your function changed `lengths`. Do not modify it.")
    indices = sorted(index for batch in batches for index in batch)
    expect(
        indices == list(range(count)),
        f"Each of the {count} indices should appear once. You have {len(indices)} numbers, "
        f"and {len(set(range(count)) - set(indices))} indices are missing.",
    )
    sizes = [len(batch) for batch in batches]
    expect(
        len(sizes) == math.ceil(count / size) and sizes.count(size) == count // size,
        f"For {count} clips and batch_size={size}, you make {len(sizes)} batches, "
        f"and {sizes.count(size)} of them hold {size} indices. That should be {count // size}.",
    )
    return batches


def _overlap(batches: Batches, lengths: np.ndarray) -> int:
    """The most batches whose ranges of length share a point. Those of one sorted pool never do."""
    spans = [(lengths[batch].min(), lengths[batch].max()) for batch in batches]
    return max(sum(low <= point <= high for low, high in spans) for point, _ in spans)


def _padding(batches: Batches, lengths: np.ndarray) -> float:
    return 1 - lengths.sum() / sum(lengths[batch].max() * len(batch) for batch in batches)


def _expect_sorted_pools(batches: Batches, lengths: np.ndarray, size: int) -> None:
    pools, overlap = math.ceil(len(batches) / BATCHES_IN_A_POOL), _overlap(batches, lengths)
    given = f"For {len(lengths)} clips and batch_size={size}"
    expect(
        overlap <= pools,
        f"{given}, {overlap} of your batches overlap in length, and "
        f"{_padding(batches, lengths):.0%} is padding. That many clips make {pools} pool(s) of ten "
        "batches, and the batches of a pool that is sorted by length do not overlap.",
    )
    expect(
        pools == 1 or overlap > 1,
        f"{given}, your batches are those that you would get by sorting all the clips together. "
        f"That many clips should make {pools} pools of ten batches.",
    )


def _expect_shuffled(epochs: list[Batches], lengths: np.ndarray, size: int) -> None:
    first, second = ({frozenset(batch) for batch in epoch} for epoch in epochs[:2])
    pool = BATCHES_IN_A_POOL * size
    expect(
        any(min(batch) // pool != max(batch) // pool for batch in first),
        "Each pool holds neighbouring indices, so every epoch has the same batches. "
        "Shuffle before you split.",
    )
    # By chance, two epochs share hardly a single batch.
    expect(
        len(first & second) < len(first) / 10,
        f"With another `rng`, {len(first & second)} of your {len(first)} batches were the same.",
    )
    # In a random order, this share is 0.5 ± 0.03.
    rising = np.mean([lengths[a].max() < lengths[b].max() for a, b in pairwise(epochs[0])])
    expect(
        0.25 < rising < 0.75, "The batches still run in order of length. Shuffle them at the end."
    )
    expect(
        any(_overlap(epoch[:BATCHES_IN_A_POOL], lengths) > 1 for epoch in epochs),
        "Each pool's batches still come together. Shuffle all the batches at the end.",
    )
    short_places = {[len(batch) < size for batch in epoch].index(True) for epoch in epochs}
    expect(
        len(short_places) > 1,
        f"With {len(epochs)} different `rng`s, the one short batch always came in the same "
        "position. The order of all the batches should depend on `rng`.",
    )


def buckets(answer: Answer) -> str:
    rng = np.random.default_rng(0)
    # Exactly ten batches must be one pool, and eleven must be two: that fixes the size of a pool.
    for count, size in [(120, 12), (132, 12), (200, 20), (220, 20), (3, 4), (805, 8)]:
        lengths = rng.uniform(0.2, 10, count)
        batches = _epoch(answer, lengths, size, seed=0)
        _expect_sorted_pools(batches, lengths, size)
    expect(
        batches == _epoch(answer, lengths, size, seed=0),
        "Two `rng`s with the same seed gave different results. Take all randomness from `rng`.",
    )
    _expect_shuffled([_epoch(answer, lengths, size, seed) for seed in range(6)], lengths, size)
    return f"Only {_padding(batches, lengths):.0%} is padding, and each epoch has new batches."


CHECKS = {"06-collate": collate, "06-workers": workers, "06-buckets": buckets}
