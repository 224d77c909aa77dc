"""Checks for lesson 07."""

from typing import Any

import torch
from torchvision.transforms.v2 import functional as F

from feedlab.exercises.judging import (
    Answer,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_tensor,
    side_by_side,
    speed_remark,
)


def _expect_any_device(answer: Answer, *arguments: Any) -> None:
    """Tensors on the `meta` device have no values, and refuse to mix with those on the CPU."""
    elsewhere = [value.to("meta") if torch.is_tensor(value) else value for value in arguments]
    try:
        got = answer(*elsewhere)
    except (RuntimeError, NotImplementedError, TypeError) as error:
        if "device" in str(error) and "item()" not in str(error) and "nonzero" not in str(error):
            raise Wrong(
                "The values are right on a CPU, but on a GPU you would mix devices. "
                "Make each new tensor with `device=` set to the batch's device."
            ) from None
        raise Wrong(
            "The values are right, but Python reads a tensor's values (in an `if`, a slice or a "
            "boolean index). On a GPU that waits for all queued work. Broadcast instead."
        ) from None
    for tensor in got if isinstance(got, tuple | list) else [got]:
        expect(tensor.is_meta, "Your result should stay on the batch's device.")


def gain(answer: Answer) -> str:
    # All axes have one length at first, so that factors on a wrong axis are seen, not a crash.
    for shape, low, high in [
        ((12,) * 4, 0.5, 1.5),
        ((400, 3, 4, 5), 0.5, 1.5),
        ((400, 9), 2.0, 2.5),
    ]:
        batch = torch.rand(shape) + 1
        got = call_unchanged(answer, batch, low, high)
        expect_tensor(got, batch, f"For a batch of shape {shape}, your result")
        ratios = (got / batch).flatten(1)
        factors = ratios[:, 0]
        expect(
            close(ratios, factors[:, None].expand_as(ratios)),
            "The factor varies within a sample. Draw N numbers, and put them on the first axis.",
        )
        expect(factors.std() > 1e-4, "The whole batch shares one factor. Draw one for each sample.")
        slack = (high - low) * (0.1 if len(batch) > 100 else 1)
        expect(
            low - 1e-4 <= factors.min() < low + slack
            and high - slack < factors.max() <= high + 1e-4,
            f"With {low=} and {high=}, your factors run "
            f"from {factors.min():.2f} to {factors.max():.2f}.",
        )
        expect(not close(got, answer(batch, low, high)), "Two calls drew the same factors.")
    _expect_any_device(answer, batch, low, high)
    return "Each sample has its own factor, drawn on the batch's device."


def together(answer: Answer) -> str:
    images, masks = torch.rand(200, 3, 6, 8), torch.randint(100, (200, 6, 8))

    def flipped(got: torch.Tensor, original: torch.Tensor, name: str) -> torch.Tensor:
        expect_tensor(got, original, f"Your `{name}`")
        kept = (got == original).flatten(1).all(1)
        mirrored = (got == F.horizontal_flip(original)).flatten(1).all(1)
        expect(
            (kept | mirrored).all(),
            f"Some `{name}` are neither unchanged nor flipped from left to right (the last axis).",
        )
        return mirrored

    got = call_unchanged(answer, images, masks)
    expect(isinstance(got, tuple | list) and len(got) == 2, "Return two things: images, masks.")
    image_flips, mask_flips = flipped(got[0], images, "images"), flipped(got[1], masks, "masks")
    apart = int((image_flips != mask_flips).sum())
    expect(
        not apart, f"{apart} of 200 masks no longer fit their picture. Use the same coins for both."
    )
    count = int(image_flips.sum())
    expect(0 < count < 200, "The whole batch shares one coin. Toss one for each sample.")
    expect(70 < count < 130, f"You flipped {count} of 200 samples. It should be about half.")
    expect(not close(got[0], answer(images, masks)[0]), "Two calls flipped the same samples.")
    _expect_any_device(answer, images, masks)
    return "Every mask still fits its picture."


def erase(answer: Answer) -> str:
    def one_by_one(
        images: torch.Tensor, tops: torch.Tensor, lefts: torch.Tensor, size: int
    ) -> torch.Tensor:
        corners = zip(images, tops.tolist(), lefts.tolist(), strict=True)
        return torch.stack([F.erase(x, i, j, size, size, torch.zeros(())) for x, i, j in corners])

    for count, height, width, size in [(4, 32, 32, 10), (256, 24, 40, 7)]:
        images = torch.rand(count, 3, height, width) / 2 + 0.5
        tops, lefts = torch.randint(height - 3, (count,)), torch.randint(width - 3, (count,))
        got = call_unchanged(answer, images, tops, lefts, size)
        wanted = one_by_one(images, tops, lefts, size)
        expect_tensor(got, wanted)
        if close(got, wanted):
            continue
        row = int((got != wanted).flatten(1).any(1).int().argmax())
        blanked, due = int((got[row, 0] == 0).sum()), int((wanted[row, 0] == 0).sum())
        message = f"In sample {row} you blanked {blanked} pixels, and the square has {due}."
        if close(got, one_by_one(images, lefts, tops, size)):
            message = "You have swapped the axes: `tops` counts lines, along the height."
        elif close(got, one_by_one(images, tops, lefts, size + 1)):
            message = "Your square is one pixel too large. A slice leaves out its end."
        elif blanked == due:
            message = f"Sample {row} differs from the specification."
        raise Wrong(message, side_by_side(got[row], wanted[row]))
    _expect_any_device(answer, images, tops, lefts, size)
    return speed_remark(
        lambda: one_by_one(images, tops, lefts, size), lambda: answer(images, tops, lefts, size)
    )


CHECKS = {"07-gain": gain, "07-together": together, "07-erase": erase}
