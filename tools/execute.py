"""Run a solution notebook, for the site, the slides and the tests."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from editions import NOTEBOOKS, ROOT, is_review
from feedlab.base.scratch import whole_or_nothing

WIDGET = "application/vnd.jupyter.widget-view+json"


def lesson_file(lesson: str, *, solved: bool = True) -> Path:
    """A notebook by its lesson's number, such as "04"."""
    files = sorted(NOTEBOOKS.glob("*.ipynb"))
    files += NOTEBOOKS.glob("solutions/*.ipynb") if solved else []  # the challenge has none
    by_number = {file.name[:2]: file for file in files}
    if lesson.zfill(2) not in by_number:
        raise SystemExit(f"There is no lesson {lesson!r}. Choose from {' '.join(by_number)}.")
    return by_number[lesson.zfill(2)]


def execute(
    notebook: nbformat.NotebookNode,
    environment: Mapping[str, str] = {},
    *,
    allow_errors: bool = False,
) -> None:
    """Fill in the outputs, in a form that needs no kernel."""
    with tempfile.TemporaryDirectory() as folder:
        cache = str(Path(folder, "cache").resolve())
        client = NotebookClient(notebook, timeout=1800, resources={"metadata": {"path": folder}})
        client.store_widget_state = client.record_timing = False
        client.coalesce_streams, client.allow_errors = True, allow_errors
        settings = {
            "FEEDLAB_CACHE": cache,
            "FEEDLAB_OUTPUT": ".",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
        }
        client.execute(env={**os.environ, **settings, **environment})
    for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
        output.get("data", {}).pop(WIDGET, None)
        for holder, key in [(output, "text"), (output.get("data", {}), "text/plain")]:
            if key in holder:  # a published page should not show the author's folders
                ours = rf"{re.escape(cache)}.scratch-\w+.|{re.escape(str(ROOT))}."
                holder[key] = re.sub(ours, "", holder[key])


def executed(lesson: str) -> nbformat.NotebookNode:
    """The solved lesson with outputs. A run is kept in build/executed until the lesson changes."""
    file = lesson_file(lesson)
    notebook = nbformat.read(file, 4)
    kept = ROOT / "build" / "executed" / f"{file.stem}-{notebook.metadata.feedlab.edition}.ipynb"
    if not kept.exists():
        print("running", file.name, flush=True)
        execute(notebook)
        kept.parent.mkdir(parents=True, exist_ok=True)
        with whole_or_nothing(kept) as draft:
            draft.write(nbformat.writes(notebook).encode())
    return nbformat.read(kept, 4)


def for_reading(lesson: str) -> nbformat.NotebookNode:
    """The learner edition with outputs. An exercise's cell has its answer in its metadata."""
    notebook = nbformat.read(lesson_file(lesson, solved=False), 4)
    for cell, solved in zip(notebook.cells, executed(lesson).cells, strict=True):
        if cell.cell_type == "code":
            cell.outputs, cell.execution_count = solved.outputs, solved.execution_count
            if "raise NotImplementedError" in cell.source:
                cell.metadata["answer"] = solved.source
            elif is_review(cell):  # its output is shown, so its code is too
                cell.source = solved.source
    notebook.cells = [
        cell
        for cell in notebook.cells
        if cell.id != "install" and not cell.source.startswith("check(")
    ]
    return notebook
