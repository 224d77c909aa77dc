"""Judge an exercise. Each lesson's checks are in a file of their own."""

import io
import logging
import pkgutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal

import torch
from IPython.core.autocall import ExitAutocall

from feedlab.exercises import crashes
from feedlab.exercises.judging import Judge, Wrong
from feedlab.exercises.limits import Stopped, within_limits
from feedlab.widgets.markup import GREEN, GREY, ORANGE, card
from feedlab.widgets.panel import View

LOOKS = {
    "passed": ("✓ Passed.", GREEN),
    "wrong": ("✗ Not yet.", ORANGE),
    "not started": ("○ Not started.", GREY),
}


@dataclass(frozen=True, repr=False)
class Verdict:
    status: Literal["passed", "wrong", "not started"]
    message: str
    picture: View | None = None

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"{self.status.capitalize()}. {self.message}"

    def _repr_html_(self) -> str:
        title, colour = LOOKS[self.status]
        return card(
            title, self.message, colour, self.picture.picture_html() if self.picture else ""
        )


def check(exercise_id: str, answer: Callable[..., Any], *, strict: bool = False) -> Verdict:
    """Try `answer` on generated inputs and say what is wrong. `strict` raises unless it passes.

    An answer is stopped after 30 s of computing, 10 minutes in all, or 2 GB of new memory.
    """
    judge = _find(exercise_id)
    with _nothing_on_stderr(), _one_thread(), _exit_raises(answer), torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        verdict = _judge(judge, answer)
    if strict and not verdict.passed:
        raise AssertionError(f"Exercise {exercise_id}: {verdict!r}")
    return verdict


@contextmanager
def _nothing_on_stderr() -> Iterator[None]:
    """nbgrader gives no marks to a cell that writes there."""
    disabled_before = logging.root.manager.disable
    logging.disable()  # log handlers hold on to the real stream
    try:
        with redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled_before)


@contextmanager
def _one_thread() -> Iterator[None]:
    """On a busy machine PyTorch's threads spin while they wait, which would count as computing."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _exit_raises(answer: Any) -> Iterator[None]:
    """In a notebook, `exit()` and `quit()` shut the kernel down, where `sys.exit()` raises."""
    names: dict[str, Any] = next((own.__globals__ for own in crashes.functions_of(answer)), {})
    exits = {n: names[n] for n in ("exit", "quit") if isinstance(names.get(n), ExitAutocall)}
    names.update(dict.fromkeys(exits, sys.exit))
    try:
        yield
    finally:
        names.update(exits)


def all_exercises() -> list[str]:
    lessons = [found.name for found in pkgutil.iter_modules(__path__) if "lesson" in found.name]
    return [name for lesson in lessons for name in import_module(f"{__name__}.{lesson}").CHECKS]


def _find(exercise_id: str) -> Judge:
    lesson = f"lesson{str(exercise_id)[:2]}"
    if lesson in {found.name for found in pkgutil.iter_modules(__path__)}:
        checks = import_module(f"{__name__}.{lesson}").CHECKS
        if exercise_id in checks:
            return checks[exercise_id]
    raise ValueError(f"There is no exercise {exercise_id!r}. The exercises are {all_exercises()}.")


def _judge(judge: Judge, answer: Any) -> Verdict:
    not_started = Verdict("not started", "Write your answer above, then run both cells again.")
    if answer is None or answer is Ellipsis:
        return not_started
    if not callable(answer):
        return Verdict("wrong", "Give `check` your function itself, with no parentheses after it.")
    try:
        return Verdict("passed", within_limits(lambda: judge(answer)))
    except Wrong as wrong:
        return Verdict("wrong", str(wrong), wrong.picture)
    except Stopped as stopped:
        place = crashes.where(stopped, answer, "It was at")
        return Verdict("wrong", f"Your answer was stopped, because {stopped.reason}{place}")
    except SystemExit as ending:
        place = crashes.where(ending, answer, "It did so on")
        return Verdict("wrong", f"Your answer tried to exit Python. Use `return` instead.{place}")
    except Exception as error:
        if crashes.problem(error) == "NotImplementedError":
            return not_started
        return Verdict("wrong", crashes.describe(error, answer))
