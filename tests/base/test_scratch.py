import errno
import subprocess
import sys

import pytest

from feedlab.base.paths import cache_dir, explaining_cache_errors
from feedlab.base.scratch import replacing, scratch_folder, sweep

HOLD = """from feedlab.base.scratch import scratch_folder
with scratch_folder("scratch") as folder:
    print(folder.name, flush=True)
    input()
"""


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDLAB_CACHE", str(tmp_path))
    return cache_dir()


def test_a_sweep_takes_what_a_killed_process_left_and_nothing_else(cache):
    (cache / "scratch-projects").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with scratch_folder("scratch") as ours:
        with subprocess.Popen([sys.executable, "-c", HOLD], **pipes) as other:
            theirs = cache / other.stdout.readline().strip()
            sweep(cache)
            assert theirs.is_dir()
            other.kill()
            other.wait()
        assert theirs.is_dir()
        sweep(cache)
        assert ours.is_dir() and not theirs.exists()
    assert [path.name for path in cache.iterdir()] == ["scratch-projects"]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_forked_worker_that_drops_the_context_leaves_the_folder():
    program = """import os
from feedlab.base.scratch import scratch_folder
with scratch_folder("scratch") as folder:
    if os.fork():
        os.wait()
        print(folder.is_dir())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "True"


def test_a_failed_draft_leaves_the_target_as_it_was(cache):
    (cache / "file").write_text("old")
    with pytest.raises(KeyError), replacing(cache / "file") as draft:
        draft.write_text("half")
        raise KeyError
    assert [path.read_text() for path in cache.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("number", "file", "cause"),
    [
        (errno.ENOSPC, None, "disk that is full"),
        (errno.EDQUOT, "x", "disk that is full"),
        (errno.EROFS, "x", "cannot be written"),
        (errno.EACCES, "x", "cannot be written"),
    ],
)
@pytest.mark.parametrize("wrapped", [False, True])
def test_a_full_or_read_only_cache_is_explained(cache, number, file, cause, wrapped):
    error = OSError(number, "no", file and str(cache / file))
    with pytest.raises(OSError, match=f"{cause}.*FEEDLAB_CACHE"), explaining_cache_errors():
        if wrapped:
            raise RuntimeError("An error occurred while generating the dataset") from error
        raise error


def test_a_users_own_unreadable_file_is_not_blamed_on_the_cache():
    with pytest.raises(PermissionError, match=r"mine\.jpg"), explaining_cache_errors():
        raise PermissionError(errno.EACCES, "no", "/data/mine.jpg")
