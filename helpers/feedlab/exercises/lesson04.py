"""Checks for lesson 04."""

import random
import tracemalloc
from collections.abc import Callable
from numbers import Integral

import numpy as np
import PIL.Image
from datasets import ClassLabel, Dataset, Features, Image

from feedlab.exercises.judging import (
    Answer,
    Wrong,
    expect,
    expect_no_loop,
    expect_type,
    speed_remark,
)


def flat_list(answer: Answer) -> str:
    pixels = np.random.default_rng(0).integers(0, 256, (6, 28, 28), dtype=np.uint8)
    label = ClassLabel(names=["boot", "hat", "scarf"])
    columns = {"image": [PIL.Image.fromarray(p) for p in pixels], "label": [2, 0, 1, 1, 0, 2]}
    try:
        got = answer(Dataset.from_dict(columns, Features(image=Image(), label=label)))
    except KeyError as error:
        if error.args != ("image",):
            raise
        raise Wrong(
            "`image` is still a column, and your `features` do not list it. Remove it in the `map`."
        ) from None
    expect_type(got, Dataset, "a Dataset")
    expect(
        "image" not in got.column_names,
        "The `image` column is still there, so every read would still decode a PNG. Remove it.",
    )
    expect(
        set(got.column_names) == {"pixels", "label"},
        f"Your columns are {got.column_names}, but should be `pixels` and `label`.",
    )
    stored = got.features["pixels"]
    expect(
        getattr(stored, "length", -1) == 784,
        f"`pixels` is stored as {stored}, which is not a vector of fixed length 784. "
        "Did your type reach `map` through `features`?",
    )
    expect(
        getattr(stored.feature, "dtype", None) == "uint8",
        f"`pixels` holds {stored.feature}, but should hold uint8: one byte per pixel.",
    )
    expect(
        got.features["label"] == label,
        "`label` has lost its class names. Take its type from the dataset that you are given.",
    )
    rows = got.with_format(None)[:]
    expect(
        np.array_equal(np.reshape(rows["pixels"], (-1, 28, 28)), pixels),
        "The values differ from the images'. Keep them as they are, 0 to 255, line by line.",
    )
    expect(rows["label"] == columns["label"], "The labels no longer match their rows.")
    return "A flat column, this time by choice, and a quarter of the size."


def _peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def gather(answer: Answer) -> str:
    rng = np.random.default_rng(0)
    cases = [
        (25, 10, (2, 3), np.uint8),
        (7, 7, (4,), np.float32),
        (10_000, 1000, (28, 28), np.uint8),
    ]
    for total, per_chunk, shape, dtype in cases:
        whole = rng.integers(0, 256, (total, *shape)).astype(dtype)
        whole.flags.writeable = False
        views = [whole[start : start + per_chunk] for start in range(0, total, per_chunk)]
        indices = rng.integers(0, total, min(1024, 2 * total))
        got, wanted = answer(views, indices.copy()), whole[indices]
        given = f"From chunks of shape {views[0].shape}, your batch"
        expect_type(got, np.ndarray, "a NumPy array")
        expect(got.shape == wanted.shape, f"{given} is {got.shape}, but should be {wanted.shape}.")
        expect(
            got.dtype == dtype, f"{given} has dtype {got.dtype}, but the chunks hold {whole.dtype}."
        )
        if not np.array_equal(got, wanted):
            same_rows = sorted(map(np.ndarray.tobytes, got)) == sorted(
                map(np.ndarray.tobytes, wanted)
            )
            expect(
                not same_rows,
                "You have the right rows in the wrong order, so they would not match their labels.",
            )
        expect(
            np.array_equal(got, wanted),
            f"{given} holds the wrong rows. An index gives both a chunk and a row within it.",
        )
    expect_no_loop(lambda rows: answer(views, indices[:rows]), "Loop over the chunks instead.")
    expect(
        _peak_bytes(lambda: answer(views, indices[:8])) < whole.nbytes / 2,
        "The values are right, but you copy the whole dataset for each batch. Read only its rows.",
    )
    return speed_remark(
        lambda: np.stack([views[i // len(views[0])][i % len(views[0])] for i in indices]),
        lambda: answer(views, indices),
    )


def pay_off(answer: Answer) -> str:
    rng = random.Random(0)
    cases = [(rng.randint(1, 99) + 0.5, rng.randint(6, 12), rng.randint(1, 5)) for _ in range(20)]
    for convert, before, after in [*cases, (10, 7, 2), (0, 3, 1), (5, 2, 3), (5, 2, 2)]:
        got = answer(convert, before, after)
        given = f"For convert={convert}, before={before}, after={after} you returned {got!r}."
        if after >= before:
            expect(got is None, f"{given} An epoch is no faster here, so converting never pays.")
            continue
        expect(isinstance(got, Integral), f"{given} It should be a whole number of epochs, an int.")
        converted, plain = convert + got * after, got * before
        expect(converted != plain, f"{given} By then you are only level, at {plain} s each way.")
        expect(
            converted < plain, f"{given} By then you are still behind: {converted} s to {plain} s."
        )
        expect(converted - after >= plain - before, f"{given} You are ahead sooner than that.")
    return "A cached `map` is paid for once, so count the epochs of all your experiments together."


CHECKS = {"04-flat-list": flat_list, "04-gather": gather, "04-pay-off": pay_off}
