"""Draw the README's chart: `chart.py RESULTS.json PICTURE.png`, from the output of run.py."""

import json
import sys
from pathlib import Path
from typing import Any

from matplotlib.ticker import NullLocator

from feedlab.widgets.markup import SKY
from feedlab.widgets.panel import drawing, to_png

# A label, then where to find the speed-up over that race's first rival.
BARS = [
    ("Stored JPEGs, whole batches (04)", "jpegs", "1,000 JPEGs, later", "lesson 04's recipe"),
    ("Stored JPEGs, row by row (05)", "jpegs", "1,000 JPEGs, later", "lesson 05's recipe"),
    ("Small images, a training epoch (04)", "fashion", "Fashion-MNIST", "lesson 04's recipe"),
    ("JPEGs, from the files (06)", "jpegs", "1,000 JPEGs, from", "lesson 06's recipe"),
    ("Random crops, 12 megapixels (12)", "crops", "12 megapixels", "ours, on one thread"),
    ("Random crops, 500 px (12)", "crops", "about 500 px", "ours, on one thread"),
    ("Short clips for wav2vec2 (03)", "audio", "600 WAVs to wav2vec2", "lesson 03's recipe"),
    ("Short clips for Whisper (03)", "audio", "600 WAVs to Whisper", "lesson 03's recipe"),
    ("Batched flips, on a CPU (07)", "augmentation", "Two flips", "lesson 07's flips"),
]


def speedup(section: dict[str, Any], start: str, rival: str) -> float:
    race = next(race for title, race in section.items() if title.startswith(start))
    return race.get("costs", race)[rival]["speedup"]


def main(results_file: str, picture_file: str) -> None:
    results = json.loads(Path(results_file).read_text(encoding="utf-8"))
    gains = {label: speedup(results[section], *place) for label, section, *place in BARS}
    with drawing(3.7) as figure:
        axes = figure.add_axes((0.35, 0.16, 0.6, 0.81))
        bars = axes.barh(list(gains), [gain - 1 for gain in gains.values()], 0.65, 1, color=SKY)
        axes.bar_label(bars, [f"{gain:.{int(gain < 10)}f}×" for gain in gains.values()], padding=3)
        axes.set(xscale="log", xlim=(0.3, 150))
        axes.set_xlabel("times as fast as the usual way (log scale)")
        axes.axvline(1, color="grey", linewidth=0.8)
        axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.invert_yaxis()
        Path(picture_file).write_bytes(to_png(figure))


if __name__ == "__main__":
    main(*sys.argv[1:])
