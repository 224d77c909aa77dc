"""The one visual style.

Pictures have their own white ground, and HTML inherits the page's text colour over a translucent
tint, so both read in light and dark themes. Colour never carries a meaning alone.
"""

import html
import re
from typing import Any

from cycler import cycler

# Okabe and Ito's palette, which stays distinct with the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, GREY = "#56B4E9", "#CC79A7", "#767676"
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
    "font.size": 10,
    "legend.frameon": False,
    "savefig.facecolor": "white",
}


def inline(text: str) -> str:
    """Plain text as HTML, with `backticks` shown as code and nothing else interpreted."""
    code = r'<code style="color:inherit;background:#8882;padding:0 .2em">\1</code>'
    return re.sub(r"`([^`\n]+)`", code, html.escape(text, quote=False)).replace(
        "$", "<span>$</span>"
    )


def paragraph(content: str) -> str:
    return f'<div style="line-height:1.5;max-width:54em;overflow-wrap:anywhere">{content}</div>'


def card(title: str, text: str, colour: str, extra: str = "") -> str:
    """A tinted box. `title` and `text` are plain text; `extra` is HTML."""
    body = inline(text).replace("\n", "<br>")
    return (
        f'<div style="border-left:4px solid {colour};background:{colour}1f;padding:.5em .8em;'
        f'max-width:54em">{paragraph(f"<b>{inline(title)}</b> {body}")}{extra}</div>'
    )
