"""Look for silent faults in a loader, and for what slows it down."""

from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import torch

from feedlab.diagnosis.examination import Examination, Step
from feedlab.diagnosis.findings import Diagnosis


def diagnose(
    loader: Iterable[Any],
    step: Step | None = None,
    *,
    seconds: float = 10,
    sampling_rate: int | None = None,
    training: bool = False,
) -> Diagnosis:
    """Examine a DataLoader, or any iterable of batches, for about `seconds` at most.

    `step(batch)` is one training step, to measure the wait against. It really runs, so give it a
    model that you can spare. `sampling_rate` is the model's, for batches that state their own.
    `training` says that the loader is for training, so that it should shuffle.
    """
    indexed = hasattr(loader, "__getitem__") and hasattr(loader, "__len__")
    not_batches = (Mapping, str, bytes, torch.Tensor, datasets.Dataset)
    if isinstance(loader, not_batches) or not (isinstance(loader, Iterable) or indexed):
        raise TypeError(
            f"diagnose needs an iterable of batches, not a {type(loader).__name__}. "
            "Put a dataset in a DataLoader, and a single batch in a list."
        )
    if step is not None and not callable(step):
        raise TypeError("step must be a function that takes a batch, such as your training step.")
    if not seconds > 0:
        raise ValueError(f"seconds must be above zero, not {seconds}.")
    return Examination(loader, seconds, sampling_rate, training).carry_out(step)
