"""What is kept of a column of pictures. Its size does not grow with the batches."""

from typing import Any

import torch

from feedlab.diagnosis.evidence.roles import Stacks

VALUES_PER_BATCH, KEPT_BATCHES = 2048, 32  # from each channel; later batches replace earlier ones
LAYOUTS_TRIED = 24  # pictures
FEWEST_PIXELS = 256  # in a picture whose layout is tried
# The most roughness left, and the least gain in the channels' agreement. One pair must hold.
CLEARLY = (0.9, 0.2), (0.7, 0.02)
THREES = 0.7  # of the difference between neighbouring columns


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
