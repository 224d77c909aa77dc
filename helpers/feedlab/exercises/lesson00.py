"""Checks for lesson 00."""

import math
import random
from functools import partial
from numbers import Real

import torch
from torch.utils.data import default_collate

from feedlab.exercises.judging import Answer, expect, expect_tensor, expect_type


def collate(answer: Answer) -> str:
    for count, side in [(4, 8), (1, 5), (7, 16)]:
        samples = [{"pixels": torch.rand(3, side, side), "label": n % 4} for n in range(count)]
        wanted = default_collate(samples)
        got = answer(samples)
        expect_type(got, dict, "a dict")
        expect(set(got) == set(wanted), f"Your keys are {list(got)}, but should be {list(wanted)}.")
        joined = {(3 * count, side, side): "the samples need a new first axis of their own"}
        for name, values in wanted.items():
            expect_tensor(got[name], values, f"With {count} samples, your `{name}`", joined)
            expect(torch.equal(got[name], values), f"`{name}` should keep the samples' order.")
    return "That is all the default collation does to a dict."


def stopwatch(answer: Answer) -> str:
    rng = random.Random(0)
    for repeats in (5, 9, 4):
        # Pretend work on a pretend clock. The runs are built around a known middle value.
        middle = rng.uniform(1, 2)
        below = [middle - 0.1 * n for n in range(1, repeats // 2 + 1)]
        above = [middle + 0.1] + [middle + 3.0 * n for n in range(1, repeats // 2)]
        runs = below + above + [middle] * (repeats % 2)
        rng.shuffle(runs)
        waiting, elapsed = [50.0, *runs], [1000.0]

        def work(waiting: list[float] = waiting, elapsed: list[float] = elapsed) -> None:
            expect(waiting, "You called `work` too often: once to warm up, then `repeats` times.")
            elapsed.append(waiting.pop(0))

        got = answer(work, repeats, partial(math.fsum, elapsed))
        calls = len(elapsed) - 1
        expect(
            not waiting,
            f"With repeats={repeats} you called `work` {calls} times. "
            "It needs one call to warm up, and then `repeats` timed calls.",
        )
        expect_type(got, Real, "a number of seconds")
        expect(got >= 0.1, "Your time is next to nothing. Read the `clock` that you are given.")
        expect(not math.isclose(got, 1000 * middle), "That is in milliseconds. Return seconds.")
        expect(
            not math.isclose(got, sum(runs) / repeats),
            "That is the mean, which one slow run drags along. Return the median.",
        )
        expect(
            math.isclose(got, middle),
            f"The warm-up took 50 s and the other calls {[round(run, 2) for run in runs]} s. "
            f"You returned {got:.2f}, and the median of the timed calls is {middle:.2f}.",
        )
    return "From here on, `compare` does this for you."


def speedup(answer: Answer) -> str:
    rng = random.Random(0)
    for _ in range(20):
        # Built backwards from the result: an epoch that takes 10 s afterwards.
        gain = rng.randint(3, 9)
        waiting = gain * rng.randint(1, 9)
        working = 10 - waiting // gain
        wanted = (waiting + working) / 10
        got = answer(waiting, working, gain)
        expect_type(got, Real, "a number")
        given = f"For waiting={waiting}, working={working}, loader_gain={gain} you gave {got:.3g}."
        expect(not math.isclose(got, gain), f"{given} That is the loader's gain, not the epoch's.")
        expect(
            not math.isclose(got * wanted, 1),
            f"{given} That is upside down: a speed-up is the time before over the time after.",
        )
        expect(
            not math.isclose(got, wanted * 10 / working),
            f"{given} That is the ceiling, with no waiting left. This loader still takes time.",
        )
        expect(math.isclose(got, wanted), f"{given} The epoch becomes {wanted:.3g} times as fast.")
    return "However large the loader's gain, the steps remain. This is known as Amdahl's law."


CHECKS = {"00-collate": collate, "00-stopwatch": stopwatch, "00-speedup": speedup}
