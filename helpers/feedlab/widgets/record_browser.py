"""A TFRecord's records one at a time: the picture with its boxes, beside every feature."""

import textwrap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import islice
from typing import Any

import ipywidgets
from matplotlib.patches import Rectangle

from feedlab.loading.scales import read_image
from feedlab.widgets.images import as_pixels
from feedlab.widgets.markup import ORANGE
from feedlab.widgets.panel import Panel, View, drawing, to_png

MOST_RECORDS = 500  # they are held in memory, images and all
LONGEST_BYTES = 30  # a longer value would not fit on its line, and is seldom text
BOX = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]


def record_browser(records: Iterable[Mapping[str, list[Any]]]) -> Panel:
    """Browse the first records of `tfrecord.read(path)`."""
    kept = list(islice(records, MOST_RECORDS + 1))
    limit = f" Only the first {MOST_RECORDS} records are offered." * (len(kept) > MOST_RECORDS)
    del kept[MOST_RECORDS:]
    if not kept or not isinstance(kept[0], Mapping):
        raise ValueError("record_browser needs records: give it tfrecord.read(path).")

    def draw(number: int, boxes: bool) -> View:
        record = kept[number]
        corners = list(zip(*(record.get(edge, []) for edge in BOX), strict=False))
        with drawing(3) as figure:
            axes = figure.add_axes((0.01, 0.03, 0.35, 0.94))
            axes.set_axis_off()
            if record.get("image/encoded"):
                pixels = as_pixels(read_image(record["image/encoded"][0]))
                shape = pixels.shape[0] / pixels.shape[1]
                axes.imshow(pixels, extent=(0, 1, 1, 0), aspect=shape)
            for left, top, right, bottom in corners if boxes else []:
                size = right - left, bottom - top
                axes.add_patch(Rectangle((left, top), *size, fill=False, color=ORANGE, linewidth=2))
            listing = "\n".join(f"{name:24}{_brief(values)}" for name, values in record.items())
            figure.text(0.38, 0.96, listing, va="top", family="monospace", size=9, linespacing=1.7)
            caption = (
                f"Record {number} has {len(record)} features. Boxes: {len(corners) or 'none'}."
            )
            return View(to_png(figure), caption + limit)

    return Panel(
        draw,
        {
            "number": ipywidgets.IntSlider(0, 0, len(kept) - 1, description="record"),
            "boxes": ipywidgets.Checkbox(True, description="draw the boxes"),
        },
    )


def _brief(values: list[Any]) -> str:
    def one(value: Any) -> str:
        if isinstance(value, bytes) and len(value) > LONGEST_BYTES:
            return f"<{len(value):,} bytes>"
        if isinstance(value, bytes) and not value.isascii():
            with suppress(UnicodeDecodeError):  # or a class's name would be a row of escapes
                return f"{value.decode()!r} as UTF-8"
        return f"{value:.2f}" if isinstance(value, float) else repr(value)

    return f"[{textwrap.shorten(', '.join(map(one, values[:20])), 38, placeholder=' …')}]"
