"""The stand-in for Windows that .ci/full runs the lessons under refuses what Windows refuses."""

import os
import subprocess
import sys

import pytest

from editions import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

MAP_A_FILE = """
import mmap, os, pathlib, shutil
os.mkdir("cache")
for name in ("cache/a b", "new"):
    pathlib.Path(name).write_bytes(name.encode())
with open("cache/a b", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
"""


def like_windows(code, folder):
    settings = {"PYTHONPATH": str(ROOT / ".ci" / "like-windows"), "LC_ALL": "C.UTF-8"}
    command, environment = [sys.executable, "-c", code], {**os.environ, **settings}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    "change",
    [
        'os.remove("cache/a b")',
        'os.replace("new", "cache/a b")',
        'shutil.move("new", "cache/a b")',
        'shutil.rmtree("cache")',
        'os.rename("cache", "other")',
    ],
)
def test_a_file_stays_for_as_long_as_it_is_mapped(change, tmp_path):
    refused = like_windows(MAP_A_FILE + change, tmp_path)
    assert "PermissionError" in refused.stderr
    assert (tmp_path / "cache" / "a b").read_bytes() == b"cache/a b"
    (tmp_path / "again").mkdir()
    allowed = like_windows(f"{MAP_A_FILE}mapped.close()\n{change}", tmp_path / "again")
    assert (allowed.returncode, allowed.stderr) == (0, "")


def test_files_beside_a_mapped_one_come_and_go(tmp_path):
    code = 'import tempfile\nwith tempfile.NamedTemporaryFile("wb", dir="cache"): pass'
    run = like_windows(MAP_A_FILE + code, tmp_path)
    assert (run.returncode, run.stderr) == (0, "")


def test_both_libraries_spawn(tmp_path):
    code = "import multiprocess as a, multiprocessing as b; print(a.get_start_method(), b.get_start_method())"
    assert like_windows(code, tmp_path).stdout == "spawn spawn\n"
