"""nbgrader's plug-ins for this course, which list every mark that may be wrong for the teacher.

This file is copied into the course folder.
"""

import csv
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from nbgrader.plugins import CsvExportPlugin
from nbgrader.preprocessors import NbGraderPreprocessor

from submissions import grade_id, last_score, onto_handout, passed_exercises, rival_answers

TO_REVIEW = "to_review.csv"
ABOUT_FILES = "Files: "  # how the doubts begin that each export finds anew


def update_list(plugin: Any, rows: list[list[str]], outdated: Any = lambda row: False) -> None:
    file = Path(CourseDirectory(config=plugin.config).root, TO_REVIEW)
    listed = list(csv.reader(file.read_text("utf-8").splitlines()))[1:] if file.exists() else []
    kept = [row for row in listed if not outdated(row)]
    with file.open("w", encoding="utf-8", newline="") as table:
        csv.writer(table).writerows([["student_id", "assignment", "doubt"], *sorted(kept + rows)])
    for row in rows:
        plugin.log.warning("Review %s's %s. %s (Listed in %s.)", *row, TO_REVIEW)


class OntoHandout(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        course, about = CourseDirectory(config=self.config), resources["nbgrader"]
        folder = course.format_path(course.release_directory, ".", about["assignment"])
        handout, doubts = nbformat.read(Path(folder, f"{about['notebook']}.ipynb"), 4), []
        key = [about["student"], about["assignment"]]
        saw = {
            "passed": sorted(passed_exercises(nb)),
            "mark": last_score(nb).get("mark", 0),
            "rivals": rival_answers(nb, handout),
        }
        try:
            graded = onto_handout(nb, handout, about["student"], doubts)
        except ValueError as cause:
            doubts = [f"Not graded. {cause}"]
            raise
        finally:
            update_list(self, [[*key, doubt] for doubt in doubts], lambda row: row[:2] == key)
        graded.metadata["student_saw"] = saw
        return graded, resources


class CompareMarks(NbGraderPreprocessor):
    """After grading: might the student's own notebook earn more than it has just been given?"""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        key = [resources["nbgrader"]["student"], resources["nbgrader"]["assignment"]]
        update_list(self, [[*key, doubt] for doubt in _doubts_about_marks(nb)])
        return nb, resources


def _doubts_about_marks(graded: NotebookNode) -> Iterator[str]:
    saw, mark = graded.metadata["student_saw"], last_score(graded).get("mark", 0)
    passed = passed_exercises(graded)
    for cell in graded.cells:
        if not cell.metadata.get("nbgrader", {}).get("grade") or (name := grade_id(cell)) in passed:
            continue
        errors = " ".join(f"{one.get('ename')} {one.get('evalue')}" for one in cell.outputs)
        if name in saw["passed"]:
            yield f"{name} passed for the student, and not here."
        elif name in saw["rivals"]:
            yield f"{name} failed, and the notebook has another answer to it."
        elif "NameError" in errors:
            yield f"{name} uses a name that is not defined. Edits to lesson cells are not kept."
    if saw["mark"] > mark + 0.01:
        yield f"The student saw a mark of {saw['mark']:.0%}, and it is {mark:.0%} here."


class ExportWithDoubts(CsvExportPlugin):
    """nbgrader passes over a file that is renamed or damaged, and exports a mark of 0."""

    def export(self, gradebook: Gradebook) -> None:
        super().export(gradebook)
        course = CourseDirectory(config=self.config)
        rows = []
        for student in sorted(Path(course.root, course.submitted_directory).glob("[!.]*/")):
            for assignment in gradebook.assignments:
                key = [student.name, assignment.name]
                graded = Path(course.format_path(course.autograded_directory, *key))
                doubts = _doubts_about_files(student / assignment.name, graded)
                rows += [[*key, ABOUT_FILES + doubt] for doubt in doubts]
            rows += [
                [student.name, "", f"{ABOUT_FILES}{path.name!r} is not an assignment's folder."]
                for path in student.glob("[!.]*")
                if path.name not in [assignment.name for assignment in gradebook.assignments]
            ]
        update_list(self, rows, lambda row: row[2].startswith(ABOUT_FILES))


def _doubts_about_files(submitted: Path, graded: Path) -> Iterator[str]:
    if not submitted.is_dir():
        return
    expected = submitted / f"{submitted.name}.ipynb"
    result = graded / expected.name
    for file in sorted(submitted.rglob("*.ipynb")):
        if file != expected and ".ipynb_checkpoints" not in file.parts:
            name = file.relative_to(submitted).as_posix()
            yield f"{name!r} was not graded. Only {expected.name!r} is."
    if not expected.is_file():
        yield f"there is no {expected.name!r}."
    elif not result.is_file():
        yield f"{expected.name!r} has no mark. It is damaged, or `autograde` has not graded it."
    elif expected.stat().st_mtime > result.stat().st_mtime:
        yield f"{expected.name!r} is newer than its mark. Run `autograde` with `--force`."
