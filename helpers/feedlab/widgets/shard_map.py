"""Which rank gets which sample, step by step."""

from typing import Any

import ipywidgets
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from feedlab.measuring.sharding import Shards, plan_shards
from feedlab.widgets.markup import ORANGE, SKY
from feedlab.widgets.panel import Panel, View, drawing, to_png

GAP = 0.6  # between steps, in cells


def shard_map(samples: int = 10, batch_size: int = 4, ranks: int = 2, **options: bool) -> Panel:
    """Show which rank gets which sample in each step, and which are repeated or never seen.

    `options` tick its boxes, such as `split_batches=True`.
    """
    ticked = {
        "even_batches": True,
        "drop_last": False,
        "split_batches": False,
        "distributed_sampler": False,
    }
    if unknown := set(options) - set(ticked):
        raise TypeError(f"shard_map has no option {min(unknown)!r}. Choose from {list(ticked)}.")
    controls = {
        "samples": ipywidgets.IntSlider(samples, 1, max(32, samples), description="samples"),
        "batch_size": ipywidgets.IntSlider(
            batch_size, 1, max(8, batch_size), description="batch_size"
        ),
        "ranks": ipywidgets.IntSlider(ranks, 1, max(8, ranks), description="ranks"),
    }
    for name, value in {**ticked, **options}.items():
        label = "DistributedSampler too" if name == "distributed_sampler" else name
        controls[name] = ipywidgets.Checkbox(value, description=label)
    return Panel(_draw, controls)


def _draw(**settings: Any) -> View:
    height = 1.1 + 0.42 * settings["ranks"]
    with drawing(height) as figure:
        try:
            shards = plan_shards(**settings)
        except ValueError as refusal:
            figure.text(0.5, 0.5, "Accelerate refuses these settings.", ha="center")
            return View(to_png(figure), str(refusal))
        _draw_cells(figure.add_axes((0.09, 0.5 / height, 0.89, 1 - 0.9 / height)), shards)
        key = [Patch(color=SKY, label="sample id"), Patch(color=ORANGE, label="(a repeat)")]
        figure.legend(handles=key, loc="upper right", ncols=2, borderaxespad=0.1)
        return View(to_png(figure), _summary(shards))


def _draw_cells(axes: Axes, shards: Shards) -> None:
    steps = max(len(batches) for batches in shards.batches)
    widest = max((len(batch) for batches in shards.batches for batch in batches), default=1)
    span = max(steps * (widest + GAP), 14)
    cells = sorted(
        (step, rank, slot, sample)
        for rank, batches in enumerate(shards.batches)
        for step, batch in enumerate(batches)
        for slot, sample in enumerate(batch)
    )
    seen, boxes, colours = set(), [], []
    for step, rank, slot, sample in cells:
        x = step * (widest + GAP) + slot
        boxes.append([(x, rank - 0.4), (x + 1, rank - 0.4), (x + 1, rank + 0.4), (x, rank + 0.4)])
        colours.append(ORANGE if sample in seen else SKY)
        label = f"({sample})" if sample in seen else str(sample)
        axes.text(x + 0.5, rank, label, ha="center", va="center", size=min(11, 330 / span))
        seen.add(sample)
    axes.add_collection(PolyCollection(boxes, facecolors=colours, edgecolors="white"))
    ranks, labelled = range(len(shards.batches)), range(0, steps, 1 + steps // 17)
    axes.set_xticks([step * (widest + GAP) + widest / 2 for step in labelled], map(str, labelled))
    axes.set_yticks(ranks, [f"rank {rank}" for rank in ranks])
    axes.set(xlim=(-0.2, span), ylim=(len(ranks) - 0.5, -0.5), xlabel="training step")


def _summary(shards: Shards) -> str:
    steps = [len(batches) for batches in shards.batches]
    text = (
        f"Steps per rank: {steps}. Seen more than once: {shards.repeated or 'none'}. "
        f"Never seen: {shards.missed or 'none'}."
    )
    if len(set(steps)) > 1:
        text += " In training, a rank with an extra step would wait in vain for the others."
    return text
