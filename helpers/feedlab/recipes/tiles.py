"""A processor's tiles as bytes between processes, and as the model's floats on the device."""

from collections.abc import Mapping
from typing import Any

import torch

TILE_MASK = "pixel_attention_mask"  # 8 bytes for each pixel, to say which tiles are padding


def as_bytes(batch: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """From a processor that neither rescaled nor normalised. Tiles of padding are left out."""
    columns = dict(batch)
    if "pixel_values" not in columns:
        return columns
    values = columns.pop("pixel_values")
    if TILE_MASK not in columns or values.ndim != 5:
        return {**columns, "pixels": _rounded(values)}
    mask = columns.pop(TILE_MASK)
    is_real = mask[..., 0, 0].bool()
    if not mask[..., -1, -1].bool().equal(is_real):  # or else the model needs only a tile's zeros
        columns[TILE_MASK] = mask.bool()
    pixels = torch.stack([_rounded(values[row, tile]) for row, tile in is_real.nonzero().tolist()])
    tiles = is_real.flatten().cumsum(0).view_as(is_real) * is_real
    return {**columns, "pixels": pixels, "tiles": tiles}


def _rounded(values: torch.Tensor) -> torch.Tensor:
    return values.round().clamp_(0, 255).byte() if values.is_floating_point() else values.byte()


class FinishTiles:
    """A stage for `OnDevice`, from `as_bytes` to the processor's own `pixel_values`."""

    def __init__(self, processor: Any) -> None:
        settings = processor.image_processor
        scale = settings.rescale_factor if settings.do_rescale else 1
        statistics = (
            [settings.image_mean, settings.image_std] if settings.do_normalize else [[0], [1]]
        )
        self.levels = torch.tensor(statistics).float().view(2, -1, 1) / scale
        probe = [[torch.arange(3 * 90 * 60).view(3, 60, 90).remainder(251).byte()]]
        raw = settings(probe, do_rescale=False, do_normalize=False, return_tensors="pt")
        wanted = settings(probe, return_tensors="pt")["pixel_values"]
        ours = self(
            as_bytes({name: raw[name] for name in ("pixel_values", TILE_MASK) if name in raw})
        )
        if not ours["pixel_values"].allclose(wanted.float(), atol=float(1 / self.levels[1].min())):
            raise ValueError("This processor's pixels cannot be sent as bytes. Pass floats=True.")

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        columns = dict(batch)
        if (pixels := columns.pop("pixels", None)) is None:  # no row has an image
            return columns
        self.levels = self.levels.to(pixels.device)  # kept there, since a copy makes the CPU wait
        mean, std = self.levels
        if (tiles := columns.pop("tiles", None)) is not None:  # 0 is padding, and 1 the first tile
            pixels = torch.cat([torch.zeros_like(pixels[:1]), pixels])[tiles]
        # Some processors flatten each patch into a row, with the colours as its outer axis.
        planes = pixels.unflatten(1, (3, -1)) if pixels.ndim == 2 else pixels.flatten(-2)
        values = planes.float().sub_(mean).div_(std)
        if tiles is not None:
            values.mul_(tiles[..., None, None] > 0)
        return {**columns, "pixel_values": values.reshape(pixels.shape)}
