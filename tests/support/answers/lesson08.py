import math

import numpy as np
import torch


def steps_in_numpy(n_samples, batch_size, ranks):
    steps = np.ceil(n_samples / batch_size / ranks)
    return np.array([steps, steps * batch_size * ranks - n_samples])


def dealt_one_by_one(n_samples, batch_size, ranks, rank):
    for start in range(rank * batch_size, n_samples, ranks * batch_size):
        yield range(start, min(start + batch_size, n_samples))


def dealt_and_filled(n_samples, batch_size, ranks, rank):
    per_step = batch_size * ranks if ranks > 1 else 1
    ids = [n % n_samples for n in range(math.ceil(n_samples / per_step) * per_step)]
    return [ids[start : start + batch_size] for start in range(0, len(ids), batch_size)][
        rank::ranks
    ]


def written_into_place(saved, n_samples):
    ordered, size = torch.zeros(len(saved) * len(saved[0]) * len(saved[0][0])), len(saved[0][0])
    for rank, batches in enumerate(saved):
        for step, batch in enumerate(batches):
            ordered[(step * len(saved) + rank) * size :][:size] = batch
    return ordered[:n_samples]


def stacked(saved):
    return torch.stack([torch.stack(rank) for rank in saved])


WRONG = {
    "08-steps": [
        (" + per_step - 1", "", "partly full step counts"),
        ("batch_size * ranks", "batch_size", "ranks step together"),
        ("steps * per_step - n_samples", "n_samples % per_step", "16 samples in total"),
        ("steps, steps * per_step - n_samples", "steps * per_step - n_samples, steps", "swapped"),
        ("batch_size * ranks", "batch_size * 2", "ranks=4 you say 5 steps"),
        (lambda *_: (2, 6), "you say 6 repeats"),
        (lambda *_: 2, "two numbers"),
        (lambda *_: ("2", "6"), "should be two numbers"),
    ],
    "08-deal": [
        ("list(range(n_samples))", "list(range(n_samples))[rank::ranks]", "Accelerate gives that rank"),
        ("ids[start : start + batch_size]", "list(range(start, start + batch_size))", "do not exist"),
        ("rank::ranks", "rank::2", "(25, 3, 4, 0)"),
        (dealt_and_filled, "not padded"),
        (lambda *_: [[0, 1, 2, 3], [8, 9]], "(10, 4, 2, 1)"),
        (lambda *_: [0, 1, 2, 3, 8, 9], "a list of ids"),
    ],
    "08-reorder": [
        ("[:n_samples]", "", "repeats that padded the last step"),
        ("zip(*saved)", "saved", "all of one rank's batches before"),
        ("[:n_samples]", ".unique()", "same prediction"),
        ("zip(*saved)", "zip(*saved[:2])", "on 4 ranks"),
        ("[:n_samples]", "[:n_samples].tolist()", "a tensor"),
        (lambda saved, n: stacked(saved), "has the shape (2, 2, 4)"),
    ],
}  # fmt: skip

RIGHT = {
    "08-steps": [
        lambda n, size, ranks: [math.ceil(n / (size * ranks)), -n % (size * ranks)],
        lambda n, size, ranks: torch.tensor([-(-n // (size * ranks)), -n % (size * ranks)]),
        steps_in_numpy,
    ],
    "08-deal": [
        dealt_one_by_one,
        lambda n, size, ranks, rank: torch.arange(n).split(size)[rank::ranks],
        lambda n, size, ranks, rank: np.split(np.arange(n), range(size, n, size))[rank::ranks],
    ],
    "08-reorder": [
        lambda saved, n: stacked(saved).transpose(0, 1).flatten()[:n],
        written_into_place,
    ],
}  # fmt: skip

NEAR_MISSES = {
    "08-steps": [
        (" + per_step - 1", " + per_step", r"you say 3 steps, but each rank takes 2\.$"),
        (lambda *_: (1, 6), r"you say 1 steps, but each rank takes 2\.$"),
    ],
    "08-deal": [
        ("rank::ranks", "::ranks", r"Accelerate gives that rank \[\[4, 5, 6, 7\]\]\.$"),
        (
            "range(0, n_samples,",
            "range(0, n_samples - batch_size + 1,",
            r"Accelerate gives that rank \[\[0, 1, 2, 3\], \[8, 9\]\]\.$",
        ),
    ],
    "08-reorder": [
        ("[:n_samples]", "[-n_samples:]", r"in its place\.$"),
        (lambda saved, n: stacked(saved).permute(1, 2, 0).flatten()[:n], r"in its place\.$"),
        (lambda saved, n: torch.arange(n), r"in its place\.$"),
    ],
}
