"""What each rank runs: `rank_entry.py LOG_FOLDER OWNER_PID SCRIPT [ARGS]`.

torchrun cannot keep the ranks' output apart on Windows or macOS, and does not notice when the
kernel that started it is killed. This does both, then runs the script as `python SCRIPT` would.
"""

import atexit
import gc
import io
import os
import runpy
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil


def exit_with(owner: int) -> None:
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


def skip_teardown(succeeded: list[dict[str, Any]]) -> None:
    """On a busy machine, a rank that has finished can still abort while Python shuts down."""
    if succeeded:
        for held in gc.get_objects():
            if issubclass(type(held), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
                with suppress(OSError, ValueError):
                    held.flush()
        os._exit(0)


def main() -> None:
    logs, owner, script, *arguments = sys.argv[1:]
    for stream, suffix in [(sys.stdout, "out"), (sys.stderr, "err")]:
        with Path(logs, f"{os.environ['RANK']}.{suffix}").open("wb") as log:
            os.dup2(log.fileno(), stream.fileno())
    threading.Thread(target=exit_with, args=[int(owner)], daemon=True).start()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    outcome: list[dict[str, Any]] = []  # the script's globals, once it has succeeded
    atexit.register(skip_teardown, outcome)  # before the script's own handlers, so it runs last
    try:
        outcome.append(runpy.run_path(script, run_name="__main__"))
    except SystemExit as ending:
        if not ending.code:
            outcome.append({})
        raise


if __name__ == "__main__":
    main()
