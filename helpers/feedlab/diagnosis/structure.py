"""Faults and slow patterns that show in how a loader is put together."""

import math
import multiprocessing
from collections.abc import Iterator
from typing import Any

import datasets
import torch
from torch.utils.data import DataLoader, DistributedSampler, Subset

from feedlab.base.machine import usable_cores
from feedlab.diagnosis.findings import Finding
from feedlab.diagnosis.parts import is_prepared, parts_of
from feedlab.diagnosis.values import Inspection

ARRAYS = (datasets.Array2D, datasets.Array3D, datasets.Array4D, datasets.Array5D)
LARGE_ROW = 10_000  # bytes: shorter nested lists, such as boxes, cost too little to mention
SMALL_ARRAY = 5000  # values: below it, the fixed cost of slicing a row outweighs its copying


def sharding(parts: list[Any]) -> Iterator[Finding]:
    for part in (part for loader in filter(is_prepared, parts) for part in parts_of(loader)):
        if isinstance(part, DistributedSampler):
            shards, by = part.num_replicas, "A `DistributedSampler`"
        elif isinstance(part, datasets.IterableDataset) and part._distributed:
            shards, by = part._distributed.world_size, "`split_dataset_by_node`"
        else:
            continue
        if shards > 1:
            yield Finding(
                "sharded-twice",
                f"{by} gives each rank 1/{shards} of the data, and `prepare` shares that out. "
                f"On {shards} ranks, {1 - 1 / shards:.0%} of the samples are missed in each epoch.",
            )
            return


def settings(loader: DataLoader, seen: Inspection) -> Iterator[Finding]:
    workers, cores = loader.num_workers, usable_cores()
    if workers > cores:
        yield Finding("too-many-workers", f"{workers} workers share {cores} cores.")
    context = loader.multiprocessing_context or multiprocessing
    method = context.get_start_method(allow_none=True) or multiprocessing.get_all_start_methods()[0]
    if workers and not loader.persistent_workers and method != "fork":
        yield Finding("workers-restart", f"Workers start by {method} here, anew in each epoch.")
    if torch.cuda.is_initialized() and workers and seen.on_cpu and not loader.pin_memory:
        yield Finding("not-pinned", "A GPU is in use, and the batches are in ordinary memory.")


def storage(loader: DataLoader, seen: Inspection) -> Iterator[Finding]:
    dataset: Any = loader.dataset
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    if not isinstance(dataset, datasets.Dataset) or not len(dataset):
        return
    for name in dataset.format["columns"] or dataset.column_names:
        feature, depth = dataset.features[name], 0
        row_bytes = dataset.data[name].nbytes / dataset.data.num_rows
        classes = getattr(feature, "num_classes", 0)
        if (
            seen.dtypes.get(name) in (torch.uint8, torch.int8)
            and dataset.format["type"] != "custom"
        ):
            if isinstance(feature, datasets.Value) and "int" in feature.dtype:
                classes = max(dataset.with_format(None).unique(name)) + 1
            if classes - 1 > torch.iinfo(seen.dtypes[name]).max:
                cast = f"arrives as {seen.dtypes[name]}, which wraps round"
                yield Finding("label-overflow", f"`{name}` goes up to {classes - 1:,}, and {cast}.")
        while hasattr(feature, "feature"):
            feature, depth = feature.feature, depth + 1
        if depth > 1 and row_bytes > LARGE_ROW:
            yield Finding("nested-lists", f"`{name}` is stored as lists, {depth} levels deep.")
        if (
            isinstance(feature, ARRAYS)
            and None not in feature.shape
            and math.prod(feature.shape) < SMALL_ARRAY
        ):
            kind = f"an `{type(feature).__name__}` of {math.prod(feature.shape):,} values"
            yield Finding("small-arrays", f"`{name}` is {kind}, and is sliced row by row.")
        if name == seen.pictures and str(getattr(feature, "dtype", "")).startswith(
            ("float3", "float6")
        ):
            size = f"{row_bytes / 1e3:,.0f} kB a row"
            yield Finding("float-storage", f"`{name}` is stored as {feature.dtype}, at {size}.")
