"""An image after each step of a processor, over a histogram of its values."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets
import numpy as np
import torch

from feedlab.widgets.images import as_pixels
from feedlab.widgets.markup import BLUE
from feedlab.widgets.panel import Panel, View, drawing, to_png

Steps = Callable[[Any, Any], Mapping[str, torch.Tensor]]


def processor_steps(steps: Steps, images: Sequence[Any], processors: Mapping[str, Any]) -> Panel:
    """Show what each step of an image processor does to an image and to its values.

    `steps(image, processor)` returns a `(3, H, W)` tensor for each step, by name.
    """
    if not len(images) or not processors:
        raise ValueError("processor_steps needs at least one image and one processor.")

    def draw(image: int, processor: str) -> View:
        stages = steps(images[image], processors[processor])
        width, pictures = 0.95 / len(stages), []
        with drawing(3.7) as figure:
            for position, (name, values) in enumerate(stages.items()):
                left = 0.05 + position * width
                dtype = str(values.dtype).removeprefix("torch.")
                title = f"{name}\n{dtype} {tuple(values.shape)}"
                figure.text(left + width / 2, 0.98, title, ha="center", va="top", size=9)
                pictures.append((as_pixels(values), (left + 0.01, 0.42, width - 0.02, 0.45)))
                low, high = values.min().item(), values.max().item()
                histogram = figure.add_axes((left + 0.025, 0.14, width - 0.05, 0.24))
                counts, edges = np.histogram(values[:, ::3, ::3].numpy(), 32, (low, high))
                histogram.stairs(counts, edges, fill=True, color=BLUE)
                histogram.set_xticks([low, high], [f"{low:.3g}", f"{high:.3g}"], size=9)
                histogram.set_yticks([])
            figure.text(
                0.52, 0.02, "pixel value, from the lowest to the highest", ha="center", size=9
            )
            figure.text(0.05, 0.26, "pixels", ha="center", va="center", rotation=90, size=9)
            caption = "A screen shows floats from 0 to 1, so values outside that range are clipped."
            return View(to_png(figure, pictures), caption)

    return Panel(
        draw,
        {
            "processor": ipywidgets.Dropdown(options=list(processors), description="checkpoint"),
            "image": ipywidgets.IntSlider(0, 0, len(images) - 1, description="image"),
        },
    )
