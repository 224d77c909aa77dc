"""An IPython extension that says how to pick up a lesson in a kernel that has started afresh.

`feedlab start` loads it into each kernel, since it must work before the set-up cell has run.
"""

from typing import Any

from IPython.display import display

from feedlab.base.paths import course_dir
from feedlab.widgets.markup import BLUE, card

TITLE = "Picking up again?"
ADVICE = (
    "A kernel forgets everything when it stops. If an earlier cell makes `{name}`, select this "
    "cell, choose Run > Run All Above Selected Cell, and then run this one again."
)


def load_ipython_extension(shell: Any) -> None:
    shell.events.register("post_run_cell", _advise)


def _advise(result: Any) -> None:
    if name := _forgotten(getattr(result, "error_in_exec", None)):
        text = ADVICE.format(name=name)
        display({"text/plain": f"{TITLE} {text}", "text/html": card(TITLE, text, BLUE)}, raw=True)


def _forgotten(error: BaseException | None) -> str | None:
    """What an earlier cell would have made, if that could be the cause of this error."""
    if isinstance(error, NameError) and not isinstance(error, UnboundLocalError):
        return error.name
    if isinstance(error, FileNotFoundError) and "{lab." in str(error.filename):
        return "lab"  # `%%writefile` takes the braces literally when it cannot fill them in
    if isinstance(error, ModuleNotFoundError):
        written = f"{{lab.scratch}}/{error.name}.py"
        lessons = (course_dir() / "notebooks").glob("*.ipynb")
        if any(written in lesson.read_text(encoding="utf-8") for lesson in lessons):
            return f"{error.name}.py"
    return None
