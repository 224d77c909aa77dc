"""Make an edit to a `%%writefile` cell take effect, as an edit to any other cell does.

Python imports a module once, so `from photos import Photos` would go on giving the old class.
"""

import gc
import importlib
import sys
from contextlib import suppress
from pathlib import Path
from types import FunctionType, ModuleType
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
        self.earlier: dict[Any, tuple[str, str]] = {}  # each replaced class and function: its home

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
            self._update_what_was_made()

    def _reload(self, name: str, module: ModuleType) -> None:
        old = dict(vars(module))
        sys.modules[name] = module
        try:
            importlib.reload(module)
        except Exception as error:
            del sys.modules[name]  # so that the next import shows the error, and not the old code
            print(f"{name}.py has an error. {type(error).__name__}: {error}", file=sys.stderr)
            return
        # Spawned workers get a function by name, and pickle refuses one that has been replaced.
        for key, value in old.items():
            if not key.startswith("__") and key in self.names and self.names[key] is value:
                self.names[key] = vars(module).get(key, value)
            if isinstance(value, type | FunctionType) and value.__module__ == name:
                self.earlier[value] = name, key

    def _update_what_was_made(self) -> None:
        """Objects move to their new classes whole, so old and new methods never mix."""
        latest = {
            old: vars(self.modules[name]).get(key) for old, (name, key) in self.earlier.items()
        }
        for old, new in latest.items():  # such as a function that a loader holds
            if (
                isinstance(new, FunctionType)
                and isinstance(old, FunctionType)
                and not (old.__closure__ or new.__closure__)
            ):
                old.__code__, old.__defaults__ = new.__code__, new.__defaults__
                old.__kwdefaults__ = new.__kwdefaults__
        classes = {id(old): new for old, new in latest.items() if isinstance(new, type)}
        for held in gc.get_objects():
            if new := classes.get(id(type(held))):
                with suppress(TypeError):  # it has slots, as a named tuple does, and they changed
                    object.__setattr__(held, "__class__", new)
            if issubclass(type(held), DataLoader) and getattr(held, "persistent_workers", False):
                held._iterator = None  # its workers have the old code, so it must start new ones
