"""What each lesson's cells must print. Timings are never among these.

An entry is: the cell's tag, what must be so, and a pattern or a function that the
output must satisfy. A lesson's file has up to three lists of them:

- CLAIMS: what the prose says. It must hold on any data, and however often the cell is run.
- ON_SAMPLE: figures of the sample set, which the prose does not state.
- ON_UNLIKE: the same for the folders of `unlike_folders.py`, so that output follows the data.
"""

import re
from importlib import import_module

LISTS = ("CLAIMS", "ON_SAMPLE", "ON_UNLIKE")


def listed(lesson, *lists):
    module = import_module(f"claims.lesson{lesson}")
    return [entry for name in lists for entry in getattr(module, name, [])]


def text_of(outputs):
    return "\n".join(o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs)


def broken(lesson, cell, outputs, figures="ON_SAMPLE"):
    """The first claim about this cell that its outputs contradict."""
    tags = cell.metadata.get("tags", ())
    return first_broken(listed(lesson, "CLAIMS", figures), tags, text_of(outputs))


def first_broken(claims, tags, output):
    for tag, claim, test in claims:
        if tag in tags and not (test(output) if callable(test) else re.search(test, output, re.S)):
            return claim
    return None
