"""Every check passes right answers, however they are written, and refuses wrong ones."""

import functools
import inspect

import numpy as np
import pytest
import torch

from answers import RIGHT, WRONG, answer, written
from feedlab import check
from feedlab.exercises import all_exercises

each_exercise = pytest.mark.parametrize("exercise", all_exercises())


def each_case(answers):
    numbered = [(name, n, case) for name, cases in answers.items() for n, case in enumerate(cases)]
    cases = [pytest.param(name, case, id=f"{name}-{n}") for name, n, case in numbered]
    return pytest.mark.parametrize(("exercise", "case"), cases)


@each_exercise
def test_the_solution_passes_in_silence(exercise, capfd):
    assert check(exercise, answer(exercise), strict=True).passed
    assert capfd.readouterr().err == ""


@each_exercise
def test_an_untouched_exercise_is_not_started_and_fails_a_strict_check(exercise):
    untouched = answer(exercise, solved=False)
    assert check(exercise, untouched).status == "not started"
    with pytest.raises(AssertionError, match="Not started"):
        check(exercise, untouched, strict=True)


@each_exercise
def test_a_missing_return_is_rejected(exercise):
    assert check(exercise, lambda *arguments: None).status == "wrong"


@each_exercise
def test_two_mistakes_and_two_other_right_ways_are_on_record(exercise):
    assert len({case[-1] for case in WRONG[exercise]}) >= 2
    assert len(RIGHT.get(exercise, [])) >= 2


@each_case(WRONG)
@pytest.mark.slow
def test_a_mistake_is_named(exercise, case):
    *mistake, message = case
    verdict = check(exercise, written(exercise, mistake if len(mistake) == 2 else mistake[0]))
    assert verdict.status == "wrong"
    assert message in verdict.message


@each_case(RIGHT)
@pytest.mark.slow
def test_another_right_way_passes(exercise, case):
    verdict = check(exercise, written(exercise, case))
    assert verdict.passed, verdict.message


@pytest.mark.parametrize("exercise", ["03-one-second", "10-speech"])
def test_resampling_with_no_filter_passes_with_a_word_on_aliasing(exercise):
    (unfiltered,) = [f for f in RIGHT[exercise] if "interpolated" in getattr(f, "__name__", "")]
    assert "alias" in check(exercise, unfiltered, strict=True).message
    assert "alias" not in check(exercise, answer(exercise), strict=True).message


def with_numbers_as(convert, value):
    if type(value) in (int, float):
        return convert(value)
    if type(value) in (list, tuple) and len(value) < 1000:
        return type(value)(with_numbers_as(convert, one) for one in value)
    if type(value) is dict:
        return {key: with_numbers_as(convert, one) for key, one in value.items()}
    return value


NUMBERS = {
    "NumPy": lambda number: np.array(number)[()],
    "PyTorch": lambda number: torch.tensor(np.array(number)),
}


@each_exercise
@pytest.mark.slow
def test_a_right_answer_may_hold_numpys_or_pytorchs_numbers(exercise):
    right, changed = answer(exercise), []
    wants_json = exercise == "16-coco"
    if wants_json or not inspect.isfunction(right) or inspect.isgeneratorfunction(right):
        return
    for name, convert in NUMBERS.items():

        def noting(number, convert=convert):
            changed.append(number)
            return convert(number)

        verdict = check(
            exercise,
            functools.wraps(right)(lambda *a, **k: with_numbers_as(noting, right(*a, **k))),
        )
        assert verdict.passed or not changed, (name, verdict.message)
        if not changed:
            return
