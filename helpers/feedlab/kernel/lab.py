"""The one call that prepares a kernel for a lesson."""

import atexit
import gc
import os
import sys
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path

import datasets
import matplotlib
import torch

from feedlab.base.machine import free_cores, usable_cores, usable_memory
from feedlab.base.paths import cache_dir, datasets_cache_dir
from feedlab.base.scratch import scratch_folder, sweep
from feedlab.kernel.checkpoints import hide_sign_in_notice
from feedlab.kernel.reloading import follow_edits
from feedlab.widgets.style import PLOT_STYLE


@dataclass(frozen=True, repr=False)
class Lab:
    """What a lesson needs to know about this machine."""

    device: torch.device
    cores: int
    scratch: Path

    @property
    def has_ffmpeg(self) -> bool:
        """Whether `datasets` can decode audio here."""
        return has_ffmpeg()

    def free_cores(self) -> int:
        """How many of `cores` other programs leave idle just now, and at least one."""
        return free_cores()

    def new_folder(self, name: str) -> Path:
        """A folder beside the notebook, or in FEEDLAB_OUTPUT, that holds nobody's earlier work."""
        number = 1
        while True:
            folder = Path(os.environ.get("FEEDLAB_OUTPUT", "."), f"{name}-{number}")
            try:
                folder.mkdir(parents=True)
                return folder
            except FileExistsError:
                number += 1

    def __repr__(self) -> str:
        on_gpu = self.device.type == "cuda"
        device = torch.cuda.get_device_name() if on_gpu else "the CPU (no NVIDIA GPU found)"
        libraries = ("torch", "datasets", "transformers", "accelerate")
        threads = torch.get_num_threads()
        fewer = f" (PyTorch uses {threads})" if threads < self.cores else ""
        return (
            f"Models run on  {device}\n"
            f"CPU cores      {self.cores}{fewer}\n"
            f"Memory         {usable_memory() / 1e9:.0f} GB\n"
            f"Libraries      {', '.join(f'{name} {version(name)}' for name in libraries)}"
        )


def setup() -> Lab:
    """Prepare this kernel for a lesson, and describe the machine.

    It points the `datasets` cache at the workbook's own folder, turns off progress bars other than
    those of downloads, sets the plot style, and holds PyTorch's threads to the cores that are free.
    It makes a scratch folder for modules that cells write, and sees that edits to them take effect.
    """
    datasets.config.HF_DATASETS_CACHE = datasets_cache_dir()
    datasets.config.DOWNLOADED_DATASETS_PATH = datasets_cache_dir() / "downloads"
    datasets.config.EXTRACTED_DATASETS_PATH = datasets_cache_dir() / "downloads" / "extracted"
    os.environ["HF_DATASETS_CACHE"] = str(datasets_cache_dir())  # for workers and ranks
    datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False  # a request, even for a local file
    datasets.disable_progress_bars()
    if datasets.__version__.startswith("4."):
        # Its formats import torchvision's VideoReader, which Colab's torchvision no longer has.
        datasets.config.TORCHVISION_AVAILABLE = False
    hide_sign_in_notice()
    if "transformers" in sys.modules:
        _quieten_transformers()
    matplotlib.rcParams.update(PLOT_STYLE)
    # Threads that outnumber the free cores wait for each other, and can be many times slower.
    torch.set_num_threads(min(_default_threads(), free_cores()))
    sweep(cache_dir())
    _freeze_imports()
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    return Lab(device, usable_cores(), _scratch_dir())


def _quieten_transformers() -> None:
    import huggingface_hub.utils
    import transformers

    downloads_were_shown = not huggingface_hub.utils.are_progress_bars_disabled()
    transformers.logging.disable_progress_bar()  # also turns off the Hub's download bars
    if downloads_were_shown:
        huggingface_hub.utils.enable_progress_bars()


@cache
def _default_threads() -> int:
    """PyTorch's own choice, or the user's, before we lowered it."""
    return torch.get_num_threads()


@cache
def _until_exit() -> ExitStack:
    """Cached, or a forked worker would collect it, and release the scratch folder's lock."""
    atexit.register((stack := ExitStack()).close)
    return stack


@cache
def _scratch_dir() -> Path:
    """A folder for this kernel alone. Modules in it can be imported, by spawned workers too."""
    folder = _until_exit().enter_context(scratch_folder("scratch"))
    sys.path.insert(0, str(folder))
    follow_edits(folder)
    return folder


@cache
def _freeze_imports() -> None:
    """Or a garbage collection that walks through every imported library stalls a widget.

    Only once: a second time would hide the reader's objects from collection and from reloading.
    """
    gc.freeze()


@cache
def has_ffmpeg() -> bool:
    try:
        from torchcodec.decoders import AudioDecoder

        from feedlab.loading.samples import sample_path

        AudioDecoder(next(sample_path("speech").rglob("*.flac"))).get_all_samples()
    except (ImportError, OSError, RuntimeError):
        return False
    return True
