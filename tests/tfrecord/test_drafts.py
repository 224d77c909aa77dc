"""What a killed writer leaves is cleared by the next, and nothing else is."""

import subprocess
import sys
from contextlib import contextmanager

import pytest

from feedlab import tfrecord

RECORDS = [{"n": [1]}, {"n": [2]}]
# Each stops in the middle of its work, until a line arrives on its input.
WRITER = """
def records():
    yield {"n": 7}
    input("midway\\n")
tfrecord.write(sys.argv[1], records())
"""
INDEXER = """
def payloads(path):
    yield 0, b""
    input("midway\\n")
tfrecord.framing.payloads = payloads
tfrecord.index(sys.argv[1])
"""


@pytest.fixture
def path(tmp_path):
    tfrecord.write(tmp_path / "a [1].tfrecord", RECORDS)
    return tmp_path / "a [1].tfrecord"


@contextmanager
def midway(script, path):
    """A real process, which is killed at the end of the block."""
    command = [sys.executable, "-c", f"import sys\nfrom feedlab import tfrecord{script}", path]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True) as process:
        try:
            assert process.stdout.readline() == "midway\n"
            yield process
        finally:
            process.kill()


def drafts(path):
    return list(path.parent.glob("*.partial"))


def test_the_next_write_clears_what_killed_ones_left(path):
    with midway(WRITER, path), midway(WRITER, path):
        pass
    assert len(drafts(path)) == 2
    assert list(tfrecord.read(path)) == RECORDS
    tfrecord.write(path, RECORDS)
    assert list(path.parent.iterdir()) == [path]


def test_the_next_index_clears_what_a_killed_one_left(path):
    with midway(INDEXER, path):
        pass
    assert len(drafts(path)) == 1
    index = tfrecord.index(path)
    assert set(path.parent.iterdir()) == {path, index}


def test_a_live_writer_keeps_its_draft_and_finishes(path):
    with midway(WRITER, path) as other:
        tfrecord.write(path, RECORDS)
        other.communicate("\n")
        assert other.returncode == 0
    assert list(tfrecord.read(path)) == [{"n": [7]}]
    assert list(path.parent.iterdir()) == [path]


def test_so_does_one_in_the_same_process(path):
    def records():
        yield {"n": tfrecord.write(path, RECORDS)}

    tfrecord.write(path, records())
    assert list(tfrecord.read(path)) == [{"n": [2]}]
    assert list(path.parent.iterdir()) == [path]


def test_files_that_we_did_not_make_stay(path):
    with midway(WRITER, path):
        pass
    (draft,) = drafts(path)
    names = [f"{path.name}.partial", f"{path.name}.lock", f".{'0' * 32}.partial"]
    names += [f"{draft.stem} copy.partial", f"{draft.name}.kept"]
    theirs = {path.with_name(name) for name in names}
    for file in theirs:
        file.write_text("mine")
    tfrecord.write(path, RECORDS)
    assert set(path.parent.iterdir()) == {path, *theirs}
    assert {file.read_text() for file in theirs} == {"mine"}


def test_the_longest_name_can_be_written(tmp_path):
    assert tfrecord.write(tmp_path / ("a" * 255), RECORDS) == 2
