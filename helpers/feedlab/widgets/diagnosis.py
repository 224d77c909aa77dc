"""A diagnosis as cards, with what was not checked folded away."""

from feedlab.diagnosis.findings import Diagnosis
from feedlab.diagnosis.text import sections
from feedlab.widgets.markup import BLUE, GREEN, GREY, RED, card

COLOURS = {"healthy": GREEN, "fault": RED, "advice": BLUE, "remark": GREY}


def diagnosis_html(diagnosis: Diagnosis) -> str:
    """What a notebook shows for the result of `diagnose`."""
    *cards, gaps = (card(title, text, COLOURS[kind]) for title, text, kind in sections(diagnosis))
    summary = f"What was not checked ({len(diagnosis.unchecked)})"
    return f"{''.join(cards)}<details><summary>{summary}</summary>{gaps}</details>"
