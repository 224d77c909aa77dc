"""What a saved notebook shows in place of a widget, which dies with its kernel.

The browser saves a cell's output as it was first displayed. So a widget that the reader has used
leaves its latest look in a folder of the server's, and the server saves that.
"""

import json
import os
from pathlib import Path
from typing import Any

from feedlab.widgets.markup import paragraph

VIEW = "application/vnd.jupyter.widget-view+json"
FOLDER = "FEEDLAB_WIDGETS"  # the environment variable by which a server names its folder
RUN_AGAIN = paragraph("<i>Run this cell again to use its controls.</i>")

Bundle = dict[str, Any]


def live_view(model_id: str) -> Bundle:
    """The display entry that a front end with a kernel prefers to the static ones."""
    return {VIEW: {"version_major": 2, "version_minor": 0, "model_id": model_id}}


def leave_for_the_server(model_id: str, look: Bundle) -> None:
    if (folder := os.environ.get(FOLDER)) and Path(folder).is_dir():
        draft = Path(folder, f"{model_id}.draft")
        draft.write_text(json.dumps(look), encoding="utf-8")
        draft.replace(draft.with_suffix(".json"))


def make_static(data: Bundle, folder: Path) -> None:
    """Replace an output's live view with the widget's latest look."""
    model_id = str(data.pop(VIEW).get("model_id"))
    if model_id.isalnum() and (latest := folder / f"{model_id}.json").is_file():
        data.update(json.loads(latest.read_text(encoding="utf-8")))
    if "image/png" in data and "text/html" in data:  # a quiz works as it is, with folded answers
        data["text/html"] = "".join(data["text/html"]).removesuffix(RUN_AGAIN) + RUN_AGAIN
