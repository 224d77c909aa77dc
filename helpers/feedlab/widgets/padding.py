"""A batch of speech and its labels, with both paddings shaded."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from feedlab.widgets.fonts import letter_widths
from feedlab.widgets.markup import BLUE, ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

IGNORED, SHADE = -100, "#DDDDDD"
MOST_ROWS = 16
MOST_TOKENS = 72  # of a row: more would not fit on a screen, so a slider moves along them
LETTERS_ACROSS = 92  # in a line of tokens
LONGEST_CHARACTER = 4  # bytes, and so tokens
OUTLINE_POINTS = 300  # along a waveform
SHORT_NAMES = {
    "<unk>": "?",
    "<|startoftranscript|>": "start",
    "<|endoftext|>": "end",
    "<|transcribe|>": "task",
    "<|notimestamps|>": "no ts",
}


class Cell(NamedTuple):
    """One token, or the byte tokens that make a character together."""

    text: str
    colour: str
    tokens: int = 1

    @property
    def width(self) -> float:
        return max(sum(map(letter_widths, self.text)) + 1, 2 * self.tokens)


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
        wrapped = [wrapped_cells(row[first : first + MOST_TOKENS], tokenizer) for row in rows[name]]
        tops = np.cumsum([0, *(len(lines) + 0.3 for lines in wrapped)])
        height = 0.95 + 0.22 * tops[-1]
        bottom, tall = 0.5 / height, 1 - 0.85 / height
        with drawing(height) as figure:
            _draw_clips(figure.add_axes((0.02, bottom, 0.17, tall)), clips, seconds, total, tops)
            _draw_tokens(axes := figure.add_axes((0.21, bottom, 0.78, tall)), wrapped, tops)
            axes.set_xlabel(f"labels, from token {first}")
            key = {"padding: 0 or -100": SHADE, "text": SKY, "special token (? is <unk>)": ORANGE}
            handles = [Patch(color=colour, label=label) for label, colour in key.items()]
            figure.legend(handles=handles, loc="upper right", ncols=3, borderaxespad=0.1)
            silent = 1 - np.minimum(seconds, total).mean() / total
            ignored = (np.array(rows[name]) == IGNORED).mean()
            caption = f"{silent:.0%} of the audio is padding, and {ignored:.0%} of the labels."
            if len(rows[name][0]) > MOST_TOKENS:
                caption += (
                    f" Of {len(rows[name][0])} tokens, {MOST_TOKENS} are shown: move the slider."
                )
            return View(to_png(figure), f"{name}: {caption}")

    controls = {"name": ipywidgets.Dropdown(options=list(rows), description="labels")}
    if widest > MOST_TOKENS:
        controls["first"] = ipywidgets.IntSlider(0, 0, widest - MOST_TOKENS, description="from")
    return Panel(draw, controls)


def wrapped_cells(row: list[int], tokenizer: Any) -> list[list[Cell]]:
    """A row's tokens, in lines that fit the figure."""
    lines: list[list[Cell]] = [[]]
    special = set(tokenizer.all_special_ids)
    while row:
        cell = _first_cell(row, tokenizer, special)
        if sum(other.width for other in lines[-1]) + cell.width > LETTERS_ACROSS:
            lines.append([])
        lines[-1].append(cell)
        row = row[cell.tokens :]
    return lines


def _first_cell(row: list[int], tokenizer: Any, special: set[int]) -> Cell:
    if row[0] == IGNORED:
        return Cell("", SHADE)
    piece = tokenizer.convert_ids_to_tokens(row[0])
    if row[0] in special:
        return Cell(SHORT_NAMES.get(piece) or piece.removeprefix("<|").removesuffix("|>"), ORANGE)
    if piece.removeprefix("Ġ").isascii():
        return Cell(piece.removeprefix("Ġ"), SKY)
    # Such a token may hold only some of a character's bytes, and the next ones the rest.
    for count in range(1, 2 * LONGEST_CHARACTER):
        if IGNORED not in row[:count] and "\ufffd" not in (text := tokenizer.decode(row[:count])):
            return Cell(text.strip(), SKY, count)
    return Cell("…", SKY)


def _draw_clips(
    axes: Axes, clips: Sequence[Any], seconds: list[float], total: float, tops: np.ndarray
) -> None:
    for clip, length, middle in zip(clips, seconds, tops[:-1] + 0.5, strict=True):
        parts = np.array_split(np.abs(np.asarray(clip)), min(OUTLINE_POINTS, len(clip)))
        outline = np.array([part.max() for part in parts])
        outline *= 0.48 / (outline.max() or 1)
        times = np.linspace(0, length, len(outline))
        axes.fill_between(times, middle - outline, middle + outline, color=BLUE, linewidth=0.4)
        axes.barh(middle, max(total - length, 0), 0.96, length, color=SHADE)
    axes.set(xlim=(0, total), ylim=(tops[-1], 0), yticks=[], xlabel="audio (s)")


def _draw_tokens(axes: Axes, rows: list[list[list[Cell]]], tops: np.ndarray) -> None:
    boxes, colours = [], []
    for top, lines in zip(tops[:-1], rows, strict=True):
        for number, cells in enumerate(lines):
            x, y = 0.0, top + number
            for cell in cells:
                for left, right in pairwise(np.linspace(x, x + cell.width, cell.tokens + 1)):
                    boxes.append([(left, y), (right, y), (right, y + 1), (left, y + 1)])
                    colours.append(cell.colour)
                if cell.text:
                    axes.text(
                        x + cell.width / 2, y + 0.5, cell.text, ha="center", va="center", size=8.5
                    )
                x += cell.width
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white"))
    axes.set(xlim=(0, LETTERS_ACROSS), ylim=(tops[-1], 0), xticks=[], yticks=[])
    axes.spines[:].set_visible(False)
