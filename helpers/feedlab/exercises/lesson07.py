"""Checks for lesson 07."""

from collections.abc import Callable
from typing import Any

import torch
from torchvision.transforms.v2 import functional as F

from feedlab.exercises.devices import Elsewhere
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

# Enough samples that a right answer falls outside the next two bounds less than once in 10**8.
MANY = 2000
EVEN_SPREAD = 0.075  # the largest gap between sorted uniform draws and evenly spaced numbers
ABOUT_HALF = 0.08  # either side of one half


def _factors(answer: Answer, shape: tuple[int, ...], low: float, high: float) -> torch.Tensor:
    batch = torch.rand(shape) + 1
    got = call_unchanged(answer, batch, low, high)
    expect_type(got, torch.Tensor, "a tensor")
    like = batch.to(got.dtype) if got.is_floating_point() else batch
    expect_tensor(got, like, f"For a batch of shape {shape}, your result")
    least, most = (got / batch).flatten(1).aminmax(dim=1)
    worst = int((most - least).argmax())
    expect(
        close(least, most),
        f"The factor varies within a sample, from {least[worst]:.2f} to {most[worst]:.2f}. "
        "Each sample should have just one factor.",
    )
    return least


def gain(answer: Answer) -> str:
    # All axes have one length at first, so that factors on a wrong axis are seen, not a crash.
    for shape, low, high in [
        ((12,) * 4, 0.5, 1.5),
        ((MANY, 3, 4, 5), 0.8, 1.2),
        ((MANY, 9), 2.0, 5.0),
        ((1, 1, 4, 5), 0.25, 0.5),
    ]:
        factors = _factors(answer, shape, low, high).sort().values
        given = (
            f"With {low=} and {high=}, your factors run from {factors[0]:.2f} to {factors[-1]:.2f}."
        )
        expect(low - 1e-4 <= factors[0] and factors[-1] <= high + 1e-4, given)
        if len(factors) == 1:
            continue
        expect(factors.std() > 1e-4, "The whole batch shares one factor. Make one for each sample.")
        again = _factors(answer, shape, low, high).sort().values
        expect(not close(factors, again), "Two calls used the same factors.")
        if len(factors) == MANY:
            gaps = (factors - torch.linspace(low, high, MANY)).abs() / (high - low)
            quarters = torch.histc(factors.float(), 4, low, high).int().tolist()
            expect(
                gaps.max() < EVEN_SPREAD,
                f"{given} They are not uniformly distributed: "
                f"the four quarters of the range hold {quarters} of them.",
            )
    tries = [Elsewhere(answer, torch.ones(shape), 0.5, 1.5) for shape in [(5, 3, 4, 6), (5, 9)]]
    for elsewhere in tries:
        elsewhere.expect_to_work()
    return f"Each sample has its own factor.{tries[0].remark}"


def _flipped(got: Any, original: torch.Tensor, name: str) -> torch.Tensor:
    expect_tensor(got, original, f"Your `{name}`")
    kept = (got == original).flatten(1).all(1)
    mirrored = (got == F.horizontal_flip(original)).flatten(1).all(1)
    expect(
        (kept | mirrored).all(),
        f"Some `{name}` are neither unchanged nor flipped from left to right (the last axis).",
    )
    return mirrored


def _chosen(answer: Answer, images: torch.Tensor, masks: torch.Tensor) -> torch.Tensor:
    """Which samples the answer flips, once each mask is known to follow its image."""
    got = call_unchanged(answer, images, masks)
    expect(isinstance(got, tuple | list) and len(got) == 2, "Return two things: images, masks.")
    chosen = _flipped(got[0], images, "images")
    apart = int((chosen != _flipped(got[1], masks, "masks")).sum())
    expect(not apart, f"{apart} of {len(masks)} masks no longer fit their image.")
    return chosen


def together(answer: Answer) -> str:
    for channels, height, width in [(3, 6, 8), (1, 5, 5)]:
        images = torch.rand(MANY, channels, height, width)
        masks = torch.randint(100, (MANY, height, width))
        chosen = _chosen(answer, images, masks)
        count = int(chosen.sum())
        if count in (0, MANY):
            counts = {int(_chosen(answer, images[:20], masks[:20]).sum()) for _ in range(30)}
            expect(
                counts != {0, 20},
                "The whole batch shares one random choice. Make one for each sample.",
            )
        expect(
            abs(count / MANY - 0.5) < ABOUT_HALF,
            f"You flipped {count:,} of {MANY:,} samples. It should be about half.",
        )
        expect(
            not chosen.equal(_chosen(answer, images, masks)), "Two calls flipped the same samples."
        )
    _chosen(answer, images[:5], masks[:5])
    # The exercise does not ask for a GPU, so what would happen there is only remarked on.
    return f"Every mask still fits its image.{Elsewhere(answer, images[:7], masks[:7]).remark}"


def _one_by_one(
    images: torch.Tensor, tops: torch.Tensor, lefts: torch.Tensor, size: int
) -> torch.Tensor:
    corners = zip(images, tops.tolist(), lefts.tolist(), strict=True)
    return torch.stack([F.erase(x, i, j, size, size, torch.zeros(())) for x, i, j in corners])


def _squares(count: int, channels: int, height: int, width: int, size: int) -> tuple[Any, ...]:
    """Arguments for `erase`. No pixel is near zero, and some squares hang over an edge."""
    images = torch.rand(count, channels, height, width) / 2 + 0.5
    return images, torch.randint(height - 3, (count,)), torch.randint(width - 3, (count,)), size


def _expect_erased(answer: Answer, *arguments: Any) -> None:
    images, tops, lefts, size = arguments
    got, wanted = call_unchanged(answer, *arguments), _one_by_one(*arguments)
    expect_tensor(got, wanted)
    if close(got, wanted):
        return
    row = int((got - wanted).abs().flatten(1).amax(1).argmax())
    blanked, due = int((got[row] == 0).sum()), int((wanted[row] == 0).sum())
    message = f"In sample {row} you erased {blanked} values, and `slow_erase` erases {due}."
    if close(got, _one_by_one(images, lefts, tops, size)):
        message = "You have swapped the axes: `tops` counts rows, along the height."
    elif close(got, _one_by_one(images, tops, lefts, size + 1)):
        message = "Your square is one pixel too large. A slice excludes its end index."
    elif blanked == due:
        message = f"Sample {row} differs from what `slow_erase` gives."
    raise Wrong(message, side_by_side(got[row], wanted[row]))


def _expect_no_loop_over(what: str, answer: Answer, sizes: Callable[[int], tuple]) -> None:
    try:
        expect_no_loop(lambda n: answer(*_squares(*sizes(n))), "")
    except Wrong:
        raise Wrong(
            f"The values are right, but the more {what} there are, the more lines of Python "
            "you run. Write it with no loop."
        ) from None


def erase(answer: Answer) -> str:
    for sizes in [(4, 3, 32, 32, 10), (1, 1, 9, 20, 1), (30, 1, 12, 7, 9), (256, 3, 24, 40, 7)]:
        arguments = _squares(*sizes)
        _expect_erased(answer, *arguments)
    _expect_no_loop_over("samples", answer, lambda n: (n, 3, 8, 8, 3))
    _expect_no_loop_over("channels", answer, lambda n: (2, n, 8, 8, 3))
    _expect_no_loop_over("rows and columns", answer, lambda n: (2, 1, n, n, n))
    elsewhere = Elsewhere(answer, *arguments)
    expect(
        "__bool__" not in elsewhere.reads,
        "The values are right, but Python asks whether a tensor is true, as an `if` does. "
        "On a GPU that waits for all the queued work.",
    )
    elsewhere.expect_to_work()
    speed = speed_remark(lambda: _one_by_one(*arguments), lambda: answer(*arguments))
    return speed + elsewhere.remark


CHECKS = {"07-gain": gain, "07-together": together, "07-erase": erase}
