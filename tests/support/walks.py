"""Run a lesson's cells in the order in which a reader might, and say all that went wrong."""

import re

import nbformat

import claims
from execute import execute
from lessons import notebook


def code_of(lesson, source=None):
    """The solved lesson's code, perhaps with SOURCE set to a folder."""
    cells = [cell.source for cell in notebook(lesson).cells if cell.cell_type == "code"]
    if source is None:
        return cells
    line = f"SOURCE = {str(source)!r}"
    return [re.sub(r"^SOURCE = .*", lambda _: line, cell, flags=re.M) for cell in cells]


def run(cells, keep_in=None, environment={}):  # noqa: B006
    """The cells with their outputs. A cell that raises does not stop those after it."""
    walk = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in cells])
    walk.metadata.kernelspec = notebook("00").metadata.kernelspec
    execute(walk, environment, allow_errors=True)
    if keep_in:
        nbformat.write(walk, keep_in / "walk.ipynb")
    return walk.cells


def problems(lesson, cells, figures="ON_SAMPLE", noise_allowed=False):
    """Every error, warning and untrue claim, as text. It is empty if all is well."""
    found = []
    for step, cell in enumerate(cells):
        errors = [_with_its_place(o) for o in cell.outputs if o.output_type == "error"]
        if not noise_allowed:
            errors += [f"stderr: {o.text}" for o in cell.outputs if o.get("name") == "stderr"]
        text = claims.text_of(cell.outputs)
        if not errors and figures and (untrue := claims.broken(lesson, cell.source, text, figures)):
            errors = [f"It should hold that {untrue}, but the cell gave:\n{text}"]
        found += [f"Step {step}, {cell.source[:70]!r}\n{error[:1500]}" for error in errors]
    return "\n\n".join(found)


def _with_its_place(error):
    """The message and the innermost frame, since a rare failure may not come again."""
    frame = re.sub(r"\x1b\[[\d;]*m", "", "".join(error.traceback[-2:-1]))
    return f"{error.ename}: {error.evalue}\n{frame}"
