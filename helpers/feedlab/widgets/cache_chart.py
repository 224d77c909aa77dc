"""Ways to store a dataset, projected to its full size: disk space beside reading time."""

import statistics
from collections.abc import Mapping

import ipywidgets
from matplotlib.ticker import MaxNLocator

from feedlab.measuring.forecasting import format_bytes
from feedlab.measuring.timing import format_seconds
from feedlab.widgets.markup import ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

SIZES = (1_000, 5_000, 16_500, 50_000, 200_000, 1_281_167)


def cache_chart(ways: Mapping[str, tuple[float, float]], *, rows: int = 16_500) -> Panel:
    """Each way is a pair, measured per row: bytes stored, and seconds to read."""
    if not ways:
        raise ValueError('cache_chart needs ways, such as {"uint8": (200_000, 0.001)}.')
    names = list(ways)

    def draw(rows: int, disk_gb: int) -> View:
        sizes, times = ([ways[name][part] * rows for name in names] for part in (0, 1))
        too_big = [size > disk_gb * 1e9 for size in sizes]
        height = 0.9 + 0.36 * len(names)
        with drawing(height) as figure:
            left, right = (
                figure.add_axes((start, 0.55 / height, 0.33, 1 - 0.65 / height))
                for start in (0.26, 0.65)
            )
            colours = [ORANGE if big else SKY for big in too_big]
            bars = left.barh(range(len(names)), [size / 1e9 for size in sizes], 0.65, color=colours)
            ground = {"color": "white", "pad": 0}  # or the dotted line strikes a label through
            left.bar_label(bars, [*map(format_bytes, sizes)], padding=3, size=9, bbox=ground)
            left.axvline(disk_gb, color="0.5", linestyle=":")
            left.set_xlabel("cache (GB); dotted: free disk")
            left.set_xlim(0, 1.35 * max(*sizes, disk_gb * 1e9) / 1e9)
            longest = min(max(times), 5 * statistics.median_low(times))  # one may take hours
            bars = right.barh(range(len(names)), [min(t, longest) for t in times], 0.65, color=SKY)
            labels = [format_seconds(t) + " (bar cut)" * (t > longest) for t in times]
            right.bar_label(bars, labels, padding=3, size=9)
            right.set(xlabel="reading one epoch (s)", xlim=(0, 1.7 * longest), yticks=[])
            left.set_yticks(range(len(names)), names)
            for axes in (left, right):
                axes.set_ylim(len(names) - 0.5, -0.5)
                axes.xaxis.set_major_locator(MaxNLocator(3))
            over = ", ".join(name for name, big in zip(names, too_big, strict=True) if big)
            caption = f"Projected to {rows:,} rows. Too large for {disk_gb} GB: {over or 'none'}."
            return View(to_png(figure), caption)

    options = [(f"{size:,}", size) for size in sorted({*SIZES, rows})]
    return Panel(
        draw,
        {
            "rows": ipywidgets.SelectionSlider(options=options, value=rows, description="rows"),
            "disk_gb": ipywidgets.IntSlider(10, 1, 100, description="free disk (GB)"),
        },
    )
