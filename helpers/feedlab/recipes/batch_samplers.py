"""Batches of samples that are alike in length or shape, so that little is padded or cut."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from .labels import as_list


class AlikeBatches:
    """A `batch_sampler`. A batch's count times its largest size stays within `budget`.

    A sample that is larger than that comes alone. Samples of different `buckets` never share a
    batch. Each pass has other batches, which depend only on `seed` and the epoch.
    """

    def __init__(
        self,
        sizes: Iterable[float],
        budget: float,
        seed: int = 0,
        buckets: Iterable[Hashable] | None = None,
    ) -> None:
        self.sizes, self.budget, self.seed = np.array(as_list(sizes), float), budget, seed
        if not (self.sizes >= 0).all():
            row = (self.sizes >= 0).argmin()
            raise ValueError(f"Row {row} has no duration or length. Filter it out.")
        if not budget > 0:
            raise ValueError(f"A batch's budget or size must be above zero, not {budget}.")
        numbers: dict[Hashable, int] = {}
        named = [None] * len(self.sizes) if buckets is None else buckets
        self.buckets = np.array([numbers.setdefault(name, len(numbers)) for name in named])
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __iter__(self) -> Iterator[list[int]]:
        rng, largest = np.random.default_rng([self.seed, self.epoch]), 0.0
        batches: list[list[int]] = []
        self.epoch += 1
        roughly = self.sizes * rng.uniform(1, 1.1, len(self.sizes))  # so that neighbours change
        for row in np.lexsort([roughly, self.buckets]).tolist():
            largest = max(largest, self.sizes[row])
            fits = batches and (len(batches[-1]) + 1) * largest <= self.budget
            if not fits or self.buckets[row] != self.buckets[batches[-1][0]]:
                batches.append([])
                largest = self.sizes[row]
            batches[-1].append(row)
        for number in rng.permutation(len(batches)):
            yield batches[number]


class BatchesBySeconds(AlikeBatches):
    """A batch has at most `budget` seconds, with its padding.

    That is before any change of speed. A longer clip is a batch by itself.
    """

    def __init__(self, seconds: Iterable[float], budget: float, seed: int = 0) -> None:
        super().__init__(seconds, budget, seed)


class BatchesByTokens(AlikeBatches):
    """A batch has at most `budget` tokens, with its padding."""

    def __init__(self, tokens: Iterable[int], budget: int, seed: int = 0) -> None:
        super().__init__(tokens, budget, seed)


class BatchesByBucket(AlikeBatches):
    """A batch has at most `batch_size` samples, all of one bucket."""

    def __init__(self, buckets: Iterable[Hashable], batch_size: int, seed: int = 0) -> None:
        names = [tuple(name) if isinstance(name, list) else name for name in as_list(buckets)]
        super().__init__([1] * len(names), batch_size, seed, names)
