"""The course's diagrams. They are drawn when shown, so a notebook needs no file beside it."""

from collections.abc import Sequence

from feedlab.widgets.diagrams import mechanisms
from feedlab.widgets.diagrams.pipeline import STAGES, pipeline
from feedlab.widgets.panel import View

MECHANISMS = {
    "workers": mechanisms.workers,
    "chunks": mechanisms.chunks,
    "windows": mechanisms.windows,
    "ranks": mechanisms.ranks,
    "draft": mechanisms.draft,
}


def diagram(name: str, *, here: Sequence[str] = ()) -> View:
    """Draw "pipeline", "workers", "chunks", "windows", "ranks" or "draft", with alt text.

    `here` lists the stages of the pipeline to mark, such as `["decode", "transform"]`.
    """
    if name in MECHANISMS and not here:
        return MECHANISMS[name]()
    if name != "pipeline":
        raise ValueError(f"Choose from {list(MECHANISMS)}, or 'pipeline', which alone has `here`.")
    if not set(here) <= set(STAGES):
        raise ValueError(f"`here` is {here!r}, but must be a list of stages from {list(STAGES)}.")
    return pipeline(here)
