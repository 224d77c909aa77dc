"""In lessons 08 and 11, a recorded message that ends with a full stop has no cause after it."""

import pytest

from answers import WRONG, written
from feedlab import check

NEAR_MISSES = [
    (exercise, case)
    for exercise, cases in WRONG.items()
    for case in cases
    if exercise[:2] in ("08", "11") and case[-1].endswith(".")
]


@pytest.mark.parametrize(("exercise", "case"), NEAR_MISSES)
def test_a_near_miss_is_given_no_cause(exercise, case):
    *mistake, ending = case
    verdict = check(exercise, written(exercise, mistake if len(mistake) == 2 else mistake[0]))
    assert verdict.message.endswith(ending)
