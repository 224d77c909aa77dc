"""Controls over a picture: the frame that every widget is built on.

Pictures are PNGs in an `Image` widget, which behaves alike in ipywidgets 7 and 8 and in Colab.
"""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import ipywidgets
import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from feedlab.widgets.fonts import fit_fonts, hide_glyph_warnings
from feedlab.widgets.frame import frame
from feedlab.widgets.markup import RED, as_typed, card, inline, paragraph
from feedlab.widgets.saving import leave_for_the_server, live_view
from feedlab.widgets.style import WIDGET_STYLE, WIDTH

Place = tuple[float, float, float, float]  # left, bottom, width, height, as shares of a figure
BLOCKY_FROM = 2  # enlarged further than this, an image shows its pixels in place of a blur


@dataclass(frozen=True, repr=False)
class View:
    """A picture with its caption and perhaps a sound. It displays with no kernel."""

    png: bytes
    caption: str = ""
    wav: bytes = b""
    description: str = field(default="", kw_only=True)

    def picture_html(self) -> str:
        """The picture as a tag that needs no other file."""
        alt = html.escape(self.description or self.caption)
        return f'<img src="data:image/png;base64,{_base64(self.png)}" alt="{alt}" {_FIT}>'

    def caption_html(self) -> str:
        """The caption, and a player if there is a sound."""
        source = f"data:audio/wav;base64,{_base64(self.wav)}"
        player = f'<audio controls src="{source}"></audio>' if self.wav else ""
        return paragraph(inline(self.caption).replace("\n", "<br>")) + player

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        page = self.picture_html() + self.caption_html()
        return {"text/plain": repr(self), "image/png": _base64(self.png), "text/html": page}

    def __repr__(self) -> str:
        return self.description or self.caption


_FIT = 'style="max-width:100%"'


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


@contextmanager
def drawing(height: float) -> Iterator[Figure]:
    """A figure in the house style."""
    with matplotlib.rc_context(WIDGET_STYLE):
        yield Figure(figsize=(WIDTH, height))


def to_png(figure: Figure, pictures: Iterable[tuple[np.ndarray, Place]] = ()) -> bytes:
    """Render a figure, and paste each picture in its place: many times faster than `imshow`."""
    advice = fit_fonts(figure)
    page = _rendered(figure)
    for pixels, (left, bottom, width, height) in pictures:
        scale = min(width * page.width / pixels.shape[1], height * page.height / pixels.shape[0])
        shown = [max(1, round(scale * side)) for side in pixels.shape[1::-1]]
        blend = Image.Resampling.NEAREST if scale > BLOCKY_FROM else Image.Resampling.BILINEAR
        x = (left + width / 2) * page.width - shown[0] / 2
        y = (1 - bottom - height / 2) * page.height - shown[1] / 2
        page.paste(
            Image.fromarray(pixels).resize((shown[0], shown[1]), blend), (round(x), round(y))
        )
    if advice:
        page = _with_footnote(page, advice)
    buffer = io.BytesIO()
    page.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def _rendered(figure: Figure) -> Image.Image:
    canvas = FigureCanvasAgg(figure)
    with warnings.catch_warnings():
        hide_glyph_warnings()
        canvas.draw()
    size = canvas.get_width_height()
    return Image.frombuffer("RGBA", size, canvas.buffer_rgba().tobytes()).convert("RGB")


def _with_footnote(page: Image.Image, text: str) -> Image.Image:
    with drawing(0.45) as figure:
        figure.text(0.5, 0.5, text, ha="center", va="center", size=9)
        note = _rendered(figure)
    taller = Image.new("RGB", (page.width, page.height + note.height))
    taller.paste(page)
    taller.paste(note, (0, page.height))
    return taller


class Panel:
    """Calls `draw` with every control's value, by name, whenever one of them moves."""

    def __init__(self, draw: Callable[..., View], controls: dict[str, Any]) -> None:
        self.controls = controls
        self._draw = draw
        self._picture = ipywidgets.Image(format="png", layout={"max_width": "100%"})
        self._caption = ipywidgets.HTML()
        self._redraw()
        for control in controls.values():
            _fit_label(control)
            control.observe(self._on_move, "value")
        row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        parts = [row, self._picture, self._caption]
        self.widget = frame(parts, max_width="820px", align_items="flex-start")

    def _redraw(self) -> None:
        self.view = self._draw(**{name: c.value for name, c in self.controls.items()})
        self._picture.value = self.view.png
        self._caption.value = self.view.caption_html()

    def _on_move(self, _: object) -> None:
        try:
            self._redraw()
        except Exception as error:
            # Jupyter sends a callback's error to a log that nobody looks at.
            problem = f"{type(error).__name__}: {error}"
            self._caption.value = card("Could not redraw.", problem, RED)
            raise
        look = self.view._repr_mimebundle_()
        settings = "; ".join(map(_setting, self.controls.values()))
        look["text/html"] += paragraph(as_typed(f"Your settings: {settings}."))
        leave_for_the_server(self.widget.model_id, look)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {**self.view._repr_mimebundle_(), **live_view(self.widget.model_id)}

    def __repr__(self) -> str:
        return repr(self.view)


def _setting(control: Any) -> str:
    value = getattr(control, "label", control.value)
    if isinstance(value, bool):
        value = "on" if value else "off"
    elif isinstance(value, float):
        value = f"{value:,.10g}"
    return f"{control.description} = {value}"


def _fit_label(control: Any) -> None:
    control.style.description_width = "initial"
    control.layout.margin = "2px 16px 2px 0"
    if isinstance(control, ipywidgets.Checkbox):
        control.indent = False
        control.layout.width = "auto"
    elif isinstance(control, ipywidgets.Dropdown):
        control.layout.width = "auto"
    else:
        control.layout.width = f"{max(250, 190 + 7 * len(control.description))}px"
        control.continuous_update = False  # a drag would queue more redraws than can be drawn
