"""Find the objects that a loader is made of, and keep their random state."""

import functools
import os
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader, Subset

from feedlab.measuring.syncs.results import is_users
from feedlab.recipes.device import OnDevice
from feedlab.recipes.measuring import GENERATORS, layers_of, left_as_it_was

ENDS = (str, bytes, int, float, type, types.ModuleType, torch.Tensor, np.ndarray, type(None))
METHODS = ("__getitem__", "__getitems__", "__iter__", "__call__", "forward")
# The search must end soon, though a dataset may hold millions of rows. Samplers, generators and
# transforms lie near the loader, and in short lists.
MOST_PARTS, DEEPEST, MOST_ITEMS = 5000, 10, 32
FEEDLAB = str(Path(__file__).parents[1])
TABLE, STREAM = "datasets.arrow_dataset.Dataset", "datasets.iterable_dataset.IterableDataset"
FEATURE = "datasets.features.features"
COUNTERS = ("iteration", "epoch")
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


def is_a(value: Any, *classes: str) -> bool:
    """`isinstance` with no import: the user's own `datasets` package may hide the library."""
    return any(f"{kind.__module__}.{kind.__name__}" in classes for kind in type(value).__mro__)


def attributes_of(part: Any) -> dict[str, Any]:
    held = getattr(part, "__dict__", None)
    return held if isinstance(held, dict) else {}


def users_line(frame: types.FrameType | None) -> str:
    """The nearest line of the user's own code that led to this frame, or ""."""
    while frame is not None and frame.f_code.co_name != "hooked":
        if is_users(frame.f_code.co_filename):
            return place_of(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return ""


@functools.lru_cache(1024)
def place_of(file: str, line: int) -> str:
    name = "a cell" if "ipykernel_" in file or "<ipython" in file else file
    return f"line {line} of {name.removeprefix(f'{Path.cwd()}{os.sep}')}"


def on_ranks() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


@contextmanager
def one_thread() -> Iterator[None]:
    """As in a worker. For our many small operations, threads on a busy machine are far slower."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def with_the_hook_free(job: Callable[[], object]) -> None:
    """A thread has room for one profiler, and one that is written in C cannot be put back."""
    if sys.getprofile() is None:
        job()
    else:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(job).result()


def around_pooled_work(wrapper: Callable[[Callable[[], Any]], Any]) -> Any:
    """In this context, thread pools call `wrapper(work)`: a profiler sees only its own thread."""
    submit, process = ThreadPoolExecutor.submit, os.getpid()

    def wrapped(pool: Any, work: Any, /, *arguments: Any, **options: Any) -> Any:
        if os.getpid() != process:  # a worker that was forked meanwhile
            return submit(pool, work, *arguments, **options)
        return submit(pool, wrapper, functools.partial(work, *arguments, **options))

    return mock.patch.object(ThreadPoolExecutor, "submit", wrapped)


def gist_of(error: Exception) -> str:
    last_line = str(error).strip().rpartition("\n")[2][:LONGEST_GIST]
    return f"{type(error).__name__} ({last_line})"


def is_prepared(part: Any) -> bool:
    return type(part).__module__ == "accelerate.data_loader" and hasattr(part, "base_dataloader")


def table_behind(loader: Any) -> Any:
    """The `datasets` table that a DataLoader reads, if it reads one that has rows."""
    dataset: Any = getattr(loader, "dataset", None)
    while isinstance(dataset, Subset):
        dataset = dataset.dataset
    return dataset if is_a(dataset, TABLE) and len(dataset) else None


def class_names(parts: list[Any]) -> dict[str, list[str]]:
    """By column. Under "" are those that belong to no column, such as `ImageFolder.classes`."""
    found: dict[str, list[str]] = {}
    for part in reversed(parts):  # the nearest to the loader counts
        if is_a(part, TABLE, STREAM):
            features = (part.features or {}).items()
            found |= {n: one.names for n, one in features if is_a(one, f"{FEATURE}.ClassLabel")}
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
    if not is_users(code.co_filename) and not code.co_filename.startswith(FEEDLAB):
        return []
    inner = [x for c in code.co_consts if isinstance(c, types.CodeType) for x in _named(c, names)]
    return [names[name] for name in code.co_names if name in names] + inner


@contextmanager
def state_kept(parts: list[Any]) -> Iterator[None]:
    """Restore the loaders and generators among `parts`, and any count of epochs."""
    loaders = [part for part in parts if isinstance(part, DataLoader | OnDevice)]
    layers = {id(layer): layer for loader in loaders for layer in layers_of(loader)}
    layers |= {id(part): part for part in parts if isinstance(part, GENERATORS)}
    with left_as_it_was(layers.values()), ExitStack() as restore:
        for part in parts:
            if attributes := attributes_of(part):
                counters = {n: attributes[n] for n in COUNTERS if type(attributes.get(n)) is int}
                restore.callback(attributes.update, counters)
                unset = [name for name, value in attributes.items() if value is None]
                restore.callback(_drop_iterators, attributes, unset)
        yield


def _drop_iterators(attributes: dict[str, Any], names: list[str]) -> None:
    """A loader that keeps its first iterator for all epochs must not keep ours."""
    attributes.update({name: None for name in names if isinstance(attributes.get(name), Iterator)})
