"""Does reading a sample change it? This is settled before any sample is read over and over."""

import functools
import gc
import zlib
from collections import Counter, deque
from collections.abc import Iterator
from itertools import chain, islice
from time import perf_counter
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import Subset

from feedlab.diagnosis.evidence.columns import fields, is_readable, mark, tensors_in
from feedlab.diagnosis.evidence.probes import OUT_OF_TIME, CannotTell, Source
from feedlab.diagnosis.parts import ENDS, children, parts_of, state_kept

REREAD = 4  # samples
MOST_OBJECTS, MOST_ENTRIES = 60_000, 4000  # that are looked at: in all, and of one container
FEWEST_VALUES, MOST_VALUES, ONE_VALUE_IN = 256, 2**20, 64  # of an array
LONGEST_RECORD = 16  # numbers in a list that belongs to one sample, such as a box
CACHE = type(functools.cache(id))


def changed_column(source: Source, indices: Any, seconds: float) -> str:
    """The column that changes, along with the data in memory, when it is read again, or "".

    Each read has the same random state. So any other result comes from changed data, or from
    randomness that is out of our reach: the memory tells which.
    """
    deadline, parts = perf_counter() + seconds, parts_of([source.dataset, source.collate])

    def read(which: Any) -> dict[str, Any]:
        if perf_counter() > deadline:
            raise CannotTell(OUT_OF_TIME)
        with state_kept(parts):
            return {name: _contents(value) for name, value in fields(source.read(which))}

    original = _Memory(source, indices)
    deadline += original.seconds
    first = read(indices)
    deadline = perf_counter() + seconds  # the first read also pays for lazy imports
    before = _Memory(source, indices)
    deadline += before.seconds
    try:
        again = read(indices)
        if again == first and isinstance(indices, list):
            read(indices[::-1])  # with other draws: erasing one place twice would change nothing
            again = read(indices)
    except CannotTell:
        raise
    except Exception:  # as when a stored image has been replaced by its tensor
        if original.data - _Memory(source, indices).data:
            return next(iter(first))
        raise
    if again == first:
        return ""
    after = _Memory(source, indices)
    if before.data - after.data:
        return next(name for name in first if first[name] != again.get(name))
    if before.counts - after.counts or not before.is_whole:
        raise CannotTell("the same draws gave another sample, and we could not see why")
    return ""


def _contents(value: Any) -> list[Any]:
    entries = value if isinstance(value, list | tuple) else [value]
    plain = [one for one in entries if isinstance(one, str | int)]
    return [*map(mark, tensors_in(value)), *plain]


class _Memory:
    """A hash of each array and record that the dataset holds, wherever it has been moved to.

    Single numbers are kept apart, since a healthy dataset may count its reads.
    """

    def __init__(self, source: Source, indices: Any) -> None:
        began = perf_counter()
        self.data, self.counts, self.is_whole = Counter[int](), Counter[int](), True
        self.places = list(_places(source.dataset, indices))
        queue, met = deque([source.dataset, source.collate]), dict[int, Any]()
        while queue and len(met) < MOST_OBJECTS:
            if id(part := queue.popleft()) not in met:
                met[id(part)] = part
                queue.extend(self._note(part))
        self.is_whole &= not queue
        self.seconds = perf_counter() - began

    def _note(self, part: Any) -> list[Any]:
        """Hashes what `part` holds itself, and returns what it refers to."""
        if isinstance(part, Image.Image):
            self.data[hash((part.size, part.mode))] += 1
        elif isinstance(part, np.ndarray) and part.dtype == object:
            return self._note_entries(part.reshape(-1))
        elif is_readable(part) or (isinstance(part, np.ndarray) and part.flags.writeable):
            is_counts = part.ndim < 2 and "int" in str(part.dtype) and "16" not in str(part.dtype)
            (self.counts if is_counts else self.data)[_hash_of_array(part)] += 1
        elif isinstance(part, dict | list | tuple):
            return self._note_entries(part)
        elif isinstance(part, CACHE):
            return gc.get_referents(part)
        elif not isinstance(part, ENDS):
            return children(part)
        return []

    def _note_entries(self, held: Any) -> list[Any]:
        is_dict = isinstance(held, dict)
        own = [held[n] for n in self.places if (n in held if is_dict else n < len(held))]
        entries = list(islice(held.values() if is_dict else held, MOST_ENTRIES))
        self.is_whole &= len(held) <= MOST_ENTRIES or isinstance(entries[0], str | tuple)
        numbers = tuple(one for one in entries if isinstance(one, int | float) and one == one)
        if numbers:
            is_record = not is_dict and 1 < len(numbers) == len(held) <= LONGEST_RECORD
            is_record |= any(isinstance(one, float) for one in numbers) and not is_dict
            (self.data if is_record else self.counts)[hash(numbers)] += 1
        return [one for one in chain(own, entries) if not isinstance(one, str | int | float)]


def _places(dataset: Any, indices: Any) -> Iterator[int]:
    """Where in a long list the samples that were read are likely to be."""
    for index in indices if isinstance(indices, list) else [indices]:
        inner = dataset
        while isinstance(inner, Subset):
            index, inner = inner.indices[index], inner.dataset
        if hasattr(index, "__index__"):
            yield int(index)


def _hash_of_array(array: Any) -> int:
    size = int(np.prod(array.shape))
    step = size // min(max(size // ONE_VALUE_IN, FEWEST_VALUES), MOST_VALUES) | 1
    if torch.is_tensor(array):
        return hash(mark(array.detach().take(torch.arange(0, size, step, device=array.device))))
    return zlib.crc32(array.flat[::step].tobytes())
