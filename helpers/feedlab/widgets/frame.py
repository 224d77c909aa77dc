"""The box around every live widget, which mends how Jupyter draws what is in it."""

from typing import Any

import ipywidgets

STYLE = """<style>
/* Jupyter covers each part with an icon once the kernel is gone. Say it once, in words. */
.feedlab-frame .jupyter-widgets-disconnected::before { display: none }
.feedlab-frame .jupyter-widgets-disconnected { opacity: 1 }
.feedlab-frame.jupyter-widgets-disconnected::before {
  content: "The kernel has stopped. Run this cell again to use its controls.";
  position: static; font: italic 1em sans-serif; color: inherit; opacity: 1; padding: .4em 0;
}
/* Jupyter's own arrow is black in every theme. */
.feedlab-frame select { appearance: auto !important; background-image: none !important }
/* A click anywhere on an option reaches its button. */
.feedlab-option { position: relative }
.feedlab-option button { position: static }
.feedlab-option button::after { content: ""; position: absolute; inset: 0; z-index: 1 }
</style>"""


def frame(children: list[ipywidgets.Widget], **layout: Any) -> ipywidgets.VBox:
    style = ipywidgets.HTML(STYLE, layout={"display": "none"})
    box = ipywidgets.VBox([*children, style], layout=layout)
    box.add_class("feedlab-frame")
    return box
