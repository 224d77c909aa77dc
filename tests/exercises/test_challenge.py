"""Right pipelines pass the gate, and every fault and every shortcut fails it."""

import random
import time

import pytest

import feedlab
from challenge_solution import solution
from feedlab.exercises.challenges import pool

pytestmark = pytest.mark.slow
KINDS = ["images", "clips"]
each_kind = pytest.mark.parametrize("kind", KINDS)
SYMPTOMS = {
    "order": ("fair mix", "same order", "of the 100 files"),
    "count": ("of the 100 files",),
    "labels": ("wrong label",),
    "draws": ("same random crops", "too few different places", "are flipped"),
}


def kind_of(challenge):
    return "images" if "PIL" in challenge.source else "clips"


@pytest.fixture(scope="module")
def challenges(tmp_path_factory):
    folder = tmp_path_factory.mktemp("challenge")
    drawn = [feedlab.challenge(seed, folder) for seed in range(9)]
    return {kind_of(challenge): challenge for challenge in drawn}


def scored(challenge, source):
    challenge.file.write_text(source, encoding="utf-8")
    return challenge.score(latency=0)


@each_kind
def test_the_best_counts_can_all_be_reached_at_once(challenges, kind):
    score = scored(challenges[kind], solution(kind))
    assert (score.symptoms, score.mark) == ([], 1)
    assert all(score.counts[name] > 0.9 * best for name, best in score.best.items())
    assert "100%" in score._repr_html_()


@each_kind
def test_mending_only_the_faults_passes_and_earns_less(challenges, kind):
    score = scored(challenges[kind], pool.source(kind, []))
    assert score.passed
    assert 0.4 <= score.mark < 0.85


@pytest.mark.parametrize(
    ("kind", "fault"),
    [(k, name) for name, edit in pool.FAULTS.items() for k in KINDS if (edit.only_for or "images") == k],
)  # fmt: skip
def test_each_fault_alone_fails_with_its_symptom(challenges, kind, fault):
    edit = pool.FAULTS[fault]
    score = scored(challenges[kind], pool.source(kind, [edit]))
    expected = SYMPTOMS.get(edit.part, ("not what the brief makes",))
    assert score.mark == 0
    assert any(words in " ".join(score.symptoms) for words in expected), score


SHRINK = {
    "images": ("v2.Resize(40)(image)", "v2.Resize(40)(v2.Resize(24)(image))"),
    "clips": ("resample(mono, rate, RATE)", "resample(resample(mono, rate, 8000), 8000, RATE)"),
}
SHORTCUTS = {
    "dropping samples": ("DataLoader(samples,", "DataLoader(samples[::2],", "50 of the 100 files"),
    "no flip": ("rng.random() < 0.5", "False", "0% of the samples are flipped"),
    "no random place": ("rng.randint(0, ", "max(0, ", "too few different places"),
    "one epoch replayed": ("    wholes, labels = torch.load", "    torch.manual_seed(0); random.seed(0)\n    wholes, labels = torch.load", "same random crops"),
    "larger batches": ("batch_size=16", "batch_size=50", "these sizes: [50, 50]"),
    "no batches": ("return DataLoader(", "return [] and DataLoader(", "these sizes: []"),
    "no to_model": ("def to_model", "def other", "no function `to_model`"),
}  # fmt: skip


@each_kind
@pytest.mark.parametrize("shortcut", [*SHORTCUTS, "shrinking"])
def test_a_shortcut_fails(challenges, kind, shortcut):
    old, new, symptom = SHORTCUTS.get(shortcut) or (*SHRINK[kind], "not what the brief makes")
    assert old in solution(kind)
    score = scored(challenges[kind], solution(kind).replace(old, new))
    assert score.mark == 0
    assert symptom in repr(score)


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("images", "    image = ImageOps.exif", '    image.draft("RGB", (120, 120))\n    image = ImageOps.exif'),
        ("images", "v2.Resize(40)(image)", "image.resize((60, 40), Image.Resampling.BICUBIC)"),
        ("images", "shuffle=True", "shuffle=True, num_workers=1"),
        ("clips", "rate, RATE)", "rate, RATE, lowpass_filter_width=32)"),
    ],
)  # fmt: skip
def test_other_right_ways_pass(challenges, kind, old, new):
    assert old in solution(kind)
    assert scored(challenges[kind], solution(kind).replace(old, new)).symptoms == []


@pytest.mark.parametrize("seed", ["Ada", "Bo", "Chloé", "丁", "s1234567", 42])
def test_a_seeds_pipeline_runs_fails_and_can_be_solved(seed, tmp_path):
    challenge = feedlab.challenge(seed, tmp_path)
    unchanged = scored(challenge, challenge.source)
    assert not unchanged.passed
    assert unchanged.counts == unchanged.start
    assert all(unchanged.start[name] > 1.5 * best for name, best in unchanged.best.items())
    assert scored(challenge, solution(kind_of(challenge))).mark == 1


def test_data_that_travels_uncounted_fails(challenges, tmp_path):
    elsewhere = solution("images").replace(
        'folder / "all.pt"', f"type(folder)({str(tmp_path / 'x')!r})"
    )
    assert "nowhere but in `folder`" in repr(scored(challenges["images"], elsewhere))
    by_index = (
        solution("images")
        + """
make, convert_batch, KEPT = make_loader, to_model, []
def make_loader(*arguments):
    KEPT[:] = make(*arguments)
    return range(len(KEPT))
def to_model(number):
    return convert_batch(KEPT[number])
"""
    )
    score = scored(challenges["images"], by_index)
    assert (score.mark, "too few to hold" in repr(score)) == (0, True)


def test_a_name_draws_one_pipeline_however_it_is_typed_and_a_class_gets_many(tmp_path):
    assert feedlab.challenge(" ada  LOVELACE", tmp_path) is feedlab.challenge(
        "Ada Lovelace", tmp_path
    )
    assert len({feedlab.challenge(f"student {n}", tmp_path).source for n in range(30)}) == 30
    for seed, kind in enumerate(KINDS * 100):
        compile(pool.source(kind, pool.draw(kind, random.Random(seed))), kind, "exec")


def test_starting_again_keeps_an_edited_pipeline(tmp_path, capsys):
    challenge = feedlab.challenge("Ada", tmp_path)
    challenge.start()
    assert challenge.file.read_text("utf-8") in capsys.readouterr().out
    challenge.file.write_text("mine")
    challenge.start()
    assert challenge.file.read_text() == "mine"


def test_the_placeholder_seed_is_pointed_out_and_a_score_records_what_it_scored(tmp_path):
    unset, own = (feedlab.challenge(seed, tmp_path) for seed in ("Your Name", "s1"))
    assert "put your student id" in repr(unset)
    assert "student id" not in repr(own)
    before = time.time()
    (record,) = scored(own, own.source)._repr_mimebundle_().values()
    assert before <= record.pop("time") <= time.time()
    assert record == {"seed": "s1", "source": own.source, "mark": 0}
