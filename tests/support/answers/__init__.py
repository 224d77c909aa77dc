"""Answers that the checks must judge correctly. Each lesson's file has these dicts, by exercise id.

- WRONG: `(old, new, message)`, an edit to the lesson's solution, or `(function, message)`.
  The check must refuse it, with `message` in what it says.
- RIGHT: `(old, new)`, or a function: right answers, written differently from the solution.
- NEAR_MISSES, if it needs them: like WRONG, but each matches no known mistake, and ends in a
  pattern that says where the message must stop.
"""

from importlib import import_module

from lessons import LESSONS, definitions, exercises

_FILES = [import_module(f"answers.lesson{lesson}") for lesson in LESSONS]
WRONG = {exercise: cases for file in _FILES for exercise, cases in file.WRONG.items()}
RIGHT = {exercise: cases for file in _FILES for exercise, cases in file.RIGHT.items()}


def answer(exercise, **options):
    """The lesson's own function for an exercise. `options` are those of `definitions`."""
    name = exercises(exercise[:2])[exercise]
    return definitions(exercise[:2], name, **options)[name]


def written(exercise, case):
    """A function, or the solution after the edit `(old, new)`."""
    return case if callable(case) else answer(exercise, edit=case)
