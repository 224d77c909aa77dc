"""Walk through a batch of any shape, and sum up each of its columns."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any

import numpy as np
import torch
from PIL import Image

from feedlab.diagnosis.findings import Column
from feedlab.diagnosis.parts import attributes_of

WIDENED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}
MOST_COLUMNS = 32  # a batch that is a longer list has an entry for each sample, or position
MOST_VIEWS = 12  # multi-crop training makes two large views of an image, and up to ten small
MOST_MARKED = 1024  # samples of a batch that are hashed, to bound the time
MOST_ENTRIES = 256  # of a list that are looked at
DEEPEST = 5  # objects in objects: one may refer back to its owner

Marks = dict[str, list[bytes]]  # a hash of each sample, by column


def columns(batch: Any, name: str = "batch") -> Iterator[tuple[str, Any]]:
    """Each tensor in a batch with a name for it, and whatever else is there, such as text."""
    batch = _plain(batch) if name.count(".") < DEEPEST else batch
    if isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from columns(value, str(key) if name == "batch" else f"{name}.{key}")
    elif isinstance(batch, list | tuple) and _holds_columns(batch, name):
        for place, value in enumerate(batch):
            yield from columns(value, f"{name}[{place}]")
    elif isinstance(batch, list | tuple) and batch and not isinstance(batch[0], int | float | str):
        yield name, [*map(_plain, batch)]
    else:
        yield name, batch


def _plain(value: Any) -> Any:
    """An array as a tensor, and an object of the user's own class as a dict."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        value = torch.from_numpy(np.array(value, value.dtype.newbyteorder("=")))
    if torch.is_tensor(value):  # few operations take the unsigned types
        return value.to(WIDENED[value.dtype]) if value.dtype in WIDENED else value
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, Mapping | list | tuple | Image.Image | os.PathLike) or callable(value):
        return value
    slots = [name for name in getattr(value, "__slots__", ()) if hasattr(value, name)]
    return attributes_of(value) or {name: getattr(value, name) for name in slots} or value


def fields(batch: Any) -> Iterator[tuple[str, Any]]:
    """The columns, with a list of dicts, such as a detector's targets, as a list for each key."""
    for name, value in columns(batch):
        if isinstance(value, list | tuple) and value and all(isinstance(v, Mapping) for v in value):
            for key in value[0]:
                entries = [_plain(one.get(key)) for one in value]
                nested = all(isinstance(one, Mapping) for one in entries)
                if nested and name.count(".") < DEEPEST:
                    yield from fields({f"{name}.{key}": entries})
                else:
                    yield f"{name}.{key}", entries
        else:
            yield name, value


def _holds_columns(values: list[Any] | tuple[Any, ...], name: str) -> bool:
    """As the batch itself does, or a list of its views. Other lists have an entry per sample."""
    if name == "batch":
        return len(values) <= MOST_COLUMNS
    return 0 < len(values) <= MOST_VIEWS and all(is_readable(v) and v.ndim == 4 for v in values)


def is_readable(value: Any) -> bool:
    if not torch.is_tensor(value):
        return False
    special = value.is_meta or value.is_nested or value.is_quantized or value.is_complex()
    eight_bit_float = value.is_floating_point() and value.itemsize == 1
    return not special and not eight_bit_float and value.layout == torch.strided


def tensors_in(value: Any, depth: int = DEEPEST) -> Iterator[torch.Tensor]:
    if is_readable(value):
        yield value.detach()
    elif isinstance(value, list | tuple):
        if value and not isinstance(value[0], int | float | str):
            for item in value:
                yield from tensors_in(item, depth)
    elif depth:
        for _, part in columns(value, "part"):
            if part is not value:
                yield from tensors_in(part, depth - 1)


def mark(sample: Any) -> bytes:
    if is_readable(sample):
        flat = sample.detach().cpu().clone(memory_format=torch.contiguous_format).view(-1)
        return hashlib.sha1(flat.view(torch.uint8).numpy(), usedforsecurity=False).digest()
    return repr(sample).encode()


def marks(batch: Any) -> Marks:
    def holds_samples(value: Any) -> bool:
        if isinstance(value, list | tuple):
            return all(isinstance(item, str | int) or is_readable(item) for item in value)
        return is_readable(value) and value.ndim > 0 and value.numel() > 0

    return {
        name: [*map(mark, value[:MOST_MARKED])]
        for name, value in fields(batch)
        if holds_samples(value)
    }


def summary(name: str, value: Any, before: Column | None) -> Column:
    now = _of_one_batch(name, value)
    if before is None:
        return now
    ends = [end for column in (before, now) for end in column.range or ()]
    span = (min(ends), max(ends)) if ends else None
    return Column(name, _common([before.shape, now.shape]), before.dtype, span)


def _of_one_batch(name: str, value: Any) -> Column:
    is_list = isinstance(value, list | tuple)
    entries = list(value[:MOST_ENTRIES]) if is_list else [value]
    shape = _common(
        [tuple(getattr(one, "shape", ())) if is_readable(one) else () for one in entries]
    )
    first = entries[0] if entries else value
    dtype = str(first.dtype) if torch.is_tensor(first) else type(first).__name__
    ends = [end for part in tensors_in(entries) for end in _finite_ends(part)]
    ends += [one for one in entries if isinstance(one, int | float) and one - one == 0]
    span = (float(min(ends)), float(max(ends))) if ends else None
    return Column(
        name,
        (len(value),) * is_list + shape if is_list else shape,
        dtype.removeprefix("torch."),
        span,
    )


def _common(shapes: list[Any]) -> tuple[int | None, ...]:
    return tuple(sides[0] if len(set(sides)) == 1 else None for sides in zip_longest(*shapes))


def _finite_ends(values: torch.Tensor) -> list[float]:
    if not values.numel():
        return []
    ends = torch.stack([values.amin(), values.amax()])
    return ends.tolist() if ends.isfinite().all() else _finite_ends(values[values.isfinite()])
