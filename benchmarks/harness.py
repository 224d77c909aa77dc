"""What the benchmark sections share."""

import ast
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "helpers"))  # the CUDA section runs where feedlab is not installed

from feedlab.timing import compare  # noqa: E402

Report = dict[str, Any]


class Skipped(Exception):
    """Why a section cannot run on this machine."""


def race(title: str, rivals: Mapping[str, Callable[[], object]], repeats: int = 5) -> Report:
    """Time the rivals in turn, print the table and return it for the JSON file."""
    result = compare(rivals, repeats=repeats)
    print(f"\n{title}\n{result}", flush=True)
    timings = {
        name: {"median_s": timing.median, "runs_s": timing.runs, "speedup": timing.speedup}
        for name, timing in result.items()
    }
    return {title: timings}


def taught(lesson: str, *wanted: str, **known: Any) -> dict[str, Any]:
    """Functions and classes from a lesson's source, as they stand. `known` is what they import."""
    (source,) = (ROOT / "notebooks" / "source").glob(f"{lesson}_*.py")
    nodes = ast.parse(source.read_text(encoding="utf-8")).body
    chosen = [node for node in nodes if getattr(node, "name", None) in wanted]
    exec(compile(ast.Module(chosen, []), source, "exec"), known)
    return {name: known[name] for name in wanted}
