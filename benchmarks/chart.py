"""Draw the README's chart: `chart.py RESULTS.json PICTURE.png`, from the output of run.py."""

import json
import sys
from pathlib import Path

from matplotlib.ticker import NullLocator

from feedlab.widgets.markup import SKY
from feedlab.widgets.panel import drawing, to_png

# A label, then where to find the speed-up over that race's first rival.
BARS = [
    ("Small images, a training epoch (04)", "fashion", "Fashion-MNIST", "batch_loader"),
    ("JPEGs, converted once (04)", "jpegs", "1,000 JPEGs, later", "lesson 04's recipe"),
    ("JPEGs, from the files (06)", "jpegs", "1,000 JPEGs, from", "lesson 06's recipe"),
    ("Short clips for Whisper (03)", "audio", "600 WAVs to Whisper", "lesson 03's quick_log_mel"),
    ("Short clips for wav2vec2 (03)", "audio", "600 WAVs to wav2vec2", "lesson 03's recipe"),
    ("Flips and a crop (07)", "augmentation", "Two flips", "lesson 07's flips_on_cpu"),
]


def main(results_file: str, picture_file: str) -> None:
    results = json.loads(Path(results_file).read_text(encoding="utf-8"))
    gains = {
        label: race[rival]["speedup"]
        for label, section, start, rival in BARS
        for title, race in results[section].items()
        if title.startswith(start)
    }
    with drawing(2.8) as figure:
        axes = figure.add_axes((0.35, 0.19, 0.6, 0.78))
        bars = axes.barh(list(gains), list(gains.values()), 0.65, color=SKY)
        axes.bar_label(bars, [f"{gain:.{int(gain < 10)}f}×" for gain in gains.values()], padding=3)
        axes.set(xscale="log", xlim=(1, 100), xlabel="times as fast as the usual way (log scale)")
        axes.set_xticks([1, 3, 10, 30, 100], ["1", "3", "10", "30", "100"])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.invert_yaxis()
        Path(picture_file).write_bytes(to_png(figure))


if __name__ == "__main__":
    main(*sys.argv[1:])
