"""Each column's shape, dtype and range, over many batches."""

from itertools import zip_longest
from typing import Any

import torch

from feedlab.diagnosis.evidence.columns import is_readable, tensors_in
from feedlab.diagnosis.findings import Column

MOST_ENTRIES = 256  # of a list that are looked at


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
