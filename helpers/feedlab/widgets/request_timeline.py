"""Each request that a server answered, as a wait and then a flow of bytes."""

from collections.abc import Mapping

import ipywidgets
from matplotlib.patches import Patch

from feedlab.measuring.slow_server import Request, Traffic
from feedlab.widgets.markup import BLUE, ORANGE, RED
from feedlab.widgets.panel import Panel, View, drawing, to_png

FEWEST_LANES = 2  # so that a lone request is a bar, and does not fill the picture


def request_timeline(recordings: Mapping[str, Traffic]) -> Panel:
    """Show when requests waited and when bytes flowed: draw a server's recordings, by name."""
    logs = recordings.values() if isinstance(recordings, Mapping) else ()
    if not logs or not all(isinstance(log, Traffic) for log in logs):
        raise ValueError("request_timeline needs a dict of results of `server.recording()`.")

    def draw(name: str, zoom: int, same_scale: bool) -> View:
        traffic = recordings[name]
        lanes = _lanes(traffic.requests)
        seconds = max(log.seconds for log in logs) if same_scale else traffic.seconds
        with drawing(2.9) as figure:
            axes = figure.add_axes((0.08, 0.17, 0.89, 0.7))
            for number, lane in enumerate(lanes, 1):
                waits = [(r.asked - traffic.start, r.answered - r.asked) for r in lane]
                flows = [(r.answered - traffic.start, r.ended - r.answered) for r in lane]
                axes.broken_barh(waits, (number - 0.15, 0.3), color=ORANGE, linewidth=0)
                axes.broken_barh(flows, (number - 0.4, 0.8), color=BLUE, linewidth=0)
                failures = [r.answered - traffic.start for r in lane if r.failed]
                axes.plot(failures, [number] * len(failures), "x", color=RED, markersize=9)
            axes.set(xlim=(0, seconds / zoom), ylim=(max(len(lanes), FEWEST_LANES) + 0.5, 0.5))
            axes.set(xlabel="time (s)", ylabel="requests at once")
            axes.set_yticks(range(1, len(lanes) + 1, 1 + len(lanes) // 9))
            key = [Patch(color=ORANGE, label="latency"), Patch(color=BLUE, label="bytes flow")]
            figure.legend(handles=key, loc="upper right", ncols=2, borderaxespad=0.1)
            return View(to_png(figure), f"{name}: {traffic}.")

    controls = {
        "name": ipywidgets.Dropdown(options=list(recordings), description="way"),
        "zoom": ipywidgets.IntSlider(1, 1, 30, description="zoom"),
        "same_scale": ipywidgets.Checkbox(False, description="one time scale for all"),
    }
    return Panel(draw, controls)


def _lanes(requests: list[Request]) -> list[list[Request]]:
    """Each request goes in the first lane that is free."""
    lanes: list[list[Request]] = []
    for request in sorted(requests, key=lambda request: request.asked):
        if free := next((lane for lane in lanes if lane[-1].ended <= request.asked), None):
            free.append(request)
        else:
            lanes.append([request])
    return lanes
