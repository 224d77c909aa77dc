"""What the checks share. A check returns a closing remark, or raises `Wrong`."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import torch

from feedlab.measuring.timing import compare
from feedlab.widgets.images import show_images
from feedlab.widgets.panel import View

Answer = Callable[..., Any]
Judge = Callable[[Answer], str]


class Wrong(Exception):
    """What is wrong with an answer, in the learner's terms."""

    def __init__(self, message: str, picture: View | None = None) -> None:
        super().__init__(message)
        self.picture = picture


def expect(holds: object, message: str) -> None:
    if not holds:
        raise Wrong(message)


def if_so(holds: object, remark: str) -> str:
    """`holds` may be NumPy's or PyTorch's truth value, since it comes from an answer."""
    return remark if holds else ""


def expect_type(got: Any, kind: Any, wanted: str, what: str = "Your result") -> None:
    expect(got is not None, f"{what} is None. Is a `return` missing?")
    expect(
        isinstance(got, kind), f"{what} is of type {type(got).__name__}, but should be {wanted}."
    )


def expect_tensor(
    got: Any,
    like: torch.Tensor,
    what: str = "Your result",
    shapes: Mapping[Any, str] | None = None,
) -> None:
    """`got` has the shape and dtype of `like`. `shapes` explains particular wrong shapes."""
    expect_type(got, torch.Tensor, "a tensor", what)
    shape, wanted = tuple(got.shape), tuple(like.shape)
    reason = f": {shapes[shape]}" if shapes and shape in shapes else ""
    expect(shape == wanted, f"{what} is {shape}, but should be {wanted}{reason}.")
    expect(got.dtype == like.dtype, f"{what} has dtype {got.dtype}, but should have {like.dtype}.")


def close(got: torch.Tensor, wanted: torch.Tensor, tolerance: float = 1e-4) -> bool:
    return got.shape == wanted.shape and torch.allclose(
        got.double(), wanted.double(), atol=tolerance
    )


def call_unchanged(answer: Answer, *arguments: Any) -> Any:
    """Call `answer` on copies of the tensors, and object if it writes to them."""
    copies = [value.clone() if torch.is_tensor(value) else value for value in arguments]
    got = answer(*copies)
    for copy, original in zip(copies, arguments, strict=True):
        expect(
            not torch.is_tensor(copy) or torch.equal(copy, original),
            "Your function changed its input, which may be the dataset itself. "
            "Return a new tensor, and avoid in-place operations such as `*=`.",
        )
    return got


def side_by_side(got: torch.Tensor, wanted: torch.Tensor) -> View:
    """Two images and their difference, on the scale of the expected one."""
    got, wanted = got.detach().float(), wanted.float()
    low, span = wanted.min(), (wanted.max() - wanted.min()).clamp(min=1e-6)
    difference = (got - wanted).abs().amax(0)
    pictures = [(got - low) / span, (wanted - low) / span, difference / difference.max()]
    return show_images(pictures, ["yours", "expected", "difference (white is largest)"])


def expect_no_loop(on_rows: Callable[[int], object], advice: str) -> None:
    """Object if the lines of Python that run grow with the rows. This counts, and never times."""

    def lines_run(rows: int) -> int:
        events = []

        def trace(*event: Any) -> Any:
            events.append(event[1])
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            on_rows(rows)
        finally:
            sys.settrace(previous)
        return events.count("line")

    # The fewest of several tries: a first call or a garbage collection runs other code too.
    few, many = (min(lines_run(rows) for _ in range(3)) for rows in (100, 200))
    expect(many < few + 100, f"The values are right, but you still loop over rows. {advice}")


def speed_remark(slow: Callable[[], object], yours: Callable[[], object]) -> str:
    """Speed is reported and never judged."""
    timing = compare({"slow": slow, "yours": yours}, repeats=3)["yours"]
    remark = f"Yours against the slow version: {timing.verdict}."
    if timing.too_close or timing.speedup < 1:
        remark += " That is no fault. On a CPU, a short loop over large rows can keep up or win."
        remark += " The gain comes with many small rows, and on a GPU."
    return remark


def hash_of_another_process() -> AbstractContextManager[Any]:
    """Inside it, `hash` is the same for numbers, and different for text."""
    real = hash

    def other(value: Any) -> int:
        parts = value if isinstance(value, tuple) else [value]
        return real(value) ^ any(isinstance(part, str | bytes) for part in parts)

    return mock.patch("builtins.hash", other)
