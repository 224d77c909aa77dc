"""Readers rerun cells, scroll up and bring their own data. Every lesson is taken those ways."""

import math
import re

import pytest

import claims
import unlike_folders
import walks
from lessons import LESSONS, code_cells

pytestmark = pytest.mark.heavy


def offered_folders():
    """The kinds of folder that each lesson's SOURCE comment invites."""
    for lesson in LESSONS:
        offer = "".join(re.findall(r"^SOURCE = .*folder.*", code_cells(lesson)[0], re.M))
        if "clips" in offer:
            yield lesson, "clips"
        if offer and ("clips" not in offer or re.search("images|pictures", offer)):
            yield lesson, "images"


@pytest.mark.parametrize("lesson", LESSONS)
def test_every_cell_runs_twice_and_again_from_the_bottom_up(lesson, tmp_path):
    code = walks.cells_of(lesson)
    twice = [cell for cell in code for _ in range(2)]
    found = walks.problems(lesson, walks.run(twice + code[::-1], tmp_path))
    assert not found, found


@pytest.mark.parametrize(("lesson", "kind"), list(offered_folders()))
def test_the_text_stays_true_on_an_unlike_folder(lesson, kind, tmp_path):
    assert claims.listed(lesson, "ON_UNLIKE"), "say what the lesson should print for this folder"
    folder = getattr(unlike_folders, kind)(tmp_path / "my data")
    cells = walks.run(walks.cells_of(lesson, folder), tmp_path)
    found = walks.problems(lesson, cells, "ON_UNLIKE")
    assert not found, found


def test_lesson_21_shows_each_trap_as_a_loss_with_the_real_weights(tmp_path):
    cells = walks.run(walks.with_settings(walks.cells_of("21"), WITH_WEIGHTS=True), tmp_path)
    assert not walks.problems("21", cells)
    printed = "\n".join(claims.text_of(cell.outputs) for cell in cells)
    copy, text, answer, cut = map(float, re.findall(r"a loss of (\S+)", printed))
    assert copy > text > answer > 0
    assert math.isnan(cut)
    left, right = re.findall(r"padded on the \w+ ?: (.*)", printed)
    assert left != right
