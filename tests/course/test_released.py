"""What was written against a release keeps working. tools/release_fixtures.py saves a release."""

import inspect
import re

import pytest

import claims
import feedlab
import walks
from editions import SOURCES
from feedlab.exercises import all_exercises
from feedlab.widgets.quiz import all_quizzes
from release_fixtures import SEEDS, fingerprint, load

RELEASES = {"2e19866": 12, "d33f0aa": 18}  # with the number of solved lessons


@pytest.fixture(params=RELEASES)
def release(request):
    saved = load(request.param)
    assert len(saved["solutions"]) == RELEASES[request.param]
    return saved


def code_of(release, lesson=""):
    lessons = [cells for name, cells in release["solutions"].items() if name.startswith(lesson)]
    return [code for cells in lessons for _, code in cells]


def test_every_released_function_takes_its_arguments_as_before(release):
    compared = set()
    for place, old in release["signatures"].items():
        file, name = place.split(":")
        home = feedlab.tfrecord if "tfrecord" in file else feedlab
        if name in home.__all__:
            now, positional = inspect.signature(getattr(home, name)), old["positional"]
            assert list(now.parameters)[: len(positional)] == positional, name
            now.bind(*positional, **dict.fromkeys(old["keywords"], 0))
            now.bind(*positional[: len(positional) - old["defaults"]])
            compared.add(name)
    assert compared >= set(release["documented"]) > set()


def test_every_released_id_and_lesson_name_is_kept(release):
    code = "\n".join(code_of(release))
    assert set() < set(re.findall(r'^check\("(.+?)"', code, re.M)) <= set(all_exercises())
    assert set() < set(re.findall(r'quiz\("(.+?)"', code)) <= set(all_quizzes())
    assert set(release["solutions"]) <= {source.stem for source in SOURCES}


def test_a_seed_draws_the_challenge_that_it_drew_in_the_release(tmp_path):
    now = {seed: fingerprint(feedlab.challenge(seed, tmp_path).source) for seed in SEEDS}
    assert now == load("d33f0aa")["challenges"]


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("release", "lesson"),
    [(release, f"{number:02}") for release, count in RELEASES.items() for number in range(count)],
    indirect=["release"],
)
def test_a_released_notebook_runs_and_its_text_is_still_true(release, lesson, tmp_path):
    cells = walks.run(code_of(release, lesson), tmp_path)
    assert cells
    found = walks.problems(lesson, cells, figures=None)
    assert not found, found
    for cell in cells:
        text = claims.text_of(cell.outputs)
        assert not broken_then(release, lesson, cell.source, text), text


def broken_then(release, lesson, code, output):
    """The first claim that the output contradicts, of those that the release itself made."""
    then = {}
    if in_one_file := release["claims"].get("claims.py"):
        exec(in_one_file, then)
        return then["broken"](lesson, code, output)
    exec(release["claims"][f"support/claims/lesson{lesson}.py"], then)
    return claims.first_broken([*then["CLAIMS"], *then.get("ON_SAMPLE", [])], code, output)
