"""An edit to a lesson's `%%writefile` cell shows in the cell after it, in workers too."""

import re

import pytest

import claims
import walks
from lessons import position

pytestmark = pytest.mark.slow
OWN = "own = np.random.default_rng(0)\n\n\ndef roll(indices):\n"
MOVED = "def roll(indices):\n    own = np.random.default_rng(np.random.randint(2**31))\n"

# The cells that the module needs, the edit, and what the next cell prints before it and after it.
EDITS = {
    "04": (["data", "shuffled"], ("(image)", "(image)[:, :14]"), r"1, 28, 28", r"1, 14, 28"),
    "06": ([], (OWN, MOVED), r"own generator +epoch 1: (\[.*?\]) +epoch 2: \1", r"own generator +epoch 1: (\[.*?\]) +epoch 2: (?!\1)"),
    "07": ([], (", process ", ", pid "), r"=0: \['cpu, process.*\n.*cpu, process", r"=0: \['cpu, pid.*\n.*cpu, pid"),
}  # fmt: skip


@pytest.mark.parametrize("lesson", EDITS)
def test_an_edit_takes_effect(lesson):
    needed, edit, before, after = EDITS[lesson]
    code = walks.cells_of(lesson)
    first = [*code[:2], *(code[position(code, tag)] for tag in needed)]
    written, *later = code[position(code, "module") :]
    use = next(cell for cell in later if not cell.source.startswith("quiz("))
    cells = walks.run([*first, written, use, walks.edited(written, *edit), use])
    assert not walks.problems(lesson, cells, figures=None)
    assert re.search(before, claims.text_of(cells[-3].outputs))
    assert re.search(after, claims.text_of(cells[-1].outputs))
