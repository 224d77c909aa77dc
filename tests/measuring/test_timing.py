import pytest
import torch

from feedlab import compare
from feedlab.measuring import timing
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
