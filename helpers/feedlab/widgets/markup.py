"""Plain text as HTML, in which a user's words stay words.

It inherits the page's text colour over a translucent tint, so it reads in light and dark themes.
"""

import html
import re

# Okabe and Ito's palette, which stays distinct with the common kinds of colour blindness.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, GREY = "#56B4E9", "#CC79A7", "#767676"


def as_typed(text: object) -> str:
    """Text as HTML that shows it unchanged. The span keeps MathJax from pairing dollar signs."""
    return html.escape(str(text), quote=False).replace("$", "<span>$</span>")


def inline(text: str) -> str:
    """Plain text as HTML, with `backticks` shown as code and nothing else interpreted."""
    code = r'<code style="color:inherit;background:#8882;padding:0 .2em">\1</code>'
    return re.sub(r"`([^`\n]+)`", code, as_typed(text))


def paragraph(content: str) -> str:
    """A block of HTML, at a width that is easy to read."""
    return f'<div style="line-height:1.5;max-width:54em;overflow-wrap:anywhere">{content}</div>'


def card(title: str, text: str, colour: str, extra: str = "") -> str:
    """A tinted box. `title` and `text` are plain text; `extra` is HTML."""
    body = inline(text).replace("\n", "<br>")
    return (
        f'<div style="border-left:4px solid {colour};background:{colour}1f;padding:.5em .8em;'
        f'max-width:54em">{paragraph(f"<b>{inline(title)}</b> {body}")}{extra}</div>'
    )
