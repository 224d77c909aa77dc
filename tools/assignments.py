"""Export the course as an nbgrader course folder, with an assignment for each lesson."""

import argparse
import re
from pathlib import Path

import nbformat

from editions import CHECK, SOLUTION, SOURCES, read, repository

POINTS = {"easy": 1, "medium": 2, "hard": 3}
CONFIG = """c = get_config()  # noqa: F821
c.CourseDirectory.course_id = "feed-the-gpu"
c.CourseDirectory.ignore = [".ipynb_checkpoints", "*.pyc", "__pycache__", "feedback", "capstone-*"]
c.ClearSolutions.code_stub = {
    "python": "# Replace the next line with your code.\\nraise NotImplementedError"
}
c.Execute.timeout = 900  # seconds for one cell
"""


def assignment(source: Path) -> nbformat.NotebookNode:
    """Answers are editable and checks are strict. All other code is locked."""
    notebook, points = read(source, repository()), 0
    for cell in notebook.cells:
        marks = {"schema_version": 3, "grade_id": cell.id, "grade": False, "solution": False}
        if level := re.findall(r"^\*\d+ minutes · (\w+)\*$", cell.source, re.M):
            points = POINTS[level[-1]]
        if cell.cell_type != "code":
            continue
        if SOLUTION.search(cell.source):
            marks |= {"solution": True, "locked": False}
        elif CHECK.search(cell.source):
            exercise = cell.source.split('"')[1]
            cell.source = CHECK.sub(r"\1, strict=True)", cell.source)
            marks |= {"grade": True, "locked": True, "points": points, "grade_id": exercise}
        else:
            marks["locked"] = True
        cell.metadata["nbgrader"] = marks
    return notebook


def export(folder: Path) -> None:
    """Write the files that `folder` lacks. A teacher's edits are never overwritten."""
    files = {folder / "nbgrader_config.py": CONFIG}
    for source in SOURCES:
        path = folder / "source" / source.stem / f"{source.stem}.ipynb"
        files[path] = nbformat.writes(assignment(source)) + "\n"
    new = {path: text for path, text in files.items() if not path.exists()}
    for path, text in new.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    print(f"Wrote {len(new)} files to {folder}, and kept {len(files) - len(new)} that were there.")
    print(f"Next, in that folder: nbgrader generate_assignment {SOURCES[0].stem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="the course folder, outside the clone")
    try:
        export(parser.parse_args().folder.expanduser())
    except OSError as error:
        parser.exit(1, f"Cannot write the course: {error}. Name a folder that you can write to.\n")


if __name__ == "__main__":
    main()
