"""A diagnosis as plain text."""

import textwrap
from typing import Literal

from feedlab.diagnosis.findings import Diagnosis, Finding

Section = tuple[str, str, Literal["healthy", "fault", "advice", "remark"]]  # title, text, kind

MOSTLY_WAITING = 0.5  # from here the ceiling is 2× or more, and a second decimal is noise
LINE_WIDTH = 100


def diagnosis_text(found: Diagnosis) -> str:
    """What `print` shows for the result of `diagnose`."""
    lines = "\n\n".join(f"{title} {text}" for title, text, _ in sections(found)).split("\n")
    return "\n".join(textwrap.fill(line, LINE_WIDTH, subsequent_indent="  ") for line in lines)


def sections(found: Diagnosis) -> list[Section]:
    """The report's words, for a view to lay out. The last says what was not checked."""
    remarks = []
    if found.consumed:
        remarks.append("They came from a one-shot iterable, and are consumed: make a new one.")
    if found.waiting is not None:
        gain = f"{found.ceiling:,.{2 if found.waiting < MOSTLY_WAITING else 1}f}×"
        remarks.append(f"So the ceiling, with a perfect loader, is {gain} the present speed.")
    return [
        (found.headline, " ".join(remarks), "remark" if found.faults else "healthy"),
        *((f"Fault `{one.code}`.", _with_fix(one), "fault") for one in found.faults),
        *((f"Advice `{one.code}`.", _with_fix(one), "advice") for one in found.advice),
        ("Not checked:", "".join(f"\n• {gap}" for gap in found.unchecked), "remark"),
    ]


def _with_fix(finding: Finding) -> str:
    lesson = f" See lesson {finding.lesson}." if finding.lesson else ""
    return f"{finding.message}\nFix: {finding.fix}{lesson}"
