"""Ways to store a dataset, projected to its full size: disk space beside reading time."""

import statistics
from collections.abc import Mapping

import ipywidgets
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from feedlab.measuring.forecasting import byte_unit, format_bytes
from feedlab.measuring.timing import format_seconds, time_unit
from feedlab.widgets.fonts import wrap
from feedlab.widgets.markup import ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png
from feedlab.widgets.ways import as_costs

LARGEST_ENTRY = 10**15  # a browser holds whole numbers exactly up to about this
DWARFS = 5  # times the other bars: a longer bar or a larger disk would flatten them all


def cache_chart(
    ways: Mapping[str, tuple[float, float]], *, rows: int = 16_500, disk_gb: float = 10
) -> Panel:
    """Show which ways of storing a dataset fit on a disk, and how long an epoch of each takes.

    Each way is a pair, measured per row: bytes stored, and seconds to read. `rows` and `disk_gb`
    fill two boxes, in which the reader can type any others.
    """
    ways = as_costs(ways, advice='cache_chart needs ways, such as {"uint8": (200_000, 0.001)}.')
    if not (rows >= 1 and disk_gb >= 0):
        raise ValueError(f"Give 1 row or more and 0 GB or more, not {rows} and {disk_gb}.")
    names = list(ways)

    def draw(rows: float, disk_gb: float) -> View:
        rows = round(rows)
        sizes, times = ([ways[name][part] * rows for name in names] for part in (0, 1))
        disk, height = disk_gb * 1e9, 0.9 + 0.36 * len(names)
        with drawing(height) as figure:
            left, right = (
                figure.add_axes((start, 0.55 / height, 0.33, 1 - 0.65 / height))
                for start in (0.26, 0.65)
            )
            _draw_sizes(left, sizes, disk)
            _draw_times(right, times)
            left.set_yticks(range(len(names)), [wrap(name, 25) for name in names])
            for axes in (left, right):
                axes.set_ylim(len(names) - 0.5, -0.5)
                axes.xaxis.set_major_locator(MaxNLocator(3))
            over = ", ".join(name for name, size in zip(names, sizes, strict=True) if size > disk)
            too_large = f"Too large for {disk_gb:,.10g} GB: {over or 'none'}."
            return View(to_png(figure), f"Projected to {rows:,} rows. {too_large}")

    return Panel(
        draw,
        {
            # A box for whole numbers would read 1e6 as 16.
            "rows": ipywidgets.BoundedFloatText(
                rows, min=1, max=LARGEST_ENTRY, step=1, description="rows"
            ),
            "disk_gb": ipywidgets.BoundedFloatText(
                disk_gb, min=0, max=LARGEST_ENTRY, description="free disk (GB)"
            ),
        },
    )


def _draw_sizes(axes: Axes, sizes: list[float], disk: float) -> None:
    shows_disk = disk <= DWARFS * max(sizes)
    reach = max(*sizes, disk if shows_disk else 0, 1)
    unit, scale = byte_unit(reach)
    colours = [ORANGE if size > disk else SKY for size in sizes]
    bars = axes.barh(range(len(sizes)), [size / scale for size in sizes], 0.65, color=colours)
    ground = {"color": "white", "pad": 3.5}  # or the dotted line seems to strike a label through
    axes.bar_label(bars, [*map(format_bytes, sizes)], padding=5, size=9, bbox=ground)
    if shows_disk:
        axes.axvline(disk / scale, color="0.5", linestyle=":")
    key = "dotted: free disk" if shows_disk else "the disk has far more"
    axes.set(xlabel=f"cache ({unit}); {key}", xlim=(0, 1.35 * reach / scale))


def _draw_times(axes: Axes, times: list[float]) -> None:
    longest = min(max(times), DWARFS * statistics.median_low(times)) or max(times) or 1
    unit, scale = time_unit(longest)
    bars = axes.barh(range(len(times)), [min(t, longest) / scale for t in times], 0.65, color=SKY)
    labels = [format_seconds(t) + " (bar cut)" * (t > longest) for t in times]
    axes.bar_label(bars, labels, padding=3, size=9)
    axes.set(xlabel=f"reading one epoch ({unit})", xlim=(0, 2 * longest / scale), yticks=[])
