"""The package stands alone, and its manual's examples run."""

import doctest
import re
import subprocess
import sys

import pytest

from editions import ROOT
from feedlab import recipes
from feedlab.cli import main

MANUAL = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
OTHERS = {"accelerate", "av", "datasets", "fsspec", "jiwer", "nvidia", "pandas", "pycocotools", "pyinstrument", "soundfile", "transformers", "webdataset"}  # fmt: skip


@pytest.mark.parametrize("name", recipes.__all__)
def test_a_name_is_in_the_manual_and_has_a_docstring(name):
    assert re.search(rf"`{name}[(`]", MANUAL)
    assert (
        name.isupper()
        or len(vars(getattr(recipes, name)).get("__doc__", getattr(recipes, name).__doc__).split())
        > 3
    )


@pytest.mark.slow
def test_the_manuals_examples_print_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = "\n".join(re.findall(r"^```pycon\n(.*?)^```", MANUAL, re.M | re.S))
    examples = doctest.DocTestParser().get_doctest(text, {}, "recipes.md", None, 0)
    result = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(
        examples
    )
    assert result.failed == 0 < result.attempted


@pytest.mark.slow
def test_a_copy_works_without_feedlab_and_loads_only_the_libraries_in_use(tmp_path):
    assert main(["recipes", str(tmp_path)]) == 0
    code = (
        "import sys; sys.modules['feedlab'] = None\n"
        "from recipes import OnDevice, cropped_loader, loader_headroom, resumable_loader\n"
        "print(*sys.modules)\n"
        "from recipes import *\n"
        "assert not {'IPython', 'ipywidgets'} & {n for n, m in sys.modules.items() if m}"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert not OTHERS & set(loaded.split())


def test_the_command_overwrites_nothing(tmp_path, capsys):
    main(["recipes", str(tmp_path)])
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "recipes",
        "train_images.py",
        "train_speech.py",
    ]
    for edited in ("train_images.py", "recipes/crops.py"):
        (tmp_path / edited).write_text("# mine")
    (tmp_path / "train_speech.py").unlink()
    main(["recipes", str(tmp_path)])
    assert [(tmp_path / name).read_text() for name in ("train_images.py", "recipes/crops.py")] == [
        "# mine"
    ] * 2
    assert (tmp_path / "train_speech.py").exists()
    assert re.search(
        r"(?s)Copied 1 files.*differ.*crops\.py.*train_images\.py", capsys.readouterr().out
    )


def test_another_package_of_that_name_is_left_alone(tmp_path, capsys):
    (tmp_path / "recipes").mkdir()
    (tmp_path / "recipes/soup.py").touch()
    with pytest.raises(SystemExit):
        main(["recipes", str(tmp_path)])
    assert "holds other code" in capsys.readouterr().err
    assert [path.name for path in tmp_path.rglob("*.py")] == ["soup.py"]
