"""Checks for lesson 04."""

import random
import traceback
import tracemalloc
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
import PIL.Image
import torch
from datasets import ClassLabel, Dataset, Features, Image
from torch.overrides import TorchFunctionMode

from feedlab.exercises.judging import (
    Answer,
    Wrong,
    expect,
    expect_no_loop,
    expect_type,
    speed_remark,
)


def whole_number(got: Any, given: str) -> int:
    """3, 3.0 and a NumPy or torch scalar that holds one of them are all the same answer."""
    value = got.item() if getattr(got, "ndim", None) == 0 else got
    expect(
        isinstance(value, Real) and not isinstance(value, bool) and value % 1 == 0,
        f"{given} It should be a whole number.",
    )
    return int(value)


def flat_list(answer: Answer) -> str:
    rng = np.random.default_rng(0)
    for count, names in [(6, ["boot", "hat", "scarf"]), (11, ["ant", "bee", "fly", "moth"])]:
        pixels = rng.integers(0, 256, (count, 28, 28), dtype=np.uint8)
        labels, order = rng.integers(len(names), size=count), rng.permutation(count)
        dataset = Dataset.from_dict(
            {"image": [PIL.Image.fromarray(image) for image in pixels], "label": labels},
            Features(image=Image(), label=ClassLabel(names=names)),
        )
        got = _converted(answer, dataset.select(order))
        _expect_flat_types(got, ClassLabel(names=names))
        expect(len(got) == count, f"Given a dataset of {count} rows, you return one of {len(got)}.")
        rows, wanted = got.with_format(None)[:], pixels[order]
        images = np.reshape(rows["pixels"], wanted.shape)
        expect(
            not np.array_equal(images, wanted.swapaxes(1, 2)),
            "Your vectors run through the image column by column. They should go row by row.",
        )
        expect(
            np.array_equal(images, wanted),
            f"Your values differ from the images'. The first vector begins {images[0, 0, :4]}, "
            f"and the first image {wanted[0, 0, :4]}. In all, {(images != wanted).sum()} differ.",
        )
        expect(
            rows["label"] == labels[order].tolist(),
            f"Your labels are {rows['label']}, and the dataset's are {labels[order].tolist()}.",
        )
    return "The column is flat, and takes a quarter of the space of floats."


def _converted(answer: Answer, dataset: Dataset) -> Any:
    try:
        return answer(dataset)
    except KeyError as error:
        # The reader's own `row["image"]` can raise the same error, for the opposite reason.
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        if error.args != ("image",) or not any("arrow_writer" in file for file in files):
            raise
        raise Wrong(
            "`image` is still a column, and your `features` do not list it. Remove it in the `map`."
        ) from None


def _expect_flat_types(got: Any, label: ClassLabel) -> None:
    expect_type(got, Dataset, "a Dataset")
    expect(
        set(got.column_names) == {"pixels", "label"},
        f"Your columns are {got.column_names}, but should be just `pixels` and `label`.",
    )
    stored = got.features["pixels"]
    expect(
        getattr(stored, "length", -1) == 784,
        f"Your dataset's `features` give `pixels` as {stored}, "
        "which is not a vector of fixed length 784.",
    )
    expect(
        getattr(stored.feature, "dtype", None) == "uint8",
        f"`pixels` holds {stored.feature}, but should hold uint8: one byte per pixel.",
    )
    expect(
        got.features["label"] == label,
        f"Your `label` is a {got.features['label']}. In the dataset that you were given, "
        f"it is a {label}.",
    )


class _LargestTensor(TorchFunctionMode):
    """tracemalloc sees NumPy's memory and not PyTorch's, so this watches what PyTorch returns."""

    nbytes = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            self.nbytes = max(self.nbytes, result.untyped_storage().nbytes())
        return result


def _peak_bytes(work: Callable[[], object]) -> int:
    largest = _LargestTensor()
    tracemalloc.start()
    try:
        with largest:
            work()
        return max(tracemalloc.get_traced_memory()[1], largest.nbytes)
    finally:
        tracemalloc.stop()


def _chunks(whole: np.ndarray, rows: int) -> list[np.ndarray]:
    """Read-only, and apart from each other in memory, as Arrow's are."""
    chunks = [whole[start : start + rows].copy() for start in range(0, len(whole), rows)]
    for chunk in chunks:
        chunk.flags.writeable = False
    return chunks


def _expect_gathered(answer: Answer, whole: np.ndarray, per_chunk: int, asked: np.ndarray) -> None:
    indices, wanted = asked.copy(), whole[asked]
    got = answer(_chunks(whole, per_chunk), indices)
    given = (
        f"For {len(asked)} indices into {len(whole):,} rows of shape {whole.shape[1:]}, "
        f"in chunks of {per_chunk:,}, your batch"
    )
    expect_type(got, np.ndarray, "a NumPy array")
    expect(got.shape == wanted.shape, f"{given} is {got.shape}, but should be {wanted.shape}.")
    expect(got.dtype == whole.dtype, f"{given} has dtype {got.dtype}, not {whole.dtype}.")
    if not np.array_equal(got, wanted):
        expect(
            sorted(row.tobytes() for row in got) != sorted(row.tobytes() for row in wanted),
            "You have the right rows in the wrong order, so they would not match their labels.",
        )
        places = np.flatnonzero((got != wanted).reshape(len(got), -1).any(1))
        raise Wrong(
            f"{given} holds the wrong rows in {len(places)} positions. "
            f"The first is where the index is {asked[places[0]]}."
        )
    expect(
        np.array_equal(indices, asked),
        "Your function changed `indices`, which the caller still needs for the labels.",
    )


def gather(answer: Answer) -> str:
    rng = np.random.default_rng(0)
    for total, per_chunk, shape, dtype, count in [
        (25, 10, (2, 3), np.uint8, 50),
        (7, 7, (4,), np.float32, 14),
        (101, 4, (3, 2, 5), np.int16, 300),
        (60, 9, (5,), np.uint8, 1),
        (10_000, 1000, (28, 28), np.uint8, 1024),
    ]:
        whole = rng.integers(0, 256, (total, *shape), dtype=np.uint8).astype(dtype)
        indices = rng.integers(0, total, count)
        _expect_gathered(answer, whole, per_chunk, indices)
    views = _chunks(whole, per_chunk)
    expect(
        _peak_bytes(lambda: answer(views, indices[:8])) < whole.nbytes / 2,
        "The values are right, but for 8 rows you took as much memory as it would take to "
        "copy the whole dataset, or most of it. Read only the rows of the batch.",
    )
    expect_no_loop(lambda rows: answer(views, indices[:rows]), "Loop over the chunks instead.")
    return speed_remark(
        lambda: np.stack([views[i // len(views[0])][i % len(views[0])] for i in indices]),
        lambda: answer(views, indices),
    )


def pay_off(answer: Answer) -> str:
    rng = random.Random(0)
    # Quarters of a second are exact as floats, so no answer is off by one through rounding.
    cases: list[tuple[float, float, float]] = [
        (rng.randint(1, 400) / 4, rng.randint(21, 48) / 4, rng.randint(1, 20) / 4)
        for _ in range(30)
    ]
    cases += [(10, 7, 2), (0, 3, 1), (1, 9, 2), (3600, 2.5, 2.25), (5, 2, 3), (5, 2, 2), (0, 2, 2)]
    for convert, before, after in cases:
        got = answer(convert, before, after)
        given = f"For {convert=}, {before=} and {after=} you returned {got!r}."
        if after >= before:
            expect(
                got is None, f"{given} Converting makes an epoch no faster, so it never saves time."
            )
            continue
        expect(
            got is not None,
            f"{given} But each epoch is faster, so converting saves time in the end.",
        )
        epochs = whole_number(got, given)
        converted, plain = convert + epochs * after, epochs * before
        expect(converted != plain, f"{given} By then the two totals are only equal, at {plain} s.")
        expect(
            converted < plain,
            f"{given} By then converting is still slower: {converted} s against {plain} s.",
        )
        expect(converted - after >= plain - before, f"{given} Fewer epochs are enough.")
    return "A cached `map` runs only once, so count the epochs of all your experiments together."


CHECKS = {"04-flat-list": flat_list, "04-gather": gather, "04-pay-off": pay_off}
