"""How a rule is declared, and how the rules are applied."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.findings import Finding


class Tailored(NamedTuple):
    """For a case that its rule's usual fix does not fit."""

    message: str
    fix: str
    lesson: str


Messages = Iterator[str | Tailored]
Test = Callable[[Evidence], Messages]


@dataclass(frozen=True)
class Rule:
    code: str
    is_fault: bool
    lesson: str
    fix: str
    test: Test

    def findings(self, evidence: Evidence) -> Iterator[Finding]:
        for said in islice(self.test(evidence), 1 if self.is_fault else None):
            told = Tailored(said, self.fix, self.lesson) if isinstance(said, str) else said
            yield Finding(self.code, *told)


RULES: list[Rule] = []


def fault(code: str, lesson: str, fix: str) -> Callable[[Test], None]:
    """Wrong data. Codes are permanent."""
    return lambda test: RULES.append(Rule(code, True, lesson, fix, test))


def advice(code: str, lesson: str, fix: str) -> Callable[[Test], None]:
    """Slowness, and whatever a healthy loader can also show."""
    return lambda test: RULES.append(Rule(code, False, lesson, fix, test))


def apply_rules(evidence: Evidence, *, faults: bool) -> list[Finding]:
    return [one for rule in RULES if rule.is_fault == faults for one in rule.findings(evidence)]
