"""A reader can scroll up and run an earlier cell only if no later cell has reused its names."""

import ast
import symtable
from collections import defaultdict

import pytest

from lessons import LESSONS, code_cells

SCOPES = ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.ListComp | ast.SetComp | ast.DictComp


def globals_read(table):
    inner = {name for child in table.get_children() for name in globals_read(child)}
    return inner | {
        s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()
    }


def bound_by(node):
    """Names that a statement binds at the top level. An import always binds the same thing."""
    if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
        return {node.id}
    if isinstance(node, SCOPES | ast.GeneratorExp):
        return {node.name} if hasattr(node, "name") else set()
    return {name for child in ast.iter_child_nodes(node) for name in bound_by(child)}


def reads_from_outside(code):
    """Names that a cell reads before it has bound them itself."""
    needed, own = set(), set()
    for statement in ast.parse(code).body:
        reads = globals_read(symtable.symtable(ast.unparse(statement), "cell", "exec"))
        if isinstance(statement, ast.AugAssign):
            reads |= bound_by(statement)
        if isinstance(statement, ast.Assign | ast.AugAssign):
            needed |= reads - own
        own |= bound_by(statement)
        needed |= reads - own
    return needed


def reused_names(cells):
    """Names that one cell takes from another, and that have more than one meaning."""
    binders, shared = defaultdict(int), set()
    for code in cells:
        if not code.startswith("%%"):
            shared |= reads_from_outside(code)
            for name in bound_by(ast.parse(code)):
                binders[name] += 1
    return sorted(name for name in shared if binders[name] > 1)


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_name_that_cells_share_is_bound_in_one_cell(lesson):
    assert reused_names(code_cells(lesson)) == []


@pytest.mark.parametrize(
    ("cells", "reused"),
    [
        (["a = 1", "print(a)", "a = 2"], ["a"]),
        (["a = 1", "a = a + 1"], ["a"]),
        (["a = 1", "a += 1"], ["a"]),
        (["a = 1", "def f(): return a", "for a in []: pass"], ["a"]),
        (["def f(): pass", "f()", "def f(): pass"], ["f"]),
        (["a = 1\nprint(a)", "for a in []: print(a)", "[a for a in []]"], []),
    ],
)
def test_reuse_is_recognised(cells, reused):
    assert reused_names(cells) == reused
