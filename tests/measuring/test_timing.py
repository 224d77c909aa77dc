import itertools
import random
import subprocess
import sys

import pytest
import torch

from feedlab import compare
from feedlab.measuring import other_load, timing
from feedlab.measuring.timing import Comparison, format_seconds


def test_rivals_take_turns_and_the_warm_up_is_left_out(monkeypatch):
    now, calls = [0.0], []
    monkeypatch.setattr(timing, "perf_counter", lambda: now[0])

    def rival(name, seconds):
        def run():
            calls.append(name)
            now[0] += seconds.pop(0)

        return run

    result = compare({"a": rival("a", [99, 4, 9, 6]), "b": rival("b", [99, 2, 1, 3])}, repeats=3)
    assert calls == ["a", "b"] * 4
    assert (result["a"].runs, result["a"].median, result["a"].speedup) == ((4, 9, 6), 6, 1)
    assert (result["b"].speedup, result.against("b")["a"].verdict) == (3, "3.0× slower")


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        ((1.0, 1.0, 1.1), "10× faster"),
        ((5.0, 6.0, 10.0), "too close to call"),
        ((10.2, 10.3, 10.4), "too close to call"),
        ((19.0, 20.0, 21.0), "2.0× slower"),
    ],
)
def test_the_verdict_respects_the_spread(runs, verdict):
    result = Comparison({"first": (9.9, 10.0, 10.1), "second": runs})
    assert (result["first"].verdict, result["second"].verdict) == ("baseline", verdict)
    assert verdict in repr(result)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (1230, "20.5 min"),
        (9e6, "2,500 h"),
        (1.234, "1.23 s"),
        (0.9999, "1 s"),
        (0.0123, "12.3 ms"),
        (4e-6, "4 µs"),
    ],
)
def test_times_are_written_in_a_fitting_unit(seconds, text):
    assert format_seconds(seconds) == text


def test_a_time_can_be_written_in_the_unit_of_another():
    assert format_seconds(0.003, like=90) == "0.00005 min"


@pytest.mark.parametrize(
    "error", [ValueError("bad"), KeyError("k"), OSError(2, "gone"), EOFError()]
)
def test_the_rival_that_raised_is_named_and_its_error_kept(error):
    def broken():
        raise error

    with pytest.raises(type(error), match="while timing 'second'") as caught:
        compare({"first": list, "second": broken})
    assert caught.value is error


@pytest.mark.parametrize(
    "lazily",
    [
        lambda work: (work(n) for n in range(3)),
        lambda work: map(work, range(3)),
        lambda work: filter(work, range(3)),
        lambda work: itertools.islice(map(work, itertools.count()), 3),
    ],
)
def test_a_lazy_result_is_run_on_the_clock(lazily, monkeypatch):
    done = []
    monkeypatch.setattr(timing, "perf_counter", lambda: len(done))
    assert compare({"lazy": lambda: lazily(done.append)}, repeats=2)["lazy"].runs == (3, 3)


def test_a_loader_and_an_endless_iterator_are_left_as_they_are():
    batches = []
    loader = torch.utils.data.DataLoader(range(4), collate_fn=batches.append)
    compare({"make": lambda: loader, "start": lambda: iter(loader), "count": itertools.count})
    assert batches == []


def test_what_would_time_nothing_is_refused():
    async def later():
        pass

    once = (n for n in range(3))
    with pytest.raises(ValueError, match=r"used up.*'same'"):
        compare({"same": lambda: once})
    with pytest.raises(TypeError, match="async def"):
        compare({"later": later})


@pytest.mark.parametrize(
    ("runs", "noisy"),
    [
        ((1.0, 1.1, 1.2, 1.3, 1.4), False),
        ((1.0, 1.0, 1.1, 1.1, 9.0), False),  # one stall does not move the median
        ((1.0, 1.1, 9.0), False),
        ((0.001, 0.001, 0.002, 0.003, 0.004), False),  # wide, but far from its rival
        ((0.5, 0.6, 1.0, 1.9, 2.5), True),
        ((1.0, 2.0, 4.0), True),
    ],
)
def test_a_wide_spread_is_reported_when_it_matters(runs, noisy):
    result = Comparison({"steady": (2.0,) * len(runs), "other": runs})
    assert ("the runs of 'other'" in result.noise, "Too noisy" in repr(result)) == (noisy, noisy)


def test_ordinary_wobble_is_not_reported():
    rng = random.Random(0)
    for _ in range(300):
        runs = {name: tuple(rng.lognormvariate(0, 0.08) for _ in range(5)) for name in "abc"}
        assert Comparison(runs).noise == ""


@pytest.mark.parametrize(
    ("allowed", "usable", "seconds", "ours", "others", "said"),
    [
        (2, 2, 10, 2.0, 0.0, ""),  # our own workers fill the cores
        (2, 2, 10, 1.7, 0.3, ""),
        (8, 8, 10, 1.0, 4.0, ""),  # there are cores to spare
        (64, 2, 10, 2.0, 40.0, ""),  # a container on a busy host that still has room
        (2, 2, 0.02, 1.0, 1.0, ""),  # too short to tell
        (2, 2, 10, 1.0, 1.0, "held 50%"),
        (64, 2, 10, 0.5, 63.5, "held 75%"),
    ],
)
def test_other_load_is_reported_when_we_had_to_wait(
    monkeypatch, allowed, usable, seconds, ours, others, said
):
    readings = iter([(0, 0, 0), (seconds, seconds * (ours + others), seconds * ours)])
    monkeypatch.setattr(other_load, "_reading", lambda: next(readings))
    monkeypatch.setattr(other_load, "_allowed", lambda: set(range(allowed)))
    monkeypatch.setattr(other_load, "usable_cores", lambda: usable)
    monkeypatch.setattr(other_load.psutil, "LINUX", True)
    noise = compare({"a": list}, repeats=1).against("a").noise
    assert said in noise if said else noise == ""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux keeps a worker's time")
def test_a_workers_time_is_ours_while_it_lives_and_after():
    burn = "import time\nwhile time.process_time() < 0.3: pass\nprint(flush=True); input()"
    before = other_load._reading()[2]
    with subprocess.Popen([sys.executable, "-c", burn], stdin=-1, stdout=-1) as worker:
        worker.stdout.readline()
        alive = other_load._reading()[2]
        worker.communicate(b"\n")
    assert min(alive, other_load._reading()[2]) - before > 0.25


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="lambda"):
        compare({"called already": 3})
    with pytest.raises(ValueError, match="dict of rivals"):
        compare({})
    with pytest.raises(ValueError, match="repeats"):
        compare({"a": print}, repeats=0)


@pytest.mark.cuda
def test_the_gpu_has_finished_when_the_clock_is_read(monkeypatch):
    idle = []
    matrix = torch.rand(8192, 8192, device="cuda")
    monkeypatch.setattr(
        timing, "perf_counter", lambda: idle.append(torch.cuda.current_stream().query()) or 0
    )
    compare({"product": lambda: matrix @ matrix})
    assert idle == [True] * 12
