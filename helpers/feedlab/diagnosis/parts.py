"""Find the objects that a loader is made of, and keep their random state."""

import functools
import random
import sys
import sysconfig
import types
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from typing import Any

import datasets
import numpy as np
import torch
from torch.utils.data import DataLoader, Subset

LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
ENDS = (str, bytes, int, float, type, types.ModuleType, torch.Tensor, np.ndarray, type(None))
METHODS = ("__getitem__", "__getitems__", "__iter__", "__call__", "forward")
# The search must end soon, though a dataset may hold millions of rows. Samplers, generators and
# transforms lie near the loader, and in short lists.
MOST_PARTS, DEEPEST, MOST_ITEMS = 5000, 10, 32
LONGEST_GIST = 200  # characters of an error that are quoted
BATCHES_ON_RANKS = 8  # ranks must agree on when to stop, so they count and ignore the clock


def parts_of(loader: Any) -> list[Any]:
    """What can be reached through attributes, closures and the globals that a user's code names."""
    found, queue = dict[int, Any](), deque([(loader, 0)])
    while queue and len(found) < MOST_PARTS:
        part, depth = queue.popleft()
        if id(part) not in found and not isinstance(part, ENDS):
            found[id(part)] = part
            if depth < DEEPEST:
                queue.extend((child, depth + 1) for child in children(part))
    return list(found.values())


def on_ranks() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def with_the_hook_free(job: Callable[[], object]) -> None:
    """A thread has room for one profiler, and one that is written in C cannot be put back."""
    if sys.getprofile() is None:
        job()
    else:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(job).result()


def gist_of(error: Exception) -> str:
    last_line = str(error).strip().rpartition("\n")[2][:LONGEST_GIST]
    return f"{type(error).__name__} ({last_line})"


def is_prepared(part: Any) -> bool:
    return type(part).__module__ == "accelerate.data_loader" and hasattr(part, "base_dataloader")


def table_behind(loader: Any) -> Any:
    """The `datasets` table that a DataLoader reads, if it reads one that has rows."""
    dataset = getattr(loader, "dataset", None)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return dataset if isinstance(dataset, datasets.Dataset) and len(dataset) else None


def class_names(parts: list[Any]) -> dict[str, list[str]]:
    """By column. Under "" are those that belong to no column, such as `ImageFolder.classes`."""
    found: dict[str, list[str]] = {}
    for part in reversed(parts):  # the nearest to the loader counts
        if isinstance(part, datasets.Dataset | datasets.IterableDataset):
            features = (part.features or {}).items()
            found |= {n: one.names for n, one in features if isinstance(one, datasets.ClassLabel)}
        elif hasattr(type(part), "__getitem__") and hasattr(part, "__dict__"):
            names = vars(part).get("classes")
            found |= {"": [*map(str, names)]} if isinstance(names, list | tuple) else {}
    return found


def children(part: Any) -> list[Any]:
    if isinstance(part, dict | list | tuple):
        return list(islice(part.values() if isinstance(part, dict) else part, MOST_ITEMS))
    if isinstance(part, functools.partial):
        return [part.func, part.args, part.keywords]
    if isinstance(part, types.MethodType):
        return [part.__self__, part.__func__]
    if isinstance(part, types.GeneratorType):
        frame = part.gi_frame
        return [*frame.f_locals.values(), *_named(part.gi_code, frame.f_globals)] if frame else []
    if isinstance(part, types.FunctionType):
        cells = [cell for cell in part.__closure__ or () if cell != types.CellType()]
        held = [part.__defaults__, *(cell.cell_contents for cell in cells)]
        return [*held, *_named(part.__code__, part.__globals__)]
    methods = [getattr(type(part), name, None) for name in METHODS]
    try:
        return [*vars(part).values(), *(m for m in methods if isinstance(m, types.FunctionType))]
    except TypeError:
        return []


def _named(code: types.CodeType, names: dict[str, Any]) -> list[Any]:
    if code.co_filename.startswith(LIBRARIES):
        return []
    inner = [x for c in code.co_consts if isinstance(c, types.CodeType) for x in _named(c, names)]
    return [names[name] for name in code.co_names if name in names] + inner


@contextmanager
def state_kept(parts: list[Any]) -> Iterator[None]:
    """Restore the global generators, those among `parts`, and any count of epochs."""
    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with torch.random.fork_rng(list(gpus)), ExitStack() as restore:
        part: Any
        for part in [random, np.random, *parts]:
            if part is random or type(part) is random.Random:
                restore.callback(part.setstate, part.getstate())
            elif part is np.random or isinstance(part, np.random.RandomState | torch.Generator):
                restore.callback(functools.partial(part.set_state), part.get_state())
            elif isinstance(part, np.random.Generator):
                restore.callback(setattr, part.bit_generator, "state", part.bit_generator.state)
            attributes = getattr(part, "__dict__", {})
            for counter in ("iteration", "epoch"):
                if isinstance(attributes, dict) and type(attributes.get(counter)) is int:
                    restore.callback(attributes.__setitem__, counter, attributes[counter])
            if isinstance(part, DataLoader) and "_iterator" in attributes:
                # The user's persistent workers must be neither started nor advanced.
                restore.callback(setattr, part, "_iterator", part._iterator)
                part._iterator = None
            if isinstance(attributes, dict):
                unset = [name for name, value in attributes.items() if value is None]
                restore.callback(_drop_iterators, attributes, unset)
            if is_prepared(part):
                restore.callback(_end_epoch, part)
        yield


def _drop_iterators(attributes: dict[str, Any], names: list[str]) -> None:
    """A loader that keeps its first iterator for all epochs must not keep ours."""
    attributes.update({name: None for name in names if isinstance(attributes.get(name), Iterator)})


def _end_epoch(prepared: Any) -> None:
    """Left in mid-epoch, a prepared loader would go on advising `gather_for_metrics`."""
    while any(active is prepared for active in prepared.gradient_state.dataloader_references):
        prepared.end()
