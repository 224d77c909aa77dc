"""Export the course as an nbgrader course folder, with an assignment for each lesson."""

import argparse
import re
from pathlib import Path

import nbformat

from editions import CHECK, SOLUTION, SOURCES, YOUR_TURN, is_review, read, repository

POINTS = {"easy": 1, "medium": 2, "hard": 3}
# Even if an answer has taken the name. nbgrader reads a cell's value as points, so it is displayed.
REAL_CHECK = "from IPython.display import display\n\nfrom feedlab.exercises import check"
CHALLENGE_POINTS = 10
GRADED_SCORE = f"""from IPython.display import display

from feedlab.exercises.challenges import challenge

score = challenge(SEED, lab.scratch).score()
display(score)
round({CHALLENGE_POINTS} * score.mark, 1)  # your points"""
NEXT_LINK = re.compile(r"\n*\*\*Next:\*\*.*")  # a handout has no next notebook beside it
CONFIG = """import sys
import warnings
from pathlib import Path

from nbgrader.converters import Autograde

sys.path.append(str(Path(__file__).parent))
from review import CompareMarks, ExportWithDoubts, OntoHandout

# nbgrader's database gives this for every first submission, and stores the marks all the same.
warnings.filterwarnings("ignore", "Object of type <Submitted.*> not in session")

c = get_config()  # noqa: F821
c.Autograde.sanitize_preprocessors = [OntoHandout, *Autograde.sanitize_preprocessors.default()]
c.Autograde.autograde_preprocessors = [*Autograde.autograde_preprocessors.default(), CompareMarks]
c.ExportApp.plugin_class = ExportWithDoubts
c.LockCells.lock_readonly_cells = False  # students may edit them, and grading restores them
c.CourseDirectory.course_id = "feed-the-gpu"
c.CourseDirectory.ignore = [".ipynb_checkpoints", "*.pyc", "__pycache__", "feedback", "capstone-*"]
c.ClearSolutions.code_stub = {
    "python": "# Replace the next line with your code.\\nraise NotImplementedError"
}
c.KernelManager.transport_encryption = "auto"
c.Execute.timeout = 900  # seconds for one cell
"""


def assignment(source: Path) -> nbformat.NotebookNode:
    """Checks are strict, and grading restores all code but the answers."""
    notebook, points = read(source, repository()), 0
    for cell in notebook.cells:
        marks = {"schema_version": 3, "grade_id": cell.id, "grade": False, "solution": False}
        if level := re.findall(r"^\*\d+ minutes · (\w+)\*$", cell.source, re.M):
            points = POINTS[level[-1]]
        if cell.cell_type != "code":
            cell.source = NEXT_LINK.sub("", cell.source)
            continue
        if "answer" in (tags := cell.metadata.get("tags", ())):
            continue  # nbgrader would blank a solution cell, and this one has code to start from
        if is_review(cell):
            cell.source = YOUR_TURN
            continue
        if "score" in tags:
            cell.source = GRADED_SCORE
            marks |= {"grade": True, "locked": True, "points": CHALLENGE_POINTS}
        elif SOLUTION.search(cell.source):
            marks |= {"solution": True, "locked": False}
        elif CHECK.search(cell.source):
            exercise = cell.source.split('"')[1]
            cell.source = CHECK.sub(rf"{REAL_CHECK}\n\ndisplay(\1, strict=True))", cell.source)
            marks |= {"grade": True, "locked": True, "points": points, "grade_id": exercise}
        else:
            marks["locked"] = True
        cell.metadata["nbgrader"] = marks
    return notebook


def export(folder: Path) -> None:
    """Write the files that `folder` lacks. A teacher's edits are never overwritten."""
    files = {folder / "nbgrader_config.py": CONFIG}
    for plugin in ("submissions.py", "review.py"):
        files[folder / plugin] = Path(__file__).with_name(plugin).read_text("utf-8")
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
