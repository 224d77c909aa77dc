"""Aspect-ratio buckets: images keep nearly their own shape, and a batch has one shape."""

import math
import random
from collections.abc import Sequence
from typing import Any

from torch.utils.data import Dataset

from .conversations import Unfit, caption_column, one_caption
from .images import opened, read_image
from .labelled import upright_size
from .labels import as_list
from .resized import fitted
from .samples import Files

Shape = tuple[int, int]  # height, width


def image_shape(file: Any) -> Shape:
    """From the header alone, as the image is once it is upright."""
    with opened(file) as image:
        width, height = upright_size(image)
    return height, width


def bucket_shapes(side: int = 512, step: int = 64, widest: float = 2) -> list[Shape]:
    """Shapes with nearly the area of a square of `side`, whose sides are multiples of `step`."""
    if step < 1 or side < step or side % step or widest < 1:
        raise ValueError(
            f"side must be a multiple of step, and widest 1 or more: {side, step, widest}."
        )
    tallest = {side**2 // width // step * step: width for width in range(side, 0, -step)}
    tall = [(height, width) for height, width in tallest.items() if height <= widest * width]
    return sorted({*tall, *((width, height) for height, width in tall)}, key=lambda s: s[0] / s[1])


def nearest_shape(shape: Shape, shapes: Sequence[Shape]) -> Shape:
    """The one to which a crop loses least."""
    return min(shapes, key=lambda other: abs(math.log(shape[0] / shape[1] * other[1] / other[0])))


class BucketedImages(Dataset):
    """uint8 `pixels`, resized and cropped at the centre to the nearest of `shapes`, with `text`.

    A table brings its own captions. Give `.buckets` to `BatchesByBucket`. `reading` is for the
    decoder, such as `white`.
    """

    def __init__(
        self,
        files: Any,
        texts: Any = None,
        shapes: Sequence[Shape] | None = None,
        *,
        flip: bool = False,
        **reading: Any,
    ) -> None:
        self.files, self.flip, self.reading = Files(files, "image"), flip, reading
        if texts is None and (column := caption_column(getattr(files, "column_names", ()))):
            texts = files.with_format(None)[column][:]
        self.texts = None if texts is None else as_list(texts)
        if self.texts is not None and len(self.texts) != len(self.files):
            raise ValueError(f"There are {len(self.files)} files, but {len(self.texts)} texts.")
        for row, text in enumerate(self.texts or ()):
            try:
                one_caption(text)
            except Unfit as cause:
                raise ValueError(f"Cannot use {self.files.name_of(row)}. {cause}") from None
        shapes = [(height, width) for height, width in shapes or bucket_shapes()]
        own = (image_shape(*self.files.take([row])) for row in range(len(self.files)))
        self.buckets = [nearest_shape(shape, shapes) for shape in own]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> dict[str, Any]:
        pixels = fitted(
            read_image(*self.files.take([row]), **self.reading), self.buckets[row], "crop"
        )
        sample: dict[str, Any] = {
            "pixels": pixels.flip(-1) if self.flip and random.random() < 0.5 else pixels
        }
        return sample if self.texts is None else {**sample, "text": str(self.texts[row])}
