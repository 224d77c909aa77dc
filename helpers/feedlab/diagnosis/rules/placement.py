"""Boxes and masks that are not where their objects are."""

from statistics import median

import torch

from feedlab.diagnosis.evidence import Evidence, geometry
from feedlab.diagnosis.evidence.roles import says
from feedlab.diagnosis.rules.registry import Messages, Tailored, advice, fault

OUTSIDE = 0.2  # of the boxes: some sets draw a box around the hidden part of an object too
FEWEST_IMAGES, MOSTLY_EMPTY = 16, 0.4
FITS, MISFITS, FEWEST_FITS = 0.85, 0.65, 3  # correlations of two reads' targets; and samples
SUITS, BY_CHANCE = 0.85, 0.65  # how often a mask suits its own image better than another
AS_ANNOTATED = 0.75  # less than FITS, since crops drop some boxes
LEAST_OBJECTS = 0.02  # the deviation of a mask's thumbnail
FOLLOW = "Transform an image and its targets in one call, with one set of random numbers."
NOT_MOVED = "In {} of {} pairs of reads, `{}` did not move as its image did."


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


@fault(
    "box-format", "16", "Convert them with `torchvision.ops.box_convert`, or state their format."
)
def box_format(evidence: Evidence) -> Messages:
    """boxes that are stated to be corners end before they begin"""
    for name, boxes in evidence.seen.boxes.items():
        if boxes.stated == "XYXY" and boxes.not_corners > OUTSIDE * boxes.count:
            share = f"{boxes.not_corners:,} of {boxes.count:,} boxes"
            yield f"`{name}` is marked XYXY, but {share} end before they begin."


@advice(
    "box-format",
    "16",
    "COCO has (x, y, width, height), and torchvision (x1, y1, x2, y2). Look at the samples.",
)
def doubtful_boxes(evidence: Evidence) -> Messages:
    """boxes in pixels are not corners, fit only with x and y swapped, or most images have none"""
    for name, boxes in evidence.seen.boxes.items():
        as_corners = boxes.in_pixels and not boxes.stated and not name.endswith("bbox")
        of_all = f"of {boxes.count:,} boxes in `{name}`"
        if as_corners and boxes.not_corners > OUTSIDE * boxes.count:
            yield f"{boxes.not_corners:,} {of_all} cannot be corners."
        elif boxes.outside_their_axis - boxes.outside > OUTSIDE / 2 * boxes.count:
            yield f"{boxes.outside_their_axis:,} {of_all} leave their image along its short side."
        elif boxes.samples >= 2 * FEWEST_IMAGES and boxes.with_boxes < MOSTLY_EMPTY * boxes.samples:
            share = f"Only {boxes.with_boxes:,} of {boxes.samples:,} images have a box in `{name}`."
            yield f"{share} Boxes in a wrong format get dropped as empty."


@fault("target-misplaced", "16", FOLLOW)
def target_misplaced(evidence: Evidence) -> Messages:
    """between two reads, masks or boxes did not move as their image did; or masks fit only if turned"""
    seen = evidence.seen
    for name, fits in evidence.fits.items():
        both = [[one for one in fits if one.mirrored == is_so] for is_so in (True, False)]
        if min(map(_samples_among, both)) >= FEWEST_FITS:
            mirrored, otherwise = (1 - median(one.fit for one in some) for some in both)
            if mirrored > max(1 - FITS, 4 * otherwise):
                yield f"When an image is flipped, `{name}` is not flipped with it."
        misfits = [one for one in fits if one.fit < MISFITS]
        explained = _samples_among([one for one in misfits if one.otherwise > FITS]) >= FEWEST_FITS
        has_classes = name in seen.masks and len(seen.masks[name].ids) > 3  # so it is not drawn
        often = _samples_among(misfits) > FEWEST_FITS and 3 * len(misfits) > len(fits)
        if (explained and 5 * len(misfits) > len(fits)) or (has_classes and often):
            yield NOT_MOVED.format(len(misfits), len(fits), name)
    for name, masks in seen.masks.items():
        if masks.transposed == seen.batches:
            fix = "OpenCV and Pillow take a size as (width, height)."
            yield Tailored(f"`{name}` is as wide as its image is high.", fix)
    if (suits := _edge_fits(evidence)) and max(suits[1:]) > max(SUITS, suits[0] + 1 - SUITS):
        found = f"`{next(iter(seen.masks))}` fits its image only if it is flipped or transposed."
        yield Tailored(found, "Give both the same flips and the same order of axes.")


@advice("target-misplaced", "16", f"Look at the samples. Pair files by name. {FOLLOW}")
def doubtful_targets(evidence: Evidence) -> Messages:
    """masks suit other images as well as their own, boxes are not where COCO's or YOLO's files put them, or targets seldom move with their image"""
    for name, fits in evidence.fits.items():
        misfits = [one for one in fits if one.fit < MISFITS]
        if _samples_among(misfits) > FEWEST_FITS and 2 * len(misfits) > len(fits):
            yield NOT_MOVED.format(len(misfits), len(fits), name)
            return
    fits = _fits_to_annotations(evidence)
    if len(fits) >= 2 * FEWEST_FITS and median(one.fit for one in fits) < AS_ANNOTATED:
        found = f"The boxes in `{next(iter(evidence.seen.boxes))}` are not where the annotations put them."
        yield Tailored(
            found, "Check their format, and that x is scaled by the width and y by the height."
        )
    if (suits := _edge_fits(evidence)) and suits[0] < BY_CHANCE:
        name = next(iter(evidence.seen.masks))
        yield f"The outlines in `{name}` suit other images as well as their own."


def _samples_among(fits: list[geometry.Fit]) -> int:
    return len({one.sample for one in fits})


def _fits_to_annotations(evidence: Evidence) -> list[geometry.Fit]:
    fits = []
    for trace in [one for one in evidence.calls.traces if one.boxes][:FEWEST_IMAGES]:
        pictures = [trace.decoded[0].picture, trace.picture]
        if pictures[0] is not None and (theta := geometry.map_between(*pictures)) is not None:
            fits.append(geometry.fit_of(0, pictures, theta, trace.boxes))
    return [fit for fit in fits if fit]


def _edge_fits(evidence: Evidence) -> list[float]:
    traces = [one for one in evidence.calls.traces if one.mask is not None]
    traces = [one for one in traces if one.mask.std((1, 2)).max() > LEAST_OBJECTS]
    if len({one.mask.sum().item() for one in traces}) < FEWEST_IMAGES:
        return []
    pictures = torch.stack([one.picture for one in traces])
    return geometry.edge_fits(pictures, [one.mask for one in traces])
