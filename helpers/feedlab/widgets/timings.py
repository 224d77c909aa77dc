"""Draw a comparison: each rival's median, every run, and the ratio."""

from typing import Any

import ipywidgets
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from feedlab.measuring.timing import Comparison, format_seconds
from feedlab.widgets.fonts import letter_widths, wrap
from feedlab.widgets.markup import GREY, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png
from feedlab.widgets.style import WIDTH

LONGEST_NAME = 40  # letters on a line: a longer name would leave the bars no room


def timings(comparison: Comparison, *, per: str = "run") -> Panel:
    """Chart the result of `compare`. `per` names what one run was, such as "epoch".

    A caption says so if the runs were too noisy to read.
    """
    if not isinstance(comparison, Comparison):
        raise TypeError("timings draws the result of compare: write timings(compare({...})).")
    names = list(comparison)
    labels = [wrap(name, LONGEST_NAME) for name in names]
    widest = max(letter_widths(line) for label in labels for line in label.split("\n"))
    every_run = [run for timing in comparison.values() for run in timing.runs]

    def draw(baseline: str, log_scale: bool) -> View:
        ratios = comparison.against(baseline)
        height = 0.75 + 0.36 * len(names)
        left = min(0.45, (0.25 + 0.08 * widest) / WIDTH)
        with drawing(height) as figure:
            axes = figure.add_axes((left, 0.55 / height, 0.7 - left, 1 - 0.65 / height))
            colours = [GREY + "99" if name == baseline else SKY for name in names]
            axes.barh(range(len(names)), [ratios[n].median for n in names], 0.65, color=colours)
            dots = [(run, row) for row, name in enumerate(names) for run in ratios[name].runs]
            axes.plot(*zip(*dots, strict=True), "k|", markersize=8)
            for row, name in enumerate(names):
                beside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "va": "center"}
                axes.text(1.02, row, f"{format_seconds(ratios[name].median)}", **beside)
                axes.text(1.02 + 0.1 / (0.7 - left), row, ratios[name].verdict, **beside)
            axes.set_yticks(range(len(names)), labels)
            axes.set_ylim(len(names) - 0.5, -0.5)
            if log_scale:
                axes.set_xscale("log")
                axes.set_xlim(min(every_run) / 10, max(every_run) * 1.2)
                axes.xaxis.set_minor_locator(NullLocator())
            axes.xaxis.set_major_locator(LogLocator(numticks=5) if log_scale else MaxNLocator(4))
            axes.xaxis.set_major_formatter(
                FuncFormatter(lambda s, _: format_seconds(s) if s else "0")
            )
            axes.set_xlabel(f"time per {per} (bar: median, ticks: each run)")
            return View(to_png(figure), comparison.noise, description=repr(ratios))

    return Panel(
        draw,
        {
            "baseline": ipywidgets.Dropdown(options=names, description="compare with"),
            "log_scale": ipywidgets.Checkbox(False, description="log scale"),
        },
    )
