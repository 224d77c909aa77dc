"""Checks for lesson 02. The libraries' own processors supply the right answers."""

from collections.abc import Mapping

import PIL.Image
import torch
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

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SETTINGS = [(MEAN, STD), ([0.2, 0.5, 0.7], [0.5, 0.3, 0.1])]


def _test_card(height: int, width: int) -> torch.Tensor:
    """Rings over colour ramps and grain: squeezing, shifting and blurring all show on it."""
    y, x = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    rings = torch.hypot(y - height / 2, x - width / 2) // (min(height, width) / 10) % 2
    card = torch.stack([x / width, rings, y / height]) * 0.7 + 0.3 * torch.rand(3, height, width)
    return (255 * card).to(torch.uint8)


def _processed(
    images: torch.Tensor, mean: list[float], std: list[float], **options: bool
) -> torch.Tensor:
    processor = ViTImageProcessor(do_resize=False, image_mean=mean, image_std=std, **options)
    return processor(images, return_tensors="pt")["pixel_values"]


def normalise(answer: Answer) -> str:
    # With a width of 3, a mean that lines up with the wrong axis gives wrong values and no error.
    for count, height, width in [(2, 40, 3), (4, 48, 64)]:
        batch = torch.stack([_test_card(height, width) for _ in range(count)])
        for mean, std in SETTINGS:
            got, wanted = call_unchanged(answer, batch, mean, std), _processed(batch, mean, std)
            expect_tensor(got, wanted)
            expect(
                not close(got, _processed(batch, mean, std, do_rescale=False), 0.01),
                f"Your values reach {got.max():.0f}. Rescale to 0..1 before you subtract the mean.",
            )
            if width == 3:
                expect(
                    not close(got, _processed(batch.transpose(1, 3), mean, std).transpose(1, 3)),
                    "Your mean and std line up with the width, and not with the channels.",
                )
            elif not close(got, wanted):
                message = f"With {mean=} and {std=}, your values differ from the processor's."
                raise Wrong(message, side_by_side(got[0], wanted[0]))
    many = torch.randint(256, (256, 3, 32, 32), dtype=torch.uint8)
    expect_no_loop(lambda rows: answer(many[:rows], MEAN, STD), "Let broadcasting do that.")
    return speed_remark(
        lambda: [F.normalize(image / 255, MEAN, STD) for image in many],
        lambda: answer(many, MEAN, STD),
    )


def undo(answer: Answer) -> str:
    for mean, std in SETTINGS:
        picture = _test_card(48, 64)
        got = call_unchanged(answer, _processed(picture, mean, std)[0], mean, std)
        expect_tensor(got, picture)
        expect(got.max() > 1, "Your picture is black: it is still on the scale of 0 to 1.")
        error = (got.int() - picture.int()).abs()
        expect(
            error.max() != 1,
            f"Nearly: {(error > 0).float().mean():.0%} of the values are off by one. "
            "Round before you convert to uint8.",
        )
        if error.any():
            message = "This is not the original picture. Undo the last step first."
            raise Wrong(message, side_by_side(got, picture))
    return "Every value came back exactly."


def mend_map(answer: Answer) -> str:
    processor = ViTImageProcessor(image_mean=MEAN, image_std=STD)
    images = [F.to_pil_image(_test_card(60 + 10 * n, 90)) for n in range(8)]
    rows = [answer({"img": image, "label": 0}, processor) for image in images]
    expect_type(rows[0], Mapping, "a dict of new columns")
    expect("pixel_values" in rows[0], f"Your keys are {list(rows[0])}, with no `pixel_values`.")
    values = [row["pixel_values"] for row in rows]
    # `map` stores a list of tensors just as it stores one tensor with an axis more.
    stored = [
        torch.stack(v) if isinstance(v, list) and torch.is_tensor(v[0]) else v for v in values
    ]
    got = torch.stack([torch.as_tensor(value) for value in stored])
    wanted = processor(images, return_tensors="pt")["pixel_values"]
    stray_axis = {(8, 1, 3, 224, 224): "the processor already adds a batch axis"}
    expect_tensor(got, wanted, "Your batch", stray_axis)
    if not close(got, wanted):
        message = "The shape is right, but the values are not what the processor gives for `img`."
        raise Wrong(message, side_by_side(got[0], wanted[0]))
    return "A row holds one sample, and the loader adds the batch axis."


def resnet(answer: Answer) -> str:
    for (height, width), (mean, std) in zip([(480, 720), (600, 400)], SETTINGS, strict=True):
        image = F.to_pil_image(_test_card(height, width))

        def processed(
            image: PIL.Image.Image = image,
            statistics: tuple[list[float], list[float]] = (mean, std),
            **changes: float,
        ) -> torch.Tensor:
            settings = {"size": {"shortest_edge": 224}, "crop_pct": 0.875, "resample": 3, **changes}
            processor = ConvNextImageProcessor(
                image_mean=statistics[0], image_std=statistics[1], **settings
            )
            return processor(image, return_tensors="pt")["pixel_values"][0]

        got, wanted = answer(image, mean, std), processed()
        expect_tensor(got, wanted, shapes={(1, 3, 224, 224): "leave out the batch axis"})
        # PIL's resize, or one on floats, differs from the processor's by a grey level or two.
        tolerance = 2.5 / 255 / min(std)
        if close(got, wanted, tolerance):
            continue
        mistakes = {
            "You blend bilinearly, which is the default. This processor is bicubic.": processed(
                resample=2
            ),
            "You resized to 224. The shorter side should be 256 before the crop.": processed(
                crop_pct=1.0
            ),
            "The picture is squeezed. Keep its proportions.": processed(image.resize((256, 256))),
        }
        known = [text for text, result in mistakes.items() if close(got, result, tolerance)]
        general = f"For a picture {width} wide and {height} high, you differ from the processor by "
        general += (
            f"up to {(got - wanted).abs().max():.2f}. Resize and crop the uint8 values first."
        )
        raise Wrong(known[0] if known else general, side_by_side(got, wanted))
    return "It matches the processor on wide and tall pictures."


CHECKS = {"02-normalise": normalise, "02-undo": undo, "02-map": mend_map, "02-resnet": resnet}
