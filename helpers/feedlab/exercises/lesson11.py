"""Checks for lesson 11. A mistake is named only if it explains the results of all the cases."""

import copy
import math
import operator
import random
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch

from feedlab.exercises.judging import Answer, Wrong, call_unchanged, expect, expect_type

Plans = dict[str, dict[str, float]]
# The number of groups, and a share of them. Rounding goes up for some and down for others.
SHARES = [(20, 0.2), (9, 0.3), (31, 0.1), (12, 0.75), (7, 0.4), (50, 0.344), (16, 0.02)]
SEEDS = 60  # fair draws of 5 groups from 10 all miss one of them in under 1 in 10**17 checks
RECALL_TOLERANCE = 0.0051  # a recall may be rounded to two places


def _cause(got: list[Any], mistakes: Mapping[str, list[Any]]) -> str:
    return next((f" {cause}" for cause, results in mistakes.items() if got == results), "")


def _individuals(count: int, *, named: bool) -> list[Any]:
    """Each has from one to seven rows, which lie anywhere."""
    rng = random.Random(count)
    ids = rng.sample(range(1000), count)
    rows = [f"speaker {n}" if named else n for n in ids for _ in range(rng.randint(1, 7))]
    return rng.sample(rows, len(rows))


def _held_out(answer: Answer, rows: Sequence[Hashable], share: float, seed: int) -> set[Hashable]:
    """The groups in the answer's test list, once it is known to have split whole groups."""
    given = list(rows)
    got = answer(given, share, random.Random(seed))
    expect(given == rows, "Your function changed `groups`, so the row numbers no longer fit it.")
    expect_type(got, Iterable, "two lists: train, test")
    try:
        train, test = ([operator.index(row) for row in side] for side in got)
    except (TypeError, ValueError):
        raise Wrong("Return two lists of row numbers, which are integers: train, test.") from None
    expect(
        sorted(train + test) == list(range(len(rows))),
        f"Each row number from 0 to {len(rows) - 1} should be in exactly one list. Your lists hold "
        f"{len(train + test)} numbers, of which {len({*train, *test})} are different.",
    )
    heard, new = ({rows[row] for row in side} for side in (train, test))
    expect(not heard & new, f"{len(heard & new)} groups are in both lists: that is leakage.")
    return new


def _as_after_a_restart(names: list[str], run: int) -> list[Any]:
    """Equal strings with other hashes, such as each run of Python gives them."""

    class Name(str):
        def __hash__(self) -> int:
            return hash((run, str(self)))

    return [Name(name) for name in names]


def groups(answer: Answer) -> str:
    got = [
        len(_held_out(answer, _individuals(count, named=case % 2 == 0), share, seed=case))
        for case, (count, share) in enumerate(SHARES)
    ]
    mistakes = {
        "That is the number for training: is the test list second?": [
            n - round(n * s) for n, s in SHARES
        ],
        "You round down.": [math.floor(n * s) for n, s in SHARES],
        "You round up.": [math.ceil(n * s) for n, s in SHARES],
    }
    for (count, share), held in zip(SHARES, got, strict=True):
        expect(
            held == round(count * share),
            f"With {share=} you hold out {held} of {count} groups, and not {round(count * share)}."
            + _cause(got, mistakes),
        )

    speakers = _individuals(10, named=True)
    first, again = ([_held_out(answer, speakers, 0.5, seed) for seed in range(SEEDS)] for _ in "12")
    expect(first == again, "The same seed gave another split. Take random numbers only from `rng`.")
    expect(first.count(first[0]) < SEEDS, f"All of {SEEDS} seeds for `rng` gave the same split.")
    never, always = set(speakers).difference(*first), set(speakers).intersection(*first)
    expect(
        not never and not always,
        f"With {SEEDS} seeds for `rng`, {len(never)} of 10 groups were never held out, and "
        f"{len(always)} always were. Let `rng` choose among them all.",
    )

    restarts = []
    for run in range(4):
        # An answer that converts the names, as NumPy does, may not find these ones again.
        with suppress(Exception):
            held_out = _held_out(answer, _as_after_a_restart(speakers, run), 0.5, seed=0)
            restarts += [sorted(map(str, held_out))] if len(held_out) == 5 else []
    expect(
        all(split == restarts[0] for split in restarts),
        "The same seed gave another split when the names had other hashes, as they have after "
        "every restart of Python. The order of a `set` depends on them.",
    )
    return "For your own files, the group is often a part of the name, such as a speaker's."


def _plan_cases() -> list[tuple[Plans, int, int]]:
    rng, cases = random.Random(0), []
    names = ["store nothing", "store inputs", "store embeddings", "store uint8", "store JPEGs"]
    for _ in range(60):
        chosen = rng.sample(names, rng.randint(1, len(names)))
        sizes = rng.sample(range(0, 9000, 1000), len(chosen))
        plans: Plans = {
            name: {
                "bytes": size,
                "once": rng.choice([0, rng.randint(1, 4000) / 8, rng.randint(1, 4000) / 8]),
                "per_epoch": rng.choice([0, *(rng.randint(1, 480) / 8 for _ in range(3))]),
            }
            for name, size in zip(chosen, sizes, strict=True)
        }
        free = rng.choice([*sizes, 500, 4500, 10_000, 10_000])
        cases += [(plans, epochs, free) for epochs in (1, rng.randint(2, 12), rng.randint(13, 200))]
    return cases


def _quickest(plans: Plans, weights: tuple[float, float], room: float) -> list[str | None]:
    """All that tie for first place, given how often `once` and `per_epoch` are paid."""
    table = np.array([[plan["bytes"], plan["once"], plan["per_epoch"]] for plan in plans.values()])
    seconds = np.where(table[:, 0] > room, np.inf, table[:, 1:] @ weights)
    if np.isinf(seconds.min()):
        return [None]
    return [name for name, own in zip(plans, seconds, strict=True) if own == seconds.min()]


def plan(answer: Answer) -> str:
    cases, got = _plan_cases(), []
    for plans, epochs, free in cases:
        given = copy.deepcopy(plans)
        got.append(chosen := answer(given, epochs, free))
        expect(
            all(plan.items() <= given.get(name, {}).items() for name, plan in plans.items()),
            "Your function changed `plans`, so a second call would choose among other plans.",
        )
        if chosen is not None:
            expect_type(chosen, str, "the name of a plan, or None")
    mistakes = {
        "You do not count the time `once`.": [_quickest(p, (0, n), f) for p, n, f in cases],
        "You do not count the epochs' time.": [_quickest(p, (1, 0), f) for p, _, f in cases],
        "You count only one epoch.": [_quickest(p, (1, 1), f) for p, _, f in cases],
        "You do not look at the free bytes.": [_quickest(p, (1, n), np.inf) for p, n, _ in cases],
        "A plan that needs exactly the free bytes fits.": [
            _quickest(p, (1, n), f - 1) for p, n, f in cases
        ],
    }
    causes = [f" {why}" for why, best in mistakes.items() if all(map(operator.contains, best, got))]
    for (plans, epochs, free), chosen in zip(cases, got, strict=True):
        if chosen not in (right := _quickest(plans, (1, epochs), free)):
            listed = "".join(f"\n{name!r}: {plan}" for name, plan in plans.items())
            raise Wrong(
                f"For {epochs=} and free_bytes={free} you return {chosen!r}, but the answer is "
                f"{right[0]!r}.{''.join(causes[:1])} The plans were:{listed}"
            )
    return "Try it on this lesson's `plans`, with 30 epochs and with one."


def _confusion_matrices() -> list[tuple[list[str], torch.Tensor]]:
    """The classes' names, and a count for each true class (row) and guess (column)."""
    cases = [(["common", "absent", "rare"], torch.tensor([[7, 1, 0], [0, 0, 0], [3, 0, 1]]))]
    animals = ["owl", "cat", "yak", "bee", "fox", "ant", "elk"]
    for case in range(12):
        count = 2 + case % 6
        matrix = torch.randint(4, (count, count)) + torch.randint(1, 9, (count,)).diag()
        special = [0, count - 1, count // 2][case % 3]
        if case % 4 == 1:
            matrix[special] = 0  # it has no samples
        elif case % 4 == 2:
            matrix[special, special - 1] += 1
            matrix[:, special] = 0  # it is never guessed
        cases.append(([animals[n] for n in torch.randperm(len(animals))[:count]], matrix))
    return cases


def recall(answer: Answer) -> str:
    cases, got = _confusion_matrices(), []
    for names, matrix in cases:
        cells = torch.repeat_interleave(matrix.flatten())
        cells = cells[torch.randperm(len(cells))]
        result = call_unchanged(answer, cells // len(names), cells % len(names), list(names))
        expect_type(result, Mapping, "a dict")
        strangers = [key for key in result if key not in names]
        expect(not strangers, f"Your keys include {strangers[:3]}, but the names are {names}.")
        try:
            got.append({name: float(value) for name, value in result.items()})
        except (TypeError, ValueError, RuntimeError):
            raise Wrong("Each value in your dict should be one number, from 0 to 1.") from None

    def equals(values: list[torch.Tensor]) -> bool:
        pairs = [
            (value, float(row[names.index(name)]))
            for (names, _), result, row in zip(cases, got, values, strict=True)
            for name, value in result.items()
        ]
        known = [(value, other) for value, other in pairs if not math.isnan(other)]
        return bool(known) and all(abs(value - other) < RECALL_TOLERANCE for value, other in known)

    mistakes = {
        " You divided by the predictions of that class.": [m.diag() / m.sum(0) for _, m in cases],
        " You divided by the samples of all classes.": [m.diag() / m.sum() for _, m in cases],
        " Give a fraction from 0 to 1, not a percentage.": [
            100 * m.diag() / m.sum(1) for _, m in cases
        ],
    }
    cause = next((why for why, values in mistakes.items() if equals(values)), "")
    for (names, matrix), result in zip(cases, got, strict=True):
        counts = zip(names, matrix.diag().tolist(), matrix.sum(1).tolist(), strict=True)
        for name, hits, count in counts:
            if count == 0:
                found = f"{name!r} has no samples, so it has no recall. Leave it out."
                expect(name not in result or cause, found)
                continue
            found = f"{hits} of the {count} samples of {name!r} are predicted correctly"
            expect(name in result, f"{found}, but your dict has no entry for it.{cause}")
            expect(
                abs(result[name] - hits / count) < RECALL_TOLERANCE,
                f"{found}, and you say {result[name]:.3g}.{cause}",
            )
    return "Try it on this lesson's model, with `recalls(labels, guessed, names)`."


CHECKS = {"11-groups": groups, "11-plan": plan, "11-recall": recall}
