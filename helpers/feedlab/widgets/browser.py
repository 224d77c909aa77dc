"""Page through a dataset's images or clips, a class at a time if wanted."""

import math
from typing import Any

import ipywidgets
import numpy as np
from datasets import Audio, ClassLabel, Dataset, Image
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from feedlab.loading.scales import read_image
from feedlab.recipes.audio import read_audio_as_stored
from feedlab.widgets.images import as_pixels, tiles
from feedlab.widgets.markup import BLUE
from feedlab.widgets.panel import Panel, Place, View, drawing, to_png

COLUMNS, ROWS = 6, 2
PER_PAGE = COLUMNS * ROWS
EVERY_CLASS = -2  # -1 is how `datasets` marks a row that has no label


def browse(dataset: Dataset) -> Panel:
    """Page through a split's images or clips, by class. Only the rows on the page are decoded."""
    if not isinstance(dataset, Dataset) or len(dataset) == 0:
        raise ValueError('browse needs one split with rows in it, such as dataset["train"].')
    dataset = dataset.with_format(None)
    column = _column_of(dataset, (Image, Audio)) or "image"
    if column not in dataset.column_names:
        raise ValueError(f"None of the columns {dataset.column_names} holds images or audio.")
    is_audio = isinstance(dataset.features[column], Audio)
    media = dataset.select_columns(column)
    if is_audio:
        media = media.cast_column(column, Audio(decode=False))
    elif isinstance(dataset.features[column], Image):
        media = media.with_transform(lambda rows: {column: [*map(read_image, rows[column])]})
    else:
        media = media.with_format("numpy")
    label = _column_of(dataset, (ClassLabel,))
    names = dataset.features[label].names if label else []
    labels = np.full(len(dataset), -1)
    if label:
        labels = (
            dataset.select_columns(label).with_format("arrow")[:][label].fill_null(-1).to_numpy()
        )

    def rows_of(chosen: int) -> np.ndarray:
        return (
            np.arange(len(dataset)) if chosen == EVERY_CLASS else np.flatnonzero(labels == chosen)
        )

    def pages_of(chosen: int) -> int:
        return max(1, math.ceil(len(rows_of(chosen)) / PER_PAGE))

    def draw(page: int, chosen: int = EVERY_CLASS) -> View:
        matching = rows_of(chosen)
        shown = matching[(page - 1) * PER_PAGE :][:PER_PAGE].tolist()
        titles = [f"{row}: {names[labels[row]]}" if labels[row] >= 0 else str(row) for row in shown]
        with drawing(3.3) as figure:
            pictures = []
            for place, row in zip(tiles(figure, titles, COLUMNS, ROWS), shown, strict=True):
                if is_audio:
                    _draw_clip(figure, place, media[row][column])
                else:
                    pictures.append((as_pixels(media[row][column]), place))
            caption = f"Page {page} of {pages_of(chosen):,}, from {len(matching):,} rows."
            return View(
                to_png(figure, pictures), f"{caption} Each title starts with the row's index."
            )

    page = ipywidgets.BoundedIntText(1, min=1, max=pages_of(EVERY_CLASS), description="page")
    if not label:
        return Panel(draw, {"page": page})
    options = [("all", EVERY_CLASS), *((name, number) for number, name in enumerate(names))]
    chosen = ipywidgets.Dropdown(options=options, description="class")

    def back_to_first_page(change: Any) -> None:
        page.value = 1
        page.max = pages_of(change.new)

    chosen.observe(back_to_first_page, "value")
    return Panel(draw, {"chosen": chosen, "page": page})


def _column_of(dataset: Dataset, kinds: tuple[type, ...]) -> str | None:
    return next((name for name, held in dataset.features.items() if isinstance(held, kinds)), None)


def _draw_clip(figure: Figure, place: Place, clip: Any) -> None:
    left, bottom, width, height = place
    samples, rate = read_audio_as_stored(clip)
    wave = samples[:: max(1, len(samples) // 600)].numpy()
    x, y = np.linspace(left, left + width, len(wave)), bottom + height * (0.57 + 0.43 * wave)
    figure.add_artist(Line2D(x, y, color=BLUE, linewidth=0.5))
    length = f"{len(samples) / rate:.2f} s, {rate / 1000:g} kHz"
    figure.text(left + width / 2, bottom, length, ha="center", size=8)
