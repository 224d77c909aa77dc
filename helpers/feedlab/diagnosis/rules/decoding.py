"""Faults between a file and its picture: the mode, the orientation and the order of colours."""

import math
from typing import Any

import torch

from feedlab.diagnosis.evidence import Evidence, geometry
from feedlab.diagnosis.evidence.pictures import USUAL
from feedlab.diagnosis.rules.registry import Messages, advice, fault

FEWEST_PAIRS = 8
CLEARLY = 4  # standard deviations of chance
MOSTLY, OBLONG = 0.8, 1.15  # of the pictures, and the ratio of the sides
NEAR_BLACK, FAINT = 0.02, 0.05
SWAP = "Call `cv2.cvtColor(image, cv2.COLOR_BGR2RGB)` once, and only on what OpenCV decoded."
SWAPPED = "The first channel of `{}` is the files' blue, and the last is their red."


@fault(
    "image-mode",
    "02",
    'Scale deep images down, and then call `convert("RGB")` on every image.',
    at="convert",
)
def image_mode(evidence: Evidence) -> Messages:
    """a palette image reaches a processor, or `convert` clips a deep one"""
    calls = evidence.calls.images
    if calls.deep_mode:
        clips = "which clips all above 255 to white"
        yield f"A {calls.deep_mode} image went through `convert`, {clips}."
    if calls.palette:
        taken = "which takes its palette positions for brightness"
        yield f"A palette image reached the processor, {taken}."


@fault(
    "exif-ignored", "02", "Call `ImageOps.exif_transpose` on each image that you open.", at="decode"
)
def exif_ignored(evidence: Evidence) -> Messages:
    """images that must be turned are decoded, and nothing reads their orientation"""
    calls = evidence.calls.images
    if calls.sideways and not calls.read_exif:
        tagged = f"{calls.sideways} of the images decoded say in EXIF that they must be turned"
        yield f"{tagged}, and nothing read that tag."


@fault("channel-order", "20", SWAP, at="decode")
def channel_order(evidence: Evidence) -> Messages:
    """the channels are the file's blue, green and red, and have ImageNet's statistics for RGB"""
    if colour_order(evidence) == "BGR" and (pictures := evidence.seen.pictures):
        lows = pictures.values.amin(1).float()
        blacks = (-torch.tensor(mean) / torch.tensor(std) for mean, std in USUAL[:2])
        if any(lows.allclose(black, rtol=NEAR_BLACK) for black in blacks):
            yield f"{SWAPPED.format(pictures.name)} Yet it is normalised with the means for RGB."


@advice("channel-order", "20", f"Most models take RGB. Unless yours takes BGR: {SWAP}", at="decode")
def bgr(evidence: Evidence) -> Messages:
    """the channels are the file's blue, green and red, as a few models want them"""
    if colour_order(evidence) == "BGR":
        yield SWAPPED.format(evidence.seen.input)


@advice(
    "axes-swapped",
    "02",
    "OpenCV and Pillow take a size as (width, height), and PyTorch as (height, width). "
    "From (H, W, C), permute by (2, 0, 1).",
)
def axes_swapped(evidence: Evidence) -> Messages:
    """images are their files transposed, or wide files become tall images and tall ones wide"""
    pairs, name = _beside_their_files(evidence), evidence.seen.input
    if len(pairs) < FEWEST_PAIRS or evidence.calls.images.sideways:
        return
    maps = (geometry.map_between(file.picture, one.picture) for file, one in pairs[:FEWEST_PAIRS])
    turns = [theta[0, 0].abs() < theta[0, 1].abs() for theta in maps if theta is not None]
    shapes = [[math.log(one.size[1] / one.size[0]) for one in pair] for pair in pairs]
    opposite = sum(a * b < 0 and min(abs(a), abs(b)) > math.log(OBLONG) for a, b in shapes)
    is_random = any(one.overall for one in evidence.copies.values())  # quarter turns may be drawn
    if all(turns) and len(turns) > FEWEST_PAIRS * (MOSTLY if is_random else 0.5):
        yield f"In `{name}`, the files' rows have become columns."
    elif opposite > MOSTLY * len(pairs):
        (height, width), (high, wide) = (one.size for one in pairs[0])
        yield f"A file of {width} by {height} pixels becomes {wide} by {high} in `{name}`."


def colour_order(evidence: Evidence) -> str:
    """Either order, or "" if the images do not tell. Crops and colour jitter leave it visible."""
    pairs = [pair for pair in _beside_their_files(evidence) if len(pair[1].picture) == 3]
    if len(pairs) < FEWEST_PAIRS:
        return ""
    sides = (
        torch.stack([_redness(one.picture) for one in side]).T for side in zip(*pairs, strict=True)
    )
    (file_tints, file_kinships), (tints, kinships) = sides
    ranks = torch.stack([file_tints, tints]).argsort().argsort().float()
    by_tint = torch.corrcoef(ranks)[0, 1].clamp(-0.999, 0.999).atanh() * math.sqrt(len(pairs) - 3)
    votes = (file_kinships * kinships).sign() * (file_kinships.abs() > FAINT)
    by_kinship = votes.sum() / votes.abs().sum().clamp(min=1).sqrt()
    score = float(by_tint * (file_tints.std() > 1) + by_kinship) / math.sqrt(2)
    return "RGB" if score > CLEARLY else "BGR" if score < -CLEARLY else ""


def _redness(picture: torch.Tensor) -> torch.Tensor:
    """Two numbers that change sign with the order: red less blue, and which is more like green."""
    red, _, blue = torch.corrcoef(picture.flatten(1))[1].clamp(-0.9999, 0.9999).atanh()
    return torch.stack([(picture[0] - picture[2]).mean(), red - blue]).nan_to_num()


def _beside_their_files(evidence: Evidence) -> list[tuple[Any, Any]]:
    """Each traced sample, after the first colour file that was decoded for it."""
    pairs = []
    for trace in evidence.calls.traces:
        files = [one for one in trace.decoded if one.picture is not None and not one.ids]
        if files and trace.picture is not None:
            pairs.append((files[0], trace))
    return pairs
