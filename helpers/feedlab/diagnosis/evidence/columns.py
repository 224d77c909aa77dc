"""Walk through a batch of any shape."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

WIDENED = {torch.uint16: torch.int32, torch.uint32: torch.int64, torch.uint64: torch.int64}
MOST_COLUMNS = 32  # a batch that is a longer list has an entry for each sample, or position
MOST_VIEWS = 12  # multi-crop training makes two large views of an image, and up to ten small
MOST_MARKED = 1024  # samples of a batch that are hashed, to bound the time

Marks = dict[str, list[bytes]]  # a hash of each sample, by column


def columns(batch: Any, name: str = "batch") -> Iterator[tuple[str, Any]]:
    """Each tensor in a batch with a name for it, and whatever else is there, such as text."""
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "biuf" and batch.itemsize <= 8:
        batch = torch.from_numpy(np.array(batch, batch.dtype.newbyteorder("=")))
    elif dataclasses.is_dataclass(batch) or hasattr(batch, "_asdict"):
        names = getattr(batch, "_fields", None) or [f.name for f in dataclasses.fields(batch)]
        batch = {key: getattr(batch, key) for key in names}
    if isinstance(batch, Mapping):
        for key, value in batch.items():
            yield from columns(value, str(key) if name == "batch" else f"{name}.{key}")
    elif isinstance(batch, list | tuple) and _holds_columns(batch, name):
        for place, value in enumerate(batch):
            yield from columns(value, f"{name}[{place}]")
    elif is_readable(batch) and batch.dtype in WIDENED:  # few operations take these
        yield name, batch.to(WIDENED[batch.dtype])
    else:
        yield name, batch


def fields(batch: Any) -> Iterator[tuple[str, Any]]:
    """The columns, with a list of dicts, such as a detector's targets, as a list for each key."""
    for name, value in columns(batch):
        if isinstance(value, list | tuple) and value and all(isinstance(v, Mapping) for v in value):
            yield from ((f"{name}.{key}", [one.get(key) for one in value]) for key in value[0])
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


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if is_readable(value):
        yield value.detach()
    elif isinstance(value, list | tuple):
        if value and not isinstance(value[0], int | float | str):
            for item in value:
                yield from tensors_in(item)
    else:
        for _, part in columns(value, "part"):
            if part is not value:
                yield from tensors_in(part)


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
