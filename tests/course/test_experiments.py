"""Lesson 00 invites the reader to change the images' size, and to run on from there."""

import pytest

import claims
import walks
from lessons import position


@pytest.mark.heavy
def test_lesson_00_runs_to_its_end_after_the_edit_that_it_suggests():
    code = walks.cells_of("00")
    module = position(code, "module")
    edited = walks.edited(code[module], "(64, 64)", "(32, 32)")
    cells = walks.run([*code[: module + 2], edited, *code[module + 1 :]])
    assert not walks.problems("00", cells, figures=None)
    before, _, after = (claims.text_of(cell.outputs) for cell in cells[module + 1 : module + 4])
    assert "[3, 64, 64]" in before
    assert "[3, 32, 32]" in after
