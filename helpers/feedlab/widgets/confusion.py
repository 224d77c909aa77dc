"""Which classes a model takes for which."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from feedlab.widgets.fonts import wrap
from feedlab.widgets.panel import View, drawing, to_png

MOST_CLASSES = 20  # with more, the counts no longer fit in their cells


def confusion(labels: Any, guesses: Any, names: Sequence[str]) -> View:
    """Show which classes a model takes for which. Of many classes, those most often mistaken."""
    truth, guessed = np.asarray(labels, int), np.asarray(guesses, int)
    both = np.concatenate([truth.ravel(), guessed.ravel()])
    if (
        truth.shape != guessed.shape
        or not len(both)
        or not 0 <= both.min() <= both.max() < len(names)
    ):
        raise ValueError(
            f"Give a label and a prediction for each sample, from 0 to {len(names) - 1}."
        )
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (truth, guessed), 1)
    mistakes = counts.sum(0) + counts.sum(1) - 2 * counts.diagonal()
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    titles = [wrap(names[number], 22) for number in shown]
    part, places = counts[np.ix_(shown, shown)], range(len(shown))
    with drawing(2.6 + 0.25 * len(shown)) as figure:
        figure.set_layout_engine("constrained")
        axes = figure.subplots()
        axes.imshow(part, cmap="Blues", vmin=0, vmax=1.8 * max(part.max(), 1))
        for (row, column), count in np.ndenumerate(part):
            axes.text(column, row, f"{count or ''}", ha="center", va="center", size=9)
        axes.set_xticks(places, titles, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(places, titles)
        axes.set(xlabel="predicted class", ylabel="true class")
        caption = f"{counts.trace():,} of {counts.sum():,} predictions are right."
        caption += _commonest_mistake(counts, names)
        if len(shown) < len(names):
            caption += f" These are the {len(shown)} classes with the most mistakes."
        return View(to_png(figure), caption)


def _commonest_mistake(counts: np.ndarray, names: Sequence[str]) -> str:
    wrong = counts - np.diag(counts.diagonal())
    if not wrong.any():
        return ""
    (true, guess), *tied = np.argwhere(wrong == wrong.max())
    return (
        f" {'One of the commonest mistakes' if tied else 'The commonest mistake'}: {names[true]} "
        f"taken for {names[guess]}, in {wrong.max():,} of its {counts[true].sum():,} samples."
    )
