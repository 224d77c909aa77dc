"""Faults in labels, masks and boxes."""

import datasets
import torch
from torch.utils.data import Subset

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.roles import CLASSES, says
from feedlab.diagnosis.parts import table_behind
from feedlab.diagnosis.rules.registry import Messages, fault

FEWEST_TARGETS = 16  # fewer may all be empty by chance
EMPTY_MASK = (0, 255, -100)  # the background, and what is ignored
UNLABELLED = -1
MOST_IDS = 200  # in a mask that was divided by 255, where a soft one would reach 1
OUTSIDE = 0.2  # of the boxes: some sets draw a box around the hidden part of an object too


@fault("label-overflow", "04", "Limit the dtype with `columns=[...], output_all_columns=True`.")
def label_overflow(evidence: Evidence) -> Messages:
    """a column of a `datasets` table does not fit the dtype that it arrives in"""
    table = table_behind(evidence.loader)
    if table is None or table.format["type"] == "custom":
        return
    for name, (_, dtype) in evidence.seen.tensors.items():
        if dtype in (torch.uint8, torch.int8) and (feature := table.features.get(name)):
            highest = getattr(feature, "num_classes", 0) - 1
            if isinstance(feature, datasets.Value) and "int" in feature.dtype:
                highest = max(table.with_format(None).unique(name))
            if highest > torch.iinfo(dtype).max:
                yield f"`{name}` goes up to {highest:,}, and arrives as {dtype}, which wraps round."


@fault(
    "constant-target",
    "10",
    "Print the target after each step. Convert a mask with `PILToTensor`: `ToTensor` divides it.",
)
def constant_target(evidence: Evidence) -> Messages:
    """every mask is empty or was divided by 255; with `training=True`, also one label for all"""
    seen = evidence.seen
    for name, masks in seen.masks.items():
        column = seen.columns[name]
        if masks.count >= FEWEST_TARGETS and column.range and column.dtype != "bool":
            low, high = column.range
            if low == high and low in EMPTY_MASK:
                yield f"All {masks.count:,} masks in `{name}` are {low:g} everywhere."
            if masks.ids_over_255 and low >= 0 and 0 < 255 * high <= MOST_IDS:
                yield f"`{name}` ends at {255 * high:.0f}/255, so as class numbers it is all 0."
    # Training with no labels has dummy ones, so this needs a sign that they are meant.
    is_meant = says(seen.labels, CLASSES) or len(seen.names) > 1
    is_part = any(isinstance(part, Subset) for part in evidence.parts)
    later = evidence.spread.labels if evidence.spread else []
    if evidence.training and is_meant and not is_part and len(later) >= FEWEST_TARGETS:
        (label, *others) = {*later, *seen.classes}
        if not others and label != UNLABELLED:
            yield f"All over the epoch, `{seen.labels}` is {label!r}."


@fault("boxes-outside", "10", "Wrap boxes in `tv_tensors.BoundingBoxes`, so that they follow.")
def boxes_outside(evidence: Evidence) -> Messages:
    """over a fifth of the boxes reach beyond the longer side of their images"""
    names = list(evidence.seen.columns)
    on_a_page_grid = "input_ids" in names and "bbox" in names  # as document models take them
    scored_at_full_size = not evidence.training and any(says(n, r"orig\w*|scale") for n in names)
    for name, boxes in evidence.seen.boxes.items():
        exempt = on_a_page_grid or scored_at_full_size or says(name, r"orig\w*|raw|crop")
        if not exempt and boxes.outside > OUTSIDE * boxes.count:
            yield (
                f"{boxes.outside:,} of {boxes.count:,} boxes in `{name}` leave their image: one "
                f"reaches {boxes.farthest:,.0f}, in an image of {boxes.side} pixels."
            )
