"""Look at a loader, and leave it where it was: its position, its order and its workers."""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Sampler

from .device import OnDevice
from .plan import Position

GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
LAYERS = (DataLoader, OnDevice, Sampler)
WRAPPED = ("loader", "dataloader", "sampler", "batch_sampler")  # attributes of any class


def layers_of(loader: Any) -> list[Any]:
    """A loader with its wrapped loaders, their samplers and their generators, but no dataset."""
    layers = [loader]
    for layer in layers:
        for name, part in getattr(layer, "__dict__", {}).items():
            is_layer = name in WRAPPED or isinstance(part, (*LAYERS, *GENERATORS))
            if is_layer and not any(part is known for known in layers):
                layers.append(part)
    return layers


@contextmanager
def left_as_it_was(layers: Iterable[Any]) -> Iterator[None]:
    """Afterwards these objects have their old attributes, and all generators their old states."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(list(gpus)), ExitStack() as restore:
        for layer in [random, np.random, *layers]:
            _remember(layer, restore)
            if isinstance(layer, Position):  # or there might be no batches left to look at
                layer.begin(layer.epoch)
            if isinstance(layer, DataLoader) and "_iterator" in vars(layer):
                layer._iterator = None  # persistent workers must be neither started nor advanced
        yield


def _remember(layer: Any, restore: ExitStack) -> None:
    if layer is random or type(layer) is random.Random:
        restore.callback(layer.setstate, layer.getstate())
    elif layer is np.random or isinstance(layer, np.random.RandomState | torch.Generator):
        restore.callback(partial(layer.set_state), layer.get_state())
    elif isinstance(layer, np.random.Generator):
        restore.callback(setattr, layer.bit_generator, "state", layer.bit_generator.state)
    elif isinstance(attributes := getattr(layer, "__dict__", None), dict):
        restore.callback(attributes.update, dict(attributes))
        restore.callback(attributes.clear)
        if shared := attributes.get("gradient_state"):  # Accelerate's list of the active loaders
            restore.callback(setattr, shared, "dataloader_references", shared.dataloader_references)


@contextmanager
def _borrowed(loader: Any) -> Iterator[list[Any]]:
    if isinstance(loader, Iterator):
        raise TypeError("An iterator would be used up. Pass the loader that it came from.")
    with left_as_it_was(layers := layers_of(loader)):
        yield layers


def loader_headroom(
    loader: Any, step: Callable[[Any], Any], batches: int = 50, repeats: int = 3
) -> float:
    """The distance to the ceiling: how many times as fast would training be with free batches?

    `step` really runs, so give it a model that you can spare.
    """

    def run(source: Iterable[Any]) -> tuple[float, list[Any]]:
        seen, start = [], time.perf_counter()
        for batch in source:
            step(batch)
            seen.append(batch)
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter() - start, seen

    with _borrowed(loader):
        one_pass = iter(loader)  # a second pass would find its files in the page cache
        run(islice(one_pass, 1))  # warms up the step, and starts any workers
        loading, fetched = run(islice(one_pass, batches))
        del one_pass  # which stops its workers
        if not fetched:
            raise ValueError("The loader must have at least two batches: one warms up the step.")
        return loading / statistics.median(run(fetched)[0] for _ in range(repeats))


def profile_loader(loader: Any, batches: int = 20) -> tuple[float, float]:
    """Prints where a loader's time goes. Returns a batch's seconds of waiting and of computing.

    The loader runs in this process, whatever its `num_workers`, with no `worker_init_fn`.
    """
    import pyinstrument

    with _borrowed(loader) as layers:
        for layer in layers:
            if "num_workers" in getattr(layer, "__dict__", {}):
                vars(layer).update(num_workers=0, timeout=0)
        rest = iter(loader)
        next(rest, None)  # the first batch includes imports and filling buffers
        walls, cpus = [time.perf_counter()], [time.process_time()]
        with pyinstrument.Profiler(async_mode="disabled") as profiler:
            for _ in islice(rest, batches):
                walls.append(time.perf_counter())
                cpus.append(time.process_time())
    if len(walls) == 1:
        raise ValueError("The loader must have at least two batches.")
    # An epoch's last batch may be short, and Accelerate has fetched it in advance.
    count = batches if len(walls) > batches else max(1, len(walls) - 2)
    wall, cpu = (walls[count] - walls[0]) / count, (cpus[count] - cpus[0]) / count
    print(profiler.output_text(processor_options={"filter_threshold": 0.1}))
    print(f"A batch takes {1000 * wall:.1f} ms, and {1000 * cpu:.1f} ms of CPU time.")
    return max(wall - cpu, 0), cpu


def examine(loader: Any, batches: int = 100) -> None:
    """Print each column's shape, range, non-finite values and repeated samples."""
    seen = defaultdict[str, list[Any]](list)
    with left_as_it_was(layers_of(loader)):
        for batch in islice(loader, batches):
            batch = [batch] if torch.is_tensor(batch) else batch
            for name, values in batch.items() if isinstance(batch, Mapping) else enumerate(batch):
                if torch.is_tensor(values):
                    seen[f"{name}: {values.dtype}, {values.ndim}-D"] += _summaries(values)
                else:
                    seen[f"{name}: a {type(values).__name__}, not a tensor"] = []
    for column, summaries in seen.items():
        print(column)
        if summaries:
            lows, highs, broken, hashes = zip(*summaries, strict=True)
            print(f"  from {min(lows):.4g} to {max(highs):.4g}, {sum(broken)} sample(s) not finite")
            print(f"  {len(set(hashes))} different values in {len(hashes)} samples")


def _summaries(values: torch.Tensor) -> Iterator[tuple[Any, ...]]:
    for sample in values.detach().cpu().reshape(len(values), -1).double():
        ends = sample.nan_to_num(0, 0, 0).aminmax()
        yield *ends, not sample.isfinite().all(), hash(sample.numpy().tobytes())
