"""Each solution notebook's time and peak memory, from a new kernel and an empty cache."""

import os
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil
from nbclient import NotebookClient

from harness import ROOT, Report


def measure(scratch: Path) -> Report:
    print("\nLessons")
    return {
        path.stem: run(path, scratch) for path in sorted(ROOT.glob("notebooks/solutions/*.ipynb"))
    }


def run(path: Path, scratch: Path) -> Report:
    readings, finished = [0], threading.Event()

    def watch() -> None:
        while not finished.wait(0.5):
            with suppress(psutil.Error):
                family = [p.memory_full_info() for p in psutil.Process().children(recursive=True)]
                # PSS shares out the pages that workers have in common. Only Linux reports it.
                readings.append(sum(getattr(memory, "pss", memory.rss) for memory in family))

    threading.Thread(target=watch, daemon=True).start()
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        search_path = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
        environment = {**os.environ, "FEEDLAB_CACHE": folder, "PATH": search_path}
        start = time.perf_counter()
        NotebookClient(nbformat.read(path, 4)).execute(env=environment, cwd=folder)
        seconds = time.perf_counter() - start
    finished.set()
    print(f"{path.stem:26} {seconds:4.0f} s  {max(readings) / 1e9:.1f} GB", flush=True)
    return {"seconds": seconds, "peak_bytes": max(readings)}
