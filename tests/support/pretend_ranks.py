"""A process group with no RANK variable, as Lightning and srun make it, in this one process."""

from contextlib import contextmanager
from unittest import mock

from torch import distributed


@contextmanager
def as_rank(rank, ranks):
    answers = {
        "is_initialized": lambda: True,
        "get_rank": lambda: rank,
        "get_world_size": lambda: ranks,
    }
    with mock.patch.multiple(distributed, **answers):
        yield


def on_ranks(ranks, work):
    """What `work` returns on each rank in turn."""
    results = []
    for rank in range(ranks):
        with as_rank(rank, ranks):
            results.append(work())
    return results
