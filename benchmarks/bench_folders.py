"""`load` on a folder of small JPEGs, at one and at ten times the files."""

import io
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from PIL import Image

from harness import Report


def load_twice(folder: Path) -> dict[str, float]:
    from feedlab import load

    before, figures = psutil.Process().memory_info().rss, {}
    for name in ("first_s", "again_s"):
        start = time.perf_counter()
        load(folder)
        figures[name] = time.perf_counter() - start
    return {**figures, "grown_mb": (psutil.Process().memory_info().rss - before) / 1e6}


def measure(scratch: Path) -> Report:
    jpeg, results = io.BytesIO(), {}
    Image.effect_noise((64, 64), 50).convert("RGB").save(jpeg, "JPEG")
    print("\nload(folder)")
    for count in (10_000, 100_000):
        folder = scratch / str(count)
        for number in range(count):
            (folder / str(number % 50)).mkdir(parents=True, exist_ok=True)
            (folder / str(number % 50) / f"{number}.jpg").write_bytes(jpeg.getvalue())
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            results[f"{count:,} files"] = figures = process.submit(load_twice, folder).result()
        print(f"{count:,} files:", {name: round(value, 1) for name, value in figures.items()})
    return results
