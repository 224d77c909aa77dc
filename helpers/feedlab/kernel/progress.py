"""What the reader has done, read from the saved notebooks. There is no other record."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nbformat

from feedlab.base.paths import course_dir
from feedlab.kernel.run_times import ran_at

CHECK = re.compile(r"""^[^#\n]*\bcheck\(\s*["']([\w-]+)["']""", re.M)
VERDICTS = ("Passed.", "Wrong.", "Not started.")
NOTES = "feedlab"  # our key in a notebook's metadata
HEADING = re.compile(r"^#+ (.+)", re.M)


@dataclass(frozen=True)
class Lesson:
    """`exercises` gives each exercise's heading, by its id."""

    file: str
    title: str
    exercises: dict[str, str]
    passed: frozenset[str]

    @property
    def to_do(self) -> list[str]:
        return [exercise for exercise in self.exercises if exercise not in self.passed]


@dataclass(frozen=True)
class Place:
    """The notebook that was worked on last, and the id of the cell that ran last in it."""

    file: str
    lesson: str
    cell: str | None


@dataclass(frozen=True, repr=False)
class Progress:
    folder: Path
    lessons: list[Lesson]
    stopped_at: Place | None
    remarks: list[str]

    @property
    def next_lesson(self) -> Lesson | None:
        """The first with an exercise to do, counting from the one that was worked on last."""
        last = self.stopped_at.lesson if self.stopped_at else ""
        ordered = sorted(self.lessons, key=lambda lesson: lesson.file < last)
        return next((lesson for lesson in ordered if lesson.to_do), None)

    @property
    def summary(self) -> list[str]:
        passed = sum(len(lesson.passed) for lesson in self.lessons)
        total = sum(len(lesson.exercises) for lesson in self.lessons)
        lines = [f"{passed} of {total} exercises passed, when the notebooks were last saved."]
        if lesson := self.next_lesson:
            lines.append(f'Next: "{lesson.exercises[lesson.to_do[0]]}", in {lesson.file}.')
        return lines + self.remarks

    def __repr__(self) -> str:
        width = max(len(lesson.title) for lesson in self.lessons)
        rows = [
            f"{lesson.title:{width}}  {len(lesson.passed)} of {len(lesson.exercises)}"
            + ("" if lesson.to_do else "  done")
            for lesson in self.lessons
        ]
        return "\n".join([*rows, "", *self.summary])

    def _repr_html_(self) -> str:
        from feedlab.widgets.checklist import checklist

        marks = {
            lesson.title: {name: key in lesson.passed for key, name in lesson.exercises.items()}
            for lesson in self.lessons
        }
        return checklist(marks, self.summary)


def progress(folder: str | os.PathLike[str] = ".") -> Progress:
    """The exercises passed in each lesson, and what comes next, from the notebooks in `folder`.

    Only what has been saved counts. Renamed copies count too, and subfolders do not.
    """
    folder = Path(folder).expanduser().resolve()
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {folder}. Name the one with your notebooks.")
    course = {
        file.name: _read(file).cells for file in sorted(course_dir().glob("notebooks/*.ipynb"))
    }
    headings = {file: _exercises(cells) for file, cells in course.items()}
    passed, stopped_at, remarks, found = set(), None, [], False
    saved = [file for file in folder.glob("[!.]*.ipynb") if file.is_file()]
    for file in sorted(saved, key=lambda file: (file.stat().st_mtime_ns, file.name)):
        try:
            notebook = _read(file)
            checks, last = _checks(notebook), _last_cell(notebook)
        except Exception:  # nbformat raises many kinds, and any of them means the same
            remarks.append(f"{file.name} cannot be read as a notebook, and was not counted.")
            continue
        passed |= {exercise for exercise, has_passed in checks if has_passed}
        ids = {exercise for exercise, _ in checks}
        lesson = next((name for name in course if ids & headings[name].keys()), None)
        lesson = file.name if file.name in course else lesson
        found = found or bool(lesson)
        if lesson and last:
            stopped_at = Place(file.name, lesson, last.get("id"))
    if not found:
        remarks.append(
            f"No lesson is saved in {folder}. Name the folder that holds your notebooks."
        )
    lessons = [
        Lesson(file, HEADING.findall(course[file][0].source)[0], ids, frozenset(passed & set(ids)))
        for file, ids in headings.items()
        if ids
    ]
    return Progress(folder, lessons, stopped_at, remarks)


def carry_over(saved: Path, notebook: dict[str, Any]) -> None:
    """Note in a notebook that is about to be saved what its own cells would no longer show.

    A check that is run in a fresh kernel loses its verdict, and such a kernel counts from 1 again.
    """
    try:
        before = _read(saved)
        passed = {exercise for exercise, has_passed in _checks(before) if has_passed}
        counts = {cell.get("id"): cell.get("execution_count") for cell in before.cells}
        last = _last_cell(before)
    except Exception:  # there is no such notebook yet, or it is damaged: saving must go on
        return

    def when(cell: dict[str, Any]) -> tuple[int, int]:
        is_new = cell["execution_count"] != counts.get(cell.get("id"))
        return ran_at(saved, cell.get("id")), cell["execution_count"] if is_new else 0

    ran = [cell for cell in notebook.get("cells", ()) if cell.get("execution_count")]
    last = max((cell for cell in ran if any(when(cell))), key=when, default=last)
    if any(CHECK.search("".join(cell.get("source", ""))) for cell in before.cells):
        notes = {"passed": sorted(passed), "last_cell": last and last.get("id")}
        notebook.setdefault("metadata", {}).setdefault(NOTES, {}).update(notes)


def _read(file: Path) -> Any:
    return nbformat.v4.reads(file.read_text(encoding="utf-8-sig"))


def _last_cell(notebook: Any) -> Any:
    ran = [cell for cell in notebook.cells if cell.get("execution_count")]
    noted = notebook.metadata.get(NOTES, {}).get("last_cell")
    return max(
        ran,
        key=lambda cell: (bool(noted) and cell.get("id") == noted, cell.execution_count),
        default=None,
    )


def _exercises(cells: list[Any]) -> dict[str, str]:
    exercises, heading = dict[str, str](), ""
    for cell in cells:
        if cell.cell_type == "markdown":
            heading = [heading, *HEADING.findall(cell.source)][-1]
        else:
            exercises |= dict.fromkeys(CHECK.findall(cell.source), heading)
    return exercises


def _checks(notebook: Any) -> list[tuple[str, bool]]:
    """Each cell's last check, which is the one that it displays, and whether that passed."""
    checks, earlier = [], notebook.metadata.get(NOTES, {}).get("passed", ())
    for cell in notebook.cells:
        if cell.cell_type == "code" and (ids := CHECK.findall(cell.source)):
            shown = [output.get("data", {}).get("text/plain", "") for output in cell.outputs]
            verdicts = [text.startswith("Passed.") for text in shown if text.startswith(VERDICTS)]
            checks.append((ids[-1], any(verdicts) if verdicts else ids[-1] in earlier))
    return checks
