"""Write the tables of codes in docs/diagnose.md, from the rules themselves."""

import re
from pathlib import Path

from feedlab.diagnosis.rules import RULES

MANUAL = Path(__file__).resolve().parents[1] / "docs" / "diagnose.md"


def with_tables(manual: str) -> str:
    for heading, faults in [("Fault", True), ("Advice", False)]:
        rows = [
            f"| `{rule.code}` | {rule.test.__doc__} |\n"
            for rule in RULES
            if rule.is_fault == faults
        ]
        head = f"| {heading} | Evidence |\n|---|---|\n"
        manual = re.sub(rf"{re.escape(head)}(\|.*\n)*", head + "".join(rows), manual)
    return manual


if __name__ == "__main__":
    MANUAL.write_text(with_tables(MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
