"""Before grading, nbgrader moves a student's answers onto a fresh handout.

So `SOURCE` and every other lesson cell are as they were handed out, and a copy from the student's
own workbook is graded like a handout. This file is copied into the course folder.
"""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import is_solution

CHECKED = re.compile(r'\bcheck\("[\w-]+", (\w+)')
PIPELINE = re.compile(r"%%writefile .*pipeline\.py|mine\.start\(\)")
OUR_ID = re.compile(r"cell-\d+|install")


def grade_id(cell: NotebookNode) -> str | None:
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def find_answer(work: NotebookNode, blank: NotebookNode, check: str) -> NotebookNode | None:
    """By nbgrader's id, or else as the last cell that defines the function which is checked."""
    if not is_solution(blank):  # the challenge's, which writes a file
        return next((cell for cell in work.cells[::-1] if PIPELINE.match(cell.source)), None)
    found = [cell for cell in work.cells if grade_id(cell) == grade_id(blank)]
    if not found and (name := CHECKED.search(check)):
        defines = re.compile(rf"^(def {name[1]}\(|{name[1]} =)", re.M)
        found = [c for c in work.cells if c.cell_type == "code" and defines.search(c.source)]
    return found[-1] if found else None


def onto_handout(
    work: NotebookNode, handout: NotebookNode, student: str, name: str
) -> NotebookNode:
    """The handout with the student's answers, and the code cells that the student added."""
    places = {cell.source: place for place, cell in enumerate(handout.cells)}
    answers = {}
    for place, (blank, after) in enumerate(pairwise([*handout.cells, nbformat.v4.new_raw_cell()])):
        is_answer = is_solution(blank) or "answer" in blank.metadata.get("tags", ())
        if is_answer and (answer := find_answer(work, blank, after.source)):
            blank.source, answers[id(answer)] = answer.source, place
    if not answers:
        raise ValueError(f"{student}'s {name} has none of this lesson's exercises.")
    added, place = defaultdict(list), 0
    for cell in work.cells:
        if id(cell) in answers or cell.source in places:
            place = answers[id(cell)] if id(cell) in answers else places[cell.source]
        elif cell.cell_type == "code" and not (grade_id(cell) or OUR_ID.match(cell.get("id", ""))):
            added[place].append(nbformat.v4.new_code_cell(cell.source))
    for place, cell in enumerate(handout.cells):
        if re.search("^SEED = ", cell.source, re.M):  # whatever they typed, it is their own id
            added[place].append(nbformat.v4.new_code_cell(f"SEED = {student!r}"))
    handout.cells = [c for place, cell in enumerate(handout.cells) for c in (cell, *added[place])]
    return handout


class OntoHandout(NbGraderPreprocessor):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        course, about = CourseDirectory(config=self.config), resources["nbgrader"]
        folder = course.format_path(course.release_directory, ".", about["assignment"])
        file = Path(folder, f"{about['notebook']}.ipynb")
        return onto_handout(nb, nbformat.read(file, 4), about["student"], file.name), resources
