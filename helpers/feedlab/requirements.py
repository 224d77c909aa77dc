"""The libraries that the lessons need. Every notebook's first cell calls `add_missing`.

This module must load before they are installed, so it imports none of them.
"""

import importlib
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import metadata
from pathlib import Path

NOT_FOR_A_KERNEL = ("jupyterlab", "nbval")


def requirements() -> dict[str, str]:
    """Each library's name, with the versions that will do. Extras are left out."""
    with suppress(metadata.PackageNotFoundError):
        lines = [line for line in metadata.requires("feedlab") or () if ";" not in line]
        return {re.split("[<>=!~ ]", line)[0]: line for line in lines}
    return {}


def installed_version(name: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return None


def add_missing() -> None:
    """Install what is absent, and hold all that is present at its version, so nothing restarts."""
    missing = [
        line
        for name, line in requirements().items()
        if name not in NOT_FOR_A_KERNEL and not installed_version(name)
    ]
    if not missing:
        return
    print("Installing", ", ".join(missing), flush=True)
    names = {found.name for found in metadata.distributions() if found.name}
    pins = [f"{name}==={installed_version(name)}\n" for name in names if re.match(r"\w", name)]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pins.txt").write_text("".join(pins), encoding="utf-8")
        command = [sys.executable, "-m", "pip", "install", "-c", "pins.txt", *missing]
        pip = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if pip.returncode:
        raise RuntimeError(
            f"Could not install {', '.join(missing)} beside the libraries here. Check your "
            f"connection, and run this cell again. pip said:\n{pip.stderr[-1500:]}"
        )
    importlib.invalidate_caches()
