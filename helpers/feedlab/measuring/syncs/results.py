"""A wait, with the line of the user's own code that led to it."""

import linecache
import re
import sysconfig
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from types import FrameType

import torch

from feedlab.measuring.syncs.causes import SCALER, Cause

PACKAGE, TORCH = Path(__file__).parents[2], Path(torch.__file__).parent
LIBRARIES = (sysconfig.get_path("stdlib"), str(PACKAGE), str(TORCH), "<frozen")
INSTALLED = re.compile(r".*[/\\](site|dist)-packages[/\\]")
# The frames that only carry a call to the watcher.
PLUMBING = (
    Path(__file__).parent,
    *(
        TORCH / part
        for part in (
            "_tensor.py",
            "overrides.py",
            "_dynamo",
            "_compile.py",
            "utils",
            "autograd",
            "_ops.py",
        )
    ),
)


@dataclass
class Sync:
    """`inside` is the library's own file and line, if the wait is not in the user's code itself."""

    file: str
    line: int
    cause: str
    fix: str
    code: str = ""
    inside: str = ""
    count: int = 1

    @property
    def place(self) -> str:
        is_cell = "ipykernel_" in self.file or self.file.startswith("<ipython")
        return f"line {self.line} of {'a cell' if is_cell else Path(self.file).name}"

    def __str__(self) -> str:
        times = f" ({self.count} times)" * (self.count > 1)
        fix = self.fix + " If the library leaves you no choice, call it less often." * bool(
            self.inside
        )
        facts = {"inside:": self.inside, "cause:": self.cause, "fix:": fix}
        lines = [f"  {name:7} {fact}" for name, fact in facts.items() if fact]
        return "\n".join([f"{self.place}{times}: {self.code}", *lines])


class Syncs(list[Sync]):
    """In the order in which they first happen."""

    def add(self, cause: Cause) -> None:
        """Note a wait at the line that is running now."""
        frames = _frames_of_the_step()
        file, line = next((frame for frame in frames if is_users(frame[0])), frames[-1])
        inside = "" if frames[0] == (file, line) else f"{_short(frames[0][0])}, line {frames[0][1]}"
        cause = SCALER if "grad_scaler.py" in inside else cause
        for known in self:
            if (known.file, known.line, known.cause, known.inside) == (
                file,
                line,
                cause.cause,
                inside,
            ):
                known.count += 1
                return
        self.append(Sync(file, line, *cause, linecache.getline(file, line).strip(), inside))

    def __repr__(self) -> str:
        waits = sum(found.count for found in self)
        title = f"The CPU waits for the GPU {waits} time(s):" if self else "No waits were found."
        return "\n\n".join([title, *map(str, self)])


def run_step(step: Callable[[], object]) -> None:
    """Its frame marks where the step's own frames begin."""
    step()


def is_users(file: str) -> bool:
    return not (INSTALLED.match(file) or file.startswith(LIBRARIES))


def _frames_of_the_step() -> list[tuple[str, int]]:
    """From the innermost outwards."""

    def is_inside(place: tuple[FrameType, int]) -> bool:
        return place[0].f_code is not run_step.__code__

    frames = [
        (f.f_code.co_filename, n) for f, n in takewhile(is_inside, traceback.walk_stack(None))
    ]
    own = [frame for frame in frames if not frame[0].startswith(tuple(map(str, PLUMBING)))]
    return [frame for frame in own if not frame[0].endswith("warnings.py")] or frames[-1:]


def _short(file: str) -> str:
    return INSTALLED.sub("", file).replace(str(PACKAGE), PACKAGE.name)
