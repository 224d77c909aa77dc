"""Which of PyTorch's operations make the CPU wait when they run on a GPU, and what to do."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch


class Cause(NamedTuple):
    cause: str
    fix: str


READ = Cause(
    "It reads a value back from the GPU.",
    "Keep the value as a tensor, as in `total += loss.detach()`, and read it only when you log.",
)
BRANCH = Cause(
    "Python tests a value that is on the GPU, as `if` and `assert` do.",
    "Choose with `torch.where`. For a check, keep a flag on the device, and test it when you log.",
)
MASK = Cause(
    "It indexes with a boolean mask, so the CPU must learn how many elements there are.",
    "Keep the shape: use `torch.where` or `masked_fill`.",
)
SHAPE = Cause(
    "The size of the result depends on values that are on the GPU.",
    "State the size (`num_classes`, `output_size`), count with `index_add_` in place of "
    "`bincount`, or do this in the loader.",
)
CONSTANT = Cause(
    "It makes a tensor on the GPU from Python's numbers, which is a blocking copy.",
    "Make it once, before the loop. `torch.full` and arithmetic with plain numbers do not wait.",
)
COPY = Cause(
    "It copies to the GPU, and waits until the copy is done.",
    "Pass `non_blocking=True`, with `pin_memory=True` in the loader, or make it on the device.",
)
CPU_INDEX = Cause(
    "Its index is a list or a CPU tensor, which is first copied to the GPU.",
    "Make the index on the device, as in `torch.randperm(n, device=device)`, or use a slice.",
)
CHECK = Cause(
    "Its CUDA kernel reads a value back, to check it or to choose what to do.",
    "Look for a form with no check, such as `linalg.inv_ex`, or pass plain numbers.",
)
CTC = Cause(
    "The CTC loss needs its lengths on both the CPU and the GPU, and copies them.",
    "This one cannot be avoided. Remove the other waits, so that it is the only one.",
)
SCALER = Cause(
    "`GradScaler` reads back whether a gradient overflowed.",
    "Give the optimizer `fused=True`, or use bfloat16, which needs no scaler.",
)
RACE = Cause(
    "It uses a `non_blocking` copy from the GPU that may not have arrived, and can read garbage.",
    "Leave out `non_blocking=True` on the way to the CPU. That wait is needed.",
)
EXPLICIT = Cause("It asks to wait for the GPU.", "Do that only before you read a clock.")
UNKNOWN = Cause(
    "It runs an extension's own kernel, which may wait: find_syncs cannot see inside it.",
    'On a GPU, check it with `torch.cuda.set_sync_debug_mode("warn")`.',
)
DETECTED = Cause(
    "PyTorch's detector saw the CPU wait for the GPU.",
    "`feedlab.find_syncs` names the cause and the fix.",
)

KNOWN_LIBRARIES = ("aten", "prims", "c10d", "profiler", "torchvision")
READING = {"_local_scalar_dense", "equal", "allclose", "is_nonzero"}
SHAPED_BY_VALUES = {
    "nonzero", "masked_select", "bincount", "_unique", "_unique2", "unique_dim", "nms",
    "unique_consecutive", "unique_dim_consecutive", "_to_sparse",
}  # fmt: skip
CHECKING = {
    "_linalg_check_errors", "_linalg_svd", "_linalg_eigh", "linalg_eig", "linalg_lstsq", "mode",
    "linalg_pinv",
}  # fmt: skip
OnGPU = Callable[[Any], bool]


def cause_of(op: Any, args: Sequence[Any], kwargs: dict, call: str, on_gpu: OnGPU) -> Cause | None:
    """Why `op` would wait, if it would. It has an input on the GPU, and is part of `call`."""
    name = op.overloadpacket.__name__
    if op.namespace not in KNOWN_LIBRARIES:
        return UNKNOWN
    if name in READING:
        return {"__bool__": BRANCH, "is_nonzero": BRANCH, "one_hot": SHAPE}.get(call, READ)
    if name in SHAPED_BY_VALUES or (name == "repeat_interleave" and not kwargs.get("output_size")):
        return SHAPE
    if name in CHECKING or _reads_an_argument(name, args, on_gpu):
        return CHECK
    if name == "_ctc_loss":
        return CTC
    if name == "index":
        return _of_indices(args[1], on_gpu)
    if name in ("index_put", "index_put_", "_index_put_impl_"):
        return _of_assignment(*args[1:4], on_gpu=on_gpu)
    if name == "copy_" and call in ("copy_", "__setitem__"):
        return _of_copy(*args, on_gpu=on_gpu)
    return None


def _reads_an_argument(name: str, args: Sequence[Any], on_gpu: OnGPU) -> bool:
    if name.rstrip("_") in ("masked_fill", "index_fill", "normal"):  # its value, or its deviation
        return on_gpu(args[-1]) and (name != "normal" or len(args) > 1)
    if name == "histc":  # with no range, it looks for one
        return len({*args[2:4], *[0] * (4 - max(len(args), 2))}) == 1
    return False


def _of_indices(indices: Sequence[Any], on_gpu: OnGPU) -> Cause | None:
    given = [index for index in indices if index is not None]
    if not all(map(on_gpu, given)):
        return CPU_INDEX
    return MASK if any(index.dtype in (torch.bool, torch.uint8) for index in given) else None


def _of_assignment(
    indices: Sequence[Any], value: Any, accumulate: bool = False, *, on_gpu: OnGPU
) -> Cause | None:
    cause, is_number = _of_indices(indices, on_gpu), not on_gpu(value) and value.numel() == 1
    is_one_mask = cause is MASK and sum(index is not None for index in indices) == 1
    if is_one_mask and is_number and not accumulate:  # PyTorch makes this a `masked_fill_`
        return None
    return cause or (None if on_gpu(value) else CONSTANT)


def _of_copy(
    target: Any, source: Any, non_blocking: bool = False, *, on_gpu: OnGPU
) -> Cause | None:
    if non_blocking or on_gpu(target) == on_gpu(source):
        return None
    return READ if on_gpu(source) else COPY if source.ndim else CONSTANT
