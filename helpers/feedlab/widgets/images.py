"""A row or grid of pictures with titles."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from PIL import Image

from feedlab.widgets.fonts import wrap
from feedlab.widgets.panel import Place, View, drawing, to_png
from feedlab.widgets.style import WIDTH

TITLE_HEIGHT = 0.42  # inches: two lines
LETTERS_ACROSS = 100  # of a title's size, in the picture's whole width
WIDEST_TILE = 2.6  # inches, so that one image does not fill the screen
TALLEST_TILE = 1.5  # times its width, so that one narrow image does not stretch every row


def show_images(
    images: Iterable[Any], titles: Iterable[object] | None = None, *, columns: int = 6
) -> View:
    """Draw PIL images or tensors. Integers are read as 0 to 255 and floats as 0 to 1."""
    pictures = [as_pixels(image) for image in images]
    labels = [""] * len(pictures) if titles is None else [str(title) for title in titles]
    if not pictures or len(labels) != len(pictures):
        raise ValueError(f"Got {len(pictures)} images and {len(labels)} titles: give one of each.")
    if columns < 1:
        raise ValueError(f"columns must be 1 or more, not {columns}.")
    columns = min(columns, len(pictures))
    tallest = min(max(p.shape[0] / p.shape[1] for p in pictures), TALLEST_TILE)
    tile_height = min(WIDTH / columns, WIDEST_TILE) * 0.94 * tallest
    row_height = tile_height + (TITLE_HEIGHT if any(labels) else 0.1)
    with drawing(row_height * math.ceil(len(pictures) / columns)) as figure:
        png = to_png(figure, zip(pictures, tiles(figure, labels, columns), strict=True))
    return View(png, description=", ".join(filter(None, labels)) or "images")


def tiles(figure: Figure, titles: Sequence[str], columns: int, rows: int = 0) -> list[Place]:
    """Write the titles in a grid, and return the place under each."""
    rows = rows or math.ceil(len(titles) / columns)
    height = 1 / rows - (TITLE_HEIGHT if any(titles) else 0.1) / figure.get_figheight()
    places = []
    for position, title in enumerate(titles):
        row, column = divmod(position, columns)
        left, bottom = column / columns, 1 - (row + 1) / rows
        text = wrap(title, LETTERS_ACROSS // columns)
        figure.text(
            left + 0.5 / columns, bottom + height + 0.02, text, ha="center", va="bottom", size=9
        )
        places.append((left + 0.03 / columns, bottom + 0.01, 0.94 / columns, height))
    return places


def as_pixels(image: Any) -> np.ndarray:
    """Any one image as uint8 `(H, W, 3)`."""
    if isinstance(image, Image.Image):
        return np.array(image.convert("RGB"))  # as it is: lesson 02 shows what goes uncorrected
    values = image.detach().cpu() if torch.is_tensor(image) else torch.tensor(np.asarray(image))
    if values.ndim == 2:
        values = values[None]
    if values.ndim == 3 and values.shape[0] in (1, 3):
        values = values.permute(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in (1, 3):
        raise ValueError(
            f"Cannot draw an array of shape {tuple(values.shape)}. "
            "An image is (H, W), (C, H, W) or (H, W, C), with 1 or 3 channels."
        )
    if values.is_floating_point() or values.dtype == torch.bool:
        values = (values.float().nan_to_num() * 255).round()
    return values.clamp(0, 255).to(torch.uint8).expand(-1, -1, 3).contiguous().numpy()
