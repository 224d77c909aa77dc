"""The one visual style for pictures.

They have their own white ground, so they read in light and dark themes. Colour never carries a
meaning alone.
"""

from typing import Any

from cycler import cycler

from feedlab.widgets.markup import BLUE, GREEN, ORANGE, PINK, RED, SKY

WIDTH = 8.0  # inches, of every widget's picture

PLOT_STYLE: dict[Any, Any] = {
    "axes.facecolor": "white",
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, RED, SKY, PINK]),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.dpi": 100,
    "figure.facecolor": "white",
    "figure.figsize": (WIDTH, 2.8),
    "figure.hooks": ["feedlab.widgets.fonts:watch"],  # for labels in any script
    "font.size": 10,
    "legend.frameon": False,
    "savefig.facecolor": "white",
}

# Widgets draw the user's names, in which a dollar sign is only a dollar sign. The reader's plots
# keep mathtext, since matplotlib writes the ticks of a log axis in it.
WIDGET_STYLE: dict[Any, Any] = {**PLOT_STYLE, "text.parse_math": False}
