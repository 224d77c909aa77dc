"""Checks for lesson 19. They count waits on a pretended GPU, and time nothing."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from feedlab.exercises.judging import (
    Answer,
    Judge,
    Wrong,
    call_unchanged,
    close,
    expect,
    expect_tensor,
    expect_type,
)
from feedlab.measuring.syncs import find_syncs
from feedlab.measuring.syncs.causes import RACE

IGNORED = -100


def expect_waits(make_step: Callable[[torch.device], Callable[[], object]], most: int) -> None:
    try:
        found = find_syncs(make_step)
    except RuntimeError as error:
        raise Wrong(
            f"The values are right on a CPU, but not on a GPU: {error.__cause__}."
        ) from None
    expect(all(one.cause != RACE.cause for one in found), " ".join(RACE))
    if (waits := sum(one.count for one in found)) > most:
        worst = max(found, key=lambda one: one.count)
        place = f"`{worst.code}`" if worst.code else worst.place
        raise Wrong(
            f"The values are right, but the CPU waits {waits} time(s), where {most} would do. "
            f"See {place}. {worst.cause}"
        )


def log_losses(answer: Answer) -> str:
    for count, every in [(6, 3), (10, 4), (3, 1), (2, 5)]:
        _check_log(answer, 5 * torch.rand(count), every)

    def make_step(device: torch.device) -> Callable[[], object]:
        losses = torch.rand(12, device=device)
        return lambda: answer(iter(losses), 4, lambda mean: f"{mean:.3f}")

    expect_waits(make_step, most=3)
    return "Twelve steps made three waits. In training, log every 50 steps or so."


def _check_log(answer: Answer, values: torch.Tensor, every: int) -> None:
    weight, drawn, logged = torch.ones((), requires_grad=True), [0], list[tuple[int, Any]]()
    losses = [weight * value for value in values]

    def arriving() -> Iterator[torch.Tensor]:
        for loss in losses:
            drawn[0] += 1
            yield loss

    answer(arriving(), every, lambda mean: logged.append((drawn[0], mean)))
    about = f"For {len(values)} losses and every={every}"
    due = list(range(every, len(values) + 1, every))
    times = [step for step, _ in logged]
    expect(times == due, f"{about}, you log after the steps {times}, and not {due}.")
    expect(close(torch.stack(losses).detach(), values), "You changed a loss in place.")
    for step, mean in logged:
        expect(not torch.is_tensor(mean), "You log a tensor. Give `log` a Python number.")
        wanted = values[step - every : step].mean().item()
        expect(
            abs(mean - wanted) < 1e-4,
            f"{about}, you log {mean:.3f} after step {step}. The mean of the last {every} is "
            f"{wanted:.3f}.",
        )


def masked_mean(answer: Answer) -> str:
    losses, labels = 5 * torch.rand(3, 6), torch.randint(9, (3, 6))
    some = labels.masked_fill(torch.arange(6) >= torch.tensor([[6], [2], [4]]), IGNORED)
    some[0, 0] = 0
    cases = {
        "With some labels ignored": (losses, some),
        "With no label ignored": (losses, labels),
        "With every label ignored": (losses, torch.full_like(labels, IGNORED)),
        "With NaN at the ignored places": (losses.masked_fill(some == IGNORED, torch.nan), some),
    }
    for about, (values, targets) in cases.items():
        has_nan = values.isnan().any()  # which never equals itself, and so would look changed
        got = (
            answer(values.clone(), targets) if has_nan else call_unchanged(answer, values, targets)
        )
        wanted = values[targets != IGNORED].mean().nan_to_num()
        expect_tensor(got, wanted)
        expect(close(got, wanted), f"{about}, you return {got.item():.3f}, and not {wanted:.3f}.")

    diverged = answer(losses.masked_fill(some == 0, torch.nan), some)
    expect(
        bool(diverged.isnan()), "A counted loss is NaN, and you hide it. The mean must be NaN too."
    )

    def make_step(device: torch.device) -> Callable[[], object]:
        on_device = losses.to(device), some.to(device)
        return lambda: answer(*on_device)

    expect_waits(make_step, most=0)
    return "It does a little more arithmetic, which a GPU does far sooner than it can answer."


def make_normalise(answer: Answer) -> str:
    pixels = torch.randint(256, (2, 3, 4, 3), dtype=torch.uint8)
    for mean, std in [([0.5, 0.4, 0.3], [0.2, 0.25, 0.3]), ([0.1, 0.9, 0.5], [1.0, 0.5, 0.1])]:
        normalise = answer(mean, std, torch.device("cpu"))
        expect_type(normalise, Callable, "a function")
        channels = zip(pixels.unbind(1)[::-1], mean, std, strict=True)
        wanted = torch.stack([(one / 255 - m) / s for one, m, s in channels], dim=1)
        expect_tensor(got := call_unchanged(normalise, pixels), wanted, "Its result")
        expect(
            close(got, wanted),
            f"The first pixel, {pixels[0, :, 0, 0].tolist()} in BGR, should become "
            f"{wanted[0, :, 0, 0].numpy().round(2)}, and not {got[0, :, 0, 0].numpy().round(2)}.",
        )

    def make_step(device: torch.device) -> Callable[[], object]:
        normalise, on_device = answer(mean, std, device), pixels.to(device)

        def step() -> None:
            normalise(on_device)

        return step

    expect_waits(make_step, most=0)
    return "In a module, `register_buffer` keeps such constants, and moves them with the model."


CHECKS: dict[str, Judge] = {
    "19-log": log_losses,
    "19-mask": masked_mean,
    "19-constants": make_normalise,
}
