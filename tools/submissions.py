"""Before grading, nbgrader moves a student's answers onto a fresh handout.

So `SOURCE` and every other lesson cell are as they were handed out, and a copy from the student's
own workbook is graded like a handout. This file is copied into the course folder.
"""

import ast
import re
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from typing import Any

import nbformat
from nbformat import NotebookNode
from nbgrader.utils import is_solution

EXERCISE = re.compile(r'\bcheck\("([\w-]+)"')
CHECKED = re.compile(r'\bcheck\("[\w-]+", (\w+)')
WRITES_PIPELINE = re.compile(r"""\s*%%writefile +["']?(.*[/\\])?pipeline\.py["']? *\r?\n""")
STARTS = re.compile(r"^\s*mine\.start\(\)", re.M)
SEED = re.compile(r"""^SEED *= *["']?([^"'#\n]*)""", re.M)
SCORE = "application/vnd.feedlab.score+json"
WRITEFILE = '%%writefile "{lab.scratch}/pipeline.py"\n'
OUR_ID = re.compile(r"cell-\d+|install")


def grade_id(cell: NotebookNode) -> str | None:
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def shown(cell: NotebookNode, kind: str) -> list[Any]:
    return [one["data"][kind] for one in cell.get("outputs", ()) if kind in one.get("data", {})]


def last_score(work: NotebookNode) -> dict[str, Any]:
    """The seed, source and mark of the challenge's score that ran last, if one was saved."""
    records = [record for cell in work.cells for record in shown(cell, SCORE)]
    return max(records, key=lambda record: record["time"], default={})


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


def attempts(work: NotebookNode, blank: NotebookNode, check: str) -> list[NotebookNode]:
    """The cells that answer an exercise. The likeliest is last: the handout's own, once edited."""
    name = CHECKED.search(check)
    defines = re.compile(rf"^(def {name[1]}\(|{name[1]} =)" if name else "(?!)", re.M)
    code = [cell for cell in work.cells if cell.cell_type == "code"]
    found = [c for c in code if grade_id(c) == grade_id(blank) or defines.search(c.source)]
    return sorted(found, key=lambda c: (not is_blank(c), grade_id(c) == grade_id(blank)))


def is_blank(cell: NotebookNode) -> bool:
    return bool(re.search(r"your code\.\n *raise NotImplementedError", cell.source))


def rival_answers(work: NotebookNode, handout: NotebookNode) -> list[str | None]:
    """The exercises that have several different answers."""
    return [
        grade_id(check)
        for blank, check in pairwise(handout.cells)
        if is_solution(blank)
        and len({c.source for c in attempts(work, blank, check.source) if not is_blank(c)}) > 1
    ]


def imports_in(code: str) -> list[str]:
    with suppress(SyntaxError):  # as a magic is
        statements = ast.parse(code).body
        return [ast.unparse(s) for s in statements if isinstance(s, ast.Import | ast.ImportFrom)]
    return []


def onto_handout(
    work: NotebookNode, handout: NotebookNode, student: str, doubts: list[str]
) -> NotebookNode:
    """The handout with the student's answers, and the cells and imports that the student added."""
    places = {cell.source: place for place, cell in enumerate(handout.cells)}
    imported = {line for cell in handout.cells for line in imports_in(cell.source)}
    answers, added = {}, defaultdict(list)
    for place, (blank, after) in enumerate(pairwise([*handout.cells, nbformat.v4.new_raw_cell()])):
        if is_solution(blank) and (found := attempts(work, blank, after.source)):
            blank.source = found[-1].source
            answers |= {id(cell): place for cell in found if cell is found[-1] or is_blank(cell)}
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
        elif cell.cell_type == "code" and not is_pipeline:
            new = [line for line in imports_in(cell.source) if line not in imported]
            added[place] += map(nbformat.v4.new_code_cell, new)
    if any(SEED.search(cell.source) for cell in handout.cells):
        _add_challenge(work, handout, student, added, doubts)
    elif not answers:
        raise ValueError("It has none of this lesson's exercises.")
    elif all(is_blank(handout.cells[place]) for place in answers.values()):
        doubts.append("No exercise was started.")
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
