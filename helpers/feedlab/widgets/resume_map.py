"""Which samples of an epoch were lost or repeated, when it was stopped and resumed."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import ipywidgets
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from feedlab.widgets.markup import ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

# A colour, and how the sample's number is written, so that colour is not the only sign.
FATES = {
    "before the stop": ("#DDDDDD", "{}"),
    "after it": (SKY, "{}"),
    "(repeated)": (ORANGE, "({})"),
    "× lost": ("white", "×"),
}
EDGE = "#999999"
COLUMNS = 24
MOST_SAMPLES = 480  # twenty rows of readable numbers


def resume_map(ways: Mapping[str, tuple[Iterable[int], Iterable[int]]], samples: int) -> Panel:
    """Show what became of the ids 0 to `samples` - 1, from `{name: (ids before, ids after)}`."""
    if not 0 < samples <= MOST_SAMPLES:
        raise ValueError(f"resume_map draws 1 to {MOST_SAMPLES} samples, not {samples}.")
    if not ways:
        raise ValueError('resume_map needs a way, such as {"mine": ([0, 1], [2, 3])}.')
    runs = {name: [[int(id_) for id_ in ids] for ids in lives] for name, lives in ways.items()}
    if strays := {id_ for run in runs.values() for ids in run for id_ in ids} - set(range(samples)):
        raise ValueError(f"The id {min(strays)} is not among the {samples} samples, from 0 on.")

    def draw(name: str, by_arrival: bool) -> View:
        before, after = runs[name]
        times, rows = Counter(before + after), math.ceil(samples / COLUMNS)
        order = list(dict.fromkeys([*before, *after, *range(samples)]))
        early, late, repeated, lost = FATES
        once = {id_: early if id_ in before else late for id_ in times if times[id_] == 1}
        fates = {id_: once.get(id_, repeated if times[id_] else lost) for id_ in order}
        height = 0.45 + 0.33 * rows
        with drawing(height) as figure:
            axes = figure.add_axes((0.01, 0.02, 0.98, 0.98 - 0.4 / height))
            boxes, colours = [], []
            for place, id_ in enumerate(order if by_arrival else range(samples)):
                (y, x), (colour, written) = divmod(place, COLUMNS), FATES[fates[id_]]
                boxes.append([(x, y), (x + 0.92, y), (x + 0.92, y + 0.9), (x, y + 0.9)])
                colours.append(colour)
                axes.text(x + 0.46, y + 0.47, written.format(id_), ha="center", va="center", size=8)
            axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors=EDGE))
            axes.set(xlim=(-0.1, COLUMNS), ylim=(rows, -0.1))
            axes.set_axis_off()
            key = [Patch(fc=colour, ec=EDGE, label=fate) for fate, (colour, _) in FATES.items()]
            figure.legend(handles=key, loc="upper right", ncols=4, borderaxespad=0.1)
            counts = Counter(fates.values())
            caption = f"{name}: {counts[lost]} lost and {counts[repeated]} repeated, of {samples}."
            return View(to_png(figure), caption)

    controls = {
        "name": ipywidgets.Dropdown(options=list(runs), description="way"),
        "by_arrival": ipywidgets.Checkbox(True, description="in order of arrival"),
    }
    return Panel(draw, controls)
