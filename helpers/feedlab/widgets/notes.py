"""Show an error that a lesson provokes on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager

from IPython.display import display

from feedlab.widgets.style import ORANGE, card

LONGEST = 320


@contextmanager
def expect_error(kind: type[Exception] | tuple[type[Exception], ...] = Exception) -> Iterator[None]:
    """Show the error that the block raises and carry on. It is an error if there is none."""
    try:
        yield
    except kind as error:
        if isinstance(error, NameError):  # a skipped cell, never the point being made
            raise
        text = " ".join(str(error).split())
        if len(text) > LONGEST:
            text = f"{text[: LONGEST // 4]} … {text[-3 * LONGEST // 4 :]}"
        name = type(error).__name__
        page = card(f"{name} (expected):", text, ORANGE)
        display({"text/plain": f"{name} (expected): {text}", "text/html": page}, raw=True)
    else:
        raise AssertionError(
            "This cell was meant to show an error, but it ran. If you have not changed it, "
            "the library now behaves differently from what the lesson describes."
        )
