"""Total time against the number of epochs, for ways with different costs up front."""

from collections.abc import Mapping

import ipywidgets
from matplotlib.ticker import MaxNLocator

from feedlab.measuring.timing import format_seconds
from feedlab.widgets.panel import Panel, View, drawing, to_png

DASHES = ["-", "--", "-.", ":"]


def break_even(ways: Mapping[str, tuple[float, float]]) -> Panel:
    """Each way is a pair: seconds spent once before training, and seconds per epoch."""
    if not ways:
        raise ValueError('break_even needs ways, such as {"convert once": (2.0, 0.1)}.')

    def draw(epochs: int) -> View:
        totals = {name: once + epochs * each for name, (once, each) in ways.items()}
        with drawing(3) as figure:
            axes = figure.add_axes((0.08, 0.16, 0.52, 0.8))
            lines = [
                axes.plot([0, epochs], [ways[name][0], total], DASHES[n % 4], linewidth=2)[0]
                for n, (name, total) in enumerate(totals.items())
            ]
            labels = [f"{name}: {format_seconds(total)}" for name, total in totals.items()]
            axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
            axes.set(xlabel="epochs trained", ylabel="total time (s)", xlim=(0, epochs), ylim=0)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            best = min(totals, key=totals.__getitem__)
            span = "1 epoch" if epochs == 1 else f"{epochs} epochs"
            return View(to_png(figure), f"Quickest for {span}, conversion included: {best}.")

    return Panel(draw, {"epochs": ipywidgets.IntSlider(4, 1, 30, description="epochs")})
