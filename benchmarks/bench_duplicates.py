"""`find_duplicates`: its misses and false alarms, and its time and memory on 50,000 files."""

import io
import resource
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import numpy as np
from PIL import Image

import feedlab
from feedlab.recipes import duplicate_rows
from harness import ROOT, Report

COUNT, GARMENTS, PLANTED = 50_000, 2000, 100
Edit = Callable[[Image.Image], bytes]


def saved(image: Image.Image, scale: float = 1, quality: int = 90) -> bytes:
    size = round(image.width * scale), round(image.height * scale)
    image.resize(size, Image.Resampling.BICUBIC).save(file := io.BytesIO(), "JPEG", quality=quality)
    return file.getvalue()


COPIES: dict[str, Edit] = {
    "quality 60": lambda image: saved(image, 1, 60),
    "half the size, quality 75": lambda image: saved(image, 0.5, 75),
    "0.4 of the size, quality 60": lambda image: saved(image, 0.4, 60),
    "quality 30": lambda image: saved(image, 1, 30),
}


def on_white(garment: Image.Image, side: int) -> Image.Image:
    """As in a shop's catalogue: one dark object, always in the same place."""
    page = Image.new("RGB", (400, 400), "white")
    page.paste(
        "navy", ((400 - side) // 2,) * 2, garment.resize((side, side), Image.Resampling.BICUBIC)
    )
    return page


def errors(title: str, images: list[Image.Image]) -> Report:
    files = [saved(image) for image in images]
    pairs = len(files) * (len(files) - 1) // 2
    found: Report = {"pairs": pairs, "false alarms": len(duplicate_rows(files))}
    for name, edit in COPIES.items():
        copies = [edit(image) for image in images[:281]]
        right = sum(row == other for row, other in duplicate_rows(files, copies))
        found[f"missed, {name}"] = f"{len(copies) - right} of {len(copies)}"
    print(f"\n{title}: {found}", flush=True)
    return {title: found}


def at_scale(sky: list[Image.Image], scratch: Path) -> Report:
    rng, files = np.random.default_rng(0), [scratch / f"{n}.jpg" for n in range(COUNT)]
    grounds = [np.asarray(image.resize((500, 375))) // 2 for image in sky]
    for number, file in enumerate(files[:-PLANTED]):
        tint = Image.fromarray(rng.integers(128, size=(3, 4, 3), dtype=np.uint8)).resize((500, 375))
        Image.fromarray(grounds[number % len(sky)] + np.asarray(tint)).save(file, quality=90)
    for original, copy in zip(files, files[-PLANTED:], strict=False):
        copy.write_bytes(saved(Image.open(original), 0.5, 75))
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, perf_counter()
    pairs = duplicate_rows(files)
    found = {
        "seconds": round(perf_counter() - start),
        "MB added to the peak": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
        // 1000,
        "planted": PLANTED,
        "found": sum(other - row == COUNT - PLANTED for row, other in pairs),
        "pairs": len(pairs),
    }
    print(f"\n{COUNT:,} JPEGs of 500×375: {found}")
    return {"at scale": found}


def measure(scratch: Path) -> Report:
    sky = [Image.open(file).convert("RGB") for file in sorted(ROOT.glob("data/sky/*/*/*.jpg"))]
    found = at_scale(sky, scratch) | errors("sky", sky)  # first, while the peak of memory is low
    garments = feedlab.load("fashion")["test"][:GARMENTS]["image"]
    for title, side in [("large garments on white", 320), ("small garments on white", 100)]:
        found |= errors(title, [on_white(garment, side) for garment in garments])
    return found
