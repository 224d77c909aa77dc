"""Which classes a model takes for which."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

from feedlab.widgets.panel import View, drawing, to_png

MOST_CLASSES = 20


def confusion(labels: Any, guesses: Any, names: Sequence[str]) -> View:
    """A count for each true and guessed class. With many classes, those most often mistaken."""
    truth, guessed = np.asarray(labels, int), np.asarray(guesses, int)
    both = np.concatenate([truth.ravel(), guessed.ravel()])
    if (
        truth.shape != guessed.shape
        or not len(both)
        or not 0 <= both.min() <= both.max() < len(names)
    ):
        raise ValueError(f"Give a label and a guess for each sample, from 0 to {len(names) - 1}.")
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth, guessed), 1)
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    titles = [textwrap.fill(names[number], 22, max_lines=2, placeholder="…") for number in shown]
    part, places = counts[np.ix_(shown, shown)], range(len(shown))
    with drawing(2.6 + 0.25 * len(shown)) as figure:
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        axes.imshow(part, cmap="Blues", vmin=0, vmax=1.8 * max(part.max(), 1))
        for (row, column), count in np.ndenumerate(part):
            axes.text(column, row, f"{count or ''}", ha="center", va="center", size=9)
        axes.set_xticks(places, titles, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, titles)
        axes.set(xlabel="the model's guess", ylabel="true class")
        caption = f"{counts.trace():,} of {counts.sum():,} guesses are right."
        if len(shown) < len(names):
            caption += f" These are the {len(shown)} classes with the most mistakes."
        return View(to_png(figure), caption)
