"""Lesson 10's checks: answers that fail inside a worker, and causes that must not be named."""

import multiprocessing
import random

import numpy as np
import psutil
import pytest
import torch
from torch.utils.data import get_worker_info

from answers import RIGHT, answer, written
from feedlab import check
from feedlab.base.paths import cache_dir
from feedlab.exercises import lesson10, limits

pytestmark = pytest.mark.slow


@pytest.fixture(params=multiprocessing.get_all_start_methods()[:2])
def start_method(request):
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method(request.param, force=True)
    yield
    multiprocessing.set_start_method(before, force=True)
    assert not multiprocessing.active_children()


@pytest.fixture
def cell(tmp_path):
    """A function whose text can be looked up, but which no worker could import."""

    def define(code):
        (file := tmp_path / "cell.py").write_text(code, encoding="utf-8")
        names = {"__name__": "__main__", "get_worker_info": get_worker_info, "torch": torch}
        exec(compile(code, str(file), "exec"), names)
        return names["cure"]

    return define


def test_a_typo_that_only_a_worker_meets_is_shown_with_its_line(start_method, cell, capfd):
    line = "yield from rows[worker.id :: worker.num_worker] if worker else rows"
    verdict = check("10-stream", cell(f"def cure(rows):\n worker = get_worker_info()\n {line}"))
    assert verdict.message == (
        "Your function raised AttributeError: 'WorkerInfo' object has no attribute 'num_worker'\n"
        f"It came from the line `{line}`"
    )
    assert capfd.readouterr().err == ""


IN_A_WORKER = """
import sys
from feedlab.exercises import limits
def cure(given):
    kept = []
    if get_worker_info():
        {}
    return iter(given) if not torch.is_tensor(given[0] if given else 0) else torch.normal(torch.stack(given), 0.1)
"""
RUNAWAYS = {
    "loop": ("while True: pass", "stopped, because it had computed"),
    "memory": ("while True: kept.append(b'x' * 10**6)", "of memory"),
    "exit": ("sys.exit()", "tried to exit"),
}


@pytest.mark.parametrize("exercise", ["10-stream", "10-noise"])
@pytest.mark.parametrize("kind", RUNAWAYS)
def test_an_answer_that_runs_away_in_a_worker_is_stopped(exercise, kind, cell, monkeypatch):
    if multiprocessing.get_start_method() != "fork":
        pytest.skip("only a forked worker inherits the lowered limits")
    monkeypatch.setattr(lesson10, "within_limits", within_low_limits)
    line, message = RUNAWAYS[kind]
    before = psutil.Process().children()
    verdict = check(exercise, cell(IN_A_WORKER.format(line)))
    assert message in verdict.message
    assert f"`{line}`" in verdict.message
    assert psutil.Process().children() == before


def within_low_limits(work):
    limits.COMPUTING_SECONDS, limits.MOST_GROWTH = 1, 5e7
    return limits.within_limits(work)


def test_so_is_one_in_a_spawned_worker(start_method, cell):
    endless = IN_A_WORKER.format("limits.COMPUTING_SECONDS = 1\n        while True: pass")
    message = check("10-stream", cell(endless)).message
    assert "In a worker, your answer was stopped" in message
    assert "`while True: pass`" in message


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("exercise", "cure"), [("10-stream", answer("10-stream")), ("10-noise", RIGHT["10-noise"][2])]
)
def test_a_right_answer_passes_however_workers_start(exercise, cure, start_method, capfd):
    assert "finds no fault" in check(exercise, cure, strict=True).message
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("exercise", lesson10.CHECKS)
def test_diagnose_agrees_with_the_solution_and_no_file_is_left(exercise):
    before = set(cache_dir().glob("check*"))
    remains = "which you left alone." if exercise == "10-stops" else "no fault in your version."
    assert check(exercise, answer(exercise)).message.endswith(remains)
    assert set(cache_dir().glob("check*")) == before


@pytest.mark.parametrize("seed", range(3))
def test_fair_angles_pass_under_any_seed(seed):
    random.seed(seed)
    np.random.seed(seed)
    for cure in RIGHT["10-lean"]:
        check("10-lean", cure, strict=True)


@pytest.mark.parametrize(
    ("exercise", "edit", "ending"),
    [
        ("09-frame", ("checksum(payload)", "checksum(payload) ^ 1"), r"alone is \d+\.$"),
        ("09-index", ("(offset, size))", "(offset, size - 4))"), r"of \(0, 5016\)\.$"),
        ("09-index", ("(offset, size))", "(offset + 1, size))"), r"of \(0, 5016\)\.$"),
        ("10-flat-loss", ("processor(images,", "processor(images / 100,"), r"to [\d.]+\.$"),
        ("10-cached", ("/ 255", "/ 256"), r"should be [\d.]+\.$"),
        ("10-cached", ("/ 255", "* 0"), r"should be [\d.]+\.$"),
        ("10-speech", ("rate, wanted)", "wanted, rate)"), r"as 1760 Hz\.$"),
    ],
)
def test_a_near_miss_is_given_no_cause(exercise, edit, ending):
    with pytest.raises(AssertionError, match=ending):
        check(exercise, written(exercise, edit), strict=True)


def test_float64_passes_with_a_remark():
    verdict = check("10-cached", lambda images: images.double() / 255, strict=True)
    assert "call `.float()`" in verdict.message
