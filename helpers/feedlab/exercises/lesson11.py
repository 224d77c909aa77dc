"""Checks for lesson 11."""

import random
from collections.abc import Mapping

import torch

from feedlab.exercises.judging import Answer, expect, expect_type


def groups(answer: Answer) -> str:
    speakers = [f"speaker {n}" for n in range(20) for _ in range(1 + n % 7)]
    random.Random(0).shuffle(speakers)

    def held_out(seed: int, share: float) -> set[str]:
        got = answer(list(speakers), share, random.Random(seed))
        expect_type(got, tuple | list, "two lists: train, test")
        expect(len(got) == 2, "Return two lists: train, test.")
        train, test = map(list, got)
        rows = f"Each row number from 0 to {len(speakers) - 1} should be in exactly one list."
        expect(sorted(train + test) == list(range(len(speakers))), rows)
        heard, new = ({speakers[row] for row in side} for side in (train, test))
        expect(not heard & new, f"{len(heard & new)} speakers are on both sides: that is the leak.")
        expect(
            len(new) == round(20 * share),
            f"With {share=} you hold out {len(new)} of 20 speakers. Is the test list second?",
        )
        return new

    expect(held_out(0, 0.2) == held_out(0, 0.2), "The same `rng` gave another split. Use only it.")
    expect(held_out(1, 0.35) != held_out(2, 0.35), "Every `rng` gives the same split.")
    return "For your own files, the group is often a part of the name, such as a speaker's."


def plan(answer: Answer) -> str:
    plans = {
        "on the fly": {"bytes": 10, "once": 0, "per_epoch": 60},
        "store floats": {"bytes": 4000, "once": 300, "per_epoch": 5},
        "store bytes": {"bytes": 1000, "once": 100, "per_epoch": 10},
    }
    for epochs, free, wanted, reason in [
        (100, 9000, "store floats", "Over many epochs, the time per epoch counts most."),
        (1, 9000, "on the fly", "For one epoch, converting does not pay: count the time `once`."),
        (10, 9000, "store bytes", "Add the time `once` to that of all the epochs."),
        (100, 2000, "store bytes", "The quickest plan does not fit."),
        (100, 1000, "store bytes", "A plan that needs exactly the free bytes fits."),
        (100, 5, None, "Nothing fits."),
    ]:
        got = answer(plans, epochs, free)
        expect(
            got == wanted,
            f"For {epochs} epoch(s) and {free} free bytes you chose {got!r}. {reason}",
        )
    return "Try it on this lesson's `plans`, with 30 epochs and with one."


def recall(answer: Answer) -> str:
    names = ["common", "absent", "rare"]
    labels, guesses = torch.tensor([0] * 8 + [2] * 4), torch.tensor([0] * 7 + [1, 0, 0, 0, 2])
    got = answer(labels, guesses, names)
    expect_type(got, Mapping, "a dict")
    expect("absent" not in got, "A class with no samples has no recall. Leave it out.")
    expect(set(got) == {"common", "rare"}, f"Your keys are {list(got)}, not the classes' names.")
    for name, hits, count, guessed in [("common", 7, 8, 10), ("rare", 1, 4, 1)]:
        found = f"{hits} of the {count} {name} samples are right, and you say {got[name]:.2f}."
        expect(abs(got[name] - hits / guessed) > 1e-4, f"{found} You divided by the guesses.")
        expect(abs(got[name] - hits / count) < 1e-4, found)
    return "This model's accuracy is 67%, and it finds a quarter of the rare class."


CHECKS = {"11-groups": groups, "11-plan": plan, "11-recall": recall}
