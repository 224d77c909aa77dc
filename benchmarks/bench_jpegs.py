"""1,000 detailed JPEGs of 720×480 to normalised 224×224: from the files, and from a cache."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import datasets
import numpy as np
import torch
from PIL import Image
from torch.utils.data import DataLoader

import jpeg_peers
from feedlab import recipes
from harness import ROOT, Report, available, drain, race
from jpeg_peers import BATCH, CORES, SIDE, STD, Epoch, normalise

COUNT = 1000
SWIN = "microsoft/swin-tiny-patch4-window7-224"
TOLERANCE = 4  # grey levels of 255, on average over a batch


def write_jpegs(folder: Path) -> list[str]:
    """The sky photographs with grain added, which makes them as costly as a camera's."""
    rng, files = np.random.default_rng(0), [str(folder / f"{n}.jpg") for n in range(COUNT)]
    grain = rng.normal(40, 9, (960, 720, 1)).astype(np.int16)
    for file, source in zip(files, cycle(sorted(ROOT.glob("data/sky/*/*/*.jpg"))), strict=False):
        pixels = (
            np.asarray(Image.open(source).resize((720, 480))) + grain[rng.integers(480) :][:480]
        )
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, quality=90)
    print(f"\nThe JPEGs average {np.mean([Path(f).stat().st_size for f in files]) / 1e3:.0f} kB.")
    return files


def column(loader: Any, name: str, then: Any = torch.as_tensor) -> Epoch:
    return lambda: (then(batch[name]) for batch in loader)


def verify(epochs: dict[str, Epoch], wanted: torch.Tensor) -> None:
    for name, epoch in epochs.items():
        first, *rest = (batch if n == 0 else len(batch) for n, batch in enumerate(epoch()))
        error = ((first - wanted).abs() * STD).mean().item()
        print(f"{name}: differs from the processor by {error:.2f} grey levels")
        assert error < TOLERANCE
        assert len(first) + sum(rest) == COUNT or "nested" in name


def timed(epochs: dict[str, Epoch]) -> dict[str, Any]:
    return {name: lambda epoch=epoch: drain(epoch()) for name, epoch in epochs.items()}


def measure(scratch: Path) -> Report:
    files = write_jpegs(scratch)
    photos = datasets.Dataset.from_dict({"image": files, "label": [0] * COUNT})
    photos = photos.cast_column("image", datasets.Image())
    photos = photos.map(batched=True, cache_file_name=str(scratch / "photos.arrow"))
    processed = partial(recipes.image_loader, photos, SWIN, batch_size=BATCH)
    wanted = next(iter(processed()))["pixel_values"]
    later = later_epochs(photos, processed, wanted, scratch)  # first: TensorFlow's threads linger
    return {**first_epoch(files, processed, wanted), **later}


def first_epoch(files: list[str], processed: Any, wanted: torch.Tensor) -> Report:
    threaded = partial(recipes.threaded_loader, files, [0] * COUNT, batch_size=BATCH)
    workers = {"num_workers": CORES, "persistent_workers": True}
    epochs = {
        "the processor (lesson 02's recipe)": column(processed(), "pixel_values"),
        "the processor, workers": column(processed(**workers), "pixel_values"),
        "lesson 06's recipe": column(threaded(threads=CORES), "pixels", normalise),
        "lesson 06's recipe, in workers": column(
            threaded(threads=1, **workers), "pixels", normalise
        ),
    }
    verify(epochs, wanted)  # this starts the workers, before any peer has threads to be forked
    peers = available({name: partial(peer, files) for name, peer in jpeg_peers.FROM_FILES.items()})
    verify(peers, wanted)

    def decode(file: str, size: tuple[int, int] | None) -> None:
        with Image.open(file) as image:
            image.draft("RGB", size)
            image.load()

    pool = ThreadPoolExecutor(CORES)
    floors = {
        "decoding alone": lambda: drain(pool.map(partial(decode, size=None), files)),
        "decoding alone, draft": lambda: drain(pool.map(partial(decode, size=(SIDE, SIDE)), files)),
    }
    return race("1,000 JPEGs, from the files", {**timed(epochs), **timed(peers), **floors})


def later_epochs(photos: Any, processed: Any, wanted: torch.Tensor, scratch: Path) -> Report:
    processor = processed().dataset.processor
    floats = datasets.Features(pixel_values=datasets.Array3D((3, SIDE, SIDE), "float32"))
    options = {"batched": True, "batch_size": BATCH, "remove_columns": photos.column_names}

    def store(rows: dict[str, Any]) -> dict[str, Any]:
        return {"pixel_values": processor(rows["image"], return_tensors="np")["pixel_values"]}

    nested = photos.take(BATCH).map(store, **options).with_format("torch")
    arrays = photos.map(store, features=floats, **options).with_format("torch")
    small = recipes.store_small(photos, (SIDE, SIDE))
    converted = partial(recipes.converted_loader, photos, (SIDE, SIDE), batch_size=BATCH)
    pixels = (row["pixels"] for row in small)
    peers = available({"LitData, uint8": partial(jpeg_peers.litdata, pixels, scratch / "litdata")})

    def epochs(shuffle: bool) -> dict[str, Epoch]:
        return {
            "the processor on the fly": column(processed(shuffle=shuffle), "pixel_values"),
            "map with no type (nested lists)": column(
                DataLoader(nested, BATCH, shuffle), "pixel_values"
            ),
            "float32 Array3D": column(DataLoader(arrays, BATCH, shuffle), "pixel_values"),
            **{name: peer(shuffle) for name, peer in peers.items()},
            "lesson 05's recipe": column(DataLoader(small, BATCH, shuffle), "pixels", normalise),
            "lesson 04's recipe": column(converted(shuffle=shuffle), "pixels", normalise),
        }

    verify(epochs(shuffle=False), wanted)
    shares = {"map with no type (nested lists)": BATCH / COUNT}
    return race("1,000 JPEGs, later epochs, shuffled", timed(epochs(shuffle=True)), shares=shares)
