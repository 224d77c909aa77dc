import importlib.util
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest

from editions import INSTALL, ROOT

MARK = "helpers/feedlab/requirements.py"
WHEEL = "feedlab-0.1.0-py3-none-any.whl"
EARLIER = (0, 0)


def zipped(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return path


def course_zip(path, text="course", top="course-main/"):
    return zipped(path, {top + MARK: "", top + "pyproject.toml": text})


def clone(path):
    (path / MARK).parent.mkdir(parents=True)
    (path / MARK).touch()
    (path / "pyproject.toml").write_text("course")


@pytest.fixture
def colab(tmp_path, monkeypatch):
    """A working folder and a Drive. `install()` runs the cell, and returns what pip was handed."""
    here, drive, handed = tmp_path / "content", tmp_path / "MyDrive", []
    here.mkdir()
    monkeypatch.chdir(here)

    def pip(command, **_):
        path = Path(url2pathname(urlparse(command[-1]).path))
        handed.append((path / "pyproject.toml").read_text() if path.is_dir() else path.name)
        return SimpleNamespace(returncode=1, stderr="the test's pip stops here")

    def install():
        with monkeypatch.context() as patch, pytest.raises(RuntimeError) as stopped:
            patch.setattr(importlib.util, "find_spec", lambda _: None)
            patch.setattr(subprocess, "run", pip)
            exec(INSTALL.replace("/content/drive/MyDrive", drive.as_posix()), {})
        return handed.pop() if "pip stops here" in str(stopped.value) else str(stopped.value)

    return SimpleNamespace(here=here, drive=drive, install=install)


def test_the_line_that_jupyterlab_shows_is_a_plain_comment():
    first = INSTALL.splitlines()[0]
    assert first.startswith("# ")
    assert "@" not in first


@pytest.mark.parametrize("place", ["content", "MyDrive", "MyDrive/Colab Notebooks"])
@pytest.mark.parametrize(
    ("put", "handed"),
    [
        (lambda at: course_zip(at / "any name (1).zip"), "course"),
        (lambda at: course_zip(at / "flat.zip", top=""), "course"),
        (lambda at: clone(at / "my [copy]; é"), "course"),
        (lambda at: zipped(at / WHEEL, {"a": ""}), WHEEL),
        (lambda at: zipped(at / WHEEL.replace(".whl", " (2).whl"), {"a": ""}), WHEEL),
    ],
    ids=["zip", "flat zip", "clone", "wheel", "wheel uploaded again"],
)
def test_each_form_is_found_in_each_place(colab, tmp_path, place, put, handed):
    put(tmp_path / place)
    assert colab.install() == handed


def test_an_upload_comes_before_drive_and_the_newest_before_others(colab):
    os.utime(course_zip(colab.here / "z.zip", "old"), EARLIER)
    course_zip(colab.here / "a.zip", "new")
    course_zip(colab.drive / "course.zip", "on Drive")
    assert colab.install() == "new"


def test_nothing_else_is_installed_and_the_error_says_what_to_upload(colab):
    zipped(colab.here / "feedlab.zip", {"other/pyproject.toml": "unrelated"})
    course_zip(colab.here / "backup.zip", top="home/projects/course/")
    course_zip(colab.drive / "deep/in/drive/course.zip")
    (colab.here / "folder.zip").mkdir()
    for name in ("arriving.zip", WHEEL):
        (colab.here / name).write_bytes(course_zip(colab.here / name).read_bytes()[:-30])
    assert "Download ZIP" in colab.install()


def test_of_a_zip_that_holds_more_only_the_course_is_installed(colab):
    files = {"pyproject.toml": "unrelated", f"c/{MARK}": "", "c/pyproject.toml": "course"}
    zipped(colab.here / "both.zip", files)
    assert colab.install() == "course"


def test_an_empty_folder_called_feedlab_is_not_the_package(tmp_path):
    (tmp_path / "feedlab").mkdir()
    cell = INSTALL.replace("/content/drive/MyDrive", (tmp_path / "no Drive").as_posix())
    bare = subprocess.run(
        [sys.executable, "-SE", "-c", cell], cwd=tmp_path, capture_output=True, text=True
    )
    assert "Download ZIP" in bare.stderr.splitlines()[-1]


@pytest.mark.heavy  # pip fetches the build backend
@pytest.mark.skipif(not (ROOT / ".git").exists() or not shutil.which("git"), reason="needs git")
def test_pip_installs_the_whole_course_from_the_repositorys_zip(tmp_path):
    archive = ["git", "archive", "--prefix=course-main/", "-o", tmp_path / "course (1).zip", "HEAD"]
    subprocess.run(archive, cwd=ROOT, check=True)
    venv.create(tmp_path / "bare", with_pip=True)
    python = tmp_path / "bare" / ("Scripts" if os.name == "nt" else "bin") / "python"
    cell = INSTALL.replace(".add_missing()", "")  # which would fetch PyTorch
    script = f"{cell}\nprint(sys.modules['feedlab'].__path__[0])"
    said = subprocess.check_output([python, "-I", "-c", script], cwd=tmp_path, text=True)
    package = Path(said.strip())
    assert package.is_relative_to(tmp_path / "bare")
    for folder, pattern in [("notebooks", "*.ipynb"), ("data", "*.parquet")]:
        tracked = subprocess.check_output(
            ["git", "ls-tree", "-r", "--name-only", "HEAD", folder], cwd=ROOT, text=True
        )
        wanted = [name for name in tracked.splitlines() if Path(name).match(pattern)]
        assert wanted
        assert [name for name in wanted if not (package / "course" / name).exists()] == []
