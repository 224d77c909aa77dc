"""Images as a vision-language model gets them: tiles, and a row of tokens."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import Any

import ipywidgets
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from feedlab.widgets.images import as_pixels
from feedlab.widgets.markup import GREY, ORANGE, SKY
from feedlab.widgets.panel import Panel, Place, View, drawing, to_png

COLOURS = {"image": SKY, "text": ORANGE, "padding": GREY}
IGNORED, TILE_COLUMNS, TILE = -100, 4, 1.1  # the last in inches


def token_map(batches: Mapping[str, Mapping[str, Any]], processor: Any) -> View:
    """Each row of each batch as a bar of tokens, underlined where its labels count in the loss."""
    rows = [
        (title, batch, n)
        for title, batch in batches.items()
        for n in range(len(batch["input_ids"]))
    ]
    with drawing(height := 1.05 + 0.36 * len(rows)) as figure:
        _draw_tokens(figure, (0.24, 0.5 / height, 0.74, 1 - 0.9 / height), rows, processor)
        return View(to_png(figure), description=f"The tokens of {len(rows)} rows, by their kind")


def tile_viewer(
    process: Callable[[int], Mapping[str, Any]],
    processor: Any,
    sizes: Sequence[int] = (512, 1024, 1536, 2048),
) -> Panel:
    """The tiles and tokens of the one row that `process(longest_edge)` returns, for each size."""

    def draw(size: int) -> View:
        batch = process(size)
        tiles, tokens = batch["pixel_values"][0], batch["input_ids"][0]
        across = processor.decode(tokens).count("<row_1_col_") or TILE_COLUMNS  # SmolVLM's markers
        down = math.ceil((len(tiles) - 1) / across)
        with drawing(height := 1.3 + TILE * max(down, 1)) as figure:
            _draw_tokens(
                figure, (0.02, 0.5 / height, 0.96, 0.35 / height), [("", batch, 0)], processor
            )
            width, each = TILE / figure.get_figwidth(), TILE / height
            cells = [divmod(number, across) for number in range(len(tiles) - 1)]
            cells.append((0, across + 1 if cells else 0))  # the whole image
            places = [(x * width, 1 - (y + 1) * each, 0.97 * width, 0.97 * each) for y, x in cells]
            pictures = [*map(as_pixels, (tiles - tiles.min()) / (tiles.max() - tiles.min()))]
            count = int((tokens == processor.image_token_id).sum())
            megabytes = sum(column.nbytes for column in batch.values()) / 1e6
            caption = (
                f"{len(tiles)} tile(s), {count} image tokens of {len(tokens)} in all, and "
                f"{megabytes:.0f} MB of tensors."
            )
            return View(to_png(figure, zip(pictures, places, strict=True)), caption)

    return Panel(
        draw,
        {
            "size": ipywidgets.SelectionSlider(
                options=sizes, value=sizes[-1], description="longest_edge"
            )
        },
    )


def _draw_tokens(figure: Figure, place: Place, rows: list[Any], processor: Any) -> None:
    axes = figure.add_axes(place)
    for line, (_, batch, row) in enumerate(rows):
        pairs = zip(
            batch["input_ids"][row].tolist(), batch["attention_mask"][row].tolist(), strict=True
        )
        kinds = [
            "padding" if not real else "image" if token == processor.image_token_id else "text"
            for token, real in pairs
        ]
        for kind, start, count in _runs(kinds):
            axes.barh(line, count, 0.5, start, color=COLOURS[kind], linewidth=0)
        counted = (batch["labels"][row] != IGNORED).tolist() if "labels" in batch else []
        for counts, start, count in _runs(counted):
            axes.barh(line + 0.36, count, 0.14 * counts, start, color="black", linewidth=0)
    axes.set(
        xlabel="position",
        ylim=(len(rows) - 0.45, -0.4),
        xlim=(0, max(b["input_ids"].shape[1] for _, b, _ in rows)),
    )
    axes.set_yticks(range(len(rows)), ["" if row else title for title, _, row in rows])
    axes.tick_params(axis="y", length=0)
    key = (
        {**COLOURS, "counts in the loss": "black"}
        if any("labels" in b for _, b, _ in rows)
        else COLOURS
    )
    handles = [Patch(color=colour, label=name) for name, colour in key.items()]
    axes.legend(
        handles=handles,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=4,
        frameon=False,
        borderpad=0,
    )


def _runs(values: list[Any]) -> list[tuple[Any, int, int]]:
    """Each run's value, start and length."""
    groups = ((value, list(run)) for value, run in groupby(range(len(values)), values.__getitem__))
    return [(value, run[0], len(run)) for value, run in groups]
