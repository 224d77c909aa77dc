"""The parts of a diagnosis."""

from dataclasses import dataclass, field

import numpy as np

NOTABLE_WAIT = 0.2  # of the time: below it, a perfect loader would gain less than a quarter


@dataclass(frozen=True)
class Finding:
    """`message` is the evidence, `lesson` a number such as "02", and `place` the user's line."""

    code: str
    message: str
    fix: str = ""
    lesson: str = ""
    place: str = ""


@dataclass(frozen=True)
class Column:
    """One column, over all the batches that were inspected.

    `shape` includes the batch axis, and has None for an axis whose length varies. A list with an
    entry for each sample counts as such an axis. `dtype` reads like "float32" or "str". `range`
    is the lowest and highest finite value, or None where the column has no numbers.
    """

    name: str
    shape: tuple[int | None, ...]
    dtype: str
    range: tuple[float, float] | None


@dataclass
class Shown:
    """`values` are uint8 (H, W, 3) for an image, or a clip's samples."""

    values: np.ndarray
    title: str
    boxes: np.ndarray | None = None  # corners, in the pixels of `values`
    mask: np.ndarray | None = None  # (H, W)


@dataclass
class Preview:
    pictures: list[Shown] = field(default_factory=list)
    clips: list[Shown] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    sampling_rate: int | None = None
