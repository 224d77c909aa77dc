"""Other people's code: what is found in it, where it is said to be, and what the headline admits."""

import subprocess
import sys

import pytest
import torch
from torchvision.transforms import v2

import repository_loaders as loaders
from everyday_loaders import photo, rows, usual
from feedlab import diagnose
from feedlab.diagnosis.evidence import image_calls
from feedlab.diagnosis.report import Diagnosis
from feedlab.diagnosis.rules import RULES
from feedlab.diagnosis.rules.registry import Rule

PLENTY = 600  # seconds: each check ends long before, so no verdict depends on the clock
pytestmark = pytest.mark.slow


def each_form(forms):
    cases = [pytest.param(c, make, id=f"{c}-{n}") for c in forms for n, make in enumerate(forms[c])]
    return pytest.mark.parametrize(("code", "make"), cases)


def examined(loader, validation=None):
    found = diagnose(loader, seconds=PLENTY, training=True, validation=validation)
    assert not found.incomplete, found
    return found


def codes(findings):
    return [one.code for one in findings if one.code not in ("no-randomness", "padding")]


@each_form(loaders.FAULTS)
def test_a_mistake_gets_its_code_and_no_other(code, make):
    assert codes((found := examined(make())).faults) == [code], found


@each_form(loaders.ADVICE)
def test_what_may_be_deliberate_is_only_advice(code, make):
    found = examined(make())
    assert (codes(found.faults), codes(found.advice)) == ([], [code]), found


@pytest.mark.parametrize("kind", loaders.HEALTHY)
def test_a_look_alike_gets_no_finding(kind):
    found = examined(loaders.HEALTHY[kind]())
    assert not codes(found.faults + found.advice), found


@each_form(loaders.PAIRS)
def test_two_loaders_that_disagree(code, make):
    assert codes((found := examined(*make())).faults) == [code], found


@pytest.mark.parametrize("kind", loaders.HEALTHY_PAIRS)
def test_two_loaders_that_agree(kind):
    assert not (found := examined(*loaders.HEALTHY_PAIRS[kind]())).faults, found


def test_a_fault_of_validation_alone_is_said_to_be_there():
    found = examined(rows(usual), rows(lambda n: photo(n) * torch.nan, shuffle=False))
    assert next(f for f in found.faults if f.code == "not-finite").message.startswith(
        "In validation"
    )


def test_a_finding_names_the_users_line_and_opencv_is_left_as_it_was():
    imread = loaders.cv2.imread
    (fault,) = examined(loaders.with_opencv(loaders.TRAINING)).faults
    assert fault.place.startswith(f"line {loaders.with_opencv.__code__.co_firstlineno + 1} of ")
    assert fault.place.endswith("repository_loaders.py")
    assert loaders.cv2.imread is imread


def test_a_mean_on_the_wrong_scale_is_not_blamed_on_a_processor():
    normalise = v2.Normalize([123.7, 116.3, 103.5], [58.4, 57.1, 57.4])
    (fault,) = examined(rows(lambda n: normalise(photo(n) / 255))).faults
    assert fault.fix == "Divide the mean and the deviation by 255."
    (fault,) = examined(rows(lambda n: loaders.normalise(photo(n) / 255 / 255))).faults
    assert "do_rescale" not in fault.fix


def test_the_headline_begins_with_what_went_wrong(monkeypatch):
    def broken(*_):
        raise KeyError("the library has changed")

    assert diagnose([{"paths": ["a.jpg"]}]).headline.startswith("Incomplete: no images, sound")
    assert diagnose(rows(usual), seconds=1e-6).headline.startswith("Incomplete: the time ran out")
    assert diagnose(rows(usual), seconds=PLENTY).headline.startswith("No fault found")
    with monkeypatch.context() as patch:
        patch.setattr(image_calls.ImageCalls, "_on_transform", broken)
        found = diagnose(rows(usual), seconds=PLENTY)
    assert found.headline.startswith("Incomplete: a test broke")
    assert "the library has changed" in " ".join(found.unchecked)
    monkeypatch.setattr("feedlab.diagnosis.RULES", [*RULES, Rule(True, "new", "", "", "", broken)])
    assert diagnose(rows(usual), seconds=PLENTY).headline.startswith("Incomplete: a test broke")
    assert "do not trust the times" in Diagnosis([], [], [], 1, False, None, crowding=0.6).headline


def test_a_repository_may_have_its_own_package_called_datasets(tmp_path):
    (tmp_path / "datasets").mkdir()
    (tmp_path / "datasets/__init__.py").write_text("import torch\nROWS = torch.rand(64, 3, 9, 9)\n")
    (tmp_path / "mine.py").write_text(
        "import torch, datasets\n"
        "train = lambda: torch.utils.data.DataLoader(datasets.ROWS[:40], 8)\n"
        "held = lambda: torch.utils.data.DataLoader(datasets.ROWS[37:], 8)\n"
    )
    command = [
        sys.executable,
        "-m",
        "feedlab",
        "diagnose",
        "mine:train",
        "--validation",
        "mine:held",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "`split-overlap`. 3 validation" in done.stdout) == (1, True), (
        done.stderr
    )
