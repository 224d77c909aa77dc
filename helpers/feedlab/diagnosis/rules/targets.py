"""Faults in the values of labels, masks and text."""

from collections import Counter
from pathlib import Path

import torch
from torch.utils.data import Subset

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.evidence.roles import CLASSES, is_unnamed, says
from feedlab.diagnosis.parts import FEATURE, is_a, table_behind
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice, fault

FEWEST_TARGETS = 16  # fewer may all be empty by chance
EMPTY_MASK = (0, 255, -100)  # the background, and what is ignored
UNLABELLED = -1
MOST_IDS = 200  # in a mask that was divided by 255, where a soft one would reach 1
STRAY_LABELS = 3  # beyond one for each folder


@fault("label-overflow", "04", "Limit the dtype with `columns=[...], output_all_columns=True`.")
def label_overflow(evidence: Evidence) -> Messages:
    """a column of a `datasets` table does not fit the dtype that it arrives in"""
    table = table_behind(evidence.loader)
    if table is None or table.format["type"] == "custom":
        return
    for name, (_, dtype) in evidence.seen.tensors.items():
        if dtype in (torch.uint8, torch.int8) and (feature := table.features.get(name)):
            highest = getattr(feature, "num_classes", 0) - 1
            if is_a(feature, f"{FEATURE}.Value") and "int" in feature.dtype:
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
            is_a_guess = is_unnamed(name) and "float" in column.dtype  # it may be a second image
            if low == high and low in EMPTY_MASK and not is_a_guess:
                yield f"All {masks.count:,} masks in `{name}` are {low:g} everywhere."
            if masks.ids_over_255 and low >= 0 and 0 < 255 * high <= MOST_IDS:
                yield f"`{name}` ends at {255 * high:.0f}/255, so as class numbers it is all 0."
    for name, boxes in seen.boxes.items():
        are_several = boxes.samples >= FEWEST_TARGETS and boxes.samples >= 3 * seen.batches > 9
        if are_several and boxes.with_boxes == seen.batches and not boxes.beyond_the_first:
            found = f"In every batch, all the boxes in `{name}` belong to the first sample."
            yield Tailored(found, "Let the collate function number each row by its sample.", "16")
    # Training with no labels has dummy ones, so this needs a sign that they are meant.
    is_meant = says(seen.labels, CLASSES) or len(seen.names) > 1
    is_part = any(isinstance(part, Subset) for part in evidence.parts)
    later = evidence.spread.labels if evidence.spread else []
    if evidence.training and is_meant and not is_part and len(later) >= FEWEST_TARGETS:
        (label, *others) = {*later, *seen.classes}
        if not others and label != UNLABELLED:
            yield f"All over the epoch, `{seen.labels}` is {label!r}."


@fault(
    "mask-values",
    "16",
    "Resize and turn a mask with the nearest neighbour.",
    at="interpolate a mask",
)
def mask_values(evidence: Evidence) -> Messages:
    """class numbers were interpolated, replaced by a palette's colours, or lost in a division by 255"""
    images, places, traces = evidence.calls.images, evidence.calls.places, evidence.calls.traces
    files = sum((one.ids for trace in traces for one in trace.decoded), Counter[int]())
    for name, masks in evidence.seen.masks.items():
        ids = masks.ids if masks.is_whole else Counter()
        if painted := sorted(images.painted & ids.keys() - files.keys()):
            found = f"`{name}` holds its palette's colours, such as {painted[0]}, and not classes."
            fix = "Leave out `convert`: `np.array(mask)` gives the class numbers."
            yield Tailored(found, fix, place=places["convert"])
        if len(images.blended & ids.keys()) > 2:
            yield f"`{name}` was interpolated. Between two classes, that makes up a third."
        if masks.with_fringes > masks.studied / 2 and len(ids) > 2:
            yield f"`{name}` has {len(ids)} values, and many lie only on edges between two others."
        if (
            ids.keys() == {0, 1}
            and len(files) > 3
            and files.total() - files[0] > 3 * files[255] > 0
        ):
            ones, ignored = ids[1] / ids.total(), files[255] / files.total()
            if ones < 2 * ignored:
                found = f"The files have {len(files)} values, and in `{name}` all but 255 became 0."
                fix = "Convert a mask with `PILToTensor`: `ToTensor` divides it."
                yield Tailored(found, fix, place=places["decode a mask"])


@fault("wrong-labels", "10", "Number classes from 0, and reorder files and labels together.")
def wrong_labels(evidence: Evidence) -> Messages:
    """the files in one class's folder get several labels, or the labels of a folder count from 1"""
    seen = evidence.seen
    pairs = {pair for pair in folders_and_labels(evidence) if pair[0] in seen.names}
    if len(pairs) >= len(dict(pairs)) + STRAY_LABELS:
        folder = Counter(folder for folder, _ in pairs).most_common(1)[0][0]
        yield f"Files from the folder {folder!r} have several different labels."
    if pairs and all(label == seen.names.index(folder) + 1 for folder, label in pairs):
        yield f"`{seen.labels}` counts from 1, so the last of the {len(seen.names)} classes is out of range."


def folders_and_labels(evidence: Evidence) -> list[tuple[str, object]]:
    traces = [one for one in evidence.calls.traces if one.decoded and one.label is not None]
    return [(Path(one.decoded[0].name).parent.name, one.label) for one in traces]


@advice("text-cut", "17", "Cut by words or tokens, at a length that few texts reach.")
def text_cut(evidence: Evidence) -> Messages:
    """over half of the sentences stop at the same number of characters"""
    for name, texts in evidence.seen.texts.items():
        longest = max(map(len, texts), default=0)
        cut = [text for text in texts if len(text) >= longest - 1]  # a last space may be stripped
        is_prose = len({text.count(" ") for text in cut}) > 2
        if is_prose and len(cut) > max(FEWEST_TARGETS, len(texts) / 2):
            share = f"{len(cut):,} of {len(texts):,} texts in `{name}`"
            yield f"{share} stop at {longest} characters, as in {min(cut)!r}."
