"""The lessons' code, read from their sources as it stands. It needs only the standard library."""

import ast
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]


def recipe(lesson: str) -> dict[str, Any]:
    """Everything that a lesson's recipe cell defines, as it stands."""
    names: dict[str, Any] = {}
    exec(recipe_source(lesson), names)
    return names


def recipe_source(lesson: str) -> str:
    return _source(lesson).split('# %% tags=["recipe"]\n')[1].split("\n# %%")[0]


def _source(lesson: str) -> str:
    (path,) = (ROOT / "notebooks" / "source").glob(f"{lesson}_*.py")
    return path.read_text(encoding="utf-8")


def taught(lesson: str, *wanted: str, **known: Any) -> dict[str, Any]:
    """Functions and classes from a lesson's source, as they stand. `known` is what they import."""
    chosen = [n for n in ast.parse(_source(lesson)).body if getattr(n, "name", None) in wanted]
    exec(compile(ast.Module(chosen, []), f"lesson {lesson}", "exec"), known)
    return {name: known[name] for name in wanted}
