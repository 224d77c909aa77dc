"""What is kept of a column of pictures. Its size does not grow with the batches."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import Any

import torch

from feedlab.diagnosis.evidence.roles import Stacks
from feedlab.diagnosis.parts import attributes_of

VALUES_PER_BATCH, KEPT_BATCHES = 2048, 32  # from each channel; later batches replace earlier ones
LAYOUTS_TRIED = 24  # pictures
FEWEST_PIXELS = 256  # in a picture whose layout is tried
# The most roughness left, and the least gain in the channels' agreement. One pair must hold.
CLEARLY = (0.9, 0.2), (0.7, 0.02)
THREES = 0.7  # of the difference between neighbouring columns

LEVEL_RECURS, FEWEST_LEVELS, ON_A_LEVEL = 3, 24, 0.02  # the last is a share of a step
USUAL = [
    ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),  # ImageNet
    ([0.4815, 0.4578, 0.4082], [0.2686, 0.2613, 0.2758]),  # CLIP
    ([0.4914, 0.4822, 0.4465], [0.2023, 0.1994, 0.2010]),  # CIFAR-10, as most often copied
    ([0.4914, 0.4822, 0.4465], [0.2470, 0.2435, 0.2616]),  # CIFAR-10
    ([0.1307], [0.3081]),  # MNIST
    ([0.5], [0.5]),
]
Statistics = tuple[torch.Tensor, torch.Tensor]  # each is (channels, 1), for pixels in 0..1


class Pictures:
    def __init__(self, name: str, first: torch.Tensor) -> None:
        self.name, self.dtype, self.channels = name, first.dtype, first.shape[1]
        # Made once: small tensors that outlive each batch would pin the freed batches' memory.
        self._kept = torch.empty(self.channels, KEPT_BATCHES, VALUES_PER_BATCH, dtype=torch.float64)
        self._ends = torch.tensor([[torch.inf, -torch.inf]] * self.channels, dtype=torch.float64)
        self._batches = 0
        self.smoother_if_reordered: list[bool] = []
        some = first[:LAYOUTS_TRIED].float()
        spread = (some - some.mean((-2, -1), keepdim=True)).abs().mean()
        self.is_noise = bool(some.diff().abs().mean() > spread)  # neighbours have nothing in common

    def add(self, stacks: Stacks) -> None:
        if not (stacks := [stack for stack in stacks if stack.shape[1] == self.channels]):
            return
        for stack in stacks:
            others = [0, *range(2, stack.ndim)]
            self._ends[:, 0] = self._ends[:, 0].minimum(stack.amin(others).cpu().double())
            self._ends[:, 1] = self._ends[:, 1].maximum(stack.amax(others).cpu().double())
            if stack.ndim == 4 and self.channels == 3 and stack[0, 0].numel() >= FEWEST_PIXELS:
                room = LAYOUTS_TRIED - len(self.smoother_if_reordered)
                verdicts = [_smoother_if_reordered(one.cpu().float()) for one in stack[:room]]
                self.smoother_if_reordered += [one for one in verdicts if one is not None]
        each = -(-VALUES_PER_BATCH // len(stacks))
        values = torch.cat([_scattered(stack, each) for stack in stacks], 1)
        self._kept[:, self._batches % KEPT_BATCHES] = values[:, :VALUES_PER_BATCH]
        self._batches += 1

    @property
    def values(self) -> torch.Tensor:
        """For each channel: its lowest and highest value, and then a sample of the others."""
        return torch.cat([self._ends, self._kept[:, : self._batches].flatten(1)], 1)

    def levels(self) -> torch.Tensor | None:
        """Each channel's step, lowest and highest level, if the values are still scaled bytes."""
        found = []
        for values in self.values:
            levels, counts = values.unique(return_counts=True)
            levels = levels[counts >= LEVEL_RECURS]
            if not FEWEST_LEVELS <= len(levels) <= 257 or self.dtype.itemsize == 2:
                return None
            steps = levels.diff() / levels.diff().median()
            if ((steps - steps.round()).abs() > ON_A_LEVEL).sum() > 2:  # padding may lie between
                return None
            found.append(torch.stack([levels.diff().median(), levels[0], levels[-1]]))
        return torch.stack(found, 1)


def held_statistics(parts: list[Any]) -> Iterator[Statistics]:
    """Those of the loader's own transforms and processors, on their own scale."""
    for held, prefix in product(map(attributes_of, parts), ("", "image_", "pixel_")):
        with suppress(KeyError, TypeError, ValueError, RuntimeError):  # they were something else
            mean, std = (torch.as_tensor(held[prefix + name]) for name in ("mean", "std"))
            if mean.numel() == std.numel() in (1, 3):
                yield mean.cpu().double().reshape(-1, 1), std.cpu().double().reshape(-1, 1)


def candidates(parts: list[Any], channels: int) -> Iterator[Statistics]:
    """What the pictures may have been normalised with. The loader's own come first."""
    usual: Any = [torch.tensor(pair).double()[..., None] for pair in USUAL]
    for mean, std in [*held_statistics(parts), *usual]:
        if len(mean) in (1, channels):
            scale = 255 if mean.max() > 1 else 1
            yield mean.expand(channels, 1) / scale, std.expand(channels, 1) / scale


def _scattered(stack: torch.Tensor, count: int) -> torch.Tensor:
    """The channels of so many pixels. A fixed stride could follow a line of the picture."""
    planes = stack.movedim(1, 0)
    draws = torch.Generator().manual_seed(0)
    places = [torch.randint(side, (count,), generator=draws) for side in planes.shape[1:]]
    index: Any = (slice(None), *places)
    return planes[index].cpu().double()


def _smoother_if_reordered(picture: torch.Tensor) -> bool | None:
    """Whether undoing a `reshape` between (H, W, 3) and (3, H, W) makes it more like a photograph.

    None for a picture that is too flat to tell.
    """
    _, height, width = picture.shape
    if not (rough := _roughness(picture)) > 0:
        return None
    # Interleaved colours survive a later crop, as columns that repeat in threes.
    next_column, third = ((picture[..., n:] - picture[..., :-n]).abs().mean() for n in (1, 3))
    if third < THREES * next_column:
        return True
    others = (
        picture.reshape(height, width, 3).permute(2, 0, 1),
        picture.permute(1, 2, 0).reshape(3, height, width),
    )
    gains = [(_roughness(one) / rough, _agreement(one) - _agreement(picture)) for one in others]
    return any(
        share < most and better > least for share, better in gains for most, least in CLEARLY
    )


def _roughness(picture: torch.Tensor) -> float:
    return float(picture.diff(dim=1).abs().mean() + picture.diff(dim=2).abs().mean())


def _agreement(picture: torch.Tensor) -> float:
    """How well the channels' edges coincide, from -1 to 1."""
    edges = picture.diff(dim=1).flatten(1)
    return float((torch.corrcoef(edges).sum() - 3) / 6)
