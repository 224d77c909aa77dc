"""Random crops from images that were decoded once, and stored small as raw pixels."""

import os
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import ImageOps

from .crops import CroppedImages, choose_crop
from .images import eight_bits, opened, upright

SIDE_PER_SIZE = 512 / 224  # a smaller cache blurs enough crops to cost accuracy


def write_cache(files: Iterable[Any], path: Path, side: int, **decoding: Any) -> np.ndarray:
    """Writes the pixels end to end. Returns the start, height and width of each image."""
    places = []
    with path.open("xb") as cache:
        for file in files:
            with opened(file) as image:
                image.draft("RGB", (side, side))
                whole = upright(eight_bits(image, **decoding)).convert("RGB")
            small = ImageOps.cover(whole, (side, side)) if min(whole.size) > side else whole
            places.append((cache.tell(), small.height, small.width))
            cache.write(small.tobytes())
    return np.array(places)


class CachedImages(CroppedImages):
    """`CroppedImages`, read from a new file at `path`, which you may delete after the run.

    Each image is stored with a shorter side of at most `side`: by default 512, for crops of 224.
    """

    def __init__(
        self,
        files: Any,
        labels: Any = None,
        size: int = 224,
        *,
        path: str | os.PathLike[str],
        side: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(files, labels, size, threads=1, **options)
        self.path, self.side = Path(path), side or round(size * SIDE_PER_SIZE)
        if self.path.exists():
            raise FileExistsError(f"{path} exists. Give each run and each rank a new `path`.")
        each = (self.files.take([index])[0] for index in range(len(self)))
        decoding = {"white": self.white, "background": self.background}
        self.places = write_cache(each, self.path, self.side, **decoding)

    def sources(self, indices: Sequence[int]) -> list[Any]:
        return [self.places[index].tolist() for index in indices]

    def crop(self, place: Any, rng: random.Random) -> torch.Tensor:
        start, height, width = place
        left, top, right, bottom = choose_crop(width, height, rng, self.scale)
        rows = np.empty((bottom - top, width, 3), np.uint8)  # only those that the crop covers
        with self.path.open("rb") as cache:
            cache.seek(start + top * width * 3)
            if cache.readinto(rows.data) < rows.nbytes:
                raise OSError(f"The cache {self.path} is cut short. Make a new one.")
        return torch.from_numpy(rows[:, left:right].copy()).permute(2, 0, 1)
