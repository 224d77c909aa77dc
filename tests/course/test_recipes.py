"""Each recipe cell is a short use of the package, and runs in a new, empty notebook."""

import pytest

import walks
from lessons import LESSONS, recipe_cell

MARKS = {"09": pytest.mark.extra("nvidia.dali")}


@pytest.mark.slow
@pytest.mark.parametrize("lesson", [pytest.param(n, marks=MARKS.get(n, ())) for n in LESSONS])
def test_the_recipe_runs_in_a_new_notebook(lesson, tmp_path):
    cells = walks.run([recipe_cell(lesson)], environment={"HF_DATASETS_CACHE": str(tmp_path)})
    found = walks.problems(lesson, cells, noise_allowed=True)
    assert not found, found
    assert any(output.get("name") != "stderr" for output in cells[0].outputs)


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_recipe_is_short_and_uses_the_package(lesson):
    assert "recipes" in recipe_cell(lesson)
    assert len([line for line in recipe_cell(lesson).splitlines() if line]) <= 20
