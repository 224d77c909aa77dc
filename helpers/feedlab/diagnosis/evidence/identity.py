"""Which samples a loader has: to compare with another loader's, or with another rank's."""

import bisect
import math
import os
import random
from collections.abc import Mapping
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset

from feedlab.diagnosis.evidence import Evidence, calls, probes
from feedlab.diagnosis.evidence.columns import Marks, mark, tensors_in
from feedlab.diagnosis.evidence.roles import says
from feedlab.diagnosis.parts import TABLE, attributes_of, is_a, one_thread, parts_of, state_kept
from feedlab.recipes.identical import identical_groups

MOST_FILES = 20_000  # whose bytes are compared
MOST_ARRAYS = 100_000  # that are hashed
SMALLEST_ARRAY = 256  # values: a smaller one is a label or a box
SURE = ("place", "file", "array")  # the kinds of key that no two different samples share
CONFIRMED_PAIRS = 8
FEW_LEVELS = 3  # inputs with no more values than this may be equal by chance
IDENTIFIER = "id|idx|index|key|path|filename|file|name|uid|url"
LABEL_MAPS = r"class|classe|label|categor\w+|cat|name|vocab\w*|speaker|spk|char|word"
DISTINCT = 0.1  # of a column's entries: an image may have several rows, but a class has many


@one_thread()
def shared_samples(train: Evidence, validation: Evidence) -> list[int]:
    """The validation samples that training has too. Only a few samples are read."""
    inputs = {sample.mark for sample in train.seen.samples if sample.levels > FEW_LEVELS}
    shared = [n for n, sample in enumerate(validation.seen.samples) if sample.mark in inputs]
    if train.order and validation.order:
        ours = _keys(train.loader.dataset, train.order.indices)
        theirs = _keys(validation.loader.dataset, validation.order.indices)
        for kind in [
            kind for kind in (*SURE, "name", "position") if kind in ours and kind in theirs
        ]:
            pairs = _pairs(kind, ours[kind], theirs[kind])
            if len(pairs) > len(shared):
                pairs = pairs if kind in SURE else _confirmed(pairs, train, validation)
                shared = max(shared, [index for _, index in pairs], key=len)
    return shared


def _confirmed(pairs: list[tuple[int, int]], *both: Evidence) -> list[tuple[int, int]]:
    """Read a few. If they are all the same files or the same input, so are the others."""
    tried, traces = pairs[:: max(1, len(pairs) // CONFIRMED_PAIRS)][:CONFIRMED_PAIRS], []
    for one, indices in zip(both, zip(*tried, strict=True), strict=True):
        job = partial(calls.watch, indices=list(indices), names=one.seen.by_role, seconds=math.inf)
        with state_kept(one.parts):
            traces.append(probes.run(job, one.loader)[0].traces)
    same = [pair for pair, a, b in zip(tried, *traces, strict=False) if a.is_same_sample(b)]
    return pairs if len(same) == len(tried) else same


def base_of(dataset: Any, index: int) -> tuple[Any, int]:
    """The dataset that really holds this sample, and its index there."""
    if isinstance(dataset, Subset):
        return base_of(dataset.dataset, int(dataset.indices[index]))
    if isinstance(dataset, ConcatDataset):
        part = bisect.bisect_right(dataset.cumulative_sizes, index)
        return base_of(dataset.datasets[part], index - [0, *dataset.cumulative_sizes][part])
    if is_a(dataset, TABLE):
        rows = dataset._indices
        return dataset, index if rows is None else rows.column(0)[index].as_py()
    held = [
        one
        for one in attributes_of(dataset).values()
        if isinstance(one, Dataset) or is_a(one, TABLE)
    ]
    if len(held) == 1 and hasattr(held[0], "__len__") and len(held[0]) == len(dataset):
        return base_of(held[0], index)
    return dataset, index


def _pairs(kind: str, ours: dict[int, Any], theirs: dict[int, Any]) -> list[tuple[int, int]]:
    """The indices, one of each loader, that have the same key, or files with the same bytes."""
    if kind == "file":
        files = [*ours.values(), *theirs.values()]
        first = {files[n]: files[group[0]] for group in identical_groups(files) for n in group}
        ours, theirs = ({n: first.get(f, f) for n, f in one.items()} for one in (ours, theirs))
    known = {key: index for index, key in ours.items()}
    return [(known[key], index) for index, key in theirs.items() if key in known]


def _keys(dataset: Any, indices: list[int]) -> dict[str, dict[int, Any]]:
    """By kind of key, what each index stands for."""
    keys: dict[str, dict[int, Any]] = {}
    columns: dict[int, list[Any]] = {}
    for count, index in enumerate(indices):
        base, position = base_of(dataset, index)
        if id(base) not in columns:
            columns[id(base)] = _columns_of(base)
        found = {"position": position, "place": (id(base), position)}
        for value in (one for column in columns[id(base)] for one in _parts_of(column[position])):
            if isinstance(value, str | os.PathLike) and "name" not in found:
                found["name"] = Path(value).name
                if len(indices) <= MOST_FILES and os.path.isfile(value):  # noqa: PTH113 (a Path raises on long text)
                    found["file"] = value
            elif isinstance(value, torch.Tensor | np.ndarray | Image.Image) and count < MOST_ARRAYS:
                values = np.asarray(value.cpu() if torch.is_tensor(value) else value)
                if (
                    "array" not in found
                    and values.size >= SMALLEST_ARRAY
                    and values.min() != values.max()
                ):
                    found["array"] = hash(values.tobytes())
        for kind, key in found.items():
            keys.setdefault(kind, {})[index] = key
    return {k: of for k, of in keys.items() if len(set(of.values())) > DISTINCT * len(indices)}


def _columns_of(dataset: Any) -> list[Any]:
    """The attributes with an entry for each sample, and many different ones."""
    columns = []
    held = [
        one
        for value in attributes_of(dataset).values()
        for one in (value, *(value if isinstance(value, tuple) else ())[:4])
    ]
    for value in [dataset, *held] if not is_a(dataset, TABLE) else ():
        if is_a(value, "pandas.core.generic.NDFrame"):
            value = value.to_numpy()
        is_sequence = isinstance(value, list | tuple) or (
            isinstance(value, np.ndarray | torch.Tensor) and value.ndim
        )
        if is_sequence and len(value) == len(dataset):
            columns.append(value)
    return columns


def _parts_of(entry: Any) -> list[Any]:
    """A row's own values. One that looks like a file's name comes first."""
    is_row = isinstance(entry, list | tuple) or getattr(entry, "dtype", None) == np.dtype(object)
    values = entry.values() if isinstance(entry, Mapping) else entry if is_row else [entry]
    return sorted(
        islice(values, 16), key=lambda one: not (isinstance(one, str) and Path(one).suffix)
    )


def label_maps(datasets: list[Any]) -> dict[str, dict[str, int]]:
    """The number of each class or token, by the name of the attribute that holds them."""
    found: dict[str, Any] = {}
    for dataset in datasets:
        for name, held in attributes_of(dataset).items():
            if (
                says(name, LABEL_MAPS)
                and isinstance(held, dict | list | tuple)
                and len(held) != len(dataset)
            ):
                pairs = held.items() if isinstance(held, dict) else enumerate(held)
                numbers = dict(
                    pair if isinstance(pair[0], str) else (str(pair[1]), pair[0]) for pair in pairs
                )
                if len(numbers) == len(held) and all(isinstance(n, int) for n in numbers.values()):
                    found[name] = numbers
    return found


def first_sample(source: Any) -> list[bytes]:
    """A hash of the underlying dataset's first sample, to tell whether ranks have the same one."""
    with state_kept(parts_of([source.dataset, source.collate])):
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        base, _ = base_of(source.dataset, 0)
        return [mark(part) for part in tensors_in(base[0])] + [mark(len(base))]


def samples_in(batches: list[Marks], inputs: str) -> list[bytes]:
    """What stands for each sample of a stream: its id, or else its input, or its only column."""
    names = [name for name in batches[0] if says(name, IDENTIFIER)] + [inputs]
    for name in names if len(batches[0]) > 1 else batches[0]:
        samples = [sample for batch in batches for sample in batch.get(name, ())]
        if len(set(samples)) > len(samples) / 2:
            return samples
    return []
