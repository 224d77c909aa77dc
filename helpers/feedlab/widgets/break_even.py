"""Total time against the number of epochs, for ways with different costs up front."""

import math
from collections.abc import Mapping
from itertools import combinations

import ipywidgets
from matplotlib.ticker import MaxNLocator

from feedlab.measuring.timing import format_seconds, time_unit
from feedlab.widgets.fonts import wrap
from feedlab.widgets.panel import Panel, View, drawing, to_png
from feedlab.widgets.ways import as_costs

DASHES = ["-", "--", "-.", ":"]
MOST_PAIRED = 4  # ways. More have too many pairs to read, so each is set against the first only.
MOST_EPOCHS = 1000  # on the slider. A later crossing is still named.
ROOM_AFTER = 1.5  # times a crossing's epoch: far enough to see the lines part again

Costs = Mapping[str, tuple[float, float]]


def break_even(ways: Costs) -> Panel:
    """Show after how many epochs converting a dataset once has paid for itself.

    Each way is a pair: seconds spent once before training, and seconds per epoch.
    """
    ways = as_costs(ways, advice='break_even needs ways, such as {"convert once": (2.0, 0.1)}.')
    pairs = list(combinations(ways, 2))[: None if len(ways) <= MOST_PAIRED else len(ways) - 1]
    sentences = [_describe(ways, *pair) for pair in pairs]
    crossings = [(at, pair[0]) for pair in pairs if (at := _crossing(ways, *pair))]

    def draw(epochs: int) -> View:
        totals = {name: once + epochs * each for name, (once, each) in ways.items()}
        longest = max(totals.values())
        unit, size = time_unit(longest)
        with drawing(3) as figure:
            axes = figure.add_axes((0.08, 0.16, 0.52, 0.8))
            ends = [(ways[name][0] / size, total / size) for name, total in totals.items()]
            lines = [
                axes.plot([0, epochs], heights, DASHES[n % len(DASHES)], linewidth=2)[0]
                for n, heights in enumerate(ends)
            ]
            for at, name in crossings:
                if at <= epochs:
                    axes.plot(at, (ways[name][0] + at * ways[name][1]) / size, "ko", markersize=5)
            labels = [
                f"{wrap(name, 22)}: {format_seconds(total, like=longest)}"
                for name, total in totals.items()
            ]
            axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
            axes.set(xlabel="epochs trained", ylabel=f"total time ({unit})")
            axes.set(xlim=(0, epochs), ylim=0)
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            quickest = min(totals.values())
            best = " and ".join(name for name in totals if math.isclose(totals[name], quickest))
            span = "1 epoch" if epochs == 1 else f"{epochs} epochs"
            verdict = f"Quickest for {span}, preparation included: {best}."
            return View(to_png(figure), "\n".join([*sentences, verdict]))

    reaches = [
        min(math.ceil(ROOM_AFTER * at), MOST_EPOCHS) for at, _ in crossings if at < MOST_EPOCHS
    ]
    start, end = max(4, min(reaches, default=0)), max([30, *reaches])
    return Panel(draw, {"epochs": ipywidgets.IntSlider(start, 1, end, description="epochs")})


def _crossing(ways: Costs, one: str, other: str) -> float | None:
    """The epoch, after the start, at which two ways have taken equally long."""
    extra, saving = ways[other][0] - ways[one][0], ways[one][1] - ways[other][1]
    return extra / saving if saving and extra / saving > 0 else None


def _describe(ways: Costs, one: str, other: str) -> str:
    if ways[one] == ways[other]:
        return f"“{one}” and “{other}” always take equally long."
    winner, loser = sorted((one, other), key=lambda name: ways[name][::-1])
    if not (at := _crossing(ways, one, other)):
        return f"“{winner}” is ahead of “{loser}” from the start: their lines never cross."
    ahead = math.floor(round(at, 9)) + 1  # rounded, or 0.3 / 0.1 would fall just short of 3
    shown = f"{at:,.0f}" if at >= 100 else f"{at:.3g}"
    return f"“{winner}” crosses “{loser}” at epoch {shown}: it wins from epoch {ahead:,} on."
