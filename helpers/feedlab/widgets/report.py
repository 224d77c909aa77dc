"""Save results as one HTML file that needs no other file, no script and no network."""

import html
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from IPython.display import HTML

from feedlab.widgets.markup import as_typed, paragraph
from feedlab.widgets.panel import Panel, View

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<body style="font-family:system-ui,sans-serif;max-width:54em;margin:2em auto;padding:0 1em">
{body}
</body>
</html>
"""
CELL = 'style="text-align:left;padding:.25em 1em .25em 0;border-bottom:1px solid #8884"'


def save_report(path: str | os.PathLike[str], title: str, sections: Mapping[str, Any]) -> HTML:
    """Write a new file, and return its content for display.

    A section is a widget, a diagnosis, a table (a dict, or a dict of columns that are dicts), or
    anything else, which is shown as text.
    """
    body = f"<h2>{as_typed(title)}</h2>" + "".join(
        f"<h3>{as_typed(heading)}</h3>{_as_html(part)}" for heading, part in sections.items()
    )
    page = PAGE.format(title=html.escape(title), body=body).encode(errors="replace")
    try:
        with Path(path).open("xb") as file:
            file.write(page)
    except FileExistsError:
        raise FileExistsError(
            f"{path} exists, and was left as it is. Choose another name."
        ) from None
    return HTML(body)


def _as_html(part: Any) -> str:
    part = part.view if isinstance(part, Panel) else part
    if isinstance(part, View):
        return part.picture_html() + part.caption_html()
    if isinstance(part, Mapping):
        return _table(part)
    if type(part).__module__.startswith("feedlab.") and hasattr(part, "_repr_html_"):
        return part._repr_html_()
    return paragraph(as_typed(part).replace("\n", "<br>"))


def _table(table: Mapping[Any, Any]) -> str:
    def row(tag: str, *cells: Any) -> str:
        return (
            "<tr>" + "".join(f"<{tag} {CELL}>{as_typed(cell)}</{tag}>" for cell in cells) + "</tr>"
        )

    if table and all(isinstance(column, Mapping) for column in table.values()):
        names = {name: None for column in table.values() for name in column}
        rows = [row("th", "", *table)]
        rows += [row("td", name, *(c.get(name, "") for c in table.values())) for name in names]
    else:
        rows = [row("td", name, value) for name, value in table.items()]
    return f'<table style="border-collapse:collapse;margin-left:0">{"".join(rows)}</table>'
