"""An edit to a lesson's `%%writefile` cell shows in the cell after it, in workers too."""

import re

import pytest

import claims
import walks

pytestmark = pytest.mark.slow
OWN = "own = np.random.default_rng(0)\n\n\ndef roll(indices):\n"
MOVED = "def roll(indices):\n    own = np.random.default_rng(np.random.randint(2**31))\n"

# The module, cells that it needs, the edit, and what the next cell prints before it and after it.
EDITS = {
    "04": ("fashion_transform.py", ["train, labels = ", "def shuffled("], ("(image)", "(image)[:, :14]"), r"1, 28, 28", r"1, 14, 28"),
    "06": ("dice.py", [], (OWN, MOVED), r"own generator +epoch 1: (\[.*?\]) +epoch 2: \1", r"own generator +epoch 1: (\[.*?\]) +epoch 2: (?!\1)"),
    "07": ("galaxy_transform.py", [], (", process ", ", pid "), r"=0: \['cpu, process.*\n.*cpu, process", r"=0: \['cpu, pid.*\n.*cpu, pid"),
}  # fmt: skip


@pytest.mark.parametrize("lesson", EDITS)
def test_an_edit_takes_effect(lesson):
    module, needed, edit, before, after = EDITS[lesson]
    code = walks.code_of(lesson)
    first = [cell for cell in code if any(piece in cell for piece in ["feedlab.setup()", *needed])]
    written, *later = code[next(n for n, cell in enumerate(code) if module in cell) :]
    use = next(cell for cell in later if not cell.startswith("quiz("))
    cells = walks.run([*first, written, use, written.replace(*edit), use])
    assert not walks.problems(lesson, cells, figures=None)
    assert re.search(before, claims.text_of(cells[-3].outputs))
    assert re.search(after, claims.text_of(cells[-1].outputs))
