"""Checks for lesson 02. The libraries' own processors supply the right answers."""

import inspect
import traceback
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import PIL.Image
import torch
from torch.overrides import TorchFunctionMode
from torchvision.transforms.v2 import functional as F
from transformers import ConvNextImageProcessor, ViTImageProcessor

from feedlab.exercises.judging import (
    Answer,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_no_loop,
    expect_tensor,
    expect_type,
    side_by_side,
    speed_remark,
)
from feedlab.exercises.lesson00 import call_watched

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SETTINGS = [(MEAN, STD), ([0.2, 0.5, 0.7], [0.5, 0.3, 0.1]), ([0.6, 0.1, 0.3], [0.2, 0.4, 0.3])]
RESIZE_LEVELS = 2.5  # Pillow's resize differs from the processor's by a grey level or two


def as_float32(got: Any) -> Any:
    """Double precision, as NumPy gives it, is no fault."""
    return got.float() if torch.is_tensor(got) and got.dtype == torch.float64 else got


def _test_card(height: int, width: int) -> torch.Tensor:
    """Rings over colour ramps and grain: squeezing, shifting and blurring all show on it."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    rings = torch.hypot(y - height / 2, x - width / 2) // (min(height, width) / 10) % 2
    card = torch.stack([x / width, rings, y / height]) * 0.7 + 0.3 * torch.rand(3, height, width)
    return (255 * card).to(torch.uint8)


def _processed(
    images: torch.Tensor, mean: list[float], std: list[float], **options: Any
) -> torch.Tensor:
    processor = ViTImageProcessor(do_resize=False, image_mean=mean, image_std=std, **options)
    processed = processor(images, return_tensors="pt", input_data_format="channels_first")
    return processed["pixel_values"]


def _per_channel(values: list[float]) -> torch.Tensor:
    return torch.tensor(values)[:, None, None]


def _difference(got: torch.Tensor, wanted: torch.Tensor) -> str:
    return f"differ from the processor's by up to {(got - wanted).abs().max():.3g}"


def _cause(got: torch.Tensor, mistakes: Mapping[str, torch.Tensor], tolerance: float) -> str:
    matching = (text for text, result in mistakes.items() if close(got, result, tolerance))
    return next((f" {text}" for text in matching), "")


class _PixelWork(TorchFunctionMode):
    """Counts how often each place in the code produces at least `pixels` values."""

    def __init__(self, pixels: int) -> None:
        super().__init__()
        self.pixels, self.places = pixels, Counter[object]()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        if torch.is_tensor(result) and result.numel() >= self.pixels:
            frames = traceback.walk_stack(inspect.currentframe())
            self.places[tuple((frame.f_code, frame.f_lasti) for frame, _ in frames)] += 1
        return result


def normalise(answer: Answer) -> str:
    # With a width of 3, a mean that lines up with the wrong axis gives wrong values and no error.
    for count, height, width in [(2, 40, 3), (4, 48, 64), (1, 20, 30), (3, 9, 9)]:
        for mean, std in SETTINGS:
            batch = torch.stack([_test_card(height, width) for _ in range(count)])
            got = as_float32(call_unchanged(answer, batch, list(mean), list(std)))
            wanted = _processed(batch, mean, std)
            expect_tensor(got, wanted, f"For a batch of shape {tuple(batch.shape)}, your result")
            if close(got, wanted):
                continue
            mistakes = {
                "They were never rescaled to 0..1.": _processed(batch, mean, std, do_rescale=False),
                "You rescale by 1/256.": _processed(batch, mean, std, rescale_factor=1 / 256),
            }
            if width == 3:
                sideways = _processed(batch.transpose(1, 3), mean, std).transpose(1, 3)
                mistakes["Your mean and std align with the width, not the channels."] = sideways
            message = f"With {mean=} and {std=}, your values {_difference(got, wanted)}."
            raise Wrong(message + _cause(got, mistakes, 1e-3), side_by_side(got[0], wanted[0]))
    many = torch.randint(256, (256, 3, 32, 32), dtype=torch.uint8)

    def on_rows(rows: int) -> object:
        return answer(many[:rows], list(MEAN), list(STD))

    expect_no_loop(on_rows, "Let broadcasting do that.")
    with _PixelWork(32 * 32) as work:  # a loop over 3 channels does not grow with the rows
        on_rows(2)
    repeats = max(work.places.values(), default=1)
    expect(
        repeats == 1,
        f"The values are right, but you still loop: one operation on the pixels ran {repeats} "
        "times. Let broadcasting do that.",
    )
    return speed_remark(
        lambda: [F.normalize(image / 255, MEAN, STD) for image in many], lambda: on_rows(len(many))
    )


def _undone(
    answer: Answer, values: torch.Tensor, mean: list[float], std: list[float]
) -> torch.Tensor:
    got = call_unchanged(answer, values, list(mean), list(std))
    if isinstance(got, PIL.Image.Image):
        return F.pil_to_tensor(got)
    return torch.tensor(got.copy()) if isinstance(got, np.ndarray) else got


def _undo_cause(answer: Answer, image: torch.Tensor, mean: list[float], std: list[float]) -> str:
    values = _processed(image, mean, std)[0]
    got, level = _undone(answer, values, mean, std).float(), 1 / 255 / _per_channel(std)
    # Only cutting off the fraction gives the original for both of these.
    above = [_undone(answer, values + part * level, mean, std) for part in (0.1, 0.9)]
    if all(torch.equal(result, image) for result in above):
        return " The fractions are cut off. Round before you convert to uint8."
    unsaturated = image < 255  # 256 may be clamped, or may wrap round
    if torch.equal(got[unsaturated], (image / 255 * 256).round()[unsaturated]):
        return " That is what multiplying by 256 gives, and the processor divided by 255."
    if torch.equal(got, (image / 255).round()):
        return " They are still on the scale of 0 to 1."
    in_order = (values + _per_channel(mean)) * _per_channel(std) * 255
    fits = (in_order >= 1) & (in_order <= 254)
    if fits.any() and close(got[fits], in_order[fits], 1.01):
        return " You add the mean before you multiply by `std`. Undo the last step first."
    return ""


def undo(answer: Answer) -> str:
    every_value = (torch.arange(3 * 48 * 64) // 12 % 256).to(torch.uint8).reshape(3, 48, 64)
    dull = _test_card(30, 20) // 3 + 60  # stretching it from black to white would change it
    for image in (every_value, dull, _test_card(33, 33)):
        for mean, std in SETTINGS:
            got = _undone(answer, _processed(image, mean, std)[0], mean, std)
            expect_tensor(got, image)
            error = (got.int() - image.int()).abs()
            if error.any():
                raise Wrong(
                    f"{error.count_nonzero():,} of your {error.numel():,} values differ from the "
                    f"original, by up to {error.max()}. Yours run from {got.min()} to {got.max()}."
                    + _undo_cause(answer, image, mean, std),
                    side_by_side(got, image),
                )
    return "Every value is restored exactly."


def mend_map(answer: Answer) -> str:
    for mean, std in SETTINGS[:2]:
        processor = ViTImageProcessor(image_mean=mean, image_std=std)
        images = [F.to_pil_image(_test_card(60 + 10 * n, 90)) for n in range(8)]
        wanted = processor(images, return_tensors="pt")["pixel_values"]
        rows = [answer({"img": image, "label": n % 3}, processor) for n, image in enumerate(images)]
        expect_type(rows[0], Mapping, "a dict of new columns")
        expect("pixel_values" in rows[0], f"Your keys are {list(rows[0])}, with no `pixel_values`.")
        expect_type(
            rows[0]["pixel_values"],
            torch.Tensor | np.ndarray | list | tuple,
            "a tensor, an array or a list",
            "Your `pixel_values`",
        )
        # `map` stores tensors, arrays and lists of them alike.
        got = as_float32(torch.from_numpy(np.array([row["pixel_values"] for row in rows])))
        stray_axis = {(8, 1, 3, 224, 224): "the processor already adds a batch axis"}
        expect_tensor(got, wanted, "Your batch", stray_axis)
        if not close(got, wanted):
            worst = int((got - wanted).abs().flatten(1).amax(1).argmax())
            message = f"The shape is right, but your values {_difference(got, wanted)}."
            raise Wrong(message, side_by_side(got[worst], wanted[worst]))
    return "A row holds one sample, and the loader adds the batch axis."


def _as_resnet(image: Any, mean: list[float], std: list[float], **changes: float) -> torch.Tensor:
    settings = {"size": {"shortest_edge": 224}, "crop_pct": 0.875, "resample": 3, **changes}
    processor = ConvNextImageProcessor(image_mean=mean, image_std=std, **settings)
    return processor(image, return_tensors="pt")["pixel_values"][0]


def resnet(answer: Answer) -> str:
    # Each shape resizes to whole pixels with even margins, so that no rounding rule is demanded.
    shapes = [(480, 720), (600, 400), (300, 300), (128, 320), (600, 512)]
    for number, (height, width) in enumerate(shapes):
        mean, std = SETTINGS[number % len(SETTINGS)]
        pixels = _test_card(height, width)
        image = F.to_pil_image(pixels)
        got, called = call_watched(answer, image.copy(), list(mean), list(std))
        expect("transformers.preprocess" not in called, "You called a processor. Do it by hand.")
        got, wanted = as_float32(got), _as_resnet(image, mean, std)
        what = f"For an image {width} wide and {height} high, your"
        expect_tensor(got, wanted, f"{what} result", {(1, 3, 224, 224): "leave out the batch axis"})
        tolerance = RESIZE_LEVELS / 255 / min(std)
        levels = (got * _per_channel(std) + _per_channel(mean)) * 255
        if close(got, wanted, tolerance) and close(levels, levels.round(), 0.01):
            continue
        skipping = F.resize(pixels, [256], F.InterpolationMode.BICUBIC, antialias=False)
        mistakes = {
            "That is bilinear interpolation, the default.": _as_resnet(
                image, mean, std, resample=2
            ),
            "You resized to 224, not to 256.": _as_resnet(image, mean, std, crop_pct=1.0),
            "The image is squeezed into a square.": _as_resnet(image.resize((256, 256)), mean, std),
            "You resized without `antialias`.": _as_resnet(skipping, mean, std),
        }
        if close(got, wanted, tolerance) or close(got, _as_resnet(pixels.float(), mean, std), 0.01):
            cause = " They lie between the 256 levels of uint8, and the processor's do not."
        else:
            cause = _cause(got, mistakes, tolerance)
        raise Wrong(f"{what} values {_difference(got, wanted)}.{cause}", side_by_side(got, wanted))
    return "It matches the processor on wide, tall, square and small images."


CHECKS = {"02-normalise": normalise, "02-undo": undo, "02-map": mend_map, "02-resnet": resnet}
