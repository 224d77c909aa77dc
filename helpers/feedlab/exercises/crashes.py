"""Say what an answer raised, and on which of the reader's own lines."""

import inspect
import linecache
import re
import traceback
from types import FunctionType
from typing import Any

LONGEST_MESSAGE = 400
FRAME = re.compile(r'^ *File "(.+)", line (\d+), in .*\n(?:  .*\n)*?(?=  File |\S)', re.M)


def functions_of(answer: Any) -> list[FunctionType]:
    """The function itself, or the methods of a class."""
    answer = inspect.unwrap(getattr(answer, "func", answer))
    parts = vars(answer if isinstance(answer, type) else type(answer)).values()
    return [part for part in (answer, *parts) if isinstance(part, FunctionType)]


def problem(error: BaseException) -> str:
    """The error's name and message. A worker's error arrives as the text of its traceback."""
    text = str(error)
    frames = list(FRAME.finditer(text))
    whole = text[frames[-1].end() :] if frames else f"{type(error).__name__}: {text}"
    return whole.strip().removesuffix(":")[:LONGEST_MESSAGE]


def own_line(error: BaseException, answer: Any) -> str | None:
    """The reader's line that was running: None if there was none, and "" if its text is lost."""
    own = functions_of(answer)
    files = {function.__code__.co_filename for function in own}
    places = [
        (frame.f_code.co_filename, number)
        for frame, number in traceback.walk_tb(error.__traceback__)
        if any(frame.f_globals is function.__globals__ for function in own)  # in any cell
    ]
    places += [(file, int(number)) for file, number in FRAME.findall(str(error)) if file in files]
    return linecache.getline(*places[-1]).strip() if places else None


def where(error: BaseException, answer: Any, lead: str) -> str:
    line = own_line(error, answer)
    return f"\n{lead} the line `{line}`" if line else ""


def describe(error: Exception, answer: Any) -> str:
    if own_line(error, answer) is None:
        return (
            f"The check could not call your answer, or use what it returned. {problem(error)}\n"
            "That error arose in the check, and not in your code. Compare your arguments and the "
            "type of your result with the exercise. If they agree, the fault is ours."
        )
    subject = "class" if isinstance(answer, type) else "function"
    return f"Your {subject} raised {problem(error)}{where(error, answer, 'It came from')}"
