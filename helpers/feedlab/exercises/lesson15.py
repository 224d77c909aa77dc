"""Checks for lesson 15."""

import os
import random
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from numbers import Real
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils.data import DataLoader, DistributedSampler

from feedlab.base.scratch import scratch_folder
from feedlab.exercises.judging import (
    Answer,
    Judge,
    call_unchanged,
    expect,
    expect_type,
    hash_of_another_process,
    if_so,
)

TOLERANCE = 1e-3  # leaves room for a rounded answer


def position(answer: Answer) -> str:
    layouts = [(96, 8, 1), (100, 8, 1), (96, 8, 2), (33, 8, 2), (31, 8, 2), (50, 3, 4)]
    for (samples, batch_size, ranks), drop_last in product(layouts, (False, True)):
        numbers: Any = range(samples)
        sampler: Any = DistributedSampler(numbers, ranks, 0)
        batches = len(DataLoader(numbers, batch_size, sampler=sampler, drop_last=drop_last))
        places = list(product(range(4), range(batches)))
        for step, wanted in enumerate(places):
            got = answer(step, samples, batch_size, ranks, drop_last)
            expect_type(got, tuple | list, "a pair (epoch, batches_to_skip)")
            expect(
                tuple(got) == wanted,
                f"For {step=}, {samples=}, {batch_size=}, {ranks=} and {drop_last=}, you return "
                f"{got}, and not {wanted}. A rank has {len(sampler)} samples in {batches} batches.",
            )
    return "Pass the epoch to `set_epoch`, and the number of batches to `skip_first_batches`."


def _global_states() -> tuple[Any, ...]:
    numpy: Any = np.random.get_state()
    return random.getstate(), numpy[1].tobytes(), numpy[2], torch.get_rng_state().tolist()


def generator_for(answer: Answer) -> str:
    def draws(place: tuple[int, ...]) -> list[float]:
        generator = answer(*place)
        expect_type(generator, torch.Generator, "a `torch.Generator`")
        return torch.rand(4, generator=generator).tolist()

    before, first = _global_states(), draws((0, 1, 2))
    expect(before == _global_states(), "Your function seeds or uses a global generator.")
    expect(draws((0, 1, 2)) == first, "The same arguments gave different random numbers.")
    expect(
        answer(0, 0, 1) is not answer(0, 0, 2),
        "Two calls return the same generator object, so two threads would share it.",
    )
    with hash_of_another_process():
        elsewhere = draws((0, 1, 2))
    expect(elsewhere == first, "Python's `hash` of text is different in every process.")
    indices = [0, 1, 2, 11, 12, *(10**n for n in range(1, 8)), *(2**n for n in range(8, 25, 4))]
    # A sum of multiples repeats itself at the index that equals one of its factors.
    origin = answer(0, 0, 0).initial_seed()
    factors = [answer(*place).initial_seed() - origin for place in [(0, 1, 0), (1, 0, 0)]]
    indices += [factor for factor in factors if 0 < factor < max(indices)]
    taken: dict[tuple[float, ...], tuple[int, ...]] = {}
    for place in product((0, 1, 2, 11), (0, 1, 2, 10, 11, 100, 256, 1000), indices):
        other = taken.setdefault(tuple(draws(place)), place)
        if other != place:
            shifted = answer(*place).initial_seed() != answer(*other).initial_seed()
            expect(
                False,
                f"(seed, epoch, index) = {other} and {place} give the same random numbers."
                + if_so(shifted, " Your two seeds differ, but not in their lowest 32 bits."),
            )
    return "Pass it on as `generator=`, as in `torch.rand(3, generator=...)`."


class _Killed(BaseException):
    """Stands in for a kill, which no `except Exception` sees."""


def save_safely(answer: Answer) -> str:
    def save(content: str, *, killed: bool = False) -> None:
        earlier, others = held(), set(folder.iterdir())

        def write(target: Any) -> None:
            targets.append(Path(target))
            expect(
                held() == earlier, "The earlier checkpoint is gone before the new one is written."
            )
            expect(
                Path(target).resolve().is_relative_to(folder.resolve()),
                f"You write to {target}. That may be on another disk, from which a move is a copy.",
            )
            Path(target).write_text("half")
            expect(held() == earlier, "Halfway through `write`, the file at `path` is half a file.")
            if killed:
                raise _Killed
            Path(target).write_text(content)
            files.append(Path(target).stat().st_ino)

        def watched(change: Callable[..., None]) -> Callable[..., None]:
            def call(*arguments: Any, **options: Any) -> None:
                change(*arguments, **options)
                gaps.append(earlier is not None and not path.exists())

            return call

        gaps: list[bool] = []
        changes: dict[str, Any] = {
            name: watched(getattr(os, name)) for name in ("unlink", "remove", "rename", "replace")
        }
        targets: list[Path] = []
        files: list[int] = []
        with suppress(_Killed), mock.patch.multiple(os, **changes):
            answer(write, path)
        expect(not any(gaps), "For a moment there is no file at `path`. A kill then would lose it.")
        expect(targets, "Your function never calls `write`.")
        if killed:
            expect(
                held() == earlier, f"After a kill, `path` holds {held()!r}, and not {earlier!r}."
            )
            targets[0].parent.mkdir(exist_ok=True)
            targets[0].write_text("half")  # after a real kill, no `finally` would have cleared it
            return
        expect(held() is not None, "When your function returns, there is no file at `path`.")
        expect(held() == content, f"After saving {content!r}, `path` holds {held()!r}.")
        expect(path.stat().st_ino in files, "You copy to `path`, and a copy can be interrupted.")
        litter = sorted(file.name for file in set(folder.iterdir()) - others - {path})
        expect(not litter, f"A save that succeeded left {litter} behind.")

    def held() -> str | None:
        return path.read_text() if path.exists() else None

    with scratch_folder("check") as folder:
        path = folder / "checkpoint.pt"
        save("step 5")
        save("step 10")
        save("step 15", killed=True)
        save("step 15")
    return "Use it as `save_safely(lambda file: torch.save(state, file), path)`."


def accuracy_once(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [([0, 1, 2, 0], {0})]
    for count in (5, 21, 30):
        names = rng.sample(range(10**6), count)
        padded = names + rng.choices(names[:3], k=count // 2)
        cases.append((rng.sample(padded, len(padded)), set(names[1 : count // 2])))
    for ids, right in [*cases, ([4, 9], set()), ([7, 7, 7], {7})]:
        hits = torch.tensor([id_ in right for id_ in ids])
        got = call_unchanged(answer, torch.tensor(ids), hits)
        got = got.item() if torch.is_tensor(got) and got.ndim == 0 else got
        expect_type(got, Real, "a number")
        every_repeat = abs(got - hits.float().mean().item()) < TOLERANCE
        expect(
            abs(got - len(right) / len(set(ids))) < TOLERANCE,
            f"Of {len(set(ids))} different ids, {len(right)} are right, and you return {got:.3g}."
            + if_so(every_repeat, " That is the mean with every repeat counted."),
        )
    return "Ids also let you test that no sample is missing."


CHECKS: dict[str, Judge] = {
    "15-position": position,
    "15-generator": generator_for,
    "15-save": save_safely,
    "15-once": accuracy_once,
}
