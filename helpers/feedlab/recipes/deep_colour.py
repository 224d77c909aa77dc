"""The low bytes of 16-bit colour, which Pillow drops: a 12-bit photograph would come out black.

Pillow has no mode for such images, and no other library that the recipes need reads them from
both PNG and TIFF. So this is the one place that touches an image's `tile`, its list of decoding
steps. The course's tests of 16-bit colour fail if Pillow changes that list.
"""

from typing import Any

import numpy as np
from PIL import Image


def has_deep_colour(image: Any) -> bool:
    """Whether Pillow is about to keep only the high byte of each 16-bit colour value."""
    tiles: Any = getattr(image, "tile", ())
    return bool(tiles) and _layout(tiles[0]).startswith(("RGB;16", "RGBA;16", "LA;16"))


def deep_colour(image: Any) -> np.ndarray:
    """All 16 bits of red, green and blue, from an image whose pixels are not yet loaded."""
    again: Any = Image.open(image.fp, formats=[image.format])
    again.tile = [_in_the_other_order(tile) for tile in again.tile]
    low = np.asarray(again)  # told the wrong byte order, Pillow keeps the other byte
    if _layout(image.tile[0]).startswith("LA"):
        low = low[..., [1, 1, 1]]
    return np.asarray(image)[..., :3].astype(np.uint16) << 8 | low[..., :3]


def _layout(tile: Any) -> str:
    """How the stored bytes are arranged, such as "RGB;16B"."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _in_the_other_order(tile: Any) -> Any:
    layout = _layout(tile)
    swapped = layout[:-1] + ("L" if layout.endswith("B") else "B")
    if layout.startswith("LA"):  # it has no other order, but its four bytes can be taken whole
        swapped = "RGBA"
    return tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
