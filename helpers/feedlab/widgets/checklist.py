"""Rows of ticks, such as the exercises passed in each lesson."""

import html
from collections.abc import Mapping, Sequence

from feedlab.widgets.markup import BLUE, GREEN, card, inline

CELL = 'style="text-align:left;padding:.15em 1em .15em .3em"'


def checklist(rows: Mapping[str, Mapping[str, bool]], summary: Sequence[str]) -> str:
    """`rows` gives, for each title, whether each of its named items is done."""
    lines = "".join(
        f"<tr><td {CELL}>{inline(title)}</td>"
        f"<td {CELL}>{sum(items.values())} of {len(items)}</td>"
        f"<td {CELL}>{' '.join(_mark(*item) for item in items.items())}</td></tr>"
        for title, items in rows.items()
    )
    heading = card(summary[0], "".join(f"\n{line}" for line in summary[1:]), BLUE)
    return f'{heading}<table style="margin-left:0">{lines}</table>'


def _mark(name: str, done: bool) -> str:
    colour = GREEN if done else "inherit"
    tooltip = html.escape(name.replace("`", ""))
    return f'<b title="{tooltip}" style="color:{colour}">{"✓" if done else "○"}</b>'
