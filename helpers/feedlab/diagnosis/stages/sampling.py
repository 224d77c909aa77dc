"""Time batches in this process, some of them under pyinstrument's sampler."""

import functools
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FrameType, MethodType
from typing import Any, Literal

import torch
from pyinstrument.low_level.stat_profile import setstatprofile
from torch.utils.data import DataLoader

from feedlab.diagnosis.parts import LIBRARIES, parts_of
from feedlab.diagnosis.stages.naming import Call, Key, stage_of

if sys.platform == "linux":
    import resource

# A sample is charged with all the time since the last, so a long call swallows up to one interval
# of what came before it. These keep that small, and the sampler's own cost too.
LONGEST_INTERVAL, SHORTEST_INTERVAL, SAMPLES_PER_BATCH = 2e-4, 1e-5, 50
HOLDS_TRANSFORMS = re.compile(r"transform|augment|tfm", re.I)  # an attribute's name
MOST_TRANSFORMS = 64  # in one attribute: more is data, such as a cache of augmented samples
FEEDLAB = str(Path(__file__).parents[2])

Mode = Literal["sampled", "plain", "one thread"]
Role = Literal["", "transform", "collate"]


@dataclass
class Spent:
    """Seconds on the clock, those on a core, and those asleep. The rest went to other programs."""

    wall: float = 0.0
    cpu: float = 0.0
    asleep: float = 0.0

    def add(self, other: "Spent") -> None:
        self.wall += other.wall
        self.cpu += other.cpu
        self.asleep += other.asleep


@dataclass
class Record:
    """One batch. `cpu` is of the thread that made it, and `all_cpu` of every thread."""

    mode: Mode
    wall: float
    cpu: float
    all_cpu: float
    stages: dict[Key, Spent] = field(default_factory=dict)


class Recorder:
    """Modes take turns: plain batches show what the sampler adds, so that it can be taken off."""

    def __init__(self, loader: Any, modes: tuple[Mode, ...] = ("sampled", "plain")) -> None:
        self.modes, self.roles = modes, _roles(loader)
        self.count, self.interval = 0, LONGEST_INTERVAL
        self.calls: dict[tuple[CodeType, type | None], Call] = {}
        self.stacks: dict[tuple[Call, ...], Spent] = defaultdict(Spent)
        self.stage_of = functools.cache(stage_of)
        self.last = _clocks()

    def record(self, make: Callable[[], Any]) -> tuple[Any, Record]:
        """What `make` returns, and where its time went."""
        # The first two have the same mode, since the first is left out if there are others.
        mode = self.modes[max(self.count - 1, 0) % len(self.modes)]
        threads = torch.get_num_threads()
        self.count += 1
        self.stacks.clear()
        try:
            if mode == "one thread":
                torch.set_num_threads(1)
            all_cpu = time.process_time()
            began = self.last = _clocks()
            if mode == "sampled":
                setstatprofile(self._sample, self.interval)
            batch = make()
        finally:
            setstatprofile(None)
            ended = _clocks()
            if mode == "one thread":
                torch.set_num_threads(threads)
        record = Record(
            mode, ended[0] - began[0], ended[1] - began[1], time.process_time() - all_cpu
        )
        for stack, spent in self.stacks.items():
            record.stages.setdefault(self.stage_of(stack), Spent()).add(spent)
        fitting = record.wall / SAMPLES_PER_BATCH
        self.interval = min(LONGEST_INTERVAL, max(SHORTEST_INTERVAL, fitting))
        return batch, record

    def _sample(self, innermost: FrameType, event: str, function: Any) -> None:
        now, stack = _clocks(), []
        frame = innermost.f_back if event == "call" else innermost
        if event in ("c_return", "c_exception"):
            owner = type(getattr(function, "__self__", None)).__module__.replace("builtins", "")
            name = getattr(function, "__qualname__", "")
            stack.append(Call(getattr(function, "__module__", None) or owner, name))
        while frame is not None and frame.f_code is not Recorder.record.__code__:
            stack.append(self._describe(frame))
            frame = frame.f_back
        wall, cpu, slept = now[0] - self.last[0], now[1] - self.last[1], now[2] != self.last[2]
        self.stacks[tuple(reversed(stack))].add(Spent(wall, cpu, wall - cpu if slept else 0.0))
        self.last = _clocks()

    def _describe(self, frame: FrameType) -> Call:
        code, called = frame.f_code, None
        if code.co_name in ("__call__", "forward") and code.co_argcount:
            called = type(frame.f_locals.get(code.co_varnames[0]))
        if (code, called) not in self.calls:
            module = str(frame.f_globals.get("__name__"))
            users = not code.co_filename.startswith((*LIBRARIES, FEEDLAB, "<frozen"))
            package = module.partition(".")[0]
            plumbing = package in ("torch", "numpy", "datasets", *sys.stdlib_module_names)
            instance = called.__name__ if called and (users or not plumbing) else ""
            role = self.roles.get(code, "")
            self.calls[code, called] = Call(module, code.co_qualname, users, instance, role)
        return self.calls[code, called]


def _clocks() -> tuple[float, float, float]:
    """The clock, this thread's time on a core, and a count that rises when it goes to sleep.

    Only Linux has that count. Elsewhere, any time off the core has to pass for sleep.
    """
    now = time.perf_counter()
    if sys.platform == "linux":
        return now, time.thread_time(), resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    return now, time.thread_time(), now


def _roles(loader: Any) -> dict[CodeType, Role]:
    """A stack does not say that a plain function is a transform. What holds the function does."""
    roles: dict[CodeType, Role] = {}
    for part in parts_of(loader):
        attributes = getattr(part, "__dict__", None)
        for name, held in attributes.items() if isinstance(attributes, dict) else ():
            if name == "collate_fn" and (isinstance(part, DataLoader) or part is loader):
                is_object = not isinstance(held, MethodType | functools.partial) and callable(held)
                call = type(held).__call__ if is_object else None
                roles |= dict.fromkeys(_codes([held, call]), "collate")
            elif HOLDS_TRANSFORMS.search(str(name)):
                for code in _codes(held):
                    roles.setdefault(code, "transform")
    return roles


def _codes(held: Any) -> Iterator[CodeType]:
    several = held if isinstance(held, dict | list | tuple) else [held]
    if len(several) <= MOST_TRANSFORMS:
        for one in several.values() if isinstance(several, dict) else several:
            function = one.func if isinstance(one, functools.partial) else one
            if isinstance(code := getattr(function, "__code__", None), CodeType):
                yield code
