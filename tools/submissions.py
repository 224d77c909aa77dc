"""Before grading, nbgrader moves a student's answers onto a fresh handout.

So `SOURCE` and every other lesson cell are as they were handed out, and a copy from the student's
own workbook is graded like a handout. A mark that may be wrong is listed for the teacher.
This file is copied into the course folder.
"""

import csv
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

EXERCISE = re.compile(r'\bcheck\("([\w-]+)"')
CHECKED = re.compile(r'\bcheck\("[\w-]+", (\w+)')
WRITES_PIPELINE = re.compile(r"""\s*%%writefile +["']?(.*[/\\])?pipeline\.py["']? *\r?\n""")
STARTS = re.compile(r"^\s*mine\.start\(\)", re.M)
SEED = re.compile(r"""^SEED *= *["']?([^"'#\n]*)""", re.M)
SCORE = "application/vnd.feedlab.score+json"
WRITEFILE = '%%writefile "{lab.scratch}/pipeline.py"\n'
TO_REVIEW = "to_review.csv"
OUR_ID = re.compile(r"cell-\d+|install")


def grade_id(cell: NotebookNode) -> str | None:
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def shown(cell: NotebookNode, kind: str) -> list[Any]:
    return [one["data"][kind] for one in cell.get("outputs", ()) if kind in one.get("data", {})]


def last_score(work: NotebookNode) -> dict[str, Any]:
    """The seed, source and mark of the challenge's score that ran last, if one was saved."""
    cells = sorted(work.cells, key=lambda cell: cell.get("execution_count") or 0)
    return [{}, *(record for cell in cells for record in shown(cell, SCORE))][-1]


def passed_exercises(work: NotebookNode) -> set[str]:
    checks = [(cell, EXERCISE.findall(cell.source)) for cell in work.cells]
    return {
        ids[-1]
        for cell, ids in checks
        if ids and any("".join(text).startswith("Passed.") for text in shown(cell, "text/plain"))
    }


def find_pipeline(work: NotebookNode, doubts: list[str]) -> str | None:
    """What the student scored last. With no saved score, what they wrote last."""
    if score := last_score(work):
        return score["source"]
    cells = [c for c in work.cells if c.cell_type == "code" and WRITES_PIPELINE.match(c.source)]
    sources = [
        WRITES_PIPELINE.sub("", c.source, 1)
        for c in sorted(cells, key=lambda c: c.get("execution_count") or 0)
    ]
    if len(set(sources)) > 1:
        doubts.append(
            "Several cells write pipeline.py, with no saved score. The last to run was graded."
        )
    return sources[-1] if sources else None


def find_answer(work: NotebookNode, blank: NotebookNode, check: str) -> NotebookNode | None:
    """By nbgrader's id, or else as the last cell that defines the function which is checked."""
    found = [cell for cell in work.cells if grade_id(cell) == grade_id(blank)]
    if not found and (name := CHECKED.search(check)):
        defines = re.compile(rf"^(def {name[1]}\(|{name[1]} =)", re.M)
        found = [c for c in work.cells if c.cell_type == "code" and defines.search(c.source)]
    return found[-1] if found else None


def onto_handout(
    work: NotebookNode, handout: NotebookNode, student: str, doubts: list[str]
) -> NotebookNode:
    """The handout with the student's answers, and the code cells that the student added."""
    places = {cell.source: place for place, cell in enumerate(handout.cells)}
    answers, added = {}, defaultdict(list)
    for place, (blank, after) in enumerate(pairwise([*handout.cells, nbformat.v4.new_raw_cell()])):
        if is_solution(blank) and (answer := find_answer(work, blank, after.source)):
            blank.source, answers[id(answer)] = answer.source, place
        elif is_solution(blank):
            doubts.append(f"No answer was found for {grade_id(after)}.")
    place = 0
    for cell in work.cells:
        is_pipeline = WRITES_PIPELINE.match(cell.source) or STARTS.search(cell.source)
        if id(cell) in answers or cell.source in places:
            place = answers[id(cell)] if id(cell) in answers else places[cell.source]
        elif cell.cell_type == "code" and not (
            is_pipeline or grade_id(cell) or OUR_ID.match(cell.get("id", ""))
        ):
            added[place].append(nbformat.v4.new_code_cell(cell.source))
    if any(SEED.search(cell.source) for cell in handout.cells):
        _add_challenge(work, handout, student, added, doubts)
    elif not answers:
        raise ValueError("It has none of this lesson's exercises.")
    handout.cells = [c for place, cell in enumerate(handout.cells) for c in (cell, *added[place])]
    return handout


def _add_challenge(
    work: NotebookNode, handout: NotebookNode, student: str, added: Any, doubts: list[str]
) -> None:
    """The seed and the pipeline are set again just before the score, whatever other cells did."""
    if (source := find_pipeline(work, doubts)) is None:
        raise ValueError("It has no saved score, and no cell that writes pipeline.py.")
    typed = [
        seed
        for cell in work.cells
        if cell.cell_type == "code"
        for seed in SEED.findall(cell.source)
    ]
    seed = last_score(work).get("seed", ["", *typed][-1])
    if seed.casefold().split() != student.casefold().split():
        doubts.append(f"The student's SEED was {seed.strip()!r}, and grading used {student!r}.")
    own_seed, pipeline = f"SEED = {student!r}", WRITEFILE + source
    for place, cell in enumerate(handout.cells):
        if SEED.search(cell.source):
            added[place].append(nbformat.v4.new_code_cell(own_seed))
        elif STARTS.match(cell.source):
            cell.source = pipeline
        elif "score" in cell.metadata.get("tags", ()):
            added[place - 1] += map(nbformat.v4.new_code_cell, [own_seed, pipeline])


class Reviewing(NbGraderPreprocessor):
    def tell_the_teacher(self, resources: Any, doubts: list[str], *, anew: bool = False) -> None:
        """`anew` first removes what an earlier grading of this notebook listed."""
        file, about = (
            Path(CourseDirectory(config=self.config).root, TO_REVIEW),
            resources["nbgrader"],
        )
        key = [about["student"], about["assignment"]]
        rows = list(csv.reader(file.read_text("utf-8").splitlines()))[1:] if file.exists() else []
        rows = [row for row in rows if not (anew and row[:2] == key)] + [
            [*key, one] for one in doubts
        ]
        with file.open("w", encoding="utf-8", newline="") as table:
            csv.writer(table).writerows([["student_id", "assignment", "doubt"], *rows])
        for doubt in doubts:
            self.log.warning("Review %s's %s. %s (Listed in %s.)", *key, doubt, TO_REVIEW)


class OntoHandout(Reviewing):
    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        course, about = CourseDirectory(config=self.config), resources["nbgrader"]
        folder = course.format_path(course.release_directory, ".", about["assignment"])
        handout, doubts = nbformat.read(Path(folder, f"{about['notebook']}.ipynb"), 4), []
        saw = {"passed": sorted(passed_exercises(nb)), "mark": last_score(nb).get("mark", 0)}
        try:
            graded = onto_handout(nb, handout, about["student"], doubts)
        except ValueError as cause:
            doubts = [f"Not graded. {cause}"]
            raise
        finally:
            self.tell_the_teacher(resources, doubts, anew=True)
        graded.metadata["student_saw"] = saw
        return graded, resources


class CompareMarks(Reviewing):
    """After grading: did the student's own notebook show more than it has just earned?"""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        saw, mark = nb.metadata["student_saw"], last_score(nb).get("mark", 0)
        doubts = [
            f"{name} passed for the student, and not here."
            for name in sorted(set(saw["passed"]) - passed_exercises(nb))
        ]
        if saw["mark"] > mark + 0.01:
            doubts.append(
                f"The student saw a mark of {saw['mark']:.0%}, and it is {mark:.0%} here."
            )
        self.tell_the_teacher(resources, doubts)
        return nb, resources
