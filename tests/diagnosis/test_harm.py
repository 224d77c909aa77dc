"""A diagnosis leaves the user's data, and the machine's memory, as they were."""

import os
import subprocess
import sys
from collections import Counter

import pytest
import torch

from everyday_loaders import COUNT, Rows, images, usual
from feedlab import diagnose

GROWTH = """
import sys, psutil, torch, feedlab
resident = []
def batches():
    for _ in range(500):
        resident.append(psutil.Process().memory_info().rss)
        yield {"image": torch.rand(16, 3, 96, 96), "label": torch.randint(9, (16,))}
assert feedlab.diagnose(batches(), seconds=600).batches == 500
print(resident[-1] - resident[50])
"""


def incrementing(**options):
    """Each read adds 1 to its sample, so the data itself counts the reads."""
    held = torch.zeros(COUNT, 3, 8, 8)
    return held, images(lambda n: held[n].add_(1), **options)


def test_a_dataset_that_changes_in_place_is_read_no_more_than_by_two_epochs():
    held, loader = incrementing()
    found = diagnose(loader, id, seconds=600, training=True)
    assert [fault.code for fault in found.faults] == ["reads-change-data"]
    assert Counter(held[:, 0, 0, 0].tolist()) == {0: COUNT - 4, 2: 4}


def test_with_workers_it_is_not_changed_at_all():
    held, loader = incrementing(num_workers=2)
    assert diagnose(loader, id, seconds=600).faults[0].code == "reads-change-data"
    assert not held.any()


def test_a_loader_with_workers_never_runs_its_dataset_here_or_before_their_set_up():
    here, ready = [], []

    def row(n):
        here.append(n)
        assert ready == [os.getpid()]
        return usual(n)

    loader = images(row, num_workers=2, worker_init_fn=lambda _: ready.append(os.getpid()))
    found = diagnose(loader, id, seconds=600, training=True)
    assert not here
    assert not [gap for gap in found.unchecked if "raised" in gap]


def test_where_it_cannot_tell_no_sample_is_read_over_and_over():
    reads = [0] * COUNT

    def row(n):
        reads[n] += 1
        return usual(n) + reads[n] / 100

    found = diagnose(torch.utils.data.DataLoader(Rows(row), 8), seconds=600)
    assert not found.faults
    assert "Whether reading changes the data" in found.unchecked[0]
    assert max(reads) <= 5


@pytest.mark.slow
def test_memory_is_the_same_after_500_batches_as_after_50():
    growth = int(subprocess.check_output([sys.executable, "-c", GROWTH]))
    assert growth < 15 * 16 * 3 * 96 * 96 * 4  # of the 450 batches, the room of 15


def test_a_loader_that_keeps_its_first_iterator_does_not_keep_ours():
    class KeepsGoing(torch.utils.data.DataLoader):
        def __iter__(self):
            self.running = self.running or super().__iter__()
            return (next(self.running) for _ in range(4))

    loader = KeepsGoing(range(10_000), 2, num_workers=1)
    loader.running = None
    assert diagnose(loader, id, seconds=600).batches == 4
    assert torch.cat(list(loader)).tolist() == list(range(8))
