"""`batch_loader`'s time per batch and its heap, at one and at ten times the rows."""

import tracemalloc
from pathlib import Path

import pyarrow as pa
import torch
from datasets import concatenate_datasets, load_from_disk

import feedlab
from bench_fashion import BATCH, as_arrays
from harness import Report, race


def measure(scratch: Path) -> Report:
    stored, rivals, heaps = as_arrays(feedlab.load("fashion")["train"]), {}, {}
    for copies in (6, 60):
        concatenate_datasets([stored] * copies).save_to_disk(scratch / str(copies))
        dataset = load_from_disk(scratch / str(copies))
        name = f"{len(dataset):,} rows"
        batches = torch.randint(len(dataset), (50, BATCH)).tolist()
        tracemalloc.start()
        arrow_before = pa.total_allocated_bytes()
        source = feedlab.batch_loader(dataset, BATCH).dataset
        source.__getitems__(batches[0])
        heaps[name] = tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() - arrow_before
        tracemalloc.stop()
        print(f"{name}: {dataset.data.nbytes / 1e6:.0f} MB mapped, heap {heaps[name] / 1e6:.1f} MB")
        rivals[name] = lambda s=source, b=batches: [len(s.__getitems__(rows)) for rows in b]
    return {**race("batch_loader, 50 shuffled batches of 1,024", rivals, 15), "heap_bytes": heaps}
