"""Recipes for getting images and audio into a PyTorch model. A copy of this folder works alone.

A dataset decodes, `resumable_loader` shuffles, shards, seeds and resumes, and `OnDevice` finishes
each batch beside the model. In a batch, `pixels` is uint8, `pixel_values` is ready for the model,
and classes are `labels`.

`__init__.pyi` lists the public names. Each is imported on first use, so you need only the
libraries of the recipes that you use.
"""

import ast
from importlib import import_module
from pathlib import Path
from typing import Any

_MODULES = {
    alias.name: f".{line.module}"
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
