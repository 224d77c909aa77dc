"""Counts that should fall, each as the share of its way from a start to a best."""

from collections.abc import Mapping
from typing import Any

from feedlab.widgets.markup import SKY
from feedlab.widgets.panel import View, drawing, to_png


def score_sheet(rows: Mapping[str, tuple[int, int, int, float]]) -> View:
    """A row is its count at the start, now and at best, and the share of the way that is closed."""
    with drawing(0.4 + 0.55 * len(rows)) as figure:
        axes = figure.add_axes((0.33, 0.02, 0.54, 0.84))
        for y, (name, (start, yours, best, closed)) in enumerate(rows.items()):
            axes.barh(y, 1, 0.6, color="#EEEEEE")
            axes.barh(y, closed, 0.6, color=SKY)
            axes.text(-0.59, y, name, va="center")
            axes.text(-0.02, y, f"{start:,}", ha="right", va="center")
            axes.text(0.5, y, f"yours: {yours:,} ({closed:.0%})", ha="center", va="center")
            axes.text(1.02, y, f"{best:,}", va="center")
        axes.text(-0.02, -0.7, "start", ha="right", weight="bold")
        axes.text(1.02, -0.7, "best", weight="bold")
        axes.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        axes.set_axis_off()
        said = ", ".join(f"{name} {row[-1]:.0%}" for name, row in rows.items())
        return View(to_png(figure), description=f"The share of the way that is closed: {said}")


def waveforms(clips: Mapping[str, Any]) -> View:
    """Clips side by side, on one scale."""
    with drawing(1.8) as figure:
        figure.set_layout_engine("constrained")
        plots = figure.subplots(1, len(clips), sharey=True, squeeze=False)[0]
        for plot, (title, samples) in zip(plots, clips.items(), strict=True):
            plot.plot(samples, linewidth=0.4)
            plot.set(title=title, xlabel="sample")
        return View(to_png(figure), description=f"Waveforms: {', '.join(clips)}")
