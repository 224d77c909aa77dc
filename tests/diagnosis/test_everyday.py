import cProfile
import importlib.util
import sys

import pytest

from everyday_loaders import ADVICE, FAULTS, HEALTHY
from feedlab import diagnose
from feedlab.base.paths import course_dir

PLENTY = 600  # seconds: each check ends long before, so no verdict depends on the clock
CASES = course_dir().parent / "shared" / "cases" / "loaders.py"


def each_form(forms):
    cases = [pytest.param(c, make, id=f"{c}-{n}") for c in forms for n, make in enumerate(forms[c])]
    return pytest.mark.parametrize(("code", "make"), cases)


def examined(make, training=True):
    return diagnose(make(), seconds=PLENTY, training=training)


def codes(findings):
    return [finding.code for finding in findings]


@each_form(FAULTS)
@pytest.mark.slow
def test_a_mistake_gets_its_code_and_no_other(code, make):
    assert codes((found := examined(make)).faults) == [code], found


@each_form(ADVICE)
@pytest.mark.slow
def test_what_may_be_deliberate_is_only_advice(code, make):
    found = examined(make)
    assert code in codes(found.advice), found
    assert not found.faults, found


@pytest.mark.parametrize("kind", HEALTHY)
@pytest.mark.slow
def test_a_healthy_training_loader_has_no_fault(kind):
    found = examined(HEALTHY[kind])
    assert not found.faults, found
    assert not [gap for gap in found.unchecked if "raised" in gap]


@pytest.mark.parametrize("kind", ["the usual", "a shuffled stream"])
@pytest.mark.slow
def test_a_good_training_loader_gets_no_advice(kind):
    assert not examined(HEALTHY[kind]).advice


def test_evaluation_may_be_sorted_and_the_same_every_time():
    for make in (FAULTS["one-class-batches"][0], ADVICE["no-randomness"][0]):
        found = examined(make, training=False)
        assert not found.faults + found.advice


def test_it_sees_as_much_under_another_profiler_which_goes_on_working():
    with cProfile.Profile() as outer:
        hook = sys.getprofile()
        found = examined(FAULTS["exif-ignored"][0])
        assert sys.getprofile() is hook
        codes([])
    assert codes(found.faults) == ["exif-ignored"]
    assert found.stages
    assert any(getattr(entry.code, "co_name", "") == "codes" for entry in outer.getstats())


@pytest.mark.slow
@pytest.mark.skipif(not CASES.exists(), reason="the collected cases are not beside this checkout")
def test_the_collected_cases():
    spec = importlib.util.spec_from_file_location("collected_loaders", CASES)
    spec.loader.exec_module(cases := importlib.util.module_from_spec(spec))
    for name, (code, make) in cases.MISTAKES.items():
        found = examined(make)
        assert code in codes(found.advice if code in cases.ADVICE else found.faults), name
    for name, make in cases.HEALTHY.items():
        assert not examined(make).faults, name
