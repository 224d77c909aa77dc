"""Time batches where they are made, some of them under pyinstrument's sampler."""

import copy
import functools
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from types import CodeType, FrameType, MethodType
from typing import Any, Literal

from pyinstrument.low_level.stat_profile import setstatprofile
from torch.utils.data import DataLoader
from torch.utils.data._utils import fetch

from feedlab.diagnosis.parts import (
    around_pooled_work,
    attributes_of,
    one_thread,
    parts_of,
    place_of,
)
from feedlab.diagnosis.stages.naming import STORAGE, THREADS, Call, Key, stage_of
from feedlab.measuring.syncs.results import is_users

if sys.platform == "linux":
    import resource

# A sample is charged with all the time since the last, so a long call swallows up to one interval
# of what came before it. These keep that small, and the sampler's own cost too.
LONGEST_INTERVAL, SHORTEST_INTERVAL, SAMPLES_PER_BATCH = 2e-4, 1e-5, 50
HOLDS_TRANSFORMS = re.compile(r"transform|augment|tfm", re.I)  # an attribute's name
MOST_TRANSFORMS = 64  # in one attribute: more is data, such as a cache of augmented samples

Mode = Literal["sampled", "plain", "one thread"]
Role = Literal["", "transform", "collate"]


@dataclass
class Spent:
    """Seconds on the clock, those on a core, and those asleep. The rest went to other programs."""

    wall: float = 0.0
    cpu: float = 0.0
    asleep: float = 0.0
    places: Counter[str] = field(default_factory=Counter)  # microseconds, by the user's line

    def add(self, other: "Spent") -> None:
        self.wall += other.wall
        self.cpu += other.cpu
        self.asleep += other.asleep
        self.places += other.places


Stacks = defaultdict[tuple[Call, ...], Spent]


@dataclass
class Record:
    """One batch. `cpu` is of the thread that made it, and `all_cpu` of every thread."""

    mode: Mode
    wall: float
    cpu: float
    all_cpu: float
    stages: dict[Key, Spent] = field(default_factory=dict)
    on_threads: bool = False  # whether it waited for other threads


class Recorder:
    """Modes take turns: plain batches show what the sampler adds, so that it can be taken off."""

    def __init__(self, loader: Any, modes: tuple[Mode, ...] = ("sampled", "plain")) -> None:
        self.modes, self.roles = modes, _roles(loader)
        self.count, self.interval = 0, LONGEST_INTERVAL
        self.calls: dict[tuple[CodeType, type | None], Call] = {}
        self.stage_of = functools.cache(stage_of)
        self.pooled: list[Stacks] = []

    def record(self, make: Callable[[], Any]) -> tuple[Any, Record]:
        """What `make` returns, and where its time went."""
        # The first two have the same mode, since the first is left out if there are others.
        mode = self.modes[max(self.count - 1, 0) % len(self.modes)]
        stacks, self.pooled, self.count = Stacks(Spent), [], self.count + 1
        settings = {"sampled": around_pooled_work(self._on_a_thread), "one thread": one_thread()}
        with settings.get(mode, nullcontext()):
            all_cpu, began = time.process_time(), _clocks()
            batch = self._sampled(make, stacks) if mode == "sampled" else make()
            ended, all_cpu = _clocks(), time.process_time() - all_cpu
        record = Record(mode, ended[0] - began[0], ended[1] - began[1], all_cpu)
        record.stages = self._by_stage([stacks])
        if THREADS in record.stages and self.pooled:
            _share_out_the_wait(record, self._by_stage(self.pooled))
        fitting = record.wall / SAMPLES_PER_BATCH
        self.interval = min(LONGEST_INTERVAL, max(SHORTEST_INTERVAL, fitting))
        return batch, record

    def _on_a_thread(self, work: Callable[[], Any]) -> Any:
        result = self._sampled(work, stacks := Stacks(Spent))
        self.pooled.append(stacks)
        return result

    def _by_stage(self, each: list[Stacks]) -> dict[Key, Spent]:
        stages: dict[Key, Spent] = {}
        for stacks in each:
            for stack, spent in stacks.items():
                stages.setdefault(self.stage_of(stack), Spent()).add(spent)
        return stages

    def _sampled(self, work: Callable[[], Any], stacks: Stacks) -> Any:
        root, last = sys._getframe(), _clocks()

        def sample(innermost: FrameType, event: str, function: Any) -> None:
            nonlocal last
            now, stack, place = _clocks(), [], ""
            frame = innermost.f_back if event == "call" else innermost
            if event in ("c_return", "c_exception"):
                owner = type(getattr(function, "__self__", None)).__module__.replace("builtins", "")
                name = getattr(function, "__qualname__", "")
                stack.append(Call(getattr(function, "__module__", None) or owner, name))
            while frame is not None and frame is not root:
                stack.append(self._describe(frame))
                if stack[-1].users and not place:
                    place = place_of(frame.f_code.co_filename, frame.f_lineno)
                frame = frame.f_back
            wall, cpu, slept = now[0] - last[0], now[1] - last[1], now[2] != last[2]
            spent = stacks[tuple(reversed(stack))]  # all this must take less than an interval
            spent.wall, spent.cpu = spent.wall + wall, spent.cpu + cpu
            spent.asleep += (wall - cpu) * slept
            spent.places[place] += round(1e6 * wall)
            last = _clocks()

        setstatprofile(sample, self.interval)
        try:
            return work()
        finally:
            setstatprofile(None)

    def _describe(self, frame: FrameType) -> Call:
        code, called = frame.f_code, None
        if code.co_name in ("__call__", "forward") and code.co_argcount:
            called = type(frame.f_locals.get(code.co_varnames[0]))
        if (code, called) not in self.calls:
            module = str(frame.f_globals.get("__name__"))
            users = is_users(code.co_filename)
            package = module.partition(".")[0]
            plumbing = package in ("torch", "numpy", "datasets", *sys.stdlib_module_names)
            instance = called.__name__ if called and (users or not plumbing) else ""
            role = self.roles.get(code, "")
            self.calls[code, called] = Call(module, code.co_qualname, users, instance, role)
        return self.calls[code, called]


def _share_out_the_wait(record: Record, of_threads: dict[Key, Spent]) -> None:
    """Charge the wait for a pool to what its threads computed. In the rest, they waited too."""
    wait, computed = record.stages.pop(THREADS), sum(one.cpu for one in of_threads.values())
    busy, record.on_threads = min(wait.wall, max(computed, record.all_cpu - record.cpu)), True
    for key, spent in of_threads.items():
        share = busy * spent.cpu / (computed or 1)
        record.stages.setdefault(key, Spent()).add(Spent(share, share, 0.0, spent.places))
    idle = wait.wall - busy
    asleep = sum(one.asleep for one in of_threads.values()) > computed  # else it was for a core
    record.stages.setdefault(STORAGE, Spent()).add(Spent(idle, 0.0, idle * asleep))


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
        for name, held in attributes_of(part).items():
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


@contextmanager
def in_one_worker(loader: DataLoader) -> Iterator[list[Record]]:
    """Whoever iterates over `loader` gets its batches from one worker, and the list fills.

    In the main process, a dataset might miss its `worker_init_fn`, open a file that later workers
    would share, or change data that it only ever changes in copies. PyTorch has no public hook
    around the making of a batch, so this needs private names.
    """
    records: list[Record] = []
    stand_in = copy.copy(loader)
    stand_in.num_workers = 1
    stand_in.worker_init_fn = functools.partial(_start_worker, loader.worker_init_fn)

    def start() -> Any:
        iterator: Any = stand_in._get_iterator()
        receive = iterator._next_data

        def without_record() -> Any:
            batch, record = receive()
            records.append(record)
            return batch

        iterator._next_data = without_record
        restore.callback(iterator._shutdown_workers)
        restore.callback(delattr, iterator, "_next_data")
        return iterator

    with ExitStack() as restore:
        vars(loader)["_get_iterator"] = start
        restore.callback(vars(loader).pop, "_get_iterator")
        yield records


def _start_worker(users_own: Callable[[int], None] | None, worker: int) -> None:
    """The worker ends with the measurement, so what is patched here needs no undoing."""
    sys.setprofile(None)  # a forked worker inherits the hook of any other profiler
    if users_own:
        users_own(worker)
    kinds: list[Any] = [fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher]
    plain = {kind: kind.fetch for kind in kinds}

    def first_fetch(fetcher: Any, indices: Any) -> Any:
        for kind in kinds:  # a DataLoader inside the dataset must deliver plain batches
            kind.fetch = plain[kind]
        recorder, make = Recorder(fetcher), fetcher.fetch
        fetcher.fetch = lambda indices: recorder.record(functools.partial(make, indices))
        return fetcher.fetch(indices)

    for kind in kinds:
        kind.fetch = first_fetch
