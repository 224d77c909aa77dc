"""Would an answer work on a GPU? This finds out with none."""

import re
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from feedlab.exercises.judging import Answer, expect

READS = {"__bool__", "__float__", "__index__", "__int__", "cpu", "item", "tolist"}
WAITS = (
    " One thing to know: it makes Python read a tensor's values, as an `if`, `int()` or a boolean"
    " index does. On a GPU that waits for all the queued work."
)


class Elsewhere(TorchFunctionMode):
    """Tries an answer on the `meta` device, whose tensors refuse to mix with those on the CPU.

    They have no values. When Python asks for some, that is noted, and it gets zeros.
    """

    def __init__(self, answer: Answer, *arguments: Any) -> None:
        super().__init__()
        self.reads: set[str] = set()
        self.fault = ""
        moved = [value.to("meta") if torch.is_tensor(value) else value for value in arguments]
        try:
            with self:
                got = answer(*moved)
        except Exception as error:  # unless it is one of these, `meta` lacks what a GPU has
            if re.search("expected device|same device", str(error)):
                self.fault = "you would mix devices: one of your tensors is on the CPU"
            elif "to numpy" in str(error):
                self.fault = "it would fail: NumPy can read only tensors that are on the CPU"
            elif re.search(r"item\(\)|nonzero|no data", str(error)):
                self.reads.add("an index")
        else:
            if not all(part.is_meta for part in ([got] if torch.is_tensor(got) else got)):
                self.fault = "your result would not be on the batch's device"

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.__name__ in READS and args[0].is_meta:
            self.reads.add(function.__name__)
            args = (torch.zeros_like(args[0], device="cpu"), *args[1:])
        return function(*args, **(kwargs or {}))

    def expect_to_work(self) -> None:
        expect(not self.fault, f"The values are right on a CPU, but on a GPU {self.fault}.")

    @property
    def remark(self) -> str:
        if self.fault:
            return f" One thing to know: on a GPU {self.fault}."
        return WAITS if self.reads else ""
