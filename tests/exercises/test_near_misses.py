"""A wrong answer that matches no known mistake is told what was observed, and no more."""

import re
from importlib import import_module

import pytest

from answers import written
from feedlab import check
from lessons import LESSONS

CASES = [
    pytest.param(exercise, case, id=f"{exercise}-{number}")
    for lesson in LESSONS
    for exercise, cases in getattr(
        import_module(f"answers.lesson{lesson}"), "NEAR_MISSES", {}
    ).items()
    for number, case in enumerate(cases)
]


@pytest.mark.parametrize(("exercise", "case"), CASES)
@pytest.mark.slow
def test_no_cause_is_guessed(exercise, case):
    *mistake, pattern = case
    verdict = check(exercise, written(exercise, mistake if len(mistake) == 2 else mistake[0]))
    assert verdict.status == "wrong"
    assert re.search(pattern, verdict.message)
