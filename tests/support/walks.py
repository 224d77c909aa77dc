"""Run a lesson's cells in the order in which a reader might, and say all that went wrong."""

import re

import nbformat

import claims
from execute import execute
from lessons import notebook


def cells_of(lesson, source=None):
    """The solved lesson's code cells, perhaps with SOURCE set to a folder."""
    cells = [cell for cell in notebook(lesson).cells if cell.cell_type == "code"]
    return cells if source is None else with_settings(cells, SOURCE=str(source))


def with_settings(cells, **settings):
    """The cells, with another value in each line that sets one of these names."""
    for name, value in settings.items():
        line = re.compile(rf"^{name} = .*", re.M)
        assert any(line.search(cell.source) for cell in cells), f"no cell sets {name}"
        setting = f"{name} = {value!r}".replace("\\", r"\\")
        cells = [_fresh(cell, line.sub(setting, cell.source)) for cell in cells]
    return cells


def edited(cell, old, new):
    assert old in cell.source, f"{old!r} is not in the cell"
    return _fresh(cell, cell.source.replace(old, new))


def _fresh(cell, code):
    return nbformat.v4.new_code_cell(code, metadata={"tags": cell.metadata.get("tags", [])})


def run(cells, keep_in=None, environment={}):  # noqa: B006
    """The cells, or pieces of code, with their outputs. One that raises does not stop the rest."""
    new_cell = nbformat.v4.new_code_cell
    cells = [new_cell(one) if isinstance(one, str) else _fresh(one, one.source) for one in cells]
    walk = nbformat.v4.new_notebook(cells=cells)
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
        untrue = not errors and figures and claims.broken(lesson, cell, cell.outputs, figures)
        if untrue:
            errors = [f"It should hold that {untrue}, but the cell gave:\n{text}"]
        found += [f"Step {step}, {cell.source[:70]!r}\n{error[:1500]}" for error in errors]
    return "\n\n".join(found)


def _with_its_place(error):
    """The message and the innermost frame, since a rare failure may not come again."""
    frame = re.sub(r"\x1b\[[\d;]*m", "", "".join(error.traceback[-2:-1]))
    return f"{error.ename}: {error.evalue}\n{frame}"
