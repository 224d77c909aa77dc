"""A batch before and after an augmentation, with its settings as controls."""

from collections.abc import Callable
from typing import Any

import ipywidgets
import torch

from feedlab.widgets.images import show_images
from feedlab.widgets.panel import Panel, View

SHOWN = 6  # images: one row of the grid


def augmentation_explorer(
    augment: Callable[..., torch.Tensor], images: torch.Tensor, **settings: Any
) -> Panel:
    """Draw `augment(images, **settings)` under `images`.

    A setting is a bool, for a tick box, or `(lowest, highest, start)`, for a slider.
    """
    before = images[:SHOWN].cpu()

    def draw(seed: int, **values: Any) -> View:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            after = augment(before.clone(), **values)
        titles = [f"{stage} {n}" for stage in ("before", "after") for n in range(len(before))]
        png = show_images([*before, *after], titles, columns=len(before)).png
        return View(png, f"Batch shape {tuple(before.shape)} became {tuple(after.shape)}.")

    controls = {name: _control(name, setting) for name, setting in settings.items()}
    return Panel(draw, {**controls, "seed": ipywidgets.IntSlider(0, 0, 20, description="seed")})


def _control(name: str, setting: Any) -> Any:
    label = name.replace("_", " ")
    if isinstance(setting, bool):
        return ipywidgets.Checkbox(setting, description=label)
    if not isinstance(setting, tuple) or len(setting) != 3:
        raise ValueError(
            f"{name} must be True, False or (lowest, highest, start), not {setting!r}."
        )
    low, high, start = setting
    if all(isinstance(number, int) for number in setting):
        return ipywidgets.IntSlider(start, low, high, description=label)
    return ipywidgets.FloatSlider(
        start, min=low, max=high, step=(high - low) / 20, description=label
    )
