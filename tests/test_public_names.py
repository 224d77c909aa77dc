"""Each public name has a type, a docstring, and an example in the manual that runs."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest

import feedlab
from editions import ROOT

MANUAL = (ROOT / "docs" / "feedlab.md").read_text(encoding="utf-8")
EXAMPLES = "\n".join(re.findall(r"^```pycon\n(.*?)^```", MANUAL, re.M | re.S))
NAMES = [name for name in feedlab.__all__ if name not in ("recipes", "tfrecord")]
NAMES += [f"tfrecord.{name}" for name in feedlab.tfrecord.__all__]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_has_its_own_docstring_and_an_example(name):
    assert len(eval(f"feedlab.{name}").__doc__.split()) >= 6
    assert re.search(rf"\bfeedlab\.{name}\b", EXAMPLES)


@pytest.mark.slow
def test_the_manuals_examples_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = doctest.DocTestParser().get_doctest(EXAMPLES, {}, "feedlab.md", None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(examples).failed == 0


@pytest.mark.slow
def test_an_editor_sees_every_signature_without_running_anything():
    import jedi  # JupyterLab's completer

    for name in NAMES:
        if inspect.isfunction(function := eval(f"feedlab.{name}")):
            code = f"import feedlab\nfeedlab.{name}("
            script = jedi.Script(code, environment=jedi.InterpreterEnvironment())
            seen = script.get_signatures()[0]
            real = inspect.signature(function).parameters.values()
            named = [p.name for p in real if p.kind != p.VAR_KEYWORD]  # jedi spells those out
            assert [p.name for p in seen.params][: len(named)] == named, name


def test_the_import_loads_no_library():
    code = "import sys, feedlab.requirements; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "datasets", "IPython"} & set(loaded)
