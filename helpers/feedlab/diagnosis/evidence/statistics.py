"""The means and deviations that a loader may have normalised with."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch

USUAL = [
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),  # ImageNet
    ([0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]),  # CLIP
    ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]),  # CIFAR-10, as most often copied
    ([0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]),  # CIFAR-10
    ([0.1307], [0.3081]),  # MNIST
    ([0.5], [0.5]),
]
Statistics = tuple[torch.Tensor, torch.Tensor]  # each is (channels, 1), for pixels in 0..1


def candidates(parts: list[Any], channels: int) -> Iterator[Statistics]:
    """First those that the loader's own transforms and processors hold."""
    held = [vars(part) for part in parts if isinstance(getattr(part, "__dict__", None), dict)]
    own = [(one.get(f"{p}mean"), one.get(f"{p}std")) for one in held for p in ("", "image_")]
    for pair in [pair for pair in own if pair[0] is not None] + USUAL:
        with suppress(TypeError, ValueError, RuntimeError):  # they were something else
            mean, std = (torch.as_tensor(one).cpu().double().reshape(-1, 1) for one in pair)
            scale = 255 if mean.max() > 1 else 1
            yield mean.expand(channels, 1) / scale, std.expand(channels, 1) / scale
