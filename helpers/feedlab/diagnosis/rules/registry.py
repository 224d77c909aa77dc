"""How a rule is declared and applied, and what counts as beyond chance."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from feedlab.diagnosis.evidence import Evidence
from feedlab.diagnosis.findings import Finding

BY_CHANCE = 1e-6  # how often a healthy loader may be accused
MOST_TRIALS = 500  # the binomial's terms overflow a float at about twice as many


class Tailored(NamedTuple):
    """For a case that its rule's usual fix does not fit."""

    message: str
    fix: str
    lesson: str = ""
    place: str = ""


Messages = Iterator[str | Tailored]
Test = Callable[[Evidence], Messages]


@dataclass(frozen=True)
class Rule:
    """`at` is the kind of call whose line in the user's code a finding names."""

    is_fault: bool
    code: str
    lesson: str
    fix: str
    at: str
    test: Test

    def findings(self, evidence: Evidence) -> Iterator[Finding]:
        for said in islice(self.test(evidence), 1 if self.is_fault else None):
            message, fix, lesson, place = (
                Tailored(said, self.fix) if isinstance(said, str) else said
            )
            place = place or evidence.calls.places.get(self.at, "")
            yield Finding(self.code, message, fix, lesson or self.lesson, place)


RULES: list[Rule] = []


def fault(code: str, lesson: str, fix: str, at: str = "") -> Callable[[Test], None]:
    """Wrong data. Codes are permanent."""
    return lambda test: RULES.append(Rule(True, code, lesson, fix, at, test))


def advice(code: str, lesson: str, fix: str, at: str = "") -> Callable[[Test], None]:
    """Slowness, and whatever a healthy loader can also show."""
    return lambda test: RULES.append(Rule(False, code, lesson, fix, at, test))


def at_least(hits: int, trials: int, chance: float) -> float:
    return sum(
        math.comb(trials, k) * chance**k * (1 - chance) ** (trials - k)
        for k in range(hits, trials + 1)
    )
