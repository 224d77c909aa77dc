"""What the image libraries were asked to do. A handler returns the kind of call it noted."""

import inspect
import io
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import wraps
from types import FrameType
from typing import Any
from unittest import mock

import numpy as np
import torch
from PIL import Image

from feedlab.diagnosis.evidence.geometry import SIDE, thumbnail
from feedlab.diagnosis.parts import attributes_of

ORIENTATION = 0x0112
NOT_UPRIGHT = range(2, 9)  # EXIF's orientations other than 1
DEEP_PEAK = 300  # clearly above 255, which resizing an 8-bit image may overshoot a little
LIBRARIES = ("torchvision.", "kornia.", "albumentations.", "transformers.image_")
NEEDS_0_TO_1 = re.compile(
    r"adjust_(brightness|contrast|saturation|hue|gamma|sharpness)|solarize|posterize|autocontrast"
)
OVERSHOOT, NOTABLY_OUTSIDE = 0.25, 0.05  # an interpolation leaves 0..1 by less, and more seldom
DECODING = {("PIL.ImageFile", "load"), ("PIL.TiffImagePlugin", "_load_libtiff")}
MOST_IDS, IN_REGIONS = 64, 0.4  # of a label map: its values, and pixels that equal their neighbour
# Where OpenCV's functions take their interpolation, and the flag with which it decodes to RGB.
OPENCV = {
    "imread": None,
    "imdecode": None,
    "resize": (5, "interpolation"),
    "warpAffine": (4, "flags"),
}
OPENCV_NEAREST, OPENCV_LINEAR, OPENCV_METHOD_BITS, OPENCV_RGB = (0, 6), 1, 7, 256


@dataclass
class Decoded:
    """One file, as its decoder gave it."""

    name: str
    digest: int
    size: tuple[int, ...] = ()
    picture: Any = None  # a thumbnail in RGB, if the file is in colour
    ids: Counter[int] = field(default_factory=Counter)  # pixels by value, if it is a label map


@dataclass
class ImageCalls:
    formats: Counter[str] = field(default_factory=Counter)
    sideways: int = 0  # decoded images that EXIF says must be turned
    read_exif: bool = False
    deep_mode: str = ""  # of an image that `convert` clipped
    palette: bool = False  # such an image reached a processor
    clipping: tuple[str, float, float] | None = None  # a function for 0..1, and the range it got
    normalised: bool = False
    blended: set[int] = field(default_factory=set)  # the ids of label maps that were interpolated
    painted: set[int] = field(default_factory=set)  # the levels that `convert` made of such ids
    annotated: Any = None  # the last boxes that were looked up, and their format
    pixels_given: dict[str, int] = field(default_factory=dict)  # to each transform, by its class
    _decoding: dict[int, Any] = field(default_factory=dict)  # each file's name, by the call's frame

    def on_call(self, module: str, function: str, frame: FrameType) -> str | None:
        if module.startswith("PIL."):
            return self._on_pillow(module, function, frame)
        if module.startswith(("piexif", "exifread")):
            self.read_exif = True
        elif module == "torch.nn.functional" and function in ("interpolate", "grid_sample"):
            if not frame.f_locals["mode"].startswith("nearest"):
                return self._on_blend(frame.f_locals["input"].detach().cpu().float().numpy())
        elif module.startswith(LIBRARIES) and NEEDS_0_TO_1.match(function):
            return self._on_colour_change(function, _arguments(frame)[0])
        elif function in ("__call__", "forward"):
            return self._on_transform(*_arguments(frame)[:2])
        return None

    def on_return(
        self, module: str, function: str, frame: FrameType, result: Any, decoded: list[Decoded]
    ) -> str | None:
        if (module, function) in DECODING and id(frame) in self._decoding:
            name = self._decoding.pop(id(frame))
            if result is not None and not (image := frame.f_locals["self"]).tile:
                plain = image if len(image.getbands()) == 1 else image.convert("RGB")
                return self._on_decoded(name, image.format, np.asarray(plain), decoded)
        elif module == "torchvision.io.image" and function == "decode_image" and result is not None:
            given, pixels = frame.f_locals["input"], result.numpy()
            with Image.open(
                io.BytesIO(given.numpy().data) if torch.is_tensor(given) else given
            ) as one:
                self.sideways += _is_sideways(one) and not frame.f_locals["apply_exif_orientation"]
            return self._on_decoded("", one.format, np.moveaxis(pixels, -3, -1), decoded)
        elif (module, function) == ("pycocotools.coco", "loadAnns") and result:
            boxes = [one["bbox"] for one in result if "bbox" in one and not one.get("iscrowd")]
            self.annotated = torch.tensor(boxes).float().reshape(-1, 4), "XYWH"
        elif function == "loadtxt" and np.shape(result)[-1:] == (5,) and result.dtype.kind == "f":
            self.annotated = torch.tensor(result).float().reshape(-1, 5)[:, 1:], "CXCYWH"  # YOLO's
        elif (module, function) == (__name__, "opencv_returned"):
            return self._on_opencv(decoded, **frame.f_locals)
        elif (
            function.startswith("normalize")
            and module.startswith(LIBRARIES)
            and getattr(result, "ndim", 0) > 2
        ):
            self.normalised = self.normalised or bool(result.min() < -OVERSHOOT)
            return "normalise"
        return None

    def _on_decoded(self, name: Any, form: Any, pixels: np.ndarray, decoded: list[Decoded]) -> str:
        some = np.ascontiguousarray(pixels[:: max(1, len(pixels) // (2 * SIDE))])
        found = Decoded(str(name), zlib.crc32(some.tobytes()), pixels.shape[:2], ids=_ids_of(some))
        if pixels.ndim == 3 and pixels.shape[2] >= 3:
            columns = some[:, :: max(1, some.shape[1] // (2 * SIDE)), :3].astype(np.float32)
            found.picture = thumbnail(torch.from_numpy(columns).permute(2, 0, 1))
        decoded.append(found)
        self.formats[str(form)] += not found.ids
        return "decode a mask" if found.ids else "decode"

    def _on_opencv(
        self, decoded: list[Decoded], name: str, given: Any, options: Any, result: Any
    ) -> str | None:
        if result is None or not given:
            return None
        if method := OPENCV[name]:
            flags = (
                given[method[0]]
                if len(given) > method[0]
                else options.get(method[1], OPENCV_LINEAR)
            )
            is_blend = flags & OPENCV_METHOD_BITS not in OPENCV_NEAREST
            return self._on_blend(given[0]) if is_blend else None
        flags = [*given[1:], options.get("flags", 0)][0]
        is_bgr = result.ndim == 3 and (flags < 0 or not flags & OPENCV_RGB)
        file = given[0] if name == "imread" else ""
        form = "JPEG" if re.search(r"\.jpe?g$", str(file), re.I) else "other"
        return self._on_decoded(file, form, result[..., 2::-1] if is_bgr else result, decoded)

    def _on_pillow(self, module: str, function: str, frame: FrameType) -> str | None:
        if function in ("getexif", "_getexif"):
            caller: Any = frame.f_back
            by_pillow = caller.f_globals["__name__"].startswith("PIL.")
            if not by_pillow or caller.f_code.co_name == "exif_transpose":
                self.read_exif |= _is_sideways(frame.f_locals["self"])
        elif (module, function) in DECODING and frame.f_locals["self"].tile:
            self._decoding[id(frame)] = getattr(frame.f_locals["self"].fp, "name", "")
            self.sideways += _is_sideways(frame.f_locals["self"])
        elif frame.f_code.co_qualname in ("Image.resize", "Image.transform"):
            image, method = frame.f_locals["self"], frame.f_locals["resample"]
            is_resized = function == "transform" or tuple(frame.f_locals["size"]) != image.size
            if image.mode in ("L", "I", "F") and method != Image.Resampling.NEAREST and is_resized:
                return self._on_blend(_pixels_of(image))
        elif (module, function) == ("PIL.Image", "convert"):
            image, mode = frame.f_locals["self"], frame.f_locals["mode"]
            if (
                image.mode[0] in "IF"
                and mode in ("RGB", "L")
                and _pixels_of(image).max() > DEEP_PEAK
            ):
                self.deep_mode = image.mode
                return "convert"
            if image.mode == "P" and mode in ("RGB", "L") and (ids := _ids_of(_pixels_of(image))):
                self.painted |= set(np.unique(image.convert(mode)).tolist()) - {0, 255, *ids}
                return "convert"
        return None

    def _on_blend(self, pixels: np.ndarray) -> str | None:
        if len(ids := _ids_of(pixels.squeeze())) > 2:
            self.blended.update(ids)
            return "interpolate a mask"
        return None

    def _on_colour_change(self, function: str, image: Any) -> str | None:
        if not self.clipping and "float" in str(getattr(image, "dtype", "")):
            outside = (image < -OVERSHOOT) | (image > 1 + OVERSHOOT)
            if torch.as_tensor(outside).float().mean() > NOTABLY_OUTSIDE:
                self.clipping = function, float(image.min()), float(image.max())
                return "clip"
        return None

    def _on_transform(self, transform: Any = None, given: Any = None) -> str | None:
        images = given if isinstance(given, list | tuple) and given else [given]
        if isinstance(images[0], Image.Image):
            self.pixels_given[type(transform).__name__] = images[0].width * images[0].height
        elif isinstance(images[0], torch.Tensor | np.ndarray) and images[0].ndim == 3:
            self.pixels_given[type(transform).__name__] = int(np.prod(sorted(images[0].shape)[1:]))
        if "do_rescale" not in dir(transform):
            return None
        converts = getattr(transform, "do_convert_rgb", None)
        self.palette |= not converts and any(getattr(one, "mode", "") == "P" for one in images)
        return "processor"


def _arguments(frame: FrameType) -> list[Any]:
    """A call's positional arguments, with those in `*args` spread out."""
    code, given = frame.f_code, frame.f_locals
    named = [given.get(name) for name in code.co_varnames[: code.co_argcount]]
    if code.co_flags & inspect.CO_VARARGS:
        return [*named, *given.get(code.co_varnames[code.co_argcount + code.co_kwonlyargcount], ())]
    return named


def _pixels_of(image: Image.Image) -> np.ndarray:
    """Decoding it here, inside the hook, must not hide the decoding from the hook."""
    return np.asarray(sys.call_tracing(image.copy, ()))


def _ids_of(pixels: np.ndarray) -> Counter[int]:
    """Pixels by value, if this is a label map: regions of a few whole numbers."""
    if pixels.ndim == 3 and (pixels[..., :1] == pixels[..., :3]).all():
        pixels = pixels[..., 0]
    if pixels.ndim != 2:
        return Counter()
    rows = pixels[:: max(1, len(pixels) // (2 * SIDE))]
    values, counts = np.unique(rows, return_counts=True)
    if len(values) > MOST_IDS or (values % 1).any():
        return Counter()
    in_front = rows[:, 1:] != values[counts.argmax()]
    in_regions = (rows[:, 1:] == rows[:, :-1])[in_front].sum() >= IN_REGIONS * in_front.sum()
    return Counter(dict(zip(map(int, values), counts.tolist(), strict=True)) if in_regions else {})


def _is_sideways(image: Image.Image) -> bool:
    tags = Image.Exif()
    tags.load(image.info.get("exif", b""))  # `getexif` may decode the image
    return tags.get(ORIENTATION, 1) in NOT_UPRIGHT


def opencv_returned(name: str, given: Any, options: Any, result: Any) -> None:
    """The hook cannot see a C function's arguments, but it sees these."""


@contextmanager
def opencv_visible() -> Iterator[None]:
    """Wrap OpenCV's functions, in every module that has them."""

    def visible(name: str, function: Any) -> Any:
        @wraps(function)
        def wrapper(*given: Any, **options: Any) -> Any:
            result = function(*given, **options)
            opencv_returned(name, given, options, result)
            return result

        return wrapper

    with ExitStack() as stack:
        for name in OPENCV if "cv2" in sys.modules else ():
            function = getattr(sys.modules["cv2"], name)
            for module in list(sys.modules.values()):
                if attributes_of(module).get(name) is function:
                    stack.enter_context(mock.patch.object(module, name, visible(name, function)))
        yield
