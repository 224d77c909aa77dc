"""One image after each stage of a pipeline, and the time that each stage takes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
import numpy as np
import torch
from matplotlib.axes import Axes
from PIL import Image

from feedlab.measuring.timing import format_seconds
from feedlab.widgets.fonts import wrap
from feedlab.widgets.images import LETTERS_ACROSS, as_pixels
from feedlab.widgets.markup import GREY, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png
from feedlab.widgets.seeding import seeded
from feedlab.widgets.style import WIDTH

DRAWS = 20  # on the slider: enough to meet both small and large crops
LONGEST_NAME = 24  # letters on a line beside a bar

Pipelines = Mapping[str, Mapping[str, float]]


def stage_viewer(stages: Mapping[str, Callable[[Any], Any]], files: Sequence[Any]) -> Panel:
    """Show what each stage of a pipeline makes of one image, with its type and size.

    The first stage gets one of `files`, and each later one the result of the stage before.
    """
    if not stages or not len(files):
        raise ValueError("stage_viewer needs at least one stage and one file.")

    def draw(image: int, draw: int) -> View:
        width, value, pictures, titles = 1 / len(stages), files[image], [], []
        side = min(WIDTH * width * 0.94, 2.6)
        height = side + 0.85
        with seeded(draw), drawing(height) as figure:
            for position, (name, stage) in enumerate(stages.items()):
                value, middle = stage(value), (position + 0.5) * width
                heading, below = wrap(name, LETTERS_ACROSS // len(stages)), _describe(value)
                figure.text(middle, 1 - 0.2 / height, heading, ha="center", va="center")
                figure.text(middle, 0.2 / height, below, ha="center", va="center", size=9)
                place = (middle - 0.47 * width, 0.45 / height, 0.94 * width, side / height)
                pictures.append((as_pixels(value), place))
                titles.append(f"{name}: {' '.join(below.split())}")
            floats = torch.is_tensor(value) and value.is_floating_point()
            caption = "A screen shows floats from 0 to 1, so values outside that range are clipped."
            description = "\n".join(titles)
            return View(to_png(figure, pictures), caption * floats, description=description)

    controls = {
        "image": ipywidgets.IntSlider(0, 0, len(files) - 1, description="image"),
        "draw": ipywidgets.IntSlider(1, 1, DRAWS, description="draw"),
    }
    return Panel(draw, controls)


def _describe(value: Any) -> str:
    if isinstance(value, Image.Image):
        kind, values = f"PIL {value.width} × {value.height}", np.asarray(value)
    else:
        kind, values = f"{str(value.dtype).removeprefix('torch.')} {tuple(value.shape)}", value
    return f"{kind}\n{values.nbytes / 1000:,.0f} kB"


def stage_costs(charts: Mapping[str, Pipelines]) -> View:
    """Chart what each stage costs, from `{title: {pipeline: {stage: seconds for an image}}}`.

    The charts stand side by side, each on a scale of its own.
    """
    try:
        bars = [sum(map(len, pipelines.values())) + len(pipelines) for pipelines in charts.values()]
        totals = [
            f"{title}, {name}: {format_seconds(sum(stages.values()))}"
            for title, pipelines in charts.items()
            for name, stages in pipelines.items()
        ]
    except (AttributeError, TypeError):
        totals = []
    if not totals:
        raise ValueError('stage_costs needs costs, such as {"JPEG": {"mine": {"decode": 0.002}}}.')
    height = 0.45 + 0.26 * max(bars)
    with drawing(height) as figure:
        for position, (title, pipelines) in enumerate(charts.items()):
            place = (
                position / len(charts) + 0.18,
                0.02,
                1 / len(charts) - 0.2,
                0.98 - 0.3 / height,
            )
            axes = figure.add_axes(place)
            axes.set_title(f"{title}: time for an image")
            _draw_bars(axes, pipelines, max(bars))
        return View(to_png(figure), description="\n".join(totals))


def _draw_bars(axes: Axes, pipelines: Pipelines, room: int) -> None:
    rows = []
    for pipeline, stages in pipelines.items():
        rows.append((f"{pipeline}, in all", sum(stages.values()), True))
        rows += [(stage, seconds, False) for stage, seconds in stages.items()]
    names, seconds, is_total = zip(*rows, strict=True)
    colours = [GREY if total else SKY for total in is_total]
    bars = axes.barh(range(len(rows)), seconds, 0.7, color=colours)
    axes.bar_label(bars, [format_seconds(each) for each in seconds], padding=3, size=9)
    axes.set_yticks(range(len(rows)), [wrap(name, LONGEST_NAME) for name in names], size=9)
    for label, total in zip(axes.get_yticklabels(), is_total, strict=True):
        label.set_fontweight("bold" if total else "normal")
    axes.set(xticks=[], xlim=(0, 1.3 * max(seconds) or 1), ylim=(room - 0.5, -0.5))
    axes.spines["bottom"].set_visible(False)
