"""What the workers of test_errors.py run. It imports little, so that a spawned one starts soon."""

import numpy as np
from torch.utils.data import IterableDataset, get_worker_info

own = np.random.default_rng(0)


def scaled_sum(samples, factor):
    return factor * sum(samples)


def random_numbers(samples):
    return {"own": own.random(), "global": np.random.rand()}


class Stream(IterableDataset):
    def __init__(self, rows, split):
        self.rows, self.split = rows, split

    def __iter__(self):
        worker = get_worker_info()
        yield from self.rows[worker.id :: worker.num_workers] if self.split else self.rows
