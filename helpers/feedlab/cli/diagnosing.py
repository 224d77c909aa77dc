"""`feedlab diagnose`: examine the loader that a function returns."""

import argparse
import pkgutil
import sys
import traceback
from pathlib import Path
from typing import Any

FAULT, COULD_NOT_RUN = 1, 2
EXAMPLE = "such as `my_project.data:training_loader`"


class Unusable(Exception):
    """What is wrong with the function that was named."""


def diagnose_target(options: argparse.Namespace) -> int:
    from feedlab.diagnosis import diagnose  # it imports PyTorch, which takes seconds

    try:
        made = _function(options.target)()
        has_step = isinstance(made, tuple) and len(made) == 2 and callable(made[1])
        loader, step = made if has_step else (made, None)
        if loader is None or isinstance(loader, tuple):
            raise Unusable(f"{options.target} must return one loader, or a loader and a step.")
        settings = {
            name: getattr(options, name) for name in ("seconds", "sampling_rate", "training")
        }
        validation = _function(options.validation)() if options.validation else None
        found = diagnose(loader, step, validation=validation, **settings)
    except Unusable as problem:
        print(f"feedlab: {problem}", file=sys.stderr)
        return COULD_NOT_RUN
    except Exception:  # Python's own exit status would pass for a fault
        traceback.print_exc()
        return COULD_NOT_RUN
    print(found)
    return FAULT if found.faults else 0


def _function(target: str) -> Any:
    module, _, name = target.rpartition(":")
    if not module or not name:
        raise Unusable(f"name a module and a function in it, {EXAMPLE}.")
    sys.path.insert(0, str(Path.cwd()))
    if module.endswith(".py"):
        sys.path.insert(0, str(Path(module).resolve().parent))
        module = Path(module).stem
    try:
        found = pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise
        raise Unusable(f"there is no module {module!r} in {sys.path[0]}, nor installed.") from None
    if not callable(function := getattr(found, name, None)):
        raise Unusable(f"{module} has no function {name!r}. Name one that returns the loader.")
    return function
