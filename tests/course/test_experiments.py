"""Experiments that a lesson invites."""

import random
import re

import pytest

import claims
import feedlab
import walks
from lessons import notebook, position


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


def test_lesson_13s_experiment_starts_at_a_prefetch_that_makes_a_difference():
    code, names = walks.cells_of("13"), {"random": random}
    exec(code[position(code, "simulate")].source, names)
    text = "\n".join(cell.source for cell in notebook("13").cells)
    start = re.search(r"Set `prefetch` to (\d), and raise it", text)[1]
    panel = feedlab.loader_simulator(names["simulate"])
    panel.controls["workers"].value = 5  # as step 1 leaves it
    panel.controls["uneven"].value = 0.8
    captions = set()
    for prefetch in (int(start), int(start) + 1):
        panel.controls["prefetch"].value = prefetch
        captions.add(panel.view.caption)
    assert len(captions) == 2


@pytest.mark.slow
def test_lesson_15_starts_again_if_the_kill_comes_before_the_first_checkpoint():
    code = walks.cells_of("15")
    killed = position(code, "usual-resume")
    cells = walks.run([*code[:killed], walks.edited(code[killed], '"7"', '"3"')])
    assert not walks.problems("15", cells, figures=None)
    assert re.search("no checkpoint yet.*0 lost and 0 rep", claims.text_of(cells[-1].outputs), re.S)
