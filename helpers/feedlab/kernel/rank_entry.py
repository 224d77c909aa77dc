"""What each rank runs: `rank_entry.py LOG_FOLDER OWNER_PID SCRIPT [ARGS]`.

It runs the script as `python SCRIPT` would, and ends it if the kernel that owns it is killed.
It imports nothing from feedlab, so that the script finds Python as it would in a terminal.
"""

import atexit
import faulthandler
import gc
import io
import os
import runpy
import signal
import socket
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

FAILED = "failed"  # a file in the log folder, to which ranks add their number as they fail
POLL_SECONDS = 0.5  # soon enough for a person, and rare enough to cost nothing


def end_with(owner: int) -> None:
    """When the owner is gone, end this rank with all that it has started."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(POLL_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    os._exit(1)


def meeting_point() -> object:
    """The store through which ranks find each other, open to this machine alone.

    Left to itself, PyTorch listens on every network. While this lives, it is used in its place.
    """
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    listener = socket.create_server((address, port))  # at once, while the port is still free
    from torch.distributed import TCPStore

    return TCPStore(
        address,
        port,
        is_master=True,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
        use_libuv=False,
    )


def skip_teardown(succeeded: list[dict[str, Any]]) -> None:
    """On a busy machine, a rank that has finished can still abort while Python shuts down."""
    if succeeded:
        for held in gc.get_objects():
            if issubclass(type(held), io.TextIOWrapper | io.BufferedWriter | io.BufferedRandom):
                with suppress(OSError, ValueError):
                    held.flush()
        os._exit(0)


def record_failure(error: BaseException, logs: Path, rank: str, script: str) -> None:
    """Done before the script's exit handlers, whose goodbye makes the other ranks fail too."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    if not isinstance(error, SystemExit):
        traceback.print_exception(type(error), error, frames)
    elif not isinstance(error.code, int):
        print(error.code, file=sys.stderr)
    with (logs / FAILED).open("a") as failed:
        failed.write(f"{rank}\n")


def main() -> None:
    folder, owner, script, *arguments = sys.argv[1:]
    logs, rank = Path(folder), os.environ["RANK"]
    threading.Thread(target=end_with, args=[int(owner)], daemon=True).start()
    outcome: list[dict[str, Any]] = []  # the script's globals, once it has succeeded
    atexit.register(skip_teardown, outcome)  # before any other handler, so it runs last
    if sys.platform != "win32":  # it has no signals, and PyTorch does not test taking its sockets
        faulthandler.register(signal.SIGTERM, chain=True)  # a rank that is stopped says where
        _held = meeting_point() if rank == "0" else None
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).parent))
    try:
        outcome.append(runpy.run_path(script, run_name="__main__"))
    except BaseException as error:
        code = error.code if isinstance(error, SystemExit) else 1
        if code:
            record_failure(error, logs, rank, script)
            sys.exit(code if isinstance(code, int) else 1)
        outcome.append({})


if __name__ == "__main__":
    main()
