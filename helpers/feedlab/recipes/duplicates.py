"""Copies of a picture: the same file, or one that was resized, recompressed or converted."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from typing import Any

import torch
from PIL import Image
from torch.nn.functional import avg_pool2d, max_pool2d

from .identical import identical_groups
from .images import as_tensor, eight_bits, opened, upright
from .samples import Files, in_threads
from .sources import AUDIO_SUFFIXES, Part, name_of

SIDE = 32  # of a thumbnail, which takes 3 kB
LEAST_DECODED = 4 * SIDE  # a JPEG is decoded no larger than it takes to make a good thumbnail
COARSE = 4  # pixels a side that are averaged for the first comparison
AT_ONCE = 1024  # files that are decoded, and pairs that are compared in full
# How far a copy's thumbnail may differ. JPEG keeps brightness better than colour.
OF_CONTRAST = 0.2  # overall, apart from an even shift
MOST_BRIGHTNESS, MOST_COLOUR = 10, 28  # levels of 255, at any one pixel
COARSE_LEVELS = 2.5  # the root mean square of the differences in the first comparison
LUMA = torch.tensor([0.299, 0.587, 0.114])  # the brightness that JPEG stores at full size


def find_duplicates(files: Any, others: Any = None, **reading: Any) -> list[tuple[Any, Any]]:
    """The pairs `(file, other)` that show the same picture. With no `others`, those within `files`.

    Each is a list of paths or bytes, or a `datasets` table. `reading` is for the decoder, such as
    `white`. A copy that was cropped, turned or recoloured counts as another picture, and so may
    one that is tiny and heavily compressed. Clips are a pair if they are, or are cut from, files
    with the same bytes.
    """
    ours = _as_files(files)
    theirs = ours if others is None else _as_files(others)
    rows = duplicate_rows(ours, None if others is None else theirs, **reading)
    return [(*ours.take([row]), *theirs.take([other])) for row, other in rows]


def duplicate_rows(files: Any, others: Any = None, **reading: Any) -> list[tuple[int, int]]:
    """`find_duplicates`, with positions in the place of files."""
    if (files := _as_files(files)).column == "audio":
        if others is None:
            return sorted(
                pair for group in same_recordings(files) for pair in combinations(group, 2)
            )
        groups, count = same_recordings(files, _as_files(others)), len(files)
        return sorted(
            (a, b - count) for g in groups for a in g if a < count for b in g if b >= count
        )
    ours = thumbnails(files, **reading)
    theirs = ours if others is None else thumbnails(others, **reading)
    found = []
    for pairs in _roughly_alike(ours, theirs):
        pairs = pairs[pairs[:, 0] < pairs[:, 1]] if others is None else pairs
        for some in pairs.split(AT_ONCE) if len(pairs) else ():
            found += some[are_copies(ours[some[:, 0]], theirs[some[:, 1]])].tolist()
    return sorted(map(tuple, found))


def thumbnails(files: Any, **reading: Any) -> torch.Tensor:
    """uint8 (N, 3, 32, 32)."""
    files = _as_files(files)
    made = torch.empty(len(files), 3, SIDE, SIDE, dtype=torch.uint8)
    for start in range(0, len(files), AT_ONCE // 16):  # a table's rows hold their files' bytes
        some = files.take(range(start, min(start + AT_ONCE // 16, len(files))))
        small = in_threads(None, partial(_thumbnail, **reading), some)
        made[start : start + len(some)] = torch.stack(small)
    return made


def are_copies(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """For each pair of thumbnails, whether they differ little overall, and nowhere much."""
    first, second = first.float(), second.float()
    difference, contrast = first - second, first.std((2, 3)).mean(1)
    is_close = difference.std((2, 3)).mean(1) <= OF_CONTRAST * contrast
    found = is_close & (_brightness(difference).abs().amax((1, 2)) <= MOST_BRIGHTNESS)
    ours, theirs = first[found], second[found]
    new_colour = torch.maximum(_beyond_neighbours(ours, theirs), _beyond_neighbours(theirs, ours))
    return found.masked_scatter(found, new_colour <= MOST_COLOUR)


def same_recordings(first: Files, second: Files | None = None) -> list[list[int]]:
    """The rows whose files have the same bytes. Those of `second` are numbered after `first`."""

    class Recordings:  # a row at a time, since a table may hold more bytes than the memory does
        def __len__(self) -> int:
            return len(first) + len(second or ())

        def __getitem__(self, row: int) -> Any:
            (clip,) = (
                second.take([row - len(first)])
                if second and row >= len(first)
                else first.take([row])
            )
            return clip.source if isinstance(clip, Part) else clip

    return identical_groups(Recordings())


def _brightness(pixels: torch.Tensor) -> torch.Tensor:
    return torch.einsum("nchw,c->nhw", pixels, LUMA)


def _beyond_neighbours(pixels: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """How far any pixel lies outside the range of the nine at its place in `other`.

    A small JPEG smears colour across an edge, but it makes no colour that was not near by.
    """
    highest, lowest = max_pool2d(other, 3, 1, 1), -max_pool2d(-other, 3, 1, 1)
    return torch.maximum(pixels - highest, lowest - pixels).amax((1, 2, 3))


def _as_files(given: Any) -> Files:
    if isinstance(given, Files):
        return given
    files = Files(given, "audio" if "audio" in getattr(given, "column_names", ()) else "image")
    if (
        not files.is_table
        and len(files)
        and name_of(files.rows[0]).lower().endswith(AUDIO_SUFFIXES)
    ):
        files.column = "audio"
    return files


def _thumbnail(file: Any, white: float | None = None, background: Any = "white") -> torch.Tensor:
    with opened(file) as image:
        drafted = image.draft("RGB", (LEAST_DECODED, LEAST_DECODED))
        box = drafted[1] if drafted else None  # a reduced size is rounded up
        small = eight_bits(image, white, background).resize(
            (SIDE, SIDE), Image.Resampling.BILINEAR, box
        )
        return as_tensor(upright(small))


def _roughly_alike(ours: torch.Tensor, theirs: torch.Tensor) -> Iterator[torch.Tensor]:
    """The pairs of rows that are worth a closer look, one block of the matrix at a time."""

    def coarse(small: torch.Tensor) -> list[torch.Tensor]:
        blocks = (avg_pool2d(some.float(), COARSE) for some in small.split(AT_ONCE))
        return [_brightness(block).flatten(1) for block in blocks]

    columns = coarse(theirs)
    for row, first in enumerate(coarse(ours)):
        for column, second in enumerate(columns):
            near = torch.cdist(first, second) <= COARSE_LEVELS * first.shape[1] ** 0.5
            yield near.nonzero() + AT_ONCE * torch.tensor([row, column])
