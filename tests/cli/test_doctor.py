import re
from types import SimpleNamespace

import pytest

from feedlab.base import machine
from feedlab.cli import doctor, main
from feedlab.kernel import checkpoints
from lessons import LESSONS, code_cells
from mock_hub import mock_hub


@pytest.fixture
def silent_hub(tmp_path, monkeypatch):
    with mock_hub(tmp_path, monkeypatch) as hub:
        hub.status = None
        yield


def test_doctor_fetches_every_checkpoint_that_a_lesson_names():
    code = "\n".join(cell for lesson in LESSONS for cell in code_cells(lesson))
    named = {
        word
        for word in re.sub("#.*", "", code).split('"')  # comments name datasets too
        if re.match("(microsoft|google|facebook|openai|timm|HuggingFaceTB)/", word)
    }
    assert named == set(checkpoints.CHECKPOINTS)


def test_doctor_names_each_lack_with_its_remedy(silent_hub, monkeypatch, tmp_path, capsys):
    for limit, text in [("CPU_QUOTA", "100000 100000"), ("MEMORY_LIMIT", "2000000000")]:
        monkeypatch.setattr(machine, limit, tmp_path / limit)
        (tmp_path / limit).write_text(text)
    monkeypatch.setattr(doctor, "requirements", lambda: {"numpy": "numpy>=99"})
    monkeypatch.setattr(doctor, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(doctor.shutil, "disk_usage", lambda _: SimpleNamespace(free=64e6))
    monkeypatch.setattr("jupyter_core.paths.jupyter_path", lambda _: [])
    monkeypatch.setitem(doctor.CHECKS, "GPU", lambda: 1 / 0)
    assert main(["doctor"]) == 1
    said = " ".join(capsys.readouterr().out.split())
    remedies = ["Needs numpy>=99", "Ask for 2", "at least 4 GB", "--shm-size", "Set FEEDLAB_CACHE"]
    remedies += ["FAIL GPU ZeroDivisionError", "-U jupyterlab_widgets", "Go online", "7 to fix"]
    assert not [remedy for remedy in remedies if remedy not in said], said


def test_this_environment_has_the_versions_and_widgets_that_doctor_wants():
    assert (doctor.versions()[0], doctor.widgets()[0]) == ("ok", "ok")
