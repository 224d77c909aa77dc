"""Find the lines of a step that make the CPU wait for the GPU, with or without a GPU."""

import traceback
import warnings
from collections.abc import Callable

import torch

from feedlab.measuring.syncs.causes import DETECTED
from feedlab.measuring.syncs.pretend_gpu import DEVICE, pretend_gpu
from feedlab.measuring.syncs.results import Sync, Syncs, is_users, run_step
from feedlab.recipes.measuring import left_as_it_was

__all__ = ["Sync", "Syncs", "detected_syncs", "find_syncs"]
Step = Callable[[], object]


def find_syncs(make_step: Callable[[torch.device], Step], *, steps: int = 1) -> Syncs:
    """List where a step makes the CPU wait for the GPU. It needs no GPU, and uses none.

    `make_step(device)` puts a model and its data on `device`, and returns a function that runs one
    step. That step really runs, on the CPU, while Python is told that its tensors are on a GPU: so
    keep the batch small. The first step warms up, and the next `steps` are watched.

    Each result has `.file`, `.line`, `.cause` and `.fix`. A step that cannot be followed raises.

    A step cannot be followed if it needs real streams or a CUDA extension, or holds a tensor on a
    real GPU. An extension's kernel is listed as one that may wait. `torch.compile` is turned off.
    """
    if steps < 1:
        raise ValueError(f"steps must be at least 1, not {steps}.")
    found = Syncs()
    with left_as_it_was([]), pretend_gpu() as gpu:
        try:
            if not callable(step := make_step(DEVICE)):
                raise TypeError("make_step must return a function that runs one step")
            run_step(step)
            gpu.on_wait, gpu.kernels = found.add, 0
            for _ in range(steps):
                run_step(step)
        except Exception as error:
            raise RuntimeError(_cannot_follow(error)) from error
    if not gpu.kernels and not found:
        raise RuntimeError(
            "find_syncs cannot judge this step, because it did nothing on the device. Move the "
            "model and the batch to the `device` that make_step is given."
        )
    return found


def _cannot_follow(error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users(f.filename)]
    first_line = str(error).strip().partition("\n")[0].removesuffix(".")
    place = f" at `{frames[-1].line}`" if frames and frames[-1].line else ""
    return (
        f"find_syncs cannot follow this step, so it may have waits. It stopped{place} with "
        f"{type(error).__name__}: {first_line}. If the step does run on a real GPU, it uses "
        "something that needs one, such as a stream or a CUDA extension. There, "
        'torch.cuda.set_sync_debug_mode("warn") finds its waits.'
    )


def detected_syncs(step: Step) -> Syncs:
    """The same list from PyTorch's own detector, for one call of a step on a real GPU."""
    found, before = Syncs(), torch.cuda.get_sync_debug_mode()

    def note(message: Warning | str, *_: object) -> None:
        if "called a sync" in str(message):
            found.add(DETECTED)

    with warnings.catch_warnings(action="always"):
        warnings.showwarning = note  # type: ignore[assignment]
        torch.cuda.set_sync_debug_mode("warn")
        try:
            run_step(step)
        finally:
            torch.cuda.set_sync_debug_mode(before)
    return found
