"""Images and clips, prepared by a checkpoint's own processor with one call for each batch."""

from collections.abc import Mapping
from typing import Any

import transformers
from PIL import Image
from torch.utils.data import DataLoader

from .images import Colour, eight_bits, opened, upright
from .labels import Names
from .loader import plain_loader
from .log_mel import LogMel
from .pixels import Normalise
from .samples import Sample, Samples, Transform


def _by_sample(inputs: Mapping[str, Any]) -> list[Sample]:
    return [dict(zip(inputs, row, strict=True)) for row in zip(*inputs.values(), strict=True)]


class ProcessedImages(Samples):
    """The dataset of `image_loader`. It also takes a list of files, with their `labels`."""

    def __init__(
        self,
        files: Any,
        checkpoint: str,
        column: str = "image",
        *,
        labels: Any = None,
        transform: Transform | None = None,
        names: Names = None,
        white: float | None = None,
        background: Colour = "white",
    ) -> None:
        super().__init__(files, labels, names, column)
        self.processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
        self.transform, self.white, self.background = transform, white, background

    def read(self, file: Any) -> Image.Image:
        with opened(file) as image:
            image = upright(eight_bits(image, self.white, self.background))
        image = image if image.mode == "RGB" else image.convert("RGB")
        return self.transform(image) if self.transform else image

    def inputs(self, files: list[Any]) -> list[Sample]:
        return _by_sample(self.processor([*map(self.read, files)], return_tensors="pt"))


def image_loader(
    dataset: Any,
    checkpoint: str,
    column: str = "image",
    *,
    transform: Transform | None = None,
    names: Names = None,
    white: float | None = None,
    background: Colour = "white",
    **options: Any,
) -> DataLoader:
    """Batches that `model(**batch)` takes. A column `label` or `labels` becomes `labels`.

    `transform` gets each PIL image before the processor does. `options` go to the DataLoader.
    """
    reading: Any = {
        "transform": transform,
        "names": names,
        "white": white,
        "background": background,
    }
    return plain_loader(ProcessedImages(dataset, checkpoint, column, **reading), **options)


def expected_input(checkpoint: str) -> tuple[int, Normalise]:
    """The side of a checkpoint's square input, and the stage that normalises as its processor does.

    Processors name their settings in many ways, so this looks at what it makes of plain colours.
    """
    processor = transformers.AutoImageProcessor.from_pretrained(checkpoint)
    colours = [Image.new("RGB", (640, 480), colour) for colour in ("black", "white", "red")]
    values = processor(colours, return_tensors="pt")["pixel_values"].double()
    black, white, red = values.mean(dim=(2, 3))
    if values.shape[2] != values.shape[3] or not red[0] > (black[0] + white[0]) / 2:
        raise ValueError(f"{checkpoint} does not take RGB squares. Use `ProcessedImages` for it.")
    std = 1 / (white - black)
    return values.shape[2], Normalise((-black * std).tolist(), std.tolist())


class ProcessedAudio(Samples):
    """The dataset of `audio_loader`. It also takes a list of files, with their `labels`."""

    def __init__(
        self,
        files: Any,
        checkpoint: str,
        seconds: float,
        *,
        labels: Any = None,
        transform: Transform | None = None,
        names: Names = None,
    ) -> None:
        super().__init__(files, labels, names, "audio")
        self.extractor = transformers.AutoFeatureExtractor.from_pretrained(checkpoint)
        self.rate, self.transform = self.extractor.sampling_rate, transform
        self.length = round(seconds * self.rate)
        self.log_mel = LogMel(self.extractor, self.length) if LogMel.suits(self.extractor) else None

    def read(self, file: Any) -> Any:
        from .audio import read_audio

        clip = read_audio(file, self.rate)
        return (self.transform(clip) if self.transform else clip).numpy()[: self.length]

    def inputs(self, files: list[Any]) -> list[Sample]:
        clips = [*map(self.read, files)]
        if self.log_mel:
            with_mask = self.extractor.return_attention_mask
            return _by_sample(self.log_mel.of_clips(clips, with_mask=with_mask))
        fit = {"padding": "max_length", "max_length": self.length, "truncation": True}
        return _by_sample(
            self.extractor(clips, sampling_rate=self.rate, return_tensors="pt", **fit)
        )


def audio_loader(
    dataset: Any,
    checkpoint: str,
    seconds: float,
    *,
    transform: Transform | None = None,
    names: Names = None,
    **options: Any,
) -> DataLoader:
    """Batches of clips that are cut or padded to `seconds`. Whisper needs seconds=30.

    A column `label` or `labels` becomes `labels`. `transform` gets each mono clip, at the model's
    rate. `options` go to the DataLoader.
    """
    clips = ProcessedAudio(dataset, checkpoint, seconds, transform=transform, names=names)
    return plain_loader(clips, **options)
