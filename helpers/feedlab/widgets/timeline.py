"""A lane for the training loop and one for each worker, drawn from recorded events."""

from collections.abc import Mapping

import ipywidgets
from matplotlib.patches import Patch

from feedlab.measuring.epochs import EpochLog
from feedlab.measuring.timing import format_seconds
from feedlab.widgets.markup import BLUE, ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

# A colour, a bar height and a label. The heights differ too, so colour is not the only sign.
LOOKS = {
    "step": (BLUE, 0.7, "training step"),
    "wait": (ORANGE, 0.25, "waiting for a batch"),
    "fetch": (SKY, 0.7, "fetching a batch, by number"),
}
BATCHES_AT_FULL_ZOOM = 8  # few enough that each one's number can be read
NARROWEST_NUMBERED = 1 / 60  # of the picture's width: a narrower bar has no room for its number


def timeline(recordings: Mapping[str, EpochLog]) -> Panel:
    """Show where the time of an epoch goes: draw results of `record_epochs`, by name."""
    logs = recordings.values() if isinstance(recordings, Mapping) else ()
    if not logs or not all(isinstance(log, EpochLog) for log in logs):
        raise ValueError('timeline needs a dict, such as {"no workers": record_epochs(...)}.')

    def draw(name: str, zoom: int, position: float) -> View:
        every, shown = recordings[name].events, recordings[name].seconds / zoom
        first = (recordings[name].seconds - shown) * position / 100
        last = first + shown
        events = tuple(e for e in every if e.end >= first and e.start <= last)
        fetchers = sorted({e.worker for e in every if e.kind == "fetch"}, key=lambda w: w or 0)
        lanes = [
            "training loop",
            *("its own fetching" if w is None else f"worker {w}" for w in fetchers),
        ]
        height = 1.3 + 0.4 * max(len(lanes), 3)
        with drawing(height) as figure:
            axes = figure.add_axes((0.16, 0.5 / height, 0.82, 1 - 0.9 / height))
            for lane, worker in enumerate([None, *fetchers]):
                for kind in ["fetch"] if lane else ["wait", "step"]:
                    colour, thickness, _ = LOOKS[kind]
                    here = [e for e in events if (e.kind, e.worker) == (kind, worker)]
                    bars = [(e.start, e.end - e.start) for e in here]
                    place = (lane - thickness / 2, thickness)
                    edge = "white" if lane else colour  # a white edge would swallow a short step
                    axes.broken_barh(bars, place, color=colour, edgecolor=edge, linewidth=0.5)
                    for e in here if lane else []:
                        start, end = max(e.start, first), min(e.end, last)
                        if end - start > shown * NARROWEST_NUMBERED:
                            middle = (start + end) / 2
                            axes.text(middle, lane, str(e.batch), ha="center", va="center", size=8)
            for e in events:
                if e.kind == "wait" and e.epoch and not e.batch:
                    axes.axvline(e.start, color="black", linestyle=":")
            axes.set_yticks(range(len(lanes)), lanes)
            axes.set(xlim=(first, last), ylim=(len(lanes) - 0.5, -0.5))
            axes.ticklabel_format(axis="x", useOffset=False)
            axes.set_xlabel("time (s); a dotted line starts a new epoch")
            key = [Patch(color=colour, label=label) for colour, _, label in LOOKS.values()]
            figure.legend(handles=key, loc="upper right", ncols=3, borderaxespad=0.1)
            total, waiting = format_seconds(recordings[name].seconds), recordings[name].waiting
            return View(to_png(figure), f"{name}: {total} in all, {waiting:.0%} of it waiting.")

    batches = max(sum(e.kind == "step" for e in log.events) for log in logs)
    zoom = ipywidgets.IntSlider(1, 1, max(8, batches // BATCHES_AT_FULL_ZOOM), description="zoom")
    step = min(1, 50 / zoom.max)  # at most half a picture, so that no moment is skipped
    position = ipywidgets.FloatSlider(
        0, min=0, max=100, step=step, readout_format=".0f", description="move along (%)"
    )
    # With all of the recording in view, there is nowhere to move to.
    ipywidgets.dlink((zoom, "value"), (position, "disabled"), lambda value: value == 1)
    return Panel(
        draw,
        {
            "name": ipywidgets.Dropdown(options=list(recordings), description="loader"),
            "zoom": zoom,
            "position": position,
        },
    )
