"""Boxes, masks and labels drawn over their image, for several ways side by side."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from PIL import ImageColor

from feedlab.widgets.fonts import wrap
from feedlab.widgets.images import LETTERS_ACROSS, as_pixels
from feedlab.widgets.markup import GREEN, ORANGE, PINK, RED, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png
from feedlab.widgets.seeding import seeded

COLOURS = [ORANGE, SKY, GREEN, PINK, RED, "#F0E442", "#B9A6F2"]
MASK_OPACITY = 0.55  # the object shows through
MOST_PIXELS = 800  # along a side: twice what a tile shows, and quick to draw

Target = Mapping[str, Any]
Names = Mapping[int, str] | Sequence[str]


def target_viewer(
    ways: Mapping[str, Callable[[int], tuple[Any, Target]]],
    count: int,
    names: Names | None = None,
    measures: Mapping[str, Callable[[Any, Target], Any]] | None = None,
    *,
    start: int = 0,
    draws: int = 1,
) -> Panel:
    """Draw what each way returns for an image's number, from 0 to `count` - 1: `(image, target)`.

    A target is a dict with any of "boxes" (XYXY, in pixels), "masks" and "labels". Each of the
    `measures` makes a number of the two. With more `draws`, a slider seeds the ways' randomness.
    """
    if not ways or count < 1:
        raise ValueError("target_viewer needs at least one way and one image.")

    def draw(number: int, draw: int = 1) -> View:
        lines, width = [], 1 / len(ways)
        with drawing(3.4) as figure:
            for position, (name, way) in enumerate(ways.items()):
                with seeded(draw * count + number):
                    image, target = way(number)
                axes = figure.add_axes(((position + 0.02) * width, 0.02, 0.96 * width, 0.86))
                _draw_target(axes, as_pixels(image), target, names)
                axes.set_title(wrap(name, LETTERS_ACROSS // len(ways)), pad=12)
                found = [_said(k, f(image, target)) for k, f in (measures or {}).items()]
                lines.append(f"{name}: {', '.join(found)}" if found else name)
            return View(to_png(figure), "\n".join(lines))

    controls = {"number": ipywidgets.IntSlider(start, 0, count - 1, description="image")}
    if draws > 1:
        controls["draw"] = ipywidgets.IntSlider(1, 1, draws, description="draw")
    return Panel(draw, controls)


def _said(name: str, value: Any) -> str:
    if isinstance(value, int):
        return f"{name} {value}"
    return f"no {name}" if np.isnan(float(value)) else f"{name} {float(value):.2f}"


def _draw_target(axes: Axes, pixels: np.ndarray, target: Target, names: Names | None) -> None:
    (height, width), step = pixels.shape[:2], 1 + max(pixels.shape) // MOST_PIXELS
    shown = pixels[::step, ::step].astype(float)
    labels = [int(label) for label in target.get("labels", ())]

    def colour_of(place: int) -> str:
        """By class, so that an object keeps its colour when others are cropped away."""
        return COLOURS[(labels[place] if place < len(labels) else place) % len(COLOURS)]

    for place, mask in enumerate(target.get("masks", ())):
        if tuple(mask.shape) != (height, width):
            raise ValueError(f"A mask is {tuple(mask.shape)}, but its image is {(height, width)}.")
        on, tint = np.asarray(mask.cpu())[::step, ::step] > 0, colour_of(place)
        shown[on] += MASK_OPACITY * (np.array(ImageColor.getrgb(tint)) - shown[on])
    axes.imshow(shown.astype(np.uint8), extent=(0, width, height, 0))
    for place, box in enumerate(target.get("boxes", ())):
        (x1, y1, x2, y2), colour = box.tolist(), colour_of(place)
        axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=colour, lw=1.5))
        if place < len(labels):
            text = str(names[labels[place]] if names else labels[place])
            tag = {"facecolor": colour, "linewidth": 0, "pad": 1}
            axes.text(x1, y1, text, size=8, va="bottom", bbox=tag)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
