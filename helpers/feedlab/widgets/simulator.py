"""What if? A simulated epoch as a timeline, under sliders for its stages and settings."""

from collections.abc import Callable, Sequence
from typing import Any

import ipywidgets
import numpy as np

from feedlab.widgets.markup import GREEN, RED, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

Simulate = Callable[..., Sequence[tuple[float, float, float, float]]]


def loader_simulator(simulate: Simulate) -> Panel:
    """Draw what `simulate(waiting, computing, step, workers, cores, prefetch, uneven)` returns.

    That is, for each batch: when it was begun and was ready, and when its step began and ended.
    """

    def draw(
        read: int, decode: int, transform: int, step: int,
        workers: int, cores: int, prefetch: int, uneven: float,
    ) -> View:  # fmt: skip
        times = read / 1000, (decode + transform) / 1000, step / 1000
        begun, ready, began, ended = np.array(simulate(*times, workers, cores, prefetch, uneven)).T
        idle_from = np.r_[0, ended[:-1]]
        with drawing(3.2) as figure:
            axes = figure.add_axes((0.11, 0.16, 0.86, 0.73))
            edges: dict[str, Any] = {"edgecolor": "white", "linewidth": 0.5, "height": 0.8}
            rows = 1 + np.arange(len(begun)) % workers if workers else np.ones(len(begun))
            axes.barh(rows, ready - begun, left=begun, color=SKY, label="making a batch", **edges)
            axes.barh(0, ended - began, left=began, color=GREEN, label="step", **edges)
            axes.barh(0, began - idle_from, 0.3, idle_from, color=RED, label="the model waits")
            names = [f"worker {number}" for number in range(workers)] or ["loader"]
            axes.set_yticks(range(1 + len(names)), ["model", *names], size=9)
            axes.set(xlim=(0, ended[-1]), ylim=(len(names) + 0.6, -0.6), xlabel="time (s)")
            figure.legend(loc="upper center", ncols=3, frameon=False)
            waits = float((began - idle_from)[1:].sum() / (ended[-1] - began[0]))
            caption = (
                f"{len(begun)} batches take {ended[-1]:.2f} s. "
                f"After the first, the model waits {waits:.0%} of the time."
            )
            return View(to_png(figure), caption)

    def milliseconds(name: str, start: int, least: int = 0) -> ipywidgets.IntSlider:
        return ipywidgets.IntSlider(start, least, 300, 10, description=f"{name} (ms)")

    return Panel(
        draw,
        {
            "read": milliseconds("read", 120),
            "decode": milliseconds("decode", 40),
            "transform": milliseconds("transform", 20),
            "step": milliseconds("step", 40, least=10),
            "workers": ipywidgets.IntSlider(2, 0, 12, description="workers"),
            "cores": ipywidgets.IntSlider(2, 1, 12, description="cores"),
            "prefetch": ipywidgets.IntSlider(2, 1, 8, description="prefetch"),
            "uneven": ipywidgets.FloatSlider(0, min=0, max=1.2, step=0.2, description="uneven"),
        },
    )
