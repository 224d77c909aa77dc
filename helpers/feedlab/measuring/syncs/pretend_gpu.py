"""A GPU that is only pretended. Its tensors are ordinary CPU tensors, with real values.

Python code sees `cuda:0` as their device, and PyTorch's C++ sees the CPU, so every kernel and the
backward pass run as usual. Two hooks keep track: one sees each call from Python, and the other each
operation that the call is made of.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from feedlab.measuring.syncs import causes
from feedlab.measuring.syncs.causes import Cause

DEVICE = torch.device("cuda", 0)
PROPERTIES = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
MODELS = "transformers.modeling_utils"
CHECKPOINT_CHECKS = "torch.utils.checkpoint._allowed_determinism_checks_to_fns"
FROM_DATA = ("tensor", "as_tensor", "asarray", "new_tensor")
SAME_DEVICE = {
    "add", "sub", "mul", "div", "truediv", "rsub", "matmul", "linear", "conv1d", "conv2d", "where",
    "cat", "stack", "embedding", "cross_entropy",
}  # fmt: skip
READING_ALL = ("tolist", "__repr__", "__format__", "__reduce_ex__")
READING_NOTHING = ("size", "dim", "numel", "__len__", "detach")


@dataclass
class Call:
    """The call from Python that is running now."""

    name: str = ""
    is_on_gpu: bool = False
    may_wait: bool = False


class PretendGPU:
    """Which tensors count as being on the GPU. A view shares its storage, and so its place."""

    def __init__(self) -> None:
        self.storages = WeakIdKeyDictionary()
        self.in_flight = WeakIdKeyDictionary()  # copies to the CPU that nothing has waited for
        self.on_wait: Callable[[Cause], None] = lambda cause: None
        self.kernels = 0
        self.call = Call()

    def holds(self, value: Any) -> bool:
        return _has_storage(value) and value.untyped_storage() in self.storages

    def put(self, result: Any, inputs: Any = ()) -> Any:
        """Place a result's tensors on the GPU, except those that are views of the `inputs`."""
        old = {id(one.untyped_storage()) for one in tree_leaves(inputs) if _has_storage(one)}
        for tensor in filter(_has_storage, tree_leaves(result)):
            if id(storage := tensor.untyped_storage()) not in old:
                self.storages[storage] = True
        return result

    def wait(self, cause: Cause, times: int = 1) -> None:
        """One call counts once, however many of its operations would wait."""
        if self.call.may_wait:
            self.call.may_wait = False
            self.in_flight.clear()
            for _ in range(times):
                self.on_wait(cause)


def _has_storage(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.layout == torch.strided


class Operations(TorchDispatchMode):
    """What is computed from a tensor on the GPU is on the GPU."""

    def __init__(self, gpu: PretendGPU) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu, kwargs = self.gpu, kwargs or {}
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, torch.Tensor)]
        if is_on_gpu := any(map(gpu.holds, tensors)):
            gpu.kernels += 1
            if cause := causes.cause_of(op, args, kwargs, gpu.call.name, gpu.holds):
                gpu.wait(cause)
        elif not tensors and op is not torch.ops.aten.scalar_tensor.default:
            is_on_gpu = gpu.call.is_on_gpu  # a call makes its scratch tensors beside its inputs
        result = op(*args, **kwargs)
        return gpu.put(result, tensors) if is_on_gpu else result


class Calls(TorchFunctionMode):
    """Answers the questions about devices, and carries out the moves between them."""

    def __init__(self, gpu: PretendGPU) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu, kwargs, name = self.gpu, kwargs or {}, getattr(func, "__name__", "")
        if name == "__get__":
            asked = getattr(func.__self__, "__name__", "")
            return PROPERTIES[asked] if asked in PROPERTIES and gpu.holds(args[0]) else func(*args)
        inputs = tree_leaves((args, kwargs))
        if any(isinstance(one, torch.Tensor) and one.is_cuda for one in inputs):
            raise ValueError("a tensor is on a real GPU already. Make it inside make_step")
        outer, gpu.call = gpu.call, Call(name, any(map(gpu.holds, inputs)), may_wait=True)
        try:
            arriving = (
                one.untyped_storage() in gpu.in_flight for one in filter(_has_storage, inputs)
            )
            if name not in READING_NOTHING and any(arriving):
                gpu.wait(causes.RACE)
            return self.run(func, name, args, kwargs)
        finally:
            gpu.call = outer

    def run(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        gpu, is_on_gpu = self.gpu, bool(args) and self.gpu.holds(args[0])
        if name in ("to", "cuda", "cpu", "type_as", "type") and isinstance(args[0], torch.Tensor):
            return self.move(func, name, args, kwargs)
        if name in FROM_DATA:
            return self.from_data(func, name, args, kwargs)
        if name in ("pin_memory", "record_stream"):
            return args[0]
        if name == "__deepcopy__" and is_on_gpu:
            gpu.call.may_wait = False
            return gpu.put(func(*args, **kwargs))
        if name == "get_device" and is_on_gpu:
            return DEVICE.index
        if name in ("numpy", "__array__") and is_on_gpu and not kwargs.get("force"):
            raise TypeError("a tensor on a GPU has no NumPy array. Call `.cpu()` on it first")
        if name in (*READING_ALL, "numpy") and is_on_gpu:
            gpu.wait(causes.READ)
        if name.strip("_") in SAME_DEVICE and gpu.call.is_on_gpu:
            self.check_devices(name, tree_leaves(args))
        if name == "one_hot" and [*args, kwargs.get("num_classes", -1)][1] > 0:
            gpu.call.may_wait = False  # only the CPU's version checks the values
        if name == "ctc_loss" and gpu.call.is_on_gpu:
            gpu.wait(causes.CTC)
        if kwargs.get("pin_memory"):
            kwargs = {**kwargs, "pin_memory": False}
        if kwargs.get("device") is None or name == "_parse_to":
            return func(*args, **kwargs)
        return self.placed(func(*args, **_on_the_cpu(kwargs)), _is_cuda(kwargs["device"]))

    def check_devices(self, name: str, inputs: list[Any]) -> None:
        """Only a tensor with no axes may stay on the CPU, and is then passed as a number."""
        in_place = name.endswith("_") and not name.startswith("_")
        if (in_place and not self.gpu.holds(inputs[0])) or any(
            _has_storage(one) and one.ndim and not self.gpu.holds(one) for one in inputs
        ):
            raise RuntimeError(f"`{name}` got tensors on both the CPU and the GPU")

    def placed(self, result: Any, on_gpu: bool) -> Any:
        if on_gpu:
            self.gpu.kernels += 1
            return self.gpu.put(result)
        for tensor in filter(_has_storage, tree_leaves(result)):
            self.gpu.storages.pop(tensor.untyped_storage(), None)
        return result

    def move(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        tensor, gpu = args[0], self.gpu
        given = [*args[1:], *kwargs.values()]
        to_gpu, dtype = self.destination(name, given), _dtype_among(given) or tensor.dtype
        if to_gpu is None or not (to_gpu or gpu.holds(tensor)):
            return func(*args, **kwargs)
        crosses = to_gpu != gpu.holds(tensor)
        non_blocking = kwargs.get("non_blocking") or any(one is True for one in args[1:4])
        if crosses and tensor.numel() and not non_blocking:
            gpu.wait(causes.COPY if to_gpu else causes.READ)
        layout = kwargs.get("memory_format") or torch.preserve_format
        moved = tensor.to(dtype, copy=crosses or kwargs.get("copy", False), memory_format=layout)
        if crosses and non_blocking and not to_gpu:
            gpu.in_flight[moved.untyped_storage()] = True
        return self.placed(moved, to_gpu)

    def destination(self, name: str, given: list[Any]) -> bool | None:
        """Whether a move is to the GPU. None if it names no device."""
        if name in ("cuda", "cpu"):
            return name == "cuda"
        for one in given:
            if isinstance(one, torch.Tensor):
                return self.gpu.holds(one)
            if name == "type" and isinstance(one, type):  # such as torch.cuda.FloatTensor
                return getattr(one, "is_cuda", None)
            if name == "to" and (isinstance(one, str | torch.device) or type(one) is int):
                return _is_cuda(one)
        return None

    def from_data(self, func: Any, name: str, args: Any, kwargs: dict[str, Any]) -> Any:
        gpu, is_method = self.gpu, name == "new_tensor"
        data = args[is_method] if len(args) > is_method else kwargs.get("data", kwargs.get("obj"))
        to_gpu = gpu.holds(args[0] if is_method else data)
        if kwargs.get("device") is not None:
            to_gpu = _is_cuda(kwargs["device"])
        if isinstance(data, list | tuple) and (reads := sum(map(gpu.holds, tree_leaves(data)))):
            gpu.wait(causes.READ, reads)  # each tensor is read by itself
        result = func(*args, **_on_the_cpu(kwargs))
        if to_gpu == gpu.holds(data) and isinstance(data, torch.Tensor):
            return self.placed(result, to_gpu)
        if gpu.holds(data):
            gpu.wait(causes.READ)
        elif to_gpu and result.numel():
            gpu.wait(causes.COPY if hasattr(data, "shape") else causes.CONSTANT)
        shares_memory = name in ("as_tensor", "asarray") and (to_gpu or gpu.holds(data))
        return self.placed(result.clone() if shares_memory else result, to_gpu)


def _is_cuda(device: Any) -> bool:
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _on_the_cpu(kwargs: dict[str, Any]) -> dict[str, Any]:
    asks_for_gpu = kwargs.get("device") is not None and _is_cuda(kwargs["device"])
    return {**kwargs, "device": "cpu"} if asks_for_gpu else kwargs


def _dtype_among(given: list[Any]) -> torch.dtype | None:
    dtypes = (one if isinstance(one, torch.dtype) else getattr(one, "dtype", None) for one in given)
    return next((dtype for dtype in dtypes if isinstance(dtype, torch.dtype)), None)


@contextmanager
def pretend_gpu() -> Iterator[PretendGPU]:
    gpu, group = PretendGPU(), torch._C._group_tensors_by_device_and_dtype
    engine = torch.autograd._engine_run_backward

    def synchronize(*_: Any, **__: Any) -> None:
        gpu.in_flight.clear()
        gpu.on_wait(causes.EXPLICIT)

    def grouped(lists: Any, with_indices: bool = False) -> dict[Any, Any]:
        """Optimizers and clipping ask C++ for their tensors' devices."""
        groups: Any = group(lists, with_indices).items()
        return {(held[0][0][0].device, dtype): held for (_, dtype), held in groups}

    def backward(*args: Any, **kwargs: Any) -> Any:
        """Hooks and checkpointed layers run Python inside the call of `backward`."""
        with Calls(gpu):
            return engine(*args, **kwargs)

    replaced: dict[str, Any] = {
        "torch.autograd._engine_run_backward": backward,
        "torch.cuda.synchronize": synchronize,
        "torch.accelerator.synchronize": synchronize,
        "torch._C._group_tensors_by_device_and_dtype": grouped,
        # Or `GradScaler`, which waits, would turn itself off.
        "torch.cuda.amp.common.amp_definitely_not_available": lambda: False,
        "torch.cuda.is_bf16_supported": lambda *_, **__: True,
    }
    if "transformers" in sys.modules and hasattr(import_module(MODELS), "kernelize"):
        replaced[f"{MODELS}.kernelize"] = lambda *_, **__: None  # it would fetch CUDA kernels
    with ExitStack() as stack:
        for name, stand_in in replaced.items():
            stack.enter_context(mock.patch(name, stand_in))
        # Checkpointing compares devices, once from inside a call and once from outside.
        stack.enter_context(mock.patch.dict(CHECKPOINT_CHECKS, default=lambda tensor: None))
        stack.enter_context(torch.compiler.set_stance("force_eager"))
        stack.enter_context(Calls(gpu))
        stack.enter_context(Operations(gpu))
        yield gpu
