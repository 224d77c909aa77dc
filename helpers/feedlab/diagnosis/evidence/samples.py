"""A few numbers on each of the first samples of the model's input."""

from typing import Any, NamedTuple

import torch

from feedlab.diagnosis.evidence.columns import mark
from feedlab.diagnosis.evidence.roles import Stacks

MOST_SAMPLES = 2048
LOOKED_AT = 512  # about so many values of a sample


class Sample(NamedTuple):
    mark: bytes
    span: float  # in its most varied channel
    commonest: float  # the share of its values that equal their channel's median
    is_zero: bool
    label: Any
    levels: int  # different values, among those that are looked at
    mean: float
    deviation: float


class Samples(list[Sample]):
    def add(self, stacks: Stacks, labels: list[Any]) -> None:
        batch = [sample for stack in stacks for sample in stack[: MOST_SAMPLES - len(self)]]
        for number, sample in enumerate(batch[: MOST_SAMPLES - len(self)]):
            planes = sample.flatten(1).float()
            some = planes[:, :: planes.shape[1] // LOOKED_AT | 1]
            span = float((planes.amax(1) - planes.amin(1)).max())
            commonest = float((some == some.median(1, keepdim=True).values).float().mean())
            label = labels[number] if number < len(labels) else None
            spread = len(some.unique()), float(some.mean()), float(some.std(correction=0))
            self.append(Sample(mark(sample), span, commonest, not planes.any(), label, *spread))


def padded_share(sequences: torch.Tensor) -> float:
    """How much of (samples, steps), with any axis of features, only repeats its last step."""
    steps = sequences if sequences.ndim == 3 else sequences[..., None]
    shares = []
    for axis in (1, 2) if sequences.ndim == 3 else (1,):
        same = (steps == steps.narrow(axis, -1, 1)).all(3 - axis)
        tails = same.flip(1).byte().cummin(1).values.sum(1) - 1
        varied = tails[tails < same.shape[1] - 1]
        shares.append(float(varied.float().mean()) / same.shape[1] if len(varied) else 0.0)
    return max(shares)
