"""Profile a loader's dataset where it really runs: in a worker.

Run in the main process, a dataset might miss its `worker_init_fn`, open a file that later workers
would share, or change data that it only ever changes in copies. PyTorch has no public hook around
the making of a batch, so this file alone knows the private names involved.
"""

import copy
import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.utils.data import DataLoader
from torch.utils.data._utils import fetch

from feedlab.diagnosis.stages.sampling import Record, Recorder


@contextmanager
def in_one_worker(loader: DataLoader) -> Iterator[list[Record]]:
    """Whoever iterates over `loader` gets its batches from one worker, and the list fills."""
    records: list[Record] = []
    stand_in = copy.copy(loader)
    stand_in.num_workers = 1
    stand_in.worker_init_fn = functools.partial(_start_worker, loader.worker_init_fn)

    def start() -> Any:
        iterator: Any = stand_in._get_iterator()
        receive = iterator._next_data

        def without_record() -> Any:
            batch, record = receive()
            records.append(record)
            return batch

        iterator._next_data = without_record
        restore.callback(iterator._shutdown_workers)
        restore.callback(delattr, iterator, "_next_data")
        return iterator

    with ExitStack() as restore:
        vars(loader)["_get_iterator"] = start
        restore.callback(vars(loader).pop, "_get_iterator")
        yield records


def _start_worker(users_own: Callable[[int], None] | None, worker: int) -> None:
    """The worker ends with the measurement, so what is patched here needs no undoing."""
    sys.setprofile(None)  # a forked worker inherits the hook of any other profiler
    if users_own:
        users_own(worker)
    kinds: list[Any] = [fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher]
    plain = {kind: kind.fetch for kind in kinds}

    def first_fetch(fetcher: Any, indices: Any) -> Any:
        for kind in kinds:  # a DataLoader inside the dataset must deliver plain batches
            kind.fetch = plain[kind]
        recorder, make = Recorder(fetcher), fetcher.fetch
        fetcher.fetch = lambda indices: recorder.record(functools.partial(make, indices))
        return fetcher.fetch(indices)

    for kind in kinds:
        kind.fetch = first_fetch
