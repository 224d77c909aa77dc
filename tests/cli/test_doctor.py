import os
import socket
import subprocess
from types import SimpleNamespace

import huggingface_hub
import pytest

from feedlab import requirements
from feedlab.base import machine
from feedlab.cli import doctor, main
from feedlab.kernel import checkpoints
from lessons import LESSONS, code_cells

SWIN = next(iter(checkpoints.CHECKPOINTS))


@pytest.fixture
def silent_hub(tmp_path, monkeypatch):
    """An empty cache, and a Hub of our own that accepts a connection and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", lambda name, file: f"{address}/{file}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(checkpoints, "PATIENCE", dict.fromkeys(checkpoints.PATIENCE, 0.2))
        monkeypatch.setattr(checkpoints, "_went_offline", False)
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield


def test_offline_and_unprepared_says_what_to_do_and_recovers_when_online(silent_hub, monkeypatch):
    with pytest.raises(ConnectionError, match=r"swin.*does not answer.*feedlab doctor"):
        checkpoints.fetch(SWIN)
    fetched = []
    monkeypatch.setattr(checkpoints, "_hub_answers", lambda seconds: True)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, file: fetched.append(file))
    checkpoints.fetch(SWIN)
    assert "model.safetensors" in fetched
    assert not huggingface_hub.constants.HF_HUB_OFFLINE


def test_offline_and_prepared_stops_the_libraries_from_asking(silent_hub, monkeypatch):
    monkeypatch.setattr(checkpoints, "_is_cached", lambda *_: True)
    checkpoints.fetch(SWIN)
    assert (huggingface_hub.constants.HF_HUB_OFFLINE, os.environ["HF_HUB_OFFLINE"]) == (True, "1")


def test_doctor_fetches_every_checkpoint_that_a_lesson_names():
    code = "\n".join(cell for lesson in LESSONS for cell in code_cells(lesson))
    named = {
        word
        for word in code.split('"')
        if word.startswith(("microsoft/", "google/", "facebook/", "openai/"))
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
    remedies += ["FAIL GPU ZeroDivisionError", "-U jupyterlab_widgets", "Go online", "7 to mend"]
    assert not [remedy for remedy in remedies if remedy not in said], said


def test_this_environment_has_the_versions_and_widgets_that_doctor_wants():
    assert (doctor.versions()[0], doctor.widgets()[0]) == ("ok", "ok")


def test_only_absent_libraries_are_installed_and_those_present_are_pinned(monkeypatch):
    calls = []

    def pip(command, cwd, **_):
        calls.append((command[6:], (requirements.Path(cwd) / "pins.txt").read_text()))
        return SimpleNamespace(returncode=1, stderr="no network")

    monkeypatch.setattr(subprocess, "run", pip)
    requirements.add_missing()
    assert not calls
    monkeypatch.setattr(
        requirements, "requirements", lambda: {"torch": "torch>=99", "absent": "absent>=1"}
    )
    with pytest.raises(RuntimeError, match=r"(?s)run this cell again.*no network"):
        requirements.add_missing()
    assert calls[0][0] == ["absent>=1"]
    assert f"torch==={requirements.installed_version('torch')}" in calls[0][1].split()
