"""Sample data, widgets and exercise checks for the Feed the GPU workbook.

Each name is imported on first use, so `import feedlab` is quick and changes nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    # data
    "hub_layout": "loading.samples",
    "load": "loading.samples",
    "LeftOutWarning": "loading.folders",
    "sample_path": "loading.samples",
    "read_audio": "loading.decoding",
    "read_image": "loading.decoding",
    # recipes
    "batch_loader": "batches",
    # measuring
    "compare": "measuring.timing",
    "diagnose": "diagnosis",
    "forecast": "measuring.forecasting",
    "record_epochs": "measuring.epochs",
    # running a lesson
    "fetch": "kernel.checkpoints",
    "progress": "kernel.progress",
    "setup": "kernel.lab",
    "torchrun": "kernel.ranks",
    "check": "exercises",
    # widgets
    "augmentation_explorer": "widgets.augmentation",
    "break_even": "widgets.break_even",
    "browse": "widgets.browser",
    "cache_chart": "widgets.cache_chart",
    "confusion": "widgets.confusion",
    "expect_error": "widgets.expected_error",
    "listen": "widgets.sound",
    "processor_steps": "widgets.processor_steps",
    "quiz": "widgets.quiz",
    "record_browser": "widgets.record_browser",
    "save_report": "widgets.report",
    "shard_map": "widgets.shard_map",
    "show_images": "widgets.images",
    "spectrogram_explorer": "widgets.sound",
    "timeline": "widgets.timeline",
    "timings": "widgets.timings",
}

__all__ = sorted([*_HOMES, "tfrecord"])


def __getattr__(name: str) -> Any:
    if name == "tfrecord":
        return import_module("feedlab.tfrecord")
    if name not in _HOMES:
        raise AttributeError(f"module 'feedlab' has no attribute {name!r}")
    return getattr(import_module(f"feedlab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
