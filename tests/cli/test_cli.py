import os

import nbformat
import pytest

from feedlab.cli import main
from lessons import LESSONS, NOTEBOOKS

FIRST = "00_start_here.ipynb"
EVERY_LESSON = sorted([*LESSONS, "18"])  # the challenge has no solved edition


def test_init_copies_the_learner_edition_to_workbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["init"]) == 0
    assert sorted(path.name[:2] for path in (tmp_path / "workbook").iterdir()) == EVERY_LESSON
    assert (tmp_path / "workbook" / FIRST).read_bytes() == (NOTEBOOKS / FIRST).read_bytes()


def test_init_never_overwrites_and_adds_what_is_missing(tmp_path, capsys):
    folder = tmp_path / "mon cours [é]"
    folder.mkdir()
    (folder / FIRST).write_text("my work")
    main(["init", str(folder), "--solutions"])
    assert (folder / FIRST).read_text() == "my work"
    assert len(list(folder.rglob("*.ipynb"))) == len(EVERY_LESSON) + len(LESSONS)
    assert "Kept the 1 already there" in capsys.readouterr().out


def test_after_an_upgrade_edited_notebooks_are_kept_and_the_outdated_ones_named(tmp_path, capsys):
    main(["init", str(tmp_path)])
    edited, outdated, unstamped = sorted(tmp_path.iterdir())[:3]
    for file in (edited, outdated, unstamped):
        notebook = nbformat.read(file, 4)
        notebook.cells[-1].source = "my notes"
        if file == outdated:
            notebook.metadata.feedlab.edition = "earlier"
        if file == unstamped:
            del notebook.metadata["feedlab"]
        nbformat.write(notebook, file)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    main(["init", str(tmp_path)])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert capsys.readouterr().out.split("again:")[1].split() == [outdated.name, unstamped.name]


def test_a_folder_that_cannot_be_made_is_explained(tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(SystemExit, match="1"):
        main(["init", str(tmp_path / "file")])
    assert "Name a folder that you can write to" in capsys.readouterr().err
    assert (tmp_path / "file").read_text() == "mine"


@pytest.mark.skipif(os.name == "nt", reason="Windows starts a child process instead")
def test_start_hands_on_jupyters_arguments_and_leaves_authentication_alone(tmp_path, monkeypatch):
    started = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.environ["PATH"])
    monkeypatch.setattr(os, "execv", lambda _, command: started.extend(command))
    main(["start", "--", "--LabApp.default_url=/lab", "--port", "9999"])
    assert started[-2:] == ["--port", "9999"]
    assert started.count("--LabApp.default_url=/lab") == 1 == str(started).count("default_url")
    assert not any("token" in word or "password" in word for word in started[1:])
