import itertools
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from accelerate import Accelerator
from datasets import Array2D, Array3D, Dataset, Features
from torch.utils.data import DataLoader
from torchaudio.functional import resample

import diagnose_manual
import everyday_loaders
import repository_loaders
import sample_loaders
from feedlab import diagnose, recipes
from feedlab.diagnosis import examination
from feedlab.diagnosis.evidence import Evidence, mutation
from feedlab.diagnosis.evidence.inspection import Inspection
from feedlab.diagnosis.findings import Finding
from feedlab.diagnosis.rules import RULES
from feedlab.diagnosis.stages import measuring
from feedlab.widgets.diagnosis import ShownDiagnosis as Diagnosis
from feedlab.widgets.markup import BLUE, GREEN, RED
from sample_loaders import FAULTY, HEALTHY, each, numpy_noise, own_noise, stored_photos

PLENTY = 600  # seconds: each check ends long before, so no verdict depends on the clock


def codes(findings):
    return [finding.code for finding in findings]


@pytest.mark.parametrize("kind", HEALTHY)
@pytest.mark.slow
def test_a_healthy_loader_has_no_fault(kind):
    found = diagnose(HEALTHY[kind](), seconds=PLENTY)
    assert not found.faults, found
    assert found.batches > 0
    assert not [gap for gap in found.unchecked if "time ran out" in gap]
    assert not [gap for gap in found.unchecked if "raised" in gap]


@pytest.mark.parametrize(("wanted", "make"), FAULTY, ids=[wanted for wanted, _ in FAULTY])
@pytest.mark.slow
def test_a_seeded_fault_is_found_and_no_other(wanted, make):
    found = diagnose(make(), seconds=PLENTY)
    assert codes(found.faults) == wanted.split(), found
    report = " ".join(repr(found).split())
    for fault in found.faults:
        place = f" See {fault.place}." * bool(fault.place)
        assert f"`{fault.code}`. {fault.message}{place} Fix: {fault.fix}" in report


def test_every_code_is_seeded_and_documented():
    seeded = {code for wanted, _ in FAULTY for code in wanted.split()}
    seeded |= {*everyday_loaders.FAULTS, *repository_loaders.FAULTS, *repository_loaders.PAIRS}
    seeded |= {"ranks-overlap", "labels-ignored", "labels-unmasked"}  # test_on_ranks, test_chat
    assert seeded == {rule.code for rule in RULES if rule.is_fault}
    manual = diagnose_manual.MANUAL.read_text(encoding="utf-8")
    assert diagnose_manual.with_tables(manual) == manual, "run tools/diagnose_manual.py"
    assert not [rule.code for rule in RULES if f"| `{rule.code}` |" not in manual]


def test_slow_storage_and_settings_get_advice():
    def advice(values, kind=None):
        rows = Dataset.from_dict({"image": values}, kind and Features(image=kind))
        return codes(diagnose(DataLoader(rows.with_format("torch"), 2)).advice)

    pixels = np.random.rand(4, 3, 48, 48).astype(np.float32)
    assert "nested-lists" in advice(pixels)
    assert advice(pixels, Array3D((3, 48, 48), "float32")) == ["float-storage"]
    assert "small-arrays" in advice(pixels[:, 0], Array2D((48, 48), "float32"))
    assert "wide-dtype" in codes(diagnose(DataLoader(stored_photos(), 8)).advice)
    assert codes(diagnose([{"attention_mask": torch.eye(9, dtype=torch.long)}]).advice) == [
        "padding"
    ]
    assert not diagnose(HEALTHY["batch_loader"]()).advice
    busy = DataLoader(range(4), multiprocessing_context="spawn", num_workers=1)
    busy.num_workers = 999
    evidence = Evidence([busy], busy, False, None, Inspection({}))
    found = [one for rule in RULES if not rule.is_fault for one in rule.findings(evidence)]
    assert codes(found) == ["too-many-workers", "workers-restart"]


@pytest.mark.cuda
def test_on_a_gpu_values_are_checked_pinning_is_advised_and_its_random_state_is_kept():
    torch.ones(1, device="cuda")
    state = torch.cuda.get_rng_state()
    found = diagnose(each(torch.clone, num_workers=1), lambda batch: torch.rand(9, device="cuda"))
    assert "not-pinned" in codes(found.advice)
    assert state.equal(torch.cuda.get_rng_state())
    assert codes(diagnose([sample_loaders.photos().cuda() / 255 / 255]).faults) == [
        "rescaled-twice"
    ]


def test_the_wait_and_the_budget_on_a_clock_of_our_own(monkeypatch):
    now = [0.0]

    def spend(seconds):
        now[0] += seconds
        return torch.ones(2)

    for module in (examination, measuring, mutation):
        monkeypatch.setattr(module, "perf_counter", lambda: now[0])
    found = diagnose((spend(0.3) for _ in itertools.count()), lambda _: spend(0.1), seconds=5)
    assert (found.waiting, found.ceiling) == pytest.approx((0.75, 4))
    assert codes(found.advice) == ["waiting"]
    assert 4 < now[0] < 6
    now[0] = 0
    slow = diagnose(DataLoader(range(99), collate_fn=lambda _: spend(4)), id, seconds=10)
    assert now[0] <= 6 * 4  # two reads, as the first pays for imports, and the fewest batches
    assert "the time ran out" in " ".join(slow.unchecked)
    assert not diagnose((spend(0.01) for _ in range(9)), lambda _: spend(0.1)).advice


def test_it_says_when_it_has_consumed_its_input():
    class Wrapper(torch.utils.data.IterableDataset):
        def __init__(self):
            self.rows = iter(range(9))

        def __iter__(self):
            return self.rows

    for one_shot in (
        iter([torch.ones(2)]),
        DataLoader(Wrapper()),
        DataLoader(range(9), sampler=iter(range(9))),
    ):
        found = diagnose(one_shot)
        assert found.consumed
        assert "are consumed: make a new one" in " ".join(repr(found).split())
    assert not diagnose([torch.ones(2)]).consumed


@pytest.mark.parametrize(
    "make",
    [
        lambda: each(lambda p: numpy_noise(own_noise(p)) + random.random(), shuffle=True),
        lambda: each(numpy_noise, shuffle=True, generator=torch.Generator().manual_seed(1)),
        lambda: each(numpy_noise, shuffle=True, num_workers=1, persistent_workers=True),
        lambda: recipes.OnDevice(
            each(lambda p: [numpy_noise(p)], num_workers=1, persistent_workers=True), "cpu", {}
        ),
        lambda: sample_loaders.wrapped(sample_loaders.flips),
        lambda: sample_loaders.two_ranks(
            DataLoader(range(64), 4, shuffle=True), use_seedable_sampler=True
        ),
    ],
)
def test_an_epoch_is_the_same_with_and_without_a_diagnosis_before_it(make, monkeypatch):
    def epoch(before):
        monkeypatch.setattr(sample_loaders, "OWN", np.random.default_rng(0))
        for seed in (random.seed, np.random.seed, torch.manual_seed):
            seed(0)
        before(loader := make())
        return list(loader)

    def examined(loader):
        assert diagnose(loader, lambda _: torch.rand(1), seconds=PLENTY).batches > 0

    torch.testing.assert_close(epoch(examined), epoch(id))


def test_a_prepared_loader_is_not_left_in_mid_epoch():
    accelerator = Accelerator(cpu=True)
    loader = accelerator.prepare(DataLoader(range(2000)))
    assert 0 < diagnose(loader).batches < len(loader)
    assert not accelerator.gradient_state.in_dataloader


def test_a_stated_rate_is_held_against_the_models():
    batches = [{"audio": torch.rand(2, 99), "sampling_rate": [8000, 8000]}]
    assert codes(diagnose(batches, sampling_rate=16000).faults) == ["sampling-rate"]
    assert not diagnose(batches, sampling_rate=8000).faults


def test_raw_clips_and_resampling_are_held_against_the_models_rate():
    def at(rate):
        def row(n):
            return resample(torch.from_numpy(everyday_loaders.clip(n)), 8000, rate)

        return codes(diagnose(everyday_loaders.rows(row, 8), sampling_rate=16000).faults)

    assert [at(8000), at(22050), at(16000)] == [["sampling-rate"], ["sampling-rate"], []]


def test_what_could_not_be_checked_is_said_and_a_columns_name_stays_text():
    found = diagnose([{"<b>$x$</b>": torch.tensor([torch.nan]), "odd": object()}])
    assert "['odd']" in " ".join(found.unchecked)
    assert "pass a `step`" in " ".join(found.unchecked)
    assert "&lt;b&gt;<span>$</span>x" in found._repr_html_()


def test_the_page_colours_each_finding_and_folds_what_was_not_checked():
    fault, advice = Finding("empty", "None came."), Finding("padding", "Much of it.")
    page = Diagnosis([fault], [advice], ["One gap."], 3, False, 0.25)._repr_html_()
    shown, folded = page.split("<details>")
    assert shown.index(RED) < shown.index("None came.") < shown.index(BLUE) < shown.index("Much of")
    assert "1 fault found in 3 batches" in shown
    assert "1.33×" in shown
    assert GREEN not in shown
    assert "not checked (1)" in folded
    assert "One gap." in folded
    assert GREEN in Diagnosis([], [], [], 1, False, None)._repr_html_()


@pytest.mark.slow
def test_a_printed_diagnosis_imports_no_library_that_the_loader_does_not_use():
    code = "import sys, feedlab; repr(feedlab.diagnose([[1]])); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], check=True, stdout=-1, text=True).stdout
    assert "feedlab.diagnosis.findings" in loaded
    assert not {"datasets", "torchvision", "transformers", "matplotlib", "ipywidgets"} & {
        *loaded.split()
    }


def test_misuse_is_explained():
    for arguments, message in [
        ([{"x": 1}], "single batch in a list"),
        ([stored_photos()], "in a DataLoader"),
        ([[], 1], "step must"),
    ]:
        with pytest.raises(TypeError, match=message):
            diagnose(*arguments)
    with pytest.raises(ValueError, match="above zero"):
        diagnose([], seconds=0)
