import time
import timeit

import numpy as np
import torch
from torch.utils.data import DataLoader, default_collate

STACKED = 'torch.stack([sample["pixels"] for sample in samples])'
LABELS = 'torch.tensor([sample["label"] for sample in samples])'
MEDIAN = "statistics.median(seconds)"
SPEEDUP = "(waiting + working) / (waiting / loader_gain + working)"


def collate_with_numpy(samples):
    return {key: torch.from_numpy(np.array([s[key] for s in samples])) for key in samples[0]}


def with_timeit(work, repeats, clock):
    return np.median(timeit.repeat(work, timer=clock, number=1, repeat=repeats + 1)[1:])


def with_its_own_clock(work, repeats, clock):
    return with_timeit(work, repeats, time.perf_counter)


def counting_the_warm_up(work, repeats, clock):
    return np.median(timeit.repeat(work, timer=clock, number=1, repeat=repeats + 1))


WRONG = {
    "00-collate": [
        ("torch.stack", "torch.cat", "need a new first axis"),
        (LABELS, '[s["label"] for s in samples]', "type list, but should be a tensor"),
        ("torch.tensor(", "torch.Tensor(", "has dtype torch.float32"),
        (LABELS, "torch.arange(len(samples)) % 4", "its values differ from the samples'"),
        (STACKED, f"{STACKED}.flip(0)", "in another order"),
        (STACKED, f"{STACKED}.reshape(-1, 3, 8, 6)", "raised RuntimeError"),
        ('sample["label"]', 'sample.pop("label")', "changed the samples"),
        (default_collate, "calls `default_collate`"),
        (lambda samples: next(iter(DataLoader(samples, len(samples)))), "calls `default_collate`"),
    ],
    "00-stopwatch": [
        ("statistics.median", "statistics.mean", "That is the mean"),
        ("    work()\n    seconds", "    seconds", "one call to warm up"),
        ("range(repeats)", "range(repeats + 1)", "too often"),
        ("range(repeats)", "range(5)", "With repeats=9 you called `work` 6 times"),
        (MEDIAN, f"1000 * {MEDIAN}", "in milliseconds"),
        (MEDIAN, "seconds[repeats // 2]", "median of the timed calls"),
        (MEDIAN, f"round({MEDIAN})", "median of the timed calls"),
        (MEDIAN, f"str({MEDIAN})", "should be a number"),
        ("[]\n    for _ in range(repeats):\n        start = clock()", "[]\n    start = clock()\n    for _ in range(repeats):", "running total"),
        (with_its_own_clock, "never called the `clock`"),
        (counting_the_warm_up, "with the warm-up counted"),
    ],
    "00-speedup": [
        (SPEEDUP, "loader_gain", "loader's speed-up"),
        ("waiting / loader_gain + working", "working", "That is the ceiling"),
        (SPEEDUP, f"1 / ({SPEEDUP})", "That is inverted"),
        (SPEEDUP, "waiting / loader_gain + working", "new epoch's time"),
        ("waiting / loader_gain", "waiting // loader_gain", "times as fast"),
        ("loader_gain +", "3 +", "times as fast"),
        (SPEEDUP, "2", "times as fast"),
    ],
}  # fmt: skip

NEAR_MISSES = {
    "00-stopwatch": [
        ("statistics.median", "min", r"timed calls is [\d.]+\.$"),
        (MEDIAN, "0", r"You returned 0\.00, .* is [\d.]+\.$"),
        (MEDIAN, "statistics.mean(seconds) - 1", r"timed calls is [\d.]+\.$"),
    ],
    "00-speedup": [
        (SPEEDUP, "loader_gain * waiting / (waiting + working)", r"times as fast\.$"),
        (SPEEDUP, f"{SPEEDUP} - 1", r"times as fast\.$"),
    ],
}  # fmt: skip

RIGHT = {
    "00-collate": [
        collate_with_numpy,
        (STACKED, 'torch.cat([sample["pixels"][None] for sample in samples])'),
        (LABELS, f"{LABELS}.int()"),
    ],
    "00-stopwatch": [
        with_timeit,
        (MEDIAN, f"round({MEDIAN}, 1)"),
        (MEDIAN, f"round({MEDIAN}, 2)"),
        (MEDIAN, f"round({MEDIAN}, 3)"),
        (MEDIAN, "torch.tensor(seconds).median()"),
        (MEDIAN, "sorted(seconds)[repeats // 2]"),
    ],
    "00-speedup": [
        (SPEEDUP, f"round({SPEEDUP}, 2)"),
        (SPEEDUP, f"torch.tensor({SPEEDUP})"),
        lambda wait, work, gain: 1 / (1 - (share := np.float32(wait / (wait + work))) + share / gain),
    ],
}  # fmt: skip
