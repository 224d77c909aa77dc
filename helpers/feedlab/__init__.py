"""Sample data, widgets and exercise checks for the Feed the GPU workbook.

`__init__.pyi` lists the public names. Each is imported on first use, so `import feedlab` is quick
and changes nothing.
"""

import ast
import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

_HOMES = {
    alias.name: str(line.module)
    for line in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(line, ast.ImportFrom)
    for alias in line.names
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'feedlab' has no attribute {name!r}")
    if _HOMES[name] == __name__:
        return import_module(f"{__name__}.{name}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


class _PickledByName(ModuleType):
    """Or `datasets` would hash all our state, to fingerprint a function that names `feedlab`."""

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return import_module, (self.__name__,)


sys.modules[__name__].__class__ = _PickledByName
