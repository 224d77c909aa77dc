"""Batches of clips with a fixed total duration, in place of a fixed number of clips."""

from collections.abc import Iterable, Iterator

import numpy as np

from .labels import as_list


class BatchesBySeconds:
    """A `batch_sampler`. A batch has at most `budget` padded seconds, unless one clip is longer.

    Each pass has other batches, which depend only on `seed` and the epoch.
    """

    def __init__(self, seconds: Iterable[float], budget: float, seed: int = 0) -> None:
        self.seconds, self.budget, self.seed = np.array(as_list(seconds), float), budget, seed
        if not (self.seconds >= 0).all():
            raise ValueError(f"Clip {(self.seconds >= 0).argmin()} has no duration. Filter it out.")
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng, longest = np.random.default_rng([self.seed, self.epoch]), 0.0
        batches: list[list[int]] = []
        self.epoch += 1
        for clip in (self.seconds * rng.uniform(1, 1.1, len(self.seconds))).argsort().tolist():
            longest = max(longest, self.seconds[clip])
            if not batches or (len(batches[-1]) + 1) * longest > self.budget:
                batches.append([])
                longest = self.seconds[clip]
            batches[-1].append(clip)
        for number in rng.permutation(len(batches)):
            yield batches[number]
