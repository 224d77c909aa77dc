"""The low bytes of 16-bit colour, which Pillow drops: a 12-bit photograph would come out black.

Pillow has no mode for such images, and no other library that the course needs reads them from
both PNG and TIFF. So this is the one place that touches an image's `tile`, its list of decoding
steps. The tests of 16-bit colour fail if Pillow changes that list.
"""

import re
from typing import Any


def has_deep_colour(image: Any) -> bool:
    """Whether Pillow is about to keep only the high byte of each 16-bit colour value."""
    return any(re.match("RGBA?;16", _layout(tile)) for tile in getattr(image, "tile", ()))


def keep_low_bytes(image: Any) -> None:
    """Call before the pixels load. Told the wrong byte order, Pillow keeps the other byte."""
    image.tile = [_in_the_other_order(tile) for tile in image.tile]


def _layout(tile: Any) -> str:
    """How the stored bytes are arranged, such as "RGB;16B"."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _in_the_other_order(tile: Any) -> Any:
    layout = _layout(tile)
    swapped = layout[:-1] + ("L" if layout.endswith("B") else "B")
    return tile._replace(args=swapped if isinstance(tile.args, str) else (swapped, *tile.args[1:]))
