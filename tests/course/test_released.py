"""What was written against a release keeps working. Its files are read from git's history."""

import ast
import inspect
import re
import subprocess
from functools import cache

import nbformat
import pytest

import claims
import feedlab
import walks
from editions import ROOT
from feedlab.exercises import all_exercises
from feedlab.widgets.quiz import all_quizzes

RELEASES = {"2e19866": 12, "d33f0aa": 18}  # with the number of solved lessons


@cache
def git(*arguments):
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, encoding="utf-8")
    return done.stdout if done.returncode == 0 else ""


def files(release, folder, suffix):
    names = git("ls-tree", "-r", "--name-only", release, folder).splitlines()
    return {name: git("show", f"{release}:{name}") for name in names if name.endswith(suffix)}


def solutions(release):
    texts = files(release, "notebooks/solutions", ".ipynb")
    notebooks = {name.rpartition("/")[2][:2]: nbformat.reads(t, 4) for name, t in texts.items()}
    return {n: [c.source for c in nb.cells if c.cell_type == "code"] for n, nb in notebooks.items()}


@pytest.fixture(params=RELEASES)
def release(request):
    if not git("rev-parse", "--verify", f"{request.param}^{{commit}}"):
        pytest.skip("needs a clone with its history")
    return request.param


def test_every_released_function_takes_its_arguments_as_before(release):
    manual = git("show", f"{release}:docs/feedlab.md")
    sources = files(release, "helpers", ".py")
    compared = set()
    for file, text in sources.items():
        home = feedlab.tfrecord if "tfrecord" in file else feedlab
        for old in ast.parse(text).body:
            name = getattr(old, "name", "")
            if isinstance(old, ast.FunctionDef) and f"`{name}(" in manual and name in home.__all__:
                now = inspect.signature(getattr(home, name))
                positional = [argument.arg for argument in old.args.args]
                assert list(now.parameters)[: len(positional)] == positional, name
                now.bind(*positional, **{argument.arg: 0 for argument in old.args.kwonlyargs})
                now.bind(*positional[: len(positional) - len(old.args.defaults)])
                compared.add(name)
    assert compared >= set(re.findall(r"^\| `(\w+)\(", manual, re.M))


def test_every_released_id_is_kept(release):
    code = "\n".join(cell for cells in solutions(release).values() for cell in cells)
    assert set(re.findall(r'^check\("(.+?)"', code, re.M)) <= set(all_exercises())
    assert set(re.findall(r'quiz\("(.+?)"', code)) <= set(all_quizzes())


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("release", "lesson"),
    [(release, f"{number:02}") for release, count in RELEASES.items() for number in range(count)],
    indirect=["release"],
)
def test_a_released_notebook_runs_and_its_text_is_still_true(release, lesson, tmp_path):
    cells = walks.run(solutions(release)[lesson], tmp_path)
    found = walks.problems(lesson, cells, figures=None)
    assert not found, found
    for cell in cells:
        text = claims.text_of(cell.outputs)
        assert not broken_then(release, lesson, cell.source, text), text


def broken_then(release, lesson, code, output):
    """The first claim that the output contradicts, of those that the release itself made."""
    then = {}
    if in_one_file := git("show", f"{release}:tests/claims.py"):
        exec(in_one_file, then)
        return then["broken"](lesson, code, output)
    exec(git("show", f"{release}:tests/support/claims/lesson{lesson}.py"), then)
    return claims.first_broken([*then["CLAIMS"], *then.get("ON_SAMPLE", [])], code, output)
