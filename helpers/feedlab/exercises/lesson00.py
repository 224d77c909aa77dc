"""Checks for lesson 00."""

import math
import random
import statistics
import sys
from collections.abc import Mapping
from itertools import accumulate
from numbers import Real
from types import FrameType
from typing import Any

import torch
from torch.utils.data import default_collate

from feedlab.exercises.judging import Answer, Wrong, expect, expect_tensor, expect_type

WARM_UP_SECONDS = 50.0
FLOAT32_ERROR = 1e-3  # of a time that was read off a clock near 1,000


def call_watched(answer: Answer, *arguments: Any) -> tuple[Any, set[str]]:
    """The result, and every Python function that ran for it, as "package.function"."""
    called = set()

    def note(frame: FrameType, event: str, _: object) -> None:
        if event == "call":
            package = str(frame.f_globals.get("__name__")).partition(".")[0]
            called.add(f"{package}.{frame.f_code.co_name}")

    previous = sys.getprofile()
    sys.setprofile(note)
    try:
        return answer(*arguments), called
    finally:
        sys.setprofile(previous)


def _number(got: Any) -> float:
    """NumPy's scalars and tensors with no axes are numbers too."""
    got = got.item() if getattr(got, "ndim", None) == 0 else got
    expect_type(got, Real, "a number")
    return float(got)


def _agrees(got: float, wanted: float) -> bool:
    """Equal, or rounded to one decimal or more."""
    return any(abs(got - round(wanted, digits)) < FLOAT32_ERROR for digits in (1, 2, 9))


def _cause(got: float, *mistakes: tuple[float, str]) -> str:
    return next((f" {text}" for value, text in mistakes if _agrees(got, value)), "")


def collate(answer: Answer) -> str:
    for count, height, width in [(4, 8, 6), (1, 5, 5), (7, 16, 20), (32, 64, 64)]:
        labels = torch.randperm(50)[:count].tolist()
        samples = [{"pixels": torch.rand(3, height, width), "label": label} for label in labels]
        wanted = default_collate(samples)
        got, called = call_watched(answer, samples)
        expect(
            "torch.default_collate" not in called,
            "Your function calls `default_collate`, directly or through a `DataLoader`. "
            "Build the batch yourself.",
        )
        expect_type(got, Mapping, "a dict")
        expect(set(got) == set(wanted), f"Your keys are {list(got)}, but should be {list(wanted)}.")
        joined = {(3 * count, height, width): "the samples need a new first axis of their own"}
        for name, values in wanted.items():
            what, yours = f"With {count} samples, your `{name}`", got[name]
            if torch.is_tensor(yours) and yours.is_floating_point() == values.is_floating_point():
                yours = yours.to(values.dtype)
            expect_tensor(yours, values, what, joined)
            if not torch.equal(yours, values):
                shuffled = sorted(yours.tolist()) == sorted(values.tolist())
                expect(not shuffled, f"{what} has the samples in another order.")
                raise Wrong(f"{what} has the right shape, but its values differ from the samples'.")
        expect(
            [sample.get("label") for sample in samples] == labels
            and all("pixels" in sample for sample in samples),
            "Your batch is right, but your function changed the samples that it was given.",
        )
    return "That is all the default collation does to a dict."


class _PretendWork:
    """Work that takes the given times, one after the other, on a clock of its own."""

    def __init__(self, runs: list[float]) -> None:
        self.seconds, self.calls, self.readings = [WARM_UP_SECONDS, *runs], 0, 0

    def work(self) -> None:
        expect(
            self.calls < len(self.seconds),
            f"With repeats={len(self.seconds) - 1} you called `work` too often. "
            "It needs one call to warm up, and then `repeats` timed calls.",
        )
        self.calls += 1

    def clock(self) -> float:
        self.readings += 1
        return math.fsum([1000, *self.seconds[: self.calls]])


def stopwatch(answer: Answer) -> str:
    rng = random.Random(0)
    for repeats in (5, 9, 4, 1, 7, 3, 10):
        # Far enough apart that rounding cannot blur them, and with one slow run.
        runs = list(accumulate(rng.uniform(0.5, 0.9) for _ in range(repeats)))
        runs[-1] += 20
        low, high = runs[(repeats - 1) // 2], runs[repeats // 2]
        rng.shuffle(runs)
        pretend = _PretendWork(runs)
        returned = answer(pretend.work, repeats, pretend.clock)
        expect(
            pretend.calls == repeats + 1,
            f"With repeats={repeats} you called `work` {pretend.calls} times. "
            "It needs one call to warm up, and then `repeats` timed calls.",
        )
        expect(pretend.readings, "You never called the `clock` that you were given.")
        got = _number(returned)
        # Of an even number of times, libraries take either middle one, or their mean.
        if any(_agrees(got, median) for median in (low, high, (low + high) / 2)):
            continue
        cause = _cause(
            got,
            (1000 * low, "That is in milliseconds."),
            (statistics.mean(runs), "That is the mean, which one slow run can raise a lot."),
            (statistics.median(pretend.seconds), "That is the median with the warm-up counted."),
            (statistics.median(accumulate(runs)), "That is the median of the running total."),
        )
        raise Wrong(
            f"The first call took {WARM_UP_SECONDS:g} s and the others "
            f"{[round(run, 2) for run in runs]} s. You returned {got:.2f}, and the median of the "
            f"timed calls is {(low + high) / 2:.2f}.{cause}"
        )
    return "From here on, `compare` does this for you."


def speedup(answer: Answer) -> str:
    rng = random.Random(0)
    # Built backwards, from the waiting that is left with the new loader.
    cases = [(rng.uniform(1, 4), rng.uniform(1, 9), rng.uniform(2, 9)) for _ in range(20)]
    cases = [(round(left, 1), round(working, 1), round(gain, 1)) for left, working, gain in cases]
    for left, working, gain in [*cases, (2, 2, 3), (0, 5, 4), (3, 7, 1), (8, 2, 0.5)]:
        waiting = round(left * gain, 2)
        before, after = waiting + working, left + working
        got = _number(answer(waiting, working, gain))
        if _agrees(got, before / after):
            continue
        cause = _cause(
            got,
            (gain, "That is the loader's speed-up, not the epoch's."),
            (after / before, "That is inverted: it is the time after divided by the time before."),
            (before / working, "That is the ceiling, but this loader still leaves some waiting."),
            (after, "That is the new epoch's time in seconds."),
        )
        raise Wrong(
            f"For waiting={waiting}, working={working}, loader_gain={gain} you gave {got:.3g}, but "
            f"the epoch becomes {before / after:.3g} times as fast.{cause}"
        )
    return "No loader can shorten the steps, so they limit the speed-up. This is Amdahl's law."


CHECKS = {"00-collate": collate, "00-stopwatch": stopwatch, "00-speedup": speedup}
