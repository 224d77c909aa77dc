"""Faults in the form of a batch, whatever it holds."""

import torch
from torch.utils.data import default_collate

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.roles import says
from feedlab.diagnosis.rules.registry import Messages, fault

SAMPLE_AXES = {"input_values": 1, "input_ids": 1, "input_features": 2}
FEW_PARTS = 4  # so short a list may be meant as one, such as the edges of a box
FAR_MORE_PARTS = 8  # times their length: with no batch size to go by, only a clear case counts


@fault("empty", "00", "Check your filters and `drop_last`. A generator serves only once.")
def empty(evidence: Evidence) -> Messages:
    """there is no batch"""
    if not evidence.seen.batches and not evidence.changed_by_reading:
        yield "The loader delivered no batch."


@fault("stray-axis", "02", "Call the processor once per batch, or keep only `[0]` of its result.")
def stray_axis(evidence: Evidence) -> Messages:
    """each sample is a batch of one"""
    shapes = {name: tuple(shape) for name, (shape, _) in evidence.seen.tensors.items()}
    for name, shape in shapes.items():
        if len(shape) == 5:  # beside ordinary pictures, it is a set of one, as in one-shot learning
            ordinary = any(other[1:] == shape[2:] for other in shapes.values())
            stray = shape[2] in (1, 3) and not says(name, "video") and not ordinary
            stray = stray and "input_ids" not in shapes  # or else it is a row's one tile
        else:  # audio codecs, which take a padding_mask, do want a channel axis
            axes = SAMPLE_AXES.get(name.rpartition(".")[2])
            stray = len(shape) - 2 == axes and "padding_mask" not in shapes
        if stray and shape[1] == 1:
            yield f"`{name}` is {shape}: each sample is a batch of one."


@fault("list-of-tensors", "03", 'Return tensors from the dataset, or set `with_format("torch")`.')
def list_of_tensors(evidence: Evidence) -> Messages:
    """a column is a list with a tensor for each position"""
    for name, held in evidence.seen.lists.items():
        size = held.batch_size or getattr(evidence.loader, "batch_size", None)
        if size and getattr(evidence.loader, "collate_fn", None) is default_collate:
            transposed = held.length <= size
        elif size:  # a collate function of one's own may keep a tensor for each sample
            transposed = held.length == size and held.count > size
        else:
            from_python = held.dtype in (torch.float64, torch.int64)
            transposed = held.count > FAR_MORE_PARTS * held.length and from_python
        if transposed and held.count > FEW_PARTS:
            form = f"a list of {held.count:,} tensors of {held.length} values"
            yield f"`{name}` is {form}, in place of one tensor."


@fault("not-finite", "10", "Look for a division by zero or a log of zero, and for missing values.")
def not_finite(evidence: Evidence) -> Messages:
    """NaN or infinity, other than in an additive mask, even if it marks a missing label"""
    if evidence.seen.not_finite:
        batch, name, count = evidence.seen.not_finite
        yield f"In batch {batch}, `{name}` has {count:,} values that are NaN or infinite."
