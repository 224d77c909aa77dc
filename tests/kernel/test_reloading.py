"""Edits to a `%%writefile` cell, in a real kernel."""

import pytest

import claims
import walks

pytestmark = pytest.mark.slow

MODULE = """%%writefile "{lab.scratch}/things.py"
SIDE = 64
def side(_): return 64
class Things:
    def __len__(self): return 1
    def __getitem__(self, index): return 64
"""
HOLDER = '%%writefile "{lab.scratch}/holder.py"\nfrom things import SIDE\ndef held(): return SIDE'
LOADERS = """
import holder
from things import SIDE, Things, side
things = Things()
kept = DataLoader(things, num_workers=1, persistent_workers=True)
"""
SPAWNED = """
options = dict(num_workers=1, multiprocessing_context="spawn")
print(*DataLoader(things, collate_fn=side, **options))
"""
ALL = "print(SIDE, side(0), Things()[0], things[0], holder.held(), int(*kept))"


def test_an_edit_reaches_imports_old_objects_and_workers_and_a_broken_one_is_loud():
    setup = "import feedlab\nfrom torch.utils.data import DataLoader\nlab = feedlab.setup()"
    steps = {
        "setup": setup,
        "module": MODULE,
        "holder": HOLDER,
        "loaders": LOADERS,
        "before": ALL,
        "setup again": setup,
        "edit": MODULE.replace("64", "32"),
        "after": ALL,
        "spawned": SPAWNED,
        "break": MODULE.replace("= 64", "= ("),
        "import broken": "from things import Things",
        "mend": MODULE.replace("64", "16"),
        "mended": ALL,
    }
    cells = dict(zip(steps, walks.run(steps.values()), strict=True))
    shown = {step: claims.text_of(cell.outputs).split() for step, cell in cells.items()}
    assert [shown[step] for step in ("before", "after", "mended")] == [
        [side] * 6 for side in ("64", "32", "16")
    ]
    assert shown["spawned"] == ["32"]
    assert "SyntaxError:" in shown["break"]
    assert cells["import broken"].outputs[0].ename == "SyntaxError"


def test_a_class_may_gain_and_lose_a_call_of_super():
    setup = "import feedlab\nlab = feedlab.setup()"
    plain = MODULE + "    def __init__(self): pass\n"
    with_super = MODULE.replace("64", "32").replace(
        "return 1", "return len(super().__repr__()[:1])"
    )
    with_super += "    def __init__(self): super().__init__()\n"
    use = "print(Things()[0], old[0], len(old))"
    cells = walks.run(
        [setup, plain, "from things import Things\nold = Things()", with_super, use, plain, use]
    )
    assert [claims.text_of(cells[n].outputs).split() for n in (4, 6)] == [
        ["32", "32", "1"],
        ["64", "64", "1"],
    ]
    assert "error" not in claims.text_of(cells[3].outputs)


# The kernel's output thread imports a module to send its first large picture, as that cell ends.
# It gets its turn during a garbage collection, so here every collection adds a module.
IMPORTS_MEANWHILE = """
import gc, sys
def add_a_module(phase, info): sys.modules[f"late_{len(sys.modules)}"] = gc
gc.callbacks.append(add_a_module)
gc.set_threshold(50)
"""


def test_a_cell_ends_without_an_error_while_another_thread_imports():
    setup = "import feedlab\nlab = feedlab.setup()"
    edit = MODULE.replace("64", "32")
    after = "gc.callbacks.remove(add_a_module)\nthings.SIDE"
    cells = walks.run([setup, MODULE, "import things", IMPORTS_MEANWHILE, edit, after])
    assert not walks.problems("00", cells, figures=None)
    assert claims.text_of(cells[-1].outputs).split() == ["32"]
