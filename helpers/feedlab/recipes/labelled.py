"""Read a photograph as the labelling tool showed it: turned by its EXIF tag, or as stored."""

from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors

from .images import TAG, Colour, Refused, as_tensor, eight_bits, opened, upright
from .sources import Unreadable

Size = tuple[int, int]  # width and height
TURNS = range(2, 9)  # the EXIF orientations that turn or mirror
SIDEWAYS = range(5, 9)  # those that swap width and height


def orientation_of(image: Image.Image) -> int:
    """From the header alone. Pillow turns a TIFF by itself, and would decode a PNG to look."""
    return 1 if image.format == "TIFF" else Image.Image.getexif(image).get(TAG.Orientation, 1)


def upright_size(image: Image.Image) -> Size:
    return image.size[::-1] if orientation_of(image) in SIDEWAYS else image.size


def was_turned(image: Image.Image, size: Size | None, labelled_upright: bool | None) -> bool:
    """Whether labels for an image of this `size` were made after its EXIF turn."""
    if size not in (None, image.size, upright_size(image)):
        raise Refused(
            f"Its width and height are {image.size}, but it was labelled as {size}. Was it "
            "resized or turned since? Save it as it was labelled."
        )
    if orientation_of(image) not in TURNS:
        return False
    if size not in (None, image.size):
        return True
    if labelled_upright is None and (size is None or size == upright_size(image)):
        raise Refused(
            "Its EXIF tag turns it, and nothing shows whether it was labelled before or after the "
            "turn. If your tool showed it upright, as most do, pass labelled_upright=True, or "
            "else False."
        )
    return bool(labelled_upright)


def reason_to_skip(error: Unreadable) -> str:
    """The question about a turn must be answered, and is no reason to leave a file out."""
    if "labelled_upright" in error.cause:
        raise error
    return str(error)


def read_as_labelled(
    file: Any, turned: bool, white: float | None = None, background: Colour = "white"
) -> torch.Tensor:
    with opened(file) as stored:
        image = eight_bits(stored, white, background)
        return tv_tensors.Image(as_tensor(upright(image) if turned else image))


def check_paired_transform(transform: Any) -> None:
    if type(transform).__module__ == "torchvision.transforms.transforms":
        raise TypeError(
            "This transform takes only an image, and would leave its targets behind. Import it "
            "from torchvision.transforms.v2."
        )
