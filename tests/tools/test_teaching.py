"""The graded export under real nbgrader, the site and the slides."""

import csv
import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pytest

import assignments
from editions import ROOT, SOLUTION, SOURCES
from lessons import LESSONS, exercises, notebook

LESSON = "01_datasets"


def run(*command, folder=ROOT):
    activated = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    done = subprocess.run(
        [sys.executable, *command], env=activated, cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_export_gives_every_exercise_points_and_keeps_a_teachers_edits(tmp_path):
    (tmp_path / "nbgrader_config.py").write_text("mine")
    assignments.export(tmp_path)
    assert (tmp_path / "nbgrader_config.py").read_text() == "mine"
    for lesson in LESSONS:
        (file,) = tmp_path.glob(f"source/{lesson}_*/*.ipynb")
        cells = [cell for cell in nbformat.read(file, 4).cells if "nbgrader" in cell.metadata]
        graded = {c.metadata.nbgrader.grade_id: c for c in cells if c.metadata.nbgrader.grade}
        assert list(graded) == list(exercises(lesson))
        assert all(
            c.metadata.nbgrader.points > 0 and "strict=True" in c.source for c in graded.values()
        )
        assert sum(cell.metadata.nbgrader.solution for cell in cells) == len(graded)


@pytest.mark.teach
def test_nbgrader_gives_the_right_marks(tmp_path):
    run("tools/assignments.py", tmp_path)
    run("-m", "nbgrader", "generate_assignment", "*", folder=tmp_path)
    for source in SOURCES:
        released = nbformat.read(tmp_path / "release" / source.stem / f"{source.stem}.ipynb", 4)
        code = "\n".join(cell.source for cell in released.cells)
        assert not [
            answer
            for _, answer in SOLUTION.findall(source.read_text("utf-8"))
            if answer.strip() in code
        ]

    solved = {cell.id: cell.source for cell in notebook("01").cells}
    for student in ("solved", "partly", "untouched"):
        work = nbformat.read(tmp_path / "release" / LESSON / f"{LESSON}.ipynb", 4)
        answers = [cell for cell in work.cells if cell.metadata.get("nbgrader", {}).get("solution")]
        for cell in {"solved": answers, "partly": answers[:3], "untouched": []}[student]:
            cell.source = solved[cell.id]
        if student == "partly":  # an easy and a medium one right, one wrong, and one not started
            answers[0].source = answers[0].source.replace("float32", "float64")
        if student == "untouched":  # deleting the checks' contents earns nothing
            for cell in work.cells:
                cell.source = re.sub(r"^check\(.*", "", cell.source)
        (tmp_path / "submitted" / student / LESSON).mkdir(parents=True)
        nbformat.write(work, tmp_path / "submitted" / student / LESSON / f"{LESSON}.ipynb")
    run("-m", "nbgrader", "autograde", LESSON, folder=tmp_path)
    run("-m", "nbgrader", "export", folder=tmp_path)
    with (tmp_path / "grades.csv").open(encoding="utf-8") as table:
        rows = [row for row in csv.DictReader(table) if row["assignment"] == LESSON]
    assert {row["student_id"]: float(row["score"]) for row in rows} == {
        "solved": 6,
        "partly": 3,
        "untouched": 0,
    }
    assert {float(row["max_score"]) for row in rows} == {6}


def attributes(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda _, pairs: found.extend(pairs)
    parser.feed(page.read_text(encoding="utf-8"))
    return found


@pytest.mark.teach
def test_the_site_has_every_lesson_a_search_index_and_no_broken_link():
    run("tools/website.py")
    site = ROOT / "build" / "site"
    pages = {page: attributes(page) for page in site.rglob("*.html") if "_static" not in page.parts}
    for page, pairs in pages.items():
        for link in (urlsplit(value) for name, value in pairs if name in ("href", "src")):
            if not link.scheme:
                target = (page.parent / unquote(link.path)).resolve() if link.path else page
                assert target.exists(), (page, link)
                assert not link.fragment or ("id", link.fragment) in pages[target], (page, link)
    for source in SOURCES:
        text = (site / "notebooks" / f"{source.stem}.html").read_text(encoding="utf-8")
        assert text.count("Show the solution") == len(exercises(source.name[:2]))
        assert "<img" in text
    assert "gather_for_metr" in json.dumps((site / "searchindex.js").read_text(encoding="utf-8"))


@pytest.mark.teach
def test_slides_have_pictures_and_no_answers():
    run("tools/slides.py", "1")
    page = (ROOT / "build" / "slides" / f"{LESSON}.html").read_text(encoding="utf-8")
    assert page.count("<section") > 20
    assert "data:image/png" in page
    assert "randrange</span>" not in page
    assert page.count("NotImplementedError") == len(exercises("01"))
