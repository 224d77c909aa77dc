"""An IPython extension that tells the server of `feedlab start` when each cell last ran.

The numbers beside the cells cannot say which ran last, since a new kernel counts from 1 again.
"""

import os
import time
import uuid
from pathlib import Path
from typing import Any

from feedlab.widgets.saving import FOLDER


def load_ipython_extension(shell: Any) -> None:
    shell.events.register("pre_run_cell", _note)


def ran_at(notebook: Path, cell_id: str | None) -> int:
    """Nanoseconds, or 0 if the cell has not run since the server started."""
    record = _record(notebook, cell_id)
    return int(record.read_text(encoding="ascii") or 0) if record and record.exists() else 0


def _note(cell: Any) -> None:
    if record := _record(Path(os.environ.get("JPY_SESSION_NAME", "")), cell.cell_id):
        record.write_text(str(time.time_ns()), encoding="ascii")


def _record(notebook: Path, cell_id: str | None) -> Path | None:
    if not (cell_id and (folder := os.environ.get(FOLDER)) and Path(folder).is_dir()):
        return None
    return Path(folder, uuid.uuid5(uuid.NAMESPACE_URL, f"{notebook.name}#{cell_id}").hex)
