"""The one call that prepares a kernel for a lesson."""

import atexit
import gc
import logging
import math
import os
import shutil
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import datasets
import matplotlib
import psutil
import torch

from feedlab.paths import cache_dir, datasets_cache_dir
from feedlab.widgets.style import PLOT_STYLE

CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


@dataclass(frozen=True, repr=False)
class Lab:
    """What a lesson needs to know about this machine."""

    device: torch.device
    cores: int
    scratch: Path

    @property
    def has_ffmpeg(self) -> bool:
        """Whether `datasets` can decode audio here."""
        return _has_ffmpeg()

    def __repr__(self) -> str:
        on_gpu = self.device.type == "cuda"
        device = torch.cuda.get_device_name() if on_gpu else "the CPU (no NVIDIA GPU found)"
        libraries = ("torch", "datasets", "transformers", "accelerate")
        return (
            f"Models run on  {device}\n"
            f"CPU cores      {self.cores}\n"
            f"Memory         {psutil.virtual_memory().total / 1e9:.0f} GB\n"
            f"Libraries      {', '.join(f'{name} {version(name)}' for name in libraries)}"
        )


def setup() -> Lab:
    """Prepare this kernel for a lesson, and describe the machine.

    It points the `datasets` cache at the workbook's own folder, turns off progress bars other than
    those of downloads, sets the plot style, and makes a scratch folder for files that cells write.
    """
    datasets.config.HF_DATASETS_CACHE = datasets_cache_dir()
    datasets.config.DOWNLOADED_DATASETS_PATH = datasets_cache_dir() / "downloads"
    datasets.config.EXTRACTED_DATASETS_PATH = datasets_cache_dir() / "downloads" / "extracted"
    os.environ["HF_DATASETS_CACHE"] = str(datasets_cache_dir())  # for workers and ranks
    datasets.disable_progress_bars()
    if datasets.__version__.startswith("4."):
        # Its formats import torchvision's VideoReader, which Colab's torchvision no longer has.
        datasets.config.TORCHVISION_AVAILABLE = False
    logging.getLogger("huggingface_hub.utils._http").addFilter(_is_not_about_signing_in)
    if "transformers" in sys.modules:
        _quieten_transformers()
    matplotlib.rcParams.update(PLOT_STYLE)
    gc.freeze()  # or a collection that walks through every imported library stalls a widget
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return Lab(device, usable_cores(), _scratch_dir())


def usable_cores() -> int:
    """The cores that this process may use, which on a shared server is fewer than it has."""
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
    cores = len(allowed) or os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no container, or no limit on it
        quota, period = map(int, CPU_QUOTA.read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _is_not_about_signing_in(record: logging.LogRecord) -> bool:
    """The Hub suggests a token on every first request, and the lessons need none."""
    return "unauthenticated requests" not in record.getMessage()


def _quieten_transformers() -> None:
    import huggingface_hub.utils
    import transformers

    downloads_were_shown = not huggingface_hub.utils.are_progress_bars_disabled()
    transformers.logging.disable_progress_bar()  # also turns off the Hub's download bars
    if downloads_were_shown:
        huggingface_hub.utils.enable_progress_bars()


@cache
def _scratch_dir() -> Path:
    """A folder for this kernel alone. Modules in it can be imported, by spawned workers too."""
    folder = Path(tempfile.mkdtemp(prefix="scratch-", dir=cache_dir()))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    sys.path.insert(0, str(folder))
    return folder


@cache
def _has_ffmpeg() -> bool:
    try:
        from torchcodec.decoders import AudioDecoder

        from feedlab.samples import sample_path

        AudioDecoder(next(sample_path("speech").rglob("*.flac"))).get_all_samples()
    except (ImportError, OSError, RuntimeError):
        return False
    return True
