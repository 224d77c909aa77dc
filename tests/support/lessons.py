"""Reach into the solution notebooks, so that tests exercise the code that readers see."""

import ast
import re
from functools import cache

import nbformat

from feedlab.base.paths import course_dir

NOTEBOOKS = course_dir() / "notebooks"
LESSONS = [path.name[:2] for path in sorted(NOTEBOOKS.glob("solutions/*.ipynb"))]


@cache
def notebook(lesson, *, solved=True):
    (path,) = (NOTEBOOKS / "solutions" if solved else NOTEBOOKS).glob(f"{lesson}_*.ipynb")
    return nbformat.read(path, 4)


def code_cells(lesson, *, solved=True):
    cells = notebook(lesson, solved=solved).cells
    return [c.source for c in cells if c.cell_type == "code" and c.id != "install"]


def without_magic(code):
    return re.sub(r"\A%%writefile .*\n", "", code)


def position(cells, tag):
    """Where the one cell with this tag is."""
    found = [number for number, cell in enumerate(cells) if tag in cell.metadata.get("tags", ())]
    assert len(found) == 1, f"{len(found)} cells have the tag {tag!r}"
    return found[0]


def recipe_cell(lesson):
    cells = notebook(lesson).cells
    return cells[position(cells, "recipe")].source


def definitions(lesson, *wanted, solved=True, edit=("", "")):
    """The lesson's imports and the named functions, after replacing `edit[0]` with `edit[1]`."""
    setup, *cells = map(without_magic, code_cells(lesson, solved=solved))
    imports = [n for n in ast.parse(setup).body if isinstance(n, ast.Import | ast.ImportFrom)]
    names = {}
    exec(ast.unparse(imports), names)
    found = [
        ast.get_source_segment(cell, node)
        for cell in cells
        for node in ast.parse(cell).body
        if getattr(node, "name", None) in wanted
    ]
    assert len(found) == len(wanted)
    source = "\n\n".join(found)
    assert edit[0] in source, f"{edit[0]!r} is not in the lesson's code"
    exec(source.replace(*edit) if edit[0] else source, names)
    return names


def exercises(lesson):
    """The name of each exercise's function, by the exercise's id."""
    return dict(re.findall(r'^check\("([\w-]+)", (\w+)', "\n".join(code_cells(lesson)), re.M))
