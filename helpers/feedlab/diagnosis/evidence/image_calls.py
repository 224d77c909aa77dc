"""What the image libraries were asked to do."""

import io
import re
from dataclasses import dataclass
from types import FrameType
from typing import Any

import numpy as np
import torch
from PIL import Image

ORIENTATION = 0x0112
NOT_UPRIGHT = range(2, 9)  # EXIF's orientations other than 1
DEEP_PEAK = 300  # clearly above 255, which resizing an 8-bit image may overshoot a little
LIBRARIES = ("torchvision.", "kornia.", "albumentations.", "transformers.image_")
NEEDS_0_TO_1 = re.compile(
    r"adjust_(brightness|contrast|saturation|hue|gamma|sharpness)|solarize|posterize|autocontrast"
)
OVERSHOOT, NOTABLY_OUTSIDE = 0.25, 0.05  # an interpolation leaves 0..1 by less, and more seldom


@dataclass
class ImageCalls:
    sideways: int = 0  # decoded images that EXIF says must be turned
    read_exif: bool = False
    deep_mode: str = ""  # of an image that `convert` clipped
    palette: bool = False  # such an image reached a processor
    clipping: tuple[str, float, float] | None = None  # a function for 0..1, and the range it got
    normalised: bool = False

    def on_call(self, module: str, function: str, frame: FrameType) -> None:
        if module.startswith("PIL."):
            self._on_pillow(module, function, frame)
        elif module.startswith(("piexif", "exifread")):
            self.read_exif = True
        elif module == "torchvision.io.image" and function in ("decode_image", "decode_jpeg"):
            if not frame.f_locals["apply_exif_orientation"]:
                given = frame.f_locals["input"]
                with Image.open(
                    io.BytesIO(given.numpy().tobytes()) if torch.is_tensor(given) else given
                ) as one:
                    self.sideways += _is_sideways(one)
        elif module.startswith(LIBRARIES) and NEEDS_0_TO_1.match(function):
            self._on_colour_change(function, frame.f_locals[frame.f_code.co_varnames[0]])
        elif module.startswith("transformers.") and function == "__call__":
            self._on_processor(frame.f_locals)

    def on_return(self, module: str, function: str, result: Any) -> None:
        if (
            function.startswith("normalize")
            and module.startswith(LIBRARIES)
            and not self.normalised
        ):
            self.normalised = bool(result.min() < -OVERSHOOT)

    def _on_pillow(self, module: str, function: str, frame: FrameType) -> None:
        if function in ("getexif", "_getexif"):
            caller: Any = frame.f_back
            by_pillow = caller.f_globals["__name__"].startswith("PIL.")
            if not by_pillow or caller.f_code.co_name == "exif_transpose":
                self.read_exif |= _is_sideways(frame.f_locals["self"])
        elif (module, function) == ("PIL.ImageFile", "load") and frame.f_locals["self"].tile:
            self.sideways += _is_sideways(frame.f_locals["self"])
        elif (module, function) == ("PIL.Image", "convert"):
            image, mode = frame.f_locals["self"], frame.f_locals["mode"]
            if image.mode[0] in "IF" and mode in ("RGB", "L") and np.max(image) > DEEP_PEAK:
                self.deep_mode = image.mode

    def _on_colour_change(self, function: str, image: Any) -> None:
        if not self.clipping and "float" in str(image.dtype):
            outside = (image < -OVERSHOOT) | (image > 1 + OVERSHOOT)
            if torch.as_tensor(outside).float().mean() > NOTABLY_OUTSIDE:
                self.clipping = function, float(image.min()), float(image.max())

    def _on_processor(self, arguments: Any) -> None:
        if hasattr(processor := arguments["self"], "do_rescale"):
            options, given = arguments.get("kwargs", {}), arguments["images"]
            converts = options.get("do_convert_rgb", getattr(processor, "do_convert_rgb", None))
            images = given if isinstance(given, list | tuple) else [given]
            self.palette |= not converts and any(getattr(i, "mode", "") == "P" for i in images)


def _is_sideways(image: Image.Image) -> bool:
    tags = Image.Exif()
    tags.load(image.info.get("exif", b""))  # `getexif` may decode the image
    return tags.get(ORIENTATION, 1) in NOT_UPRIGHT
