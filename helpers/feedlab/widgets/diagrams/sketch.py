"""Boxes, arrows and words, placed in pixels from the top left corner."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from feedlab.widgets.markup import GREY
from feedlab.widgets.panel import View, drawing, to_png
from feedlab.widgets.style import WIDTH

DPI = 100
Point = tuple[float, float]


class Sketch:
    def __init__(self, figure: Figure) -> None:
        self.figure, self.axes = figure, figure.add_axes((0, 0, 1, 1))
        self.axes.set(xlim=(0, WIDTH * DPI), ylim=(figure.get_figheight() * DPI, 0))
        self.axes.set_axis_off()

    def text(self, x: float, y: float, words: str, **style: Any) -> None:
        self.axes.text(x, y, words, **{"ha": "center", "va": "center", "size": 9, **style})

    def box(
        self,
        corner: Point,
        size: Point,
        words: str = "",
        colour: str = GREY,
        *,
        bold: bool = False,
        dashed: bool = False,
    ) -> None:
        fill = "none" if dashed else to_rgba(colour, 0.35 if bold else 0.13)
        edge: dict[str, Any] = {"lw": 2.2 if bold else 0.9, "ls": "--" if dashed else "-"}
        self.axes.add_patch(Rectangle(corner, *size, facecolor=fill, edgecolor=colour, **edge))
        centre = corner[0] + size[0] / 2, corner[1] + size[1] / 2
        self.text(*centre, words, weight="bold" if bold else "normal", size=8.5 if bold else 9)

    def arrow(self, start: Point, end: Point, colour: str = "#444444") -> None:
        style = {"arrowstyle": "-|>", "color": colour, "shrinkA": 0, "shrinkB": 0}
        self.axes.annotate("", end, start, arrowprops=style)

    def view(self, description: str) -> View:
        """The finished diagram. The description is its alt text."""
        return View(to_png(self.figure), description=description)


@contextmanager
def sketch(height: int) -> Iterator[Sketch]:
    with drawing(height / DPI) as figure:
        yield Sketch(figure)
