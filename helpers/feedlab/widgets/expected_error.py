"""Show an error that a lesson provokes on purpose."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

from IPython.display import display

from feedlab.widgets.markup import ORANGE, card

LONGEST = 260  # characters: about three lines, which is as much as gets read


@contextmanager
def expect_error(kind: type[Exception] | tuple[type[Exception], ...] = Exception) -> Iterator[None]:
    """Show the error that the block raises and carry on. It is an error if there is none."""
    try:
        yield
    except kind as error:
        if isinstance(error, NameError):  # a skipped cell, never the point being made
            raise
        text = _gist(str(error))
        name = type(error).__name__
        page = card(f"{name} (expected):", text, ORANGE)
        display({"text/plain": f"{name} (expected): {text}", "text/html": page}, raw=True)
    else:
        raise AssertionError(
            "This cell was meant to show an error, but it ran. Run the cells above it again, in "
            "order. If it still runs, the library no longer behaves as the lesson describes."
        )


def _gist(message: str) -> str:
    """A message without the dump of settings in its middle, or the tracebacks at its end."""
    without_settings = re.sub(r"\{\n.*?\n\}", "{…}", message, flags=re.S)
    return textwrap.shorten(without_settings, LONGEST, placeholder=" …")
