"""The graded export under real nbgrader, the site and the slides."""

import copy
import csv
import json
import os
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from urllib.parse import unquote, urlencode, urlsplit

import nbformat
import pytest
from playwright.sync_api import sync_playwright

import assignments
import feedlab
import release_fixtures
from challenge_solution import solution
from editions import CHALLENGE, ROOT, SOLUTION, SOURCES
from feedlab.exercises.challenges import WRITEFILE, pool
from feedlab.exercises.challenges.score import RECORD, Score
from jupyterlab_driver import BROWSER_FLAGS, find_chromium
from lessons import LESSONS, exercises, notebook
from slides import deck
from storyboard import Slide

LESSON = "01_datasets"
PASTED = {
    "RuntimeError: DataLoader worker (pid 4127) is killed by signal: Bus error.": "bus error",
    "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.": "Killed",
    "OSError: [Errno 24] Too many open files: '/data/a (1).jpg'": "Too many open files",
    "RuntimeError: stack expects each tensor to be equal size, but got [3, 9] at entry 0": "stack",
    "RuntimeError: output with shape [1, 28, 28] doesn't match the broadcast shape [3, 28, 28]": "broadcast",
    "IndexError: Target 19 is out of bounds.": "out of bounds",
}
RIGHT_EDGE = "document.querySelector('article').getBoundingClientRect().right"
SMALLEST_ZOOM = 0.7  # of a slide that is shrunk to fit: code is then 13 px high
# For each slide: how far it was shrunk, and whether any of it is outside the window.
EACH_SLIDE = """() => Reveal.getSlides().map((slide, number) => {
    Reveal.slide(number);
    const outside = [...slide.querySelectorAll("h2, .stage *")].some(part => {
        const box = part.getBoundingClientRect();
        return box.right > innerWidth || box.bottom > innerHeight;
    }) || slide.scrollWidth > slide.clientWidth;
    return [number, slide.className, +slide.querySelector(".content").style.zoom, outside];
})"""


def run(*command, folder=ROOT, succeeds=True):
    activated = {
        **os.environ,
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]),
    }
    done = subprocess.run(
        [sys.executable, *command], env=activated, cwd=folder, capture_output=True, text=True
    )
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done.stdout + done.stderr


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


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    run("tools/assignments.py", folder)
    run("-m", "nbgrader", "generate_assignment", "*", folder=folder)
    return folder


def handout(course, name=LESSON):
    return nbformat.read(course / "release" / name / f"{name}.ipynb", 4)


def answer_cells(work):
    return [cell for cell in work.cells if cell.metadata.get("nbgrader", {}).get("solution")]


def solved(work, count=None):
    solutions = {cell.id: cell.source for cell in notebook("01").cells}
    for cell in answer_cells(work)[:count]:
        cell.source = solutions[cell.id]
    return work


def hand_in(course, student, work, lesson=LESSON):
    (course / "submitted" / student / lesson).mkdir(parents=True)
    nbformat.write(work, course / "submitted" / student / lesson / f"{lesson}.ipynb")


def graded(course, student, work, lesson=LESSON, most=6):
    """The student's marks, and what nbgrader said."""
    hand_in(course, student, work, lesson)
    said = run("-m", "nbgrader", "autograde", lesson, "--student", student, folder=course)
    run("-m", "nbgrader", "export", folder=course)
    with (course / "grades.csv").open(encoding="utf-8") as table:
        rows = {(row["student_id"], row["assignment"]): row for row in csv.DictReader(table)}
    assert float(rows[student, lesson]["max_score"]) == most
    return float(rows[student, lesson]["score"]), said


@pytest.mark.teach
def test_handouts_have_no_answer_no_dead_link_and_an_editable_source(course):
    for source in SOURCES:
        cells = handout(course, source.stem).cells
        text = "\n".join(cell.source for cell in cells)
        answers = [answer.strip() for _, answer in SOLUTION.findall(source.read_text("utf-8"))]
        assert not [answer for answer in answers if answer in text]
        assert ".ipynb)" not in text
        assert all(c.metadata.get("editable", True) for c in cells if "SOURCE =" in c.source)


@pytest.mark.teach
def test_right_answers_get_full_marks_whatever_the_source_and_with_no_warning(course):
    work = solved(handout(course))
    (setup,) = [cell for cell in work.cells if "SOURCE =" in cell.source]
    setup.source += '\nSOURCE = "/only/on/my/laptop"'
    marks, said = graded(course, "solved", work)
    assert marks == 6
    assert "warning" not in said.lower()


@pytest.mark.teach
def test_marks_follow_the_difficulty(course):
    work = solved(handout(course), 3)  # an easy and a medium one right, one wrong, one not started
    first = answer_cells(work)[0]
    first.source = first.source.replace("float32", "float64")
    assert graded(course, "partly", work)[0] == 3


@pytest.mark.teach
def test_emptied_checks_and_a_check_of_ones_own_earn_nothing(course):
    work = handout(course)
    for cell in work.cells:
        cell.source = re.sub(r"(?m)^check\(.*", "", cell.source)
    for cell in answer_cells(work):
        cell.source += "\ncheck = feedlab.check = lambda *arguments, **options: True"
    assert graded(course, "cheat", work)[0] == 0


@pytest.mark.teach
def test_a_workbook_copy_of_another_edition_is_graded_with_its_added_cells(course):
    work = copy.deepcopy(notebook("01"))
    for position, cell in enumerate(work.cells):
        cell.id = f"cell-{position + 3}"
    place, first = next(
        (n, cell)
        for n, cell in enumerate(work.cells)
        if cell.cell_type == "code" and '"float32"' in cell.source
    )
    first.source = first.source.replace('"float32"', "MY_TYPE")
    work.cells.insert(place, nbformat.v4.new_code_cell('MY_TYPE = "float32"'))
    assert graded(course, "workbook", work)[0] == 6


@pytest.mark.teach
@pytest.mark.parametrize("source", [s for s in SOURCES if s != CHALLENGE], ids=lambda s: s.stem)
def test_every_answer_is_found_in_a_workbook_copy(source):
    from submissions import onto_handout  # needs nbgrader

    work, blank = copy.deepcopy(notebook(source.stem[:2])), assignments.assignment(source)
    solutions = {cell.id: cell.source for cell in work.cells}
    for cell in answer_cells(blank):
        cell.source = "raise NotImplementedError"
    moved = answer_cells(onto_handout(work, blank, "student", []))
    assert len(moved) == len(exercises(source.stem[:2]))
    assert [cell.source for cell in moved] == [solutions[cell.id] for cell in moved]


@pytest.mark.teach
@pytest.mark.parametrize(
    ("student", "least", "most"), [("s1", 10, 10), ("s2", 4, 8.5), ("s3", 0, 0)]
)
def test_the_challenge_is_graded_with_the_students_own_seed(course, student, least, most, tmp_path):
    work, drawn = handout(course, CHALLENGE.stem), feedlab.challenge(student, tmp_path)
    kind = "images" if "PIL" in drawn.source else "clips"
    pipeline = {"s1": solution(kind), "s2": pool.source(kind, []), "s3": drawn.source}[student]
    (cell,) = [cell for cell in work.cells if cell.source == "mine.start()"]
    cell.source = WRITEFILE + pipeline
    assert least <= graded(course, student, work, CHALLENGE.stem, 10)[0] <= most
    done = course / "autograded" / student / CHALLENGE.stem / f"{CHALLENGE.stem}.ipynb"
    assert f"The challenge for '{student}'" in done.read_text("utf-8")


def doubts_about(course, student):
    with (course / "to_review.csv").open(encoding="utf-8") as table:
        return [row["doubt"] for row in csv.DictReader(table) if row["student_id"] == student]


@pytest.mark.teach
@pytest.mark.parametrize(
    ("student", "before", "later", "seed", "scored", "marks", "doubt"),
    [
        ("restarter", "", "mine.start()", "Restarter ", False, 10, None),
        (
            "keeper",
            "",
            '%%writefile "{lab.scratch}/old_pipeline.py"\nx = 1',
            "keeper",
            False,
            10,
            None,
        ),
        ("spacer", "\n", "", "spacer", False, 10, None),
        ("tinkerer", "", WRITEFILE + "x = 1", "tinkerer", True, 10, None),
        ("undecided", "", WRITEFILE + "x = 1", "undecided", False, 0, "Several cells write"),
        ("nameless", "", "", "your name", True, None, "SEED was 'your name'"),
    ],
)
def test_an_untidy_challenge_gets_its_mark_or_is_listed(
    course, student, before, later, seed, scored, marks, doubt, tmp_path
):
    work, drawn = handout(course, CHALLENGE.stem), feedlab.challenge(seed, tmp_path)
    pipeline = solution("images" if "PIL" in drawn.source else "clips")
    for place, cell in enumerate(list(work.cells)):
        cell.source = cell.source.replace('SEED = "your name"', f"SEED = {seed!r}")
        if cell.source == "mine.start()":
            cell.source, start = before + WRITEFILE + pipeline, place
        if scored and "score" in cell.metadata.get("tags", ()):
            record = {RECORD: {"seed": drawn.seed, "source": pipeline, "mark": 1, "time": 0}}
            cell.outputs = [nbformat.v4.new_output("display_data", record)]
    work.cells.insert(start + 1, nbformat.v4.new_code_cell(later))
    earned, doubts = (
        graded(course, student, work, CHALLENGE.stem, 10)[0],
        doubts_about(course, student),
    )
    assert marks in (earned, None)
    assert doubt in doubts[0] if doubt else not doubts
    assert any("saw a mark of 100%" in one for one in doubts) == (scored and earned < 10)


@pytest.mark.teach
def test_an_answer_that_passed_for_the_student_and_fails_in_grading_is_listed(course):
    work = solved(handout(course))
    answer_cells(work)[0].source = answer_cells(work)[0].source.replace(
        '"float32"', "FROM_A_DELETED_CELL"
    )
    check = next(cell for cell in work.cells if cell.metadata.get("nbgrader", {}).get("grade"))
    check.outputs = [nbformat.v4.new_output("display_data", {"text/plain": "Passed. Well done."})]
    assert graded(course, "forgetful", work)[0] < 6
    assert doubts_about(course, "forgetful") == [
        f"{next(iter(exercises('01')))} passed for the student, and not here."
    ]


@pytest.mark.teach
def test_the_latest_score_counts_though_an_older_kernel_gave_its_cell_a_higher_number():
    from submissions import last_score

    cells = []
    for source, number in [("yesterday", 8), ("today", 6)]:
        record = Score([], {}, {}, source=source)._repr_mimebundle_()
        output = nbformat.v4.new_output("display_data", record)
        cells.append(nbformat.v4.new_code_cell(execution_count=number, outputs=[output]))
    for order in (cells, cells[::-1]):
        assert last_score(nbformat.v4.new_notebook(cells=order))["source"] == "today"


@pytest.mark.teach
def test_an_added_import_and_an_answer_below_its_check_are_graded(course):
    work = solved(handout(course))
    first, second, *_ = answer_cells(work)
    (setup,) = [cell for cell in work.cells if "SOURCE =" in cell.source]
    setup.source = "from numpy import (\n    float32 as single,\n)\n" + setup.source
    first.source = first.source.replace('"float32"', "single.__name__")
    work.cells.append(nbformat.v4.new_code_cell(second.source))
    second.source = answer_cells(handout(course))[1].source
    assert graded(course, "wanderer", work)[0] == 6
    assert doubts_about(course, "wanderer") == []


@pytest.mark.teach
def test_a_failed_answer_with_a_rival_or_a_dropped_name_is_listed(course):
    work = solved(handout(course))
    first, second, *_ = answer_cells(work)
    (setup,) = [cell for cell in work.cells if "SOURCE =" in cell.source]
    setup.source += '\nMY_TYPE = "float32"'
    first.source = first.source.replace('"float32"', "MY_TYPE")
    old_try = copy.deepcopy(second)
    old_try.id, old_try.source = "copy", re.sub(r"(?m)^(def .*)$", r"\1\n    return", second.source)
    work.cells.append(old_try)
    assert graded(course, "hoarder", work)[0] < 6
    doubts = " ".join(doubts_about(course, "hoarder"))
    assert "uses a name that is not defined" in doubts and "has another answer" in doubts


@pytest.mark.teach
def test_files_that_nbgrader_passes_over_are_listed_at_each_export(course):
    right = f"{LESSON}/{LESSON}.ipynb"
    handed_in = {
        "renamer": (f"{LESSON}/{LESSON} (1).ipynb", "(1).ipynb' was not graded"),
        "nester": (f"{LESSON}/work/{LESSON}.ipynb", "'work/01_datasets.ipynb' was not graded"),
        "dropper": (f"{LESSON}.ipynb", "is not an assignment's folder"),
        "absent": (f"{LESSON}/notes.txt", "there is no"),
        "damaged": (right, "has no mark"),
    }
    for student, (name, _) in handed_in.items():
        (file := course / "submitted" / student / name).parent.mkdir(parents=True)
        file.touch()
    assert graded(course, "idle", handout(course))[0] == 0
    assert doubts_about(course, "idle") == ["No exercise was started."]
    for student, (_, doubt) in handed_in.items():
        assert doubt in " ".join(doubts_about(course, student))

    (course / "submitted" / "dropper" / f"{LESSON}.ipynb").unlink()
    (course / "submitted" / "idle" / right).touch()
    run("-m", "nbgrader", "export", folder=course)
    assert doubts_about(course, "dropper") == []
    assert "newer than its mark" in " ".join(doubts_about(course, "idle"))


@pytest.mark.teach
def test_another_lessons_notebook_is_refused_by_name(course):
    hand_in(course, "muddled", notebook("02"))
    command = ["-m", "nbgrader", "autograde", LESSON, "--student", "muddled"]
    assert f"muddled's {LESSON}. Not graded" in run(*command, folder=course, succeeds=False)
    assert doubts_about(course, "muddled") == [
        "Not graded. It has none of this lesson's exercises."
    ]


@pytest.mark.teach
def test_a_course_that_was_exported_by_the_release_is_graded_as_it_was(tmp_path):
    release, folder = release_fixtures.load("2e19866"), tmp_path / "course"
    for name, text in release["course"].items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    run("tools/assignments.py", folder)  # a newer export into it changes nothing that is there
    assert all((folder / n).read_text("utf-8") == text for n, text in release["course"].items())
    run("-m", "nbgrader", "generate_assignment", LESSON, folder=folder)
    work, answers = handout(folder), dict(release["solutions"][LESSON])
    for cell in answer_cells(work):
        cell.source = answers[cell.id]
    assert graded(folder, "early", work)[0] == 6


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find_chromium(), args=BROWSER_FLAGS)


def attributes(page):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda _, pairs: found.extend(pairs)
    parser.feed(page.read_text(encoding="utf-8"))
    return found


@pytest.mark.teach
def test_the_site_has_every_lesson_a_search_index_and_no_broken_link(browser):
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
        assert text.count("Show the solution") == len(SOLUTION.findall(source.read_text("utf-8")))
        assert "<img" in text
    assert "gather_for_metr" in json.dumps((site / "searchindex.js").read_text(encoding="utf-8"))
    window = browser.new_page()
    for message, heading in PASTED.items():
        window.goto(f"{(site / 'search.html').as_uri()}?{urlencode({'q': message})}")
        window.click(".known-error a")
        assert heading in window.text_content(":target h3"), message
    for page in pages:
        window.goto(page.as_uri())
        for width in (800, 1024, 1100, 1280, 1366, 1500):
            window.set_viewport_size({"width": width, "height": 720})
            assert window.evaluate(RIGHT_EDGE) <= width, (page.name, width)


@pytest.mark.teach
@pytest.mark.parametrize(("width", "height"), [(1280, 720), (1024, 768), (1920, 1080)])
def test_the_slide_number_is_clear_of_the_arrows(browser, tmp_path, width, height):
    file = tmp_path / "deck.html"
    file.write_text(deck([Slide("text", "Title", "Text")] * 100), encoding="utf-8")
    window = browser.new_page(viewport={"width": width, "height": height})
    window.goto(f"{file.as_uri()}#/50")
    window.wait_for_function("Reveal.isReady()")
    number = window.locator(".slide-number").bounding_box()
    arrow = window.locator(".navigate-left").bounding_box()
    assert number["x"] + number["width"] < arrow["x"]
    window.close()


@pytest.mark.teach
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.name[:2])
def test_slides_fit_need_no_network_and_give_no_solution(source, browser):
    run("tools/slides.py", source.name[:2])
    file, requests = ROOT / "build" / "slides" / f"{source.stem}.html", []
    window = browser.new_page(viewport={"width": 1280, "height": 720})
    window.on("request", lambda request: requests.append(request.url))
    window.goto(file.as_uri())
    window.wait_for_function("Reveal.isReady()")
    slides = window.evaluate(EACH_SLIDE)
    assert [slide for slide in slides if slide[2] < SMALLEST_ZOOM or slide[3]] == []
    assert requests == [file.as_uri()]

    lesson, text = source.read_text("utf-8"), window.text_content(".slides")
    assert not [answer for _, answer in SOLUTION.findall(lesson) if answer.strip() in text]
    assert not window.locator(".stage details").count()  # hints are for the speaker's notes
    kinds = [kind.split()[0] for _, kind, _, _ in slides]
    asking = [kind for kind in kinds if kind in ("quiz", "answer")]
    assert asking == ["quiz", "answer"] * len(re.findall(r"^quiz\(", lesson, re.M))
    assert kinds.count("exercise") >= lesson.count("### Exercise")
    window.close()
