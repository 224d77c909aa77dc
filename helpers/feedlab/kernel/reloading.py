"""Make an edit to a `%%writefile` cell take effect, as an edit to any other cell does.

Python imports a module once, so `from photos import Photos` would go on giving the old class.
"""

import gc
import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from IPython import get_ipython
from torch.utils.data import DataLoader


def follow_edits(folder: Path) -> None:
    """From now on, reload the folder's modules after any cell that has changed one."""
    # Bytecode is trusted if its source has the same size and second, as after `64` becomes `32`.
    # With a file in the place of its folder, no process can store any.
    (folder / "__pycache__").touch()
    if shell := get_ipython():
        shell.events.register("post_run_cell", Reloader(folder, shell.user_ns).after_cell)


class Reloader:
    def __init__(self, folder: Path, names: dict[str, Any]) -> None:
        self.folder, self.names = folder, names
        self.sources: dict[Path, bytes] = {}
        self.modules: dict[str, ModuleType] = {}
        self.old_objects: dict[Any, Any] = {}  # every earlier version of each class and function

    def after_cell(self, _: object = None) -> None:
        before = self.sources
        self.sources = {file: file.read_bytes() for file in self.folder.glob("*.py")}
        if self.sources != before:
            importlib.invalidate_caches()
        stems = {file.stem for file in self.sources}
        # Another thread may be importing: `copy` takes one step, and `list(items())` does not.
        for name, module in sys.modules.copy().items():  # a module comes after those it imports
            if name in stems and Path(getattr(module, "__file__", "") or "") in self.sources:
                self.modules[name] = module
        edited = [
            file.stem for file, text in before.items() if self.sources.get(file, text) != text
        ]
        if not self.modules.keys().isdisjoint(edited):
            for name, module in self.modules.items():  # the others may hold its constants
                self._reload(name, module)
            _stop_persistent_workers()

    def _reload(self, name: str, module: ModuleType) -> None:
        old = dict(vars(module))
        sys.modules[name] = module
        try:
            _autoreload().superreload(module, old_objects=self.old_objects)
        except Exception as error:
            del sys.modules[name]  # so that the next import shows the error, and not the old code
            print(f"{name}.py has an error. {type(error).__name__}: {error}", file=sys.stderr)
            return
        # Spawned workers get a function by name, and pickle refuses one that has been replaced.
        for key, value in old.items():
            if not key.startswith("__") and key in self.names and self.names[key] is value:
                self.names[key] = vars(module).get(key, value)


def _autoreload() -> ModuleType:
    """Colab's IPython 7 takes `reload` from the module `imp`, which Python 3.12 removed."""
    sys.modules.setdefault("imp", importlib)
    try:
        return importlib.import_module("IPython.extensions.autoreload")
    finally:
        if sys.modules["imp"] is importlib:
            del sys.modules["imp"]


def _stop_persistent_workers() -> None:
    """They hold the old code. A loader with no `_iterator` starts new ones for its next epoch."""
    for held in gc.get_objects():
        if issubclass(type(held), DataLoader) and getattr(held, "persistent_workers", False):
            held._iterator = None
