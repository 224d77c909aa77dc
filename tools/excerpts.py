"""Show a recipe's code in a lesson, from the module in which it is written.

In a source, a line `from feedlab.recipes.MODULE import NAME, ...  # shown` becomes those
definitions, under any imports that they need and the lesson's set-up cell lacks. End the
line with `# isort: skip`, or ruff would move it to another cell.
"""

import ast
import re
from pathlib import Path

from feedlab import recipes

SHOWN = re.compile(r"^from feedlab\.recipes\.(\w+) import ([\w, ]+?)  # shown.*$", re.M)
Import = ast.Import | ast.ImportFrom


def with_excerpts(source: str) -> str:
    """A lesson's source, with the code in place of each such line."""
    setup = ast.parse(source.partition("\n# %%\n")[2].partition("\n# %%")[0])
    known = {
        _bound(alias) for node in setup.body if isinstance(node, Import) for alias in node.names
    }
    return SHOWN.sub(lambda line: excerpt(line[1], line[2].split(", "), known), source)


def excerpt(module: str, names: list[str], known: set[str]) -> str:
    text = Path(recipes.__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
    lines, statements = text.splitlines(), ast.parse(text).body
    shown = [node for node in statements if getattr(node, "name", None) in names]
    if len(shown) != len(names):
        raise ValueError(f"feedlab/recipes/{module}.py does not define all of {names}.")
    used = {part.id for node in shown for part in ast.walk(node) if isinstance(part, ast.Name)}
    needs = [
        need for node in statements for need in _binding(node, used - known - set(names), lines)
    ]
    definitions = ["\n".join(lines[_first_line(node) - 1 : node.end_lineno]) for node in shown]
    return "\n\n\n".join(filter(None, ["\n".join(needs).strip(), *definitions]))


def _binding(node: ast.stmt, needed: set[str], lines: list[str]) -> list[str]:
    """The code that gives a cell those of the needed names that this statement binds."""
    if isinstance(node, ast.Assign):
        bound = {part.id for part in ast.walk(node.targets[0]) if isinstance(part, ast.Name)}
        return ["", *lines[node.lineno - 1 : node.end_lineno]] if bound & needed else []
    if not isinstance(node, Import):
        return _from_recipes([name] if (name := getattr(node, "name", "")) in needed else [])
    aliases = [alias for alias in node.names if _bound(alias) in needed]
    if isinstance(node, ast.ImportFrom) and node.level:
        return _from_recipes([alias.name for alias in aliases])
    node.names = aliases
    return [ast.unparse(node)] if aliases else []


def _from_recipes(names: list[str]) -> list[str]:
    """Learners keep their notebooks, so these may import only names that are kept too."""
    if private := set(names) - set(recipes.__all__):
        raise ValueError(
            f"A lesson would import {sorted(private)}: show them, or make them public."
        )
    return [f"from feedlab.recipes import {', '.join(names)}"] if names else []


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])
