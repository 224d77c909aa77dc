import subprocess
from types import SimpleNamespace

import pytest

from feedlab import requirements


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
