import inspect
import re

import nbformat
import pytest

import claims
import editions
from excerpts import with_excerpts
from feedlab.exercises import all_exercises
from feedlab.recipes import to_square
from feedlab.widgets.quiz import all_quizzes
from lessons import LESSONS, NOTEBOOKS, code_cells, exercises, notebook, position

each_lesson = pytest.mark.parametrize("lesson", LESSONS)


def prose(lesson):
    return "\n\n".join(c.source for c in notebook(lesson).cells if c.cell_type == "markdown")


def test_the_committed_notebooks_are_what_the_sources_generate():
    generated = editions.editions()
    committed = {*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("solutions/*.ipynb")}
    assert set(generated) == {*committed, editions.ROOT / "README.md"}
    stale = [path.name for path, text in generated.items() if path.read_text("utf-8") != text]
    assert not stale, "run python tools/editions.py"


@each_lesson
def test_the_learner_edition_holds_no_answer(lesson):
    (source,) = [path for path in editions.SOURCES if path.name.startswith(lesson)]
    learner = "\n".join(code_cells(lesson, solved=False))
    answers = [found[1] for found in editions.SOLUTION.findall(source.read_text("utf-8"))]
    assert len(answers) == learner.count("raise NotImplementedError") > 0
    assert not [answer for answer in answers if answer.strip() in learner]
    assert "strict=True" not in "".join(re.findall(r"^check\(.*", learner, re.M))


@pytest.mark.parametrize(
    ("cell", "complaint"),
    [
        ("def f():\n    ### BEGIN SOLUTION\n    return 1", "no partner"),
        ('result = check("00-collate", f)', "alone on a line"),
    ],
)
def test_a_source_that_would_leak_an_answer_or_skip_a_check_is_refused(tmp_path, cell, complaint):
    (tmp_path / "lesson.py").write_text(f"# %%\n{cell}\n")
    with pytest.raises(ValueError, match=complaint):
        editions.build(tmp_path / "lesson.py", solved=False)


@pytest.mark.parametrize(
    ("address", "link"),
    [
        ("https://github.com/a/b", "/github/a/b/blob/main/notebooks/00_start_here.ipynb"),
        (
            "https://github.com/a/b.git@term-2",
            "/github/a/b/blob/term-2/notebooks/00_start_here.ipynb",
        ),
        ("file:///srv/course", None),
    ],
)
@pytest.mark.slow
def test_the_repositorys_address_is_stamped_into_the_first_cells(address, link, monkeypatch):
    monkeypatch.setattr(editions, "repository", lambda: address)
    files = editions.editions()
    title, install = nbformat.reads(files[NOTEBOOKS / "00_start_here.ipynb"], 4).cells[:2]
    assert f'REPOSITORY = "{address}"' in install.source
    for text in (title.source, files[editions.ROOT / "README.md"]):
        assert link in text if link else "colab-badge" not in text


@pytest.mark.parametrize("address", ["feedlab", 'https://a/b"; import os', "https://me:pw@host/b"])
def test_an_address_that_is_not_one_is_refused(address):
    with pytest.raises(ValueError, match="should look like"):
        editions.build(editions.SOURCES[0], solved=False, address=address)


@each_lesson
def test_no_cell_needs_a_shell(lesson):
    assert not re.findall(r"^\s*(!|%(?!%writefile))", "\n".join(code_cells(lesson)), re.M)


@each_lesson
def test_a_lesson_has_the_common_form(lesson):
    text, count = prose(lesson), len(exercises(lesson))
    assert re.match(rf"# {lesson} · .*\?\n", text)
    assert re.search(r"\*\*About \d+ minutes", text)
    assert count == 11 if lesson == "10" else 3 <= count <= 5  # the clinic has one for each patient
    assert len(re.findall(r"^\*\d+ minutes · (easy|medium|hard)\*$", text, re.M)) == count
    assert text.count("<summary>Hint 1</summary>") == count
    assert "\n".join(code_cells(lesson)).count("strict=True)") >= count
    for part in ["## The recipe", "## What to remember", "**When this does not hold.**"]:
        assert part in text


@each_lesson
def test_links_between_lessons_lead_to_the_next(lesson):
    following = [path.name[:2] for path in editions.SOURCES if path.name[:2] > lesson][:1]
    links = re.findall(r"\]\((\w+\.ipynb)\)", prose(lesson))
    assert [link[:2] for link in links] == following
    assert all((NOTEBOOKS / link).exists() for link in links)


@each_lesson
def test_every_claim_is_about_exactly_one_cell(lesson):
    assert claims.listed(lesson, "CLAIMS")
    cells = notebook(lesson).cells
    for tag, _, _ in claims.listed(lesson, *claims.LISTS):
        assert cells[position(cells, tag)].cell_type == "code"


def test_every_exercise_and_quiz_is_used():
    code = "\n".join(cell for lesson in LESSONS for cell in code_cells(lesson))
    assert sorted(re.findall(r'quiz\("([\w-]+)"\)', code)) == sorted(all_quizzes())
    assert sorted(name for n in LESSONS for name in exercises(n)) == sorted(all_exercises())


def test_a_lesson_shows_a_recipes_own_code_with_the_imports_that_it_lacks():
    line = "from feedlab.recipes.crops import to_square  # shown  # isort: skip"
    shown = with_excerpts(f"# 00\n# %%\nimport torch\n# %%\n{line}\n").partition("torch\n# %%\n")[2]
    assert (
        shown == f"from torch.nn.functional import interpolate\n\n\n{inspect.getsource(to_square)}"
    )
    with pytest.raises(ValueError, match=r"would import \['share_out'"):
        with_excerpts("from feedlab.recipes.plan import steps_of_size  # shown\n")
