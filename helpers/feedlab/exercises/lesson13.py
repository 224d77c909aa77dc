"""Checks for lesson 13."""

import math
import random
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import torch

from feedlab.exercises.judging import Answer, Judge, expect, expect_type, if_so

TOLERANCE = 1e-3  # leaves room for a rounded answer
PACE_TOLERANCE = 0.02  # and for one that runs the simulation


def _number(got: Any, what: str = "Your result") -> float:
    got = got.item() if torch.is_tensor(got) and got.ndim == 0 else got
    expect_type(got, Real, "a number", what)
    return float(got)


def total_shares(answer: Answer) -> str:
    rng, names = random.Random(0), ["load", "decode", "crop", "flip", "open", "stack"]
    plain = [["main", "load", "decode"], ["main", "load"], ["main", "crop"], ["main"]]
    drawn = [[rng.choices(names, k=rng.randint(1, 5)) for _ in range(n)] for n in (7, 40)]
    for stacks in [plain, [["main", "walk", "walk"], ["main"]], *drawn]:
        got = answer([list(stack) for stack in stacks])
        expect_type(got, Mapping, "a dict")
        present = {name for stack in stacks for name in stack}
        expect(not (extra := set(got) - present), f"{sorted(map(repr, extra))} are in no stack.")
        for name in sorted(present):
            holding = len([stack for stack in stacks if name in stack])
            where = f"{name!r} is in {holding} of the {len(stacks)} stacks"
            expect(name in got, f"{where}, but not in your result.")
            share = _number(got[name], f"The share of {name!r}")
            every_call = sum(stack.count(name) for stack in stacks) / len(stacks)
            twice = abs(share - every_call) < TOLERANCE
            expect(
                abs(share - holding / len(stacks)) < TOLERANCE,
                f"{where}, and you give it {share:.3g}."
                + if_so(twice, " A name that is in a stack twice must count only once."),
            )
    return "A profiler's tree shows these total times, split by the calling function."


def seconds_per_batch(answer: Answer) -> str:
    rng = random.Random(0)
    for _ in range(60):
        waiting, computing, step = (
            rng.choice([0, 1, 2, 5, 12]) / 10 + low for low in (0, 0.1, 0.1)
        )
        waiting, computing, step = (round(seconds, 1) for seconds in (waiting, computing, step))
        workers, cores = rng.choice([0, 1, 2, 4, 16]), rng.choice([1, 2, 8])
        got = _number(answer(waiting, computing, step, workers, cores))
        limits = {"nothing overlaps, so a batch takes": waiting + computing + step}
        if workers:
            limits = {
                "the workers are the bottleneck, so a batch takes": (waiting + computing) / workers,
                "the cores are the bottleneck, so a batch takes": computing / cores,
                "the step is the bottleneck, so a batch takes": step,
            }
        reason = max(limits, key=limits.__getitem__)
        expect(
            math.isclose(got, limits[reason], rel_tol=PACE_TOLERANCE),
            f"For {waiting=}, {computing=}, {step=}, {workers=} and {cores=}, you return "
            f"{got:.3g}. In this case, {reason} {limits[reason]:.3g}.",
        )
    return "Only the slowest of the three, the bottleneck, is worth making faster."


def shared_bytes(answer: Answer) -> str:
    pixels, labels = torch.zeros(4, 3, 5, 5), torch.zeros(4, dtype=torch.int64)
    boxes = [{"boxes": torch.zeros(count, 4), "id": count} for count in (1, 3)]
    batches = [
        ("a float32 tensor of (4, 3, 5, 5)", pixels, 1200),
        ("a uint8 tensor of (4, 3, 5, 5)", pixels.byte(), 300),
        ("a list of two tensors", [pixels.half(), labels], 632),
        ("a dict of two tensors", {"pixels": pixels, "label": labels}, 1232),
        ("a dict of a tensor and some text", {"label": labels, "files": ["a.jpg", "b.jpg"]}, 32),
        ("a dict of a tensor and a NumPy array", {"label": labels, "ids": np.arange(4)}, 32),
        ("a tuple of a tensor and a list of dicts", (pixels, boxes), 1264),
    ]
    for kind, batch, size in batches:
        for workers, prefetch in [(1, 1), (3, 4), (0, 2)]:
            got = _number(answer(batch, workers, prefetch))
            held = workers * prefetch + bool(workers)
            only_ordered = workers > 0 and got == size * (held - 1)
            expect(
                got == size * held,
                f"The batch is {kind}, with {size:,} bytes in tensors. For {workers=} and "
                f"{prefetch=}, you return {got:,.0f}, and not {size * held:,}."
                + if_so(only_ordered, " That leaves out the batch that is being trained on."),
            )
    return "Multiply by the ranks on a machine, and compare the result with `df -h /dev/shm`."


def utilisation(answer: Answer) -> str:
    rng = random.Random(0)
    cases: list[Any] = [
        [(1, 3), (5, 6)],
        [(0, 4), (2, 6)],
        [(1, 9), (2, 3), (4, 5)],
        [(7, 8), (1, 2)],
        [],
    ]
    for count in (3, 5, 6, 8):
        starts = [rng.randrange(32) / 4 for _ in range(count)]
        cases.append([(start, start + rng.randint(1, 8) / 4) for start in starts])
    for number, kernels in enumerate(cases):
        seconds = 10 + 2.5 * (number % 3)
        moments = np.arange(0.125, seconds, 0.25)
        wanted = np.mean([any(start < now < end for start, end in kernels) for now in moments])
        got = _number(answer(list(kernels), seconds))
        summed = abs(got - sum(end - start for start, end in kernels) / seconds) < TOLERANCE
        expect(
            abs(got - wanted) < TOLERANCE,
            f"For the kernels {kernels} in {seconds:g} s, you return {got:.3g}, and not "
            f"{wanted:.3g}." + if_so(summed, " That counts the time in which they overlap twice."),
        )
    return "This number does not depend on how much of the GPU a kernel used."


CHECKS: dict[str, Judge] = {
    "13-total": total_shares,
    "13-pace": seconds_per_batch,
    "13-shared": shared_bytes,
    "13-utilisation": utilisation,
}
