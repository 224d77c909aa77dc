"""`feedlab doctor`: check this machine before class, and say how to mend each lack."""

import importlib
import json
import platform
import shutil
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from feedlab.base.paths import cache_dir
from feedlab.requirements import installed_version, requirements

# Each check imports what it needs, so that a broken library fails one line and not the command.
Result = tuple[Literal["ok", "note", "FAIL"], str]
SHARED_MEMORY = Path("/dev/shm")
REINSTALL = "Install feedlab again in a new environment, as the README says."
FEWEST_CORES = 2  # one for the training loop, and one for a worker
LEAST_MEMORY_GB = 3.5  # what a machine sold as 4 GB reports, once the system has taken its part
LEAST_SHARED_MB = 500  # room for the batches in the workers' queues. Docker's default is 64.
LEAST_DISK_GB = 2  # for the caches that the lessons write
EXTENSION_FOR_IPYWIDGETS_8 = 5  # the first major version of JupyterLab's extension that suits it


def versions() -> Result:
    """Whether every library is new enough, and imports."""
    from packaging.requirements import Requirement

    unmet = [
        f"{line} (found: {installed_version(name) or 'none'})"
        for name, line in requirements().items()
        if not Requirement(line).specifier.contains(installed_version(name) or "0", True)
    ]
    if unmet:
        return "FAIL", f"Needs {', '.join(unmet)}. {REINSTALL}"
    main = ("torch", "torchvision", "torchaudio", "datasets", "transformers", "accelerate")
    found = [f"{name} {importlib.import_module(name).__version__}" for name in main]
    return "ok", f"Python {platform.python_version()}, {', '.join(found)}"


def cores() -> Result:
    """Whether workers and threads have a second core to gain from."""
    from feedlab.base.machine import usable_cores

    if (count := usable_cores()) < FEWEST_CORES:
        return "note", "1. The lessons run, but workers and threads will gain nothing. Ask for 2."
    return "ok", str(count)


def memory() -> Result:
    """Whether the machine, or its container, has memory for the lessons."""
    from feedlab.base.machine import usable_memory

    if (size := usable_memory() / 1e9) < LEAST_MEMORY_GB:
        return "FAIL", f"{size:.1f} GB. Give this machine or container at least 4 GB."
    return "ok", f"{size:.0f} GB"


def shared_memory() -> Result:
    """Whether workers have room to send their batches."""
    if not SHARED_MEMORY.is_dir():
        return "ok", "this system sets no separate limit"
    if (free := shutil.disk_usage(SHARED_MEMORY).free / 1e6) < LEAST_SHARED_MB:
        remedy = "Workers send their batches through it. In Docker, pass --shm-size=1g."
        return "FAIL", f"{free:.0f} MB free in {SHARED_MEMORY}. {remedy}"
    return "ok", f"{free / 1e3:.1f} GB free"


def disk() -> Result:
    """Whether the cache can be written, and has room."""
    remedy = f"Set FEEDLAB_CACHE to a folder that you can write to, with {LEAST_DISK_GB} GB free."
    try:
        tempfile.TemporaryFile(dir=cache_dir()).close()
    except OSError as error:
        return "FAIL", f"Cannot write to the cache ({error.__cause__ or error}). {remedy}"
    free = shutil.disk_usage(cache_dir()).free / 1e9
    found = f"{free:.1f} GB free in {cache_dir()}"
    return ("ok", found) if free >= LEAST_DISK_GB else ("FAIL", f"{found}. {remedy}")


def ffmpeg() -> Result:
    """Whether `datasets` can decode audio. Our own decoder needs no installed FFmpeg."""
    from feedlab.kernel.lab import has_ffmpeg

    if not has_ffmpeg():
        remedy = "No lesson needs it. To add it, install your system's package called ffmpeg."
        return "note", f"None for datasets.Audio. {remedy}"
    return "ok", "found"


def gpu() -> Result:
    """Whether PyTorch can compute on an NVIDIA GPU."""
    import torch

    if torch.cuda.is_available():
        torch.ones(1, device="cuda").add(1).item()
        return "ok", f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
    if shutil.which("nvidia-smi"):
        remedy = "Install a CUDA build of PyTorch that suits the driver."
        return "note", f"There is an NVIDIA driver, but PyTorch sees no GPU. {remedy}"
    return "note", "No NVIDIA GPU. Every lesson runs on the CPU."


def widgets() -> Result:
    """Whether JupyterLab has the extension that this ipywidgets needs."""
    import ipywidgets

    if not installed_version("jupyterlab"):
        return "note", f"ipywidgets {ipywidgets.__version__}, and no JupyterLab, as in Colab."
    from jupyter_core.paths import jupyter_path

    manager = "@jupyter-widgets/jupyterlab-manager/package.json"
    files = [Path(folder, manager) for folder in jupyter_path("labextensions")]
    if not (found := next((file for file in files if file.exists()), None)):
        return "FAIL", "JupyterLab cannot show widgets. Run: pip install -U jupyterlab_widgets"
    extension = json.loads(found.read_bytes())["version"]
    is_new = int(extension.split(".")[0]) >= EXTENSION_FOR_IPYWIDGETS_8
    if is_new != (int(ipywidgets.__version__.split(".")[0]) >= 8):
        mismatch = f"ipywidgets {ipywidgets.__version__} does not suit the extension {extension}."
        return "FAIL", f"{mismatch} Run: pip install -U ipywidgets jupyterlab_widgets"
    return "ok", f"ipywidgets {ipywidgets.__version__}, with its JupyterLab extension"


def checkpoints() -> Result:
    """Download what the lessons need, so that they work offline."""
    import huggingface_hub

    from feedlab.kernel.checkpoints import CHECKPOINTS, OPTIONAL, fetch

    try:
        fetch(*OPTIONAL)
        fetch(*(name for name in CHECKPOINTS if name not in OPTIONAL), whole=True)
    except OSError as error:
        return "FAIL", f"{error} Lessons 00, 01, 04 to 10, 13 to 15 and 18 need no checkpoint."
    return "ok", f"all {len(CHECKPOINTS)} are in {huggingface_hub.constants.HF_HUB_CACHE}"


CHECKS: dict[str, Callable[[], Result]] = {
    "Versions": versions,
    "Cores": cores,
    "Memory": memory,
    "Shared memory": shared_memory,
    "Disk": disk,
    "FFmpeg": ffmpeg,
    "GPU": gpu,
    "Widgets": widgets,
    "Checkpoints": checkpoints,
}


def examine() -> int:
    """Print a line for each check. Returns the exit status."""
    failed = 0
    for name, check in CHECKS.items():
        try:
            status, text = check()
        except Exception as error:
            status, text = "FAIL", f"{type(error).__name__}: {error}. {REINSTALL}"
        failed += status == "FAIL"
        lines = textwrap.wrap(text, 80, break_long_words=False, break_on_hyphens=False)
        print(f"{status:5} {name:14}" + f"\n{'':20}".join(lines), flush=True)
    print(f"\n{failed} to fix." if failed else "\nReady. The whole course now works offline.")
    return 1 if failed else 0
