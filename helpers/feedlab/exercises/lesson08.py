"""Checks for lesson 08. Accelerate's own samplers supply the right answers.

A mistake is named only if it explains the results of all the cases.
"""

import random
import reprlib
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import torch

from feedlab.exercises.judging import Answer, Wrong, expect, expect_type
from feedlab.measuring.sharding import plan_shards

Case = tuple[int, int, int]  # the number of samples, the batch size and the number of ranks
Batches = list[list[int]]


def _cases() -> list[Case]:
    rng = random.Random(0)
    small = [(rng.randint(1, 60), rng.randint(1, 6), rng.randint(2, 4)) for _ in range(30)]
    large = [(rng.randint(200, 2000), rng.randint(7, 64), rng.randint(2, 8)) for _ in range(5)]
    return [(10, 4, 2), (16, 4, 2), (25, 3, 4), (3, 4, 2), (30, 5, 3), *small, *large]


def _cause(got: list[Any], mistakes: Mapping[str, list[Any]]) -> str:
    return next((f" {cause}" for cause, results in mistakes.items() if got == results), "")


def _numbers(got: Any, wanted: str, what: str = "Your result") -> list[Any]:
    """Plain numbers, from any kind of sequence of any kind of number."""
    expect_type(got, Iterable, wanted, what)
    try:
        return [int(number) if number % 1 == 0 else float(number) for number in got]
    except (TypeError, ValueError, RuntimeError):
        raise Wrong(f"{what} is {reprlib.repr(got)}, but should be {wanted}.") from None


def steps(answer: Answer) -> str:
    cases = _cases()
    got = [_numbers(answer(*case), "two numbers: steps, repeats") for case in cases]
    expect(all(len(pair) == 2 for pair in got), "Return two numbers: steps, repeats.")
    plans = [plan_shards(*case) for case in cases]
    wanted = [[len(plan.batches[0]), plan.counts.total() - plan.samples] for plan in plans]
    expect(got != [pair[::-1] for pair in wanted], "The two are swapped: return the steps first.")
    mistakes = {
        "A partly full step counts too.": [
            len(plan_shards(*case, drop_last=True).batches[0]) for case in cases
        ],
        "That is the count for one process, and the ranks step together.": [
            len(plan_shards(samples, batch_size, 1).batches[0]) for samples, batch_size, _ in cases
        ],
    }
    cause = _cause([pair[0] for pair in got], mistakes)
    for (samples, batch_size, ranks), yours, right in zip(cases, got, wanted, strict=True):
        given = f"For n_samples={samples}, {batch_size=} and {ranks=} you say"
        expect(
            yours[0] == right[0],
            f"{given} {yours[0]} steps, but each rank takes {right[0]}.{cause}",
        )
        expect(
            yours[1] == right[1],
            f"{given} {yours[1]} repeats, but the ranks get {samples + right[1]} samples in total.",
        )
    return "That agrees with Accelerate in every case tried."


def deal(answer: Answer) -> str:
    cases = [*_cases(), (10, 4, 1)]
    calls = [(*case, rank) for case in cases for rank in range(case[2])]

    def dealt(**settings: bool) -> list[Batches]:
        return [rank for case in cases for rank in plan_shards(*case, **settings).batches]

    def batches_for(call: tuple[int, ...]) -> Batches:
        batches = answer(*call)
        expect_type(batches, Iterable, "a list of batches")
        return [_numbers(batch, "a list of ids", "A batch") for batch in batches]

    got = [batches_for(call) for call in calls]
    for call, yours, right in zip(calls, got, dealt(even_batches=False), strict=True):
        if yours != right:
            given = f"For the arguments {call} you gave {reprlib.repr(yours)}."
            filled = {"With even_batches=False, the last step is not padded.": dealt()}
            exist = all(0 <= sample < call[0] for sample in chain(*yours))
            remark = _cause(got, filled) if exist else " Some of your ids do not exist."
            raise Wrong(f"{given} Accelerate gives that rank {reprlib.repr(right)}.{remark}")
    return "That agrees with Accelerate in every case tried."


def reorder(answer: Answer) -> str:
    cases, got, wanted = _cases(), [], []
    padded, unique, by_rank = [], [], []
    for samples, batch_size, ranks in cases:
        predictions = torch.randint(5, (samples,))
        plan = plan_shards(samples, batch_size, ranks).batches
        result = answer([[predictions[batch] for batch in rank] for rank in plan], samples)
        expect_type(result, torch.Tensor, "a tensor")
        shape = tuple(result.shape)
        expect(len(shape) == 1, f"Your result has the shape {shape}, but should be ({samples},).")
        got.append(result.tolist())
        wanted.append(predictions.tolist())
        delivered = predictions[torch.tensor(plan)]
        padded.append(delivered.flatten().sort().values.tolist())
        unique.append(predictions.unique().tolist())
        by_rank.append(delivered.flatten()[:samples].tolist())
    in_any_order = {
        "The repeats that padded the last step are still there.": padded,
        "You kept each value once, but different samples can have the same prediction.": unique,
    }
    cause = _cause([sorted(values) for values in got], in_any_order)
    cause = cause or _cause(
        got, {"You took all of one rank's batches before the next rank's.": by_rank}
    )
    for (samples, batch_size, ranks), yours, right in zip(cases, got, wanted, strict=True):
        given = f"For {samples} samples, in batches of {batch_size} on {ranks} ranks,"
        expect(len(yours) == samples, f"{given} you return {len(yours)} predictions.{cause}")
        for place, (found, prediction) in enumerate(zip(yours, right, strict=True)):
            expect(
                found == prediction,
                f"{given} sample {place} was predicted as {prediction}, and you have {found} in "
                f"its place.{cause}",
            )
    return "This is what `gather_for_metrics` does, one step at a time."


CHECKS = {"08-steps": steps, "08-deal": deal, "08-reorder": reorder}
