"""A batch of speech and its labels, with both paddings shaded."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from feedlab.widgets.markup import BLUE, ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

IGNORED, SHADE = -100, "#DDDDDD"
MOST_ROWS = 16
MOST_COLUMNS = 28  # of tokens: more cannot be read, so a slider moves along them
OUTLINE_POINTS = 300  # along a waveform
SHORT_NAMES = {
    "<unk>": "?",
    "<|startoftranscript|>": "start",
    "<|endoftext|>": "end",
    "<|transcribe|>": "task",
    "<|notimestamps|>": "no ts",
}


def padding_viewer(
    clips: Sequence[Any],
    sampling_rate: int,
    labels: Mapping[str, Any],
    tokenizer: Any,
    *,
    padded_to: float | None = None,
) -> Panel:
    """Show unpadded mono `clips` as a batch, beside each named tensor of padded `labels`.

    The audio is padded to the longest clip, or to `padded_to` seconds.
    """
    rows = {name: tensor.tolist() for name, tensor in labels.items()}
    if not 0 < len(clips) <= MOST_ROWS or {len(each) for each in rows.values()} != {len(clips)}:
        raise ValueError(f"Give 1 to {MOST_ROWS} clips, and labels that have a row for each.")
    seconds = [len(clip) / sampling_rate for clip in clips]
    total, widest = padded_to or max(seconds), max(len(each[0]) for each in rows.values())

    def draw(name: str, first: int = 0) -> View:
        height = 0.95 + 0.3 * len(clips)
        bottom, tall = 0.5 / height, 1 - 0.85 / height
        with drawing(height) as figure:
            _draw_clips(figure.add_axes((0.02, bottom, 0.2, tall)), clips, seconds, total)
            axes, columns = figure.add_axes((0.25, bottom, 0.74, tall)), min(widest, MOST_COLUMNS)
            _draw_tokens(axes, [row[first : first + columns] for row in rows[name]], tokenizer)
            axes.set(xlim=(0, columns), ylim=(len(clips) - 0.5, -0.5), xticks=[], yticks=[])
            axes.set_xlabel(f"labels, from token {first}")
            key = {"padding: 0 or -100": SHADE, "text": SKY, "special token (? is <unk>)": ORANGE}
            handles = [Patch(color=colour, label=label) for label, colour in key.items()]
            figure.legend(handles=handles, loc="upper right", ncols=3, borderaxespad=0.1)
            silent = 1 - np.minimum(seconds, total).mean() / total
            ignored = (np.array(rows[name]) == IGNORED).mean()
            caption = f"{silent:.0%} of the audio is padding, and {ignored:.0%} of the labels."
            return View(to_png(figure), f"{name}: {caption}")

    controls = {"name": ipywidgets.Dropdown(options=list(rows), description="labels")}
    if widest > MOST_COLUMNS:
        controls["first"] = ipywidgets.IntSlider(0, 0, widest - MOST_COLUMNS, description="from")
    return Panel(draw, controls)


def _draw_clips(axes: Axes, clips: Sequence[Any], seconds: list[float], total: float) -> None:
    for row, (clip, length) in enumerate(zip(clips, seconds, strict=True)):
        parts = np.array_split(np.abs(np.asarray(clip)), min(OUTLINE_POINTS, len(clip)))
        outline = np.array([part.max() for part in parts])
        outline *= 0.42 / (outline.max() or 1)
        times = np.linspace(0, length, len(outline))
        axes.fill_between(times, row - outline, row + outline, color=BLUE, linewidth=0.4)
        axes.barh(row, max(total - length, 0), 0.88, length, color=SHADE)
    axes.set(xlim=(0, total), ylim=(len(clips) - 0.5, -0.5), yticks=[], xlabel="audio (s)")


def _draw_tokens(axes: Axes, rows: list[list[int]], tokenizer: Any) -> None:
    special, boxes, colours = set(tokenizer.all_special_ids), [], []
    for y, row in enumerate(rows):
        for x, token in enumerate(row):
            boxes.append([(x, y - 0.44), (x + 1, y - 0.44), (x + 1, y + 0.44), (x, y + 0.44)])
            colours.append(SHADE if token == IGNORED else ORANGE if token in special else SKY)
            if token != IGNORED:
                piece = tokenizer.convert_ids_to_tokens(token)
                text = SHORT_NAMES.get(piece) or piece.removeprefix("<|").removesuffix("|>")
                size = min(9, 640 / len(row) / max(len(text), 1))
                axes.text(x + 0.5, y, text.replace("Ġ", " "), ha="center", va="center", size=size)
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white"))
    axes.spines[:].set_visible(False)
