import re

from lessons import NOTEBOOKS


def test_the_readmes_commands_work_with_no_environment_activated():
    readme = (NOTEBOOKS.parent / "README.md").read_text(encoding="utf-8")
    before = re.findall(r"([\w./]*)feedlab (?:start|progress|doctor|init|diagnose|recipes)", readme)
    assert set(before) == {".venv/bin/"}
