"""Generate the learner and solution notebooks from notebooks/source.

Run `python tools/editions.py` after editing a source. With `--check` it only reports drift.
"""

import argparse
import re
from pathlib import Path

import jupytext
import nbformat

NOTEBOOKS = Path(__file__).resolve().parents[1] / "notebooks"
SOURCES = sorted((NOTEBOOKS / "source").glob("*.py"))
SOLUTION = re.compile(r"^( *)### BEGIN SOLUTION\n(.*?)^ *### END SOLUTION$\n?", re.M | re.S)
CHECK = re.compile(r'^(check\("[\w-]+", \w+)\)$', re.M)
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def for_learners(code: str) -> str:
    return SOLUTION.sub(
        r"\1# Replace the next line with your code.\n\1raise NotImplementedError\n", code
    )


def with_solutions(code: str) -> str:
    return CHECK.sub(r"\1, strict=True)", SOLUTION.sub(r"\2", code))


def build(source: Path, *, solved: bool) -> str:
    """One edition of a lesson, as the text of its notebook file."""
    notebook = jupytext.reads(source.read_text(encoding="utf-8"), fmt="py:percent")
    notebook.metadata = nbformat.from_dict(METADATA)
    notebook.nbformat_minor = 5
    for position, cell in enumerate(notebook.cells):
        cell.id = f"cell-{position}"
        cell.metadata = nbformat.from_dict({k: v for k, v in cell.metadata.items() if k == "tags"})
        if cell.cell_type != "code":
            continue
        if "check(" in cell.source and not CHECK.search(cell.source):
            raise ValueError(f'{source.name}: write check("id", function) alone on a line.')
        cell.source = (with_solutions if solved else for_learners)(cell.source).rstrip()
        if re.search(r"(BEGIN|END) SOLUTION", cell.source, re.I):
            raise ValueError(f"{source.name}: a solution marker has no partner in:\n{cell.source}")
    nbformat.validate(notebook)
    return nbformat.writes(notebook) + "\n"


def editions() -> dict[Path, str]:
    """What every generated file should hold."""
    return {
        folder / f"{source.stem}.ipynb": build(source, solved=solved)
        for source in SOURCES
        for folder, solved in [(NOTEBOOKS, False), (NOTEBOOKS / "solutions", True)]
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail on drift")
    only_check = parser.parse_args().check
    stale = {
        path: text
        for path, text in editions().items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }
    for path, text in stale.items():
        print("out of date:" if only_check else "wrote", path.relative_to(NOTEBOOKS.parent))
        if not only_check:
            path.write_text(text, encoding="utf-8", newline="\n")
    return 1 if stale and only_check else 0


if __name__ == "__main__":
    raise SystemExit(main())
