"""The first few samples, as the model gets them, in a form that can be drawn or played."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

from feedlab.diagnosis.evidence import roles
from feedlab.diagnosis.evidence.columns import fields
from feedlab.diagnosis.evidence.inspection import Inspection, as_input
from feedlab.diagnosis.evidence.pictures import candidates
from feedlab.diagnosis.findings import Preview, Shown

SHOWN_PICTURES, SHOWN_CLIPS, SHOWN_FEATURES = 12, 2, 3
LONGEST_SIDE, LONGEST_CLIP = 320, 320_000  # pixels and samples, to keep a notebook small
SLACK = 0.1  # beyond 0..1, for an interpolation's overshoot
STRAYS = 0.02  # of the values, which noise or erasing may have put anywhere


def preview_of(batch: Any, seen: Inspection, parts: list[Any]) -> Preview:
    """`seen` has inspected this batch already."""
    named, preview = dict(fields(batch)), Preview()
    samples = [one for stack in as_input(seen.input, named.get(seen.input)) for one in stack]
    titles = [str(seen.name_of(label)) for label in roles.as_classes(named.get(seen.labels))]
    titles += [""] * len(samples)
    if seen.pictures:
        frames = [one if one.ndim == 3 else one[:, 0] for one in samples[:SHOWN_PICTURES]]
        scale, shift, remark = _to_screen(seen.pictures.values, parts, seen.pictures.dtype)
        preview.remarks.append(f"`{seen.input}` {remark}.")
        for frame, title in zip(frames, titles, strict=False):
            pixels = _shrunk(frame.cpu().float()) * scale[..., None] + shift[..., None]
            preview.pictures.append(Shown(_as_bytes(pixels), title))
        _add_targets(preview, frames, named, seen)
    elif seen.sound:
        for clip, title in zip(samples[:SHOWN_CLIPS], titles, strict=False):
            preview.clips.append(Shown(clip[:, :LONGEST_CLIP].float().mean(0).cpu().numpy(), title))
    elif samples and (planes := [one.squeeze() for one in samples[:SHOWN_FEATURES]])[0].ndim == 2:
        for plane, title in zip(planes, titles, strict=False):
            shape = (LONGEST_SIDE // 2, LONGEST_SIDE)
            values = interpolate(plane.cpu().float()[None, None], shape, mode="area")[0]
            stretched = (values - values.min()) / (values.max() - values.min())
            preview.pictures.append(Shown(_as_bytes(stretched), title))
        preview.remarks.append(
            f"`{seen.input}` is drawn from its lowest value (black) to its highest."
        )
    return preview


def _to_screen(values: torch.Tensor, parts: list[Any], dtype: torch.dtype) -> tuple[Any, Any, str]:
    """What to multiply by and to add, so that pixels run from 0 to 1, and that in words."""

    def fit(pixels: torch.Tensor) -> bool:
        return bool(((pixels < -SLACK) | (pixels > 1 + SLACK)).double().mean() <= STRAYS)

    one, finite = torch.ones(len(values), 1), values.nan_to_num(0, 0, 0)
    if dtype == torch.uint8:
        return one / 255, 0 * one, "is drawn as it is"
    if fit(finite):
        return one, 0 * one, "is drawn as it is, from 0 to 1"
    for mean, std in candidates(parts, len(values)):
        if fit(finite * std + mean):
            words = (", ".join(f"{x:.3g}" for x in each.flatten()) for each in (mean, std))
            return std, mean, "is drawn with a mean of ({}) and a std of ({}) undone".format(*words)
    low, high = float(finite.min()), float(finite.max())
    span = (high - low) or 1
    return (
        one / span,
        one * -low / span,
        f"is stretched from {low:.3g} (black) to {high:.3g} (white)",
    )


def _shrunk(picture: torch.Tensor) -> torch.Tensor:
    factor = LONGEST_SIDE / max(picture.shape[1:])
    shape = [max(1, round(side * factor)) for side in picture.shape[1:]]
    return interpolate(picture[None], shape, mode="area" if factor < 1 else "nearest")[0]


def _as_bytes(pixels: torch.Tensor) -> np.ndarray:
    levels = (255 * pixels.nan_to_num()).round().clamp(0, 255).byte()
    return levels.expand(3, -1, -1).permute(1, 2, 0).contiguous().numpy()


def _add_targets(
    preview: Preview, frames: list[Any], named: dict[str, Any], seen: Inspection
) -> None:
    for name in list(seen.masks)[:1]:
        for shown, mask in zip(preview.pictures, roles.as_masks(name, named[name]), strict=False):
            layers = mask.reshape(-1, *mask.shape[-2:]).cpu().float()
            ids = (layers * torch.arange(1, len(layers) + 1)[:, None, None]).amax(0)
            shown.mask = interpolate(ids[None, None], shown.values.shape[:2])[0, 0].long().numpy()
        preview.remarks.append(f"`{name}` is laid over it, in a colour for each class but 0.")
    for name in list(seen.boxes)[:1]:
        if not (each := roles.as_boxes(name, named[name])):
            return
        form = roles.stated_format(named[name]) or roles.likely_format(torch.cat(each))
        as_shares = roles.are_shares(torch.cat(each))
        for shown, frame, boxes in zip(preview.pictures, frames, each, strict=False):
            corners = roles.corners_of(boxes, form).numpy()
            height, width = shown.values.shape[:2]
            shown.boxes = corners * ([width, height] * 2 if as_shares else width / frame.shape[-1])
        unit = "shares of the image" if as_shares else "pixels"
        preview.remarks.append(f"`{name}` is read as {form}, in {unit}.")
