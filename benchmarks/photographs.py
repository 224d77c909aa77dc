"""JPEGs of mixed shapes in class folders, made from the sky set, so that nothing is downloaded."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from harness import ROOT

Shape = tuple[int, int]
SKY = sorted(ROOT.glob("data/sky/*/*/*.jpg"))
WEB = [(500, 375), (375, 500), (500, 333), (333, 500), (500, 500), (640, 427), (500, 281)]
PHONE = [(4000, 3000), (3000, 4000), (4240, 2832), (4608, 2592)]  # 12 megapixels each
# Decoding costs by the byte as well as by the pixel, and a night sky has too few bytes. Grain of
# this many levels gives about 3 bits a pixel, as in a detailed photograph.
GRAIN = 9
LIFT = 40  # levels, so that black does not clip the grain away
QUALITY = 90
WRITERS = 4  # threads: each holds about 150 MB for 12 megapixels


def write_photographs(
    folder: Path, count: int, shapes: Sequence[Shape], *, grain: float = GRAIN, classes: int = 4
) -> Path:
    """Fill `folder` for `ImageFolder`, taking the shapes and the classes in turn."""

    def write(number: int) -> None:
        width, height = shape = shapes[number % len(shapes)]
        with Image.open(SKY[number % len(SKY)]) as source:
            pixels = np.array(ImageOps.fit(source.convert("RGB"), shape), np.int16)
        noise = np.random.default_rng(number).standard_normal((height, width, 1), np.float32)
        pixels += (LIFT + grain * noise).astype(np.int16)
        file = folder / f"{number % classes:03}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, quality=QUALITY)

    with ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(write, range(count)))
    return folder


def mean_kilobytes(folder: Path) -> float:
    return float(np.mean([file.stat().st_size for file in folder.glob("*/*.jpg")])) / 1e3
