"""Runs a training script without feedlab: `watched_script.py LOG KILL_AT SCRIPT ARGUMENTS...`.

Each rank appends the indices of its training batches to LOG-RANK. With KILL_AT from 1 up, the ranks
are killed when that many batches have been handed over.
"""

import json
import os
import runpy
import sys
from pathlib import Path

import psutil

log, kill_at, *sys.argv = sys.argv[1:]
sys.path[0], sys.modules["feedlab"] = str(Path(sys.argv[0]).parent), None

from recipes.loader import ResumableLoader  # noqa: E402

move_past, handed_over = ResumableLoader._move_past, []


def watched(loader, indices):
    if len(handed_over) + 1 == int(kill_at):
        psutil.Process().kill()
    handed_over.append(indices)
    with Path(f"{log}-{os.getenv('RANK', '0')}").open("a") as file:
        print(json.dumps([indices.epoch, indices.start, indices]), file=file)
    move_past(loader, indices)


ResumableLoader._move_past = watched
runpy.run_path(sys.argv[0], run_name="__main__")
