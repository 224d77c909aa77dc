"""The two training scripts, from a copy of the recipes: they learn, and they resume exactly."""

import json
import re
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise

import pytest
import torch
from safetensors.torch import load_file

import feedlab
import tiny_models
from editions import ROOT
from feedlab.recipes.training import _checksum, schedule
from sample_files import make

WATCHED = ROOT / "tests/support/watched_script.py"
SPEECH = [ROOT / "data/speech", "--table", ROOT / "data/transcripts/english.csv", "--skip-unusable"]
SKY, SWIN = [ROOT / "data/sky"], "microsoft/swin-tiny-patch4-window7-224"
heavy = pytest.mark.heavy

# The script, a checkpoint or its maker, arguments, the rows to train on, and the batch to be killed at.
JOBS = {
    "tiny ResNet": ("images", tiny_models.resnet, [*SKY, "--lr", 0.02, "--batch-size", 8, "--accumulate", 2, "--mix", "--epochs", 3], 225, 25),
    "tiny wav2vec2": ("speech", tiny_models.ctc, [*SPEECH, "--lr", 0.01, "--seconds", 8, "--accumulate", 2, "--epochs", 2], 95, 15),
    "Swin": ("images", SWIN, [*SKY, "--batch-size", 8, "--epochs", 1, "--workers", 1], 225, 12),
    "wav2vec2": ("speech", tiny_models.WAV2VEC2, [*SPEECH, "--seconds", 8, "--epochs", 1], 95, 6),
    "Whisper": ("speech", tiny_models.WHISPER, [*SPEECH, "--language", "english", "--batch-size", 4, "--freeze-encoder", "--epochs", 1], 96, 10),
}  # fmt: skip


class Job:
    def __init__(self, name, folder):
        kind, checkpoint, arguments, self.rows, self.kill_at = JOBS[name]
        if callable(checkpoint):
            checkpoint(checkpoint := folder / "pretrained")
        else:
            feedlab.fetch(checkpoint, whole=True)
        script = feedlab.copy_recipes(folder) / f"train_{kind}.py"
        self.folder, self.command = (
            folder,
            [script, *arguments, "--checkpoint", checkpoint, "--save-every", 2],
        )

    def arguments(self, name, kill_at=0):
        return [self.folder / f"{name}.log", kill_at, *self.command, "--output", self.folder / name]

    def on_two_ranks(self, name, kill_at=0):
        return feedlab.torchrun(WATCHED, *self.arguments(name, kill_at), nproc_per_node=2).outputs[
            0
        ]

    def alone(self, name, *more):
        command = [sys.executable, WATCHED, *map(str, [*self.arguments(name), *more])]
        return subprocess.run(command, capture_output=True, text=True)

    def batches(self, name):
        logs = self.folder.glob(f"{name}.log-*")
        return [json.loads(line) for log in logs for line in log.read_text().splitlines()]

    def weights(self, name):
        return load_file(self.folder / name / "model/model.safetensors")


@pytest.fixture(
    scope="module",
    params=[pytest.param(n, marks=pytest.mark.slow if "tiny" in n else heavy) for n in JOBS],
)
def job(request, tmp_path_factory):
    """One run that was never stopped, and one that was killed."""
    job = Job(request.param, tmp_path_factory.mktemp("a project é"))
    job.name, job.said = request.param, job.on_two_ranks("calm")
    with pytest.raises(RuntimeError):
        job.on_two_ranks("killed", job.kill_at)
    shutil.copytree(job.folder / "killed", job.folder / "moved")
    yield job
    shutil.rmtree(job.folder)


def test_it_learns(job):
    print(job.said)
    losses = [float(loss) for loss in re.findall(r"epoch \d: loss ([\d.]+)", job.said)]
    scores = [float(score) for score in re.findall(r"(?:accuracy|WER) ([\d.]+)%", job.said)]
    assert all(later < earlier for earlier, later in pairwise(losses))
    assert len(scores) == len(losses) + 1 > 1
    if "accuracy" in job.said:
        assert scores[-1] > max(scores[0], 40)  # the commonest class has 36%
        assert "on 56 images" in job.said
    elif "tiny" not in job.name:
        assert scores[-1] < scores[0]


def test_killed_on_two_ranks_and_resumed_it_ends_with_the_same_weights(job):
    assert re.search(r"resumed [1-9]\d% into epoch", job.on_two_ranks("killed"))
    torch.testing.assert_close(job.weights("killed"), job.weights("calm"), rtol=0, atol=0)


def test_resumed_on_one_rank_it_sees_every_sample_once(job):
    saved = torch.load(job.folder / "moved/checkpoint.pt")["loader"]["loader"]
    kept = [b for b in job.batches("calm") if b[:2] < [saved["epoch"], saved["seen"]]]
    run = job.alone("moved")
    assert run.returncode == 0, run.stderr
    seen = Counter(
        (epoch, index) for epoch, _, indices in kept + job.batches("moved") for index in indices
    )
    epochs = job.command[job.command.index("--epochs") + 1]
    assert saved["seen"] and seen == {
        (e, index): 1 for e in range(epochs) for index in range(job.rows)
    }


@pytest.mark.slow
def test_it_never_writes_into_a_folder_that_is_not_its_own(tmp_path):
    job = Job("tiny ResNet", tmp_path)
    (tmp_path / "theirs").mkdir()
    torch.save({"model": {}}, file := tmp_path / "theirs/checkpoint.pt")
    before = file.read_bytes()
    assert "other data or another model" in job.alone("theirs").stderr
    assert "holds other files" in job.alone("pretrained").stderr
    assert file.read_bytes() == before


def test_a_run_knows_its_data_in_another_folder_and_tells_it_from_other_files(tmp_path):
    layouts = {"one": ["a/1.jpg", "b/2.jpg"], "moved": ["a/1.jpg", "b/2.jpg"], "renamed": ["a/1.jpg", "b/3.jpg"], "classes": ["a/1.jpg", "c/2.jpg"]}  # fmt: skip
    tables = [
        feedlab.recipes.load_splits(make(tmp_path / name, paths)) for name, paths in layouts.items()
    ]
    one, moved, *others = (_checksum(splits["train"]) for splits in tables)
    assert one == moved and one not in others


def test_the_schedule_warms_up_and_then_only_falls():
    rates = [schedule(step / 100) for step in range(101)]
    assert rates[:11] == sorted(rates[:11]) and rates[10:] == sorted(rates[10:], reverse=True)
    assert (rates[0], rates[10], rates[100]) == pytest.approx((0, 1, 0))
