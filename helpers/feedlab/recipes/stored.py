"""Decode and resize each image once, and store it as uint8 with its colour axis first."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from datasets import Array3D, Dataset, Features
from torch.utils.data import DataLoader

from .batches import ArrowBatches, Batch, WholeBatches
from .images import Colour, as_tensor, eight_bits, opened, upright
from .labels import Names
from .loader import plain_loader
from .ranks import fresh_place, seeded
from .resized import check_fit, fitted
from .samples import Files, Transform, labels_for, undecoded

VALUES_PER_WRITE = 2**23  # `map` holds this many in memory, and a few copies of them


def store_small(
    dataset: Dataset,
    size: tuple[int, int] = (256, 256),
    *,
    fit: str = "squash",
    mode: str = "RGB",
    white: float | None = None,
    background: Colour = "white",
) -> Dataset:
    """`image` becomes `pixels`, uint8 (C, height, width). Other columns are kept.

    `fit` is "squash", "crop" or "pad". `mode` is "RGB", or "L" for grey.
    """
    check_fit(fit)
    if mode not in ("RGB", "L"):
        raise ValueError(f"mode must be 'RGB' or 'L', not {mode!r}.")
    files, (height, width) = undecoded(dataset, "image"), size
    kept = {name: kind for name, kind in files.features.items() if name != "image"}
    # `map` knows a module's function only by its name, and would reuse what an older one stored.
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    stored = files.map(
        partial(_shrink, (height, width), fit, mode, white, background, code),
        batched=True,
        batch_size=min(1000, max(1, VALUES_PER_WRITE // (len(mode) * height * width))),
        input_columns="image",
        remove_columns="image",
        features=Features({**kept, "pixels": Array3D((len(mode), height, width), "uint8")}),
    )
    return stored.with_format("torch", ["pixels"], output_all_columns=True, dtype=torch.uint8)


def _shrink(
    size: tuple[int, int],
    fit: str,
    mode: str,
    white: float | None,
    background: Colour,
    code: list[bytes],
    files: list[Any],
) -> dict[str, Any]:
    images = []
    for file in files:
        with opened(file) as image:
            pixels = as_tensor(upright(eight_bits(image, white, background)), mode)
        images.append(fitted(pixels, size, fit).numpy())
    return {"pixels": images}


class ConvertedImages(WholeBatches):
    """The dataset of `converted_loader`, which has its arguments."""

    def __init__(
        self,
        dataset: Dataset,
        size: tuple[int, int],
        mode: str = "RGB",
        *,
        transform: Transform | None = None,
        names: Names = None,
        **storing: Any,
    ) -> None:
        files = Files(dataset, "image")
        super().__init__(len(files))
        self.labels, self.names = labels_for(files, dataset, None, names)
        self.stored = ArrowBatches(store_small(files.rows, size, mode=mode, **storing))
        self.transform = transform

    def __getitems__(self, indices: Sequence[int]) -> Batch:
        batch = self.stored.__getitems__(indices)
        if self.transform:
            with seeded(*fresh_place()):
                batch["pixels"] = torch.stack([self.transform(one) for one in batch["pixels"]])
        if self.labels is not None:
            batch["labels"] = self.labels[torch.as_tensor(indices)]
        return batch


def converted_loader(
    dataset: Dataset,
    size: tuple[int, int],
    mode: str = "RGB",
    *,
    fit: str = "squash",
    transform: Transform | None = None,
    names: Names = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Whole batches of uint8 `pixels` (N, C, H, W) and `labels`, from what `store_small` stores.

    `transform` gets each sample, as uint8 (C, H, W). `options` go to the DataLoader.
    """
    storing = {"fit": fit, "white": white, "background": background}
    images = ConvertedImages(dataset, size, mode, transform=transform, names=names, **storing)
    return plain_loader(images, **options)
