"""What the benchmark sections share."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "helpers"))  # the GPU sections run where feedlab is not installed

import feedlab  # noqa: E402

Report = dict[str, Any]


class Skipped(Exception):
    """Why a section cannot run on this machine."""


def race(
    title: str,
    rivals: Mapping[str, Callable[[], object]],
    repeats: int = 5,
    *,
    shares: Mapping[str, float] | None = None,
) -> Report:
    """Time the rivals in turn, print the table and return it for the JSON file.

    `shares` names rivals that are too slow to do all the work, and the share that they do.
    """
    measured = feedlab.compare(rivals, repeats=repeats).runs
    scale = {name: 1 / (shares or {}).get(name, 1) for name in measured}
    return report(title, {n: tuple(s * scale[n] for s in runs) for n, runs in measured.items()})


def report(title: str, runs: dict[str, tuple[float, ...]]) -> Report:
    from feedlab.measuring.timing import Comparison  # it needs psutil, and `resnet50` must not

    result = Comparison(runs)
    print(f"\n{title}\n{result}", flush=True)
    timings = {
        name: {"median_s": timing.median, "runs_s": timing.runs, "speedup": timing.speedup}
        for name, timing in result.items()
    }
    return {title: timings}


def available(makers: Mapping[str, Callable[[], Any]]) -> dict[str, Any]:
    """Set up each peer, and say which are not installed."""
    peers = {}
    for name, make in makers.items():
        try:
            peers[name] = make()
        except ImportError as error:
            print(f"{name}: left out, because it cannot be imported ({error}).")
    return peers


def drain(batches: Iterable[object]) -> None:
    deque(batches, maxlen=0)
