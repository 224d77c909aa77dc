"""Checks for lesson 08. Accelerate's own samplers supply the right answers."""

import random
from collections.abc import Iterator

import torch

from feedlab.exercises.judging import Answer, close, expect, expect_tensor, expect_type
from feedlab.measuring.sharding import plan_shards


def _cases() -> Iterator[tuple[int, int, int]]:
    """Numbers of samples, batch sizes and numbers of ranks."""
    yield from [(10, 4, 2), (16, 4, 2), (25, 3, 4), (3, 4, 2)]
    rng = random.Random(0)
    for _ in range(30):
        yield rng.randint(1, 60), rng.randint(1, 6), rng.randint(2, 4)


def steps(answer: Answer) -> str:
    for samples, batch_size, ranks in _cases():
        got = answer(samples, batch_size, ranks)
        expect(
            isinstance(got, tuple | list) and len(got) == 2, "Return two numbers: steps, repeats."
        )
        shards = plan_shards(samples, batch_size, ranks)
        taken, delivered = len(shards.batches[0]), shards.counts.total()
        given = f"For n_samples={samples}, {batch_size=} and {ranks=} you say"
        advice = "A partly full step counts too." if got[0] < taken else "The ranks step together."
        expect(got[0] == taken, f"{given} {got[0]} steps, but each rank takes {taken}. {advice}")
        expect(
            got[1] + samples == delivered,
            f"{given} {got[1]} repeats, but the ranks get {delivered} samples between them.",
        )
    return "That agrees with Accelerate in every case tried."


def deal(answer: Answer) -> str:
    for samples, batch_size, ranks in _cases():
        plan = plan_shards(samples, batch_size, ranks, even_batches=False).batches
        for rank, wanted in enumerate(plan):
            got = answer(samples, batch_size, ranks, rank)
            expect_type(got, list, "a list of batches")
            expect(all(hasattr(b, "__len__") for b in got), "Each batch should be a list of ids.")
            batches = [[int(sample) for sample in batch] for batch in got]
            given = f"For the arguments {samples, batch_size, ranks, rank} you gave {batches}."
            expect(
                all(b == list(range(b[0], b[0] + len(b))) for b in batches if b),
                f"{given} Accelerate deals whole batches of neighbours, not single samples.",
            )
            expect(all(i < samples for b in batches for i in b), f"{given} Some ids do not exist.")
            expect(batches == wanted, f"{given} Accelerate gives it {wanted}.")
    return "That agrees with Accelerate in every case tried."


def reorder(answer: Answer) -> str:
    for samples, batch_size, ranks in _cases():
        wanted = torch.randint(5, (samples,))
        plan = plan_shards(samples, batch_size, ranks).batches
        saved = [[wanted[batch] for batch in batches] for batches in plan]
        got = answer(saved, samples)
        delivered = ranks * len(plan[0]) * batch_size
        reasons = {
            (delivered,): "the repeats that filled the last step are still there",
            (len(wanted.unique()),): "different samples can have the same prediction",
        }
        expect_tensor(got, wanted, f"For {samples} samples, your result", reasons)
        expect(
            close(got, wanted),
            "The length is right, but the order is not. Put all the ranks' first batches before "
            "any rank's second.",
        )
    return "This is what `gather_for_metrics` does, one step at a time."


CHECKS = {"08-steps": steps, "08-deal": deal, "08-reorder": reorder}
