"""`load` on small JPEGs, in class folders and with a table, at one and at ten times the files."""

import io
import multiprocessing
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from PIL import Image

from harness import Report

COUNTS = (10_000, 100_000)
CLASSES = 50
SAMPLING_SECONDS = 0.02  # memory peaks for longer than this, and the watching costs little


def load_twice(folder: Path, count: int) -> dict[str, float]:
    """The seconds of a first and a second load, and the most memory that they added."""
    from feedlab import load

    memory, done = psutil.Process().memory_info, threading.Event()
    seen, figures = [memory().rss], {}

    def watch() -> None:
        while not done.wait(SAMPLING_SECONDS):
            seen.append(memory().rss)

    threading.Thread(target=watch, daemon=True).start()
    for name in ("first_s", "again_s"):
        start = time.perf_counter()
        counts = load(folder).report.counts["train"]
        figures[name] = time.perf_counter() - start
        assert list(counts.values()) == [count // CLASSES] * CLASSES
    done.set()
    return {**figures, "added_mb": (max(*seen, memory().rss) - seen[0]) / 1e6}


def write(folder: Path, count: int, *, with_table: bool) -> None:
    """With a table, all names begin alike, as cat.12.jpg does, and it leaves out their folder."""
    jpeg, rows = io.BytesIO(), ["file_name,label"]
    Image.effect_noise((64, 64), 50).convert("RGB").save(jpeg, "JPEG")
    for number in range(count):
        name, label = f"cat.{number}.jpg", f"class {number % CLASSES}"
        file = folder / ("images" if with_table else label) / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(jpeg.getvalue())
        rows.append(f"{name},{label}")
    if with_table:
        (folder / "labels.csv").write_text("\n".join(rows), encoding="utf-8")


def measure(scratch: Path) -> Report:
    results = {}
    print("\nload(folder)")
    for layout in ("in class folders", "with a table"):
        sizes = []
        for count in COUNTS:
            folder = scratch / f"{count} {layout}"
            write(folder, count, with_table=layout == "with a table")
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                sizes.append(process.submit(load_twice, folder, count).result())
            results[f"{count:,} files {layout}"] = sizes[-1]
        small, large = sizes
        results[f"ten times the files {layout}"] = {
            f"{name}_ratio": large[f"{name}_s"] / small[f"{name}_s"] for name in ("first", "again")
        }
    for title, figures in results.items():
        print(f"{title}:", {name: round(value, 1) for name, value in figures.items()})
    return results
