"""Lesson 17's recipe, and the lesson on speech that is unlike ours."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils.data import DataLoader
from torchaudio.functional import resample

import feedlab
import tiny_models
import walks
from feedlab import recipes
from sample_files import encoded_by_ffmpeg, make, tone

WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"


@pytest.fixture(scope="module")
def collators():
    feedlab.fetch(WAV2VEC2, WHISPER, whole=True)
    return {
        WAV2VEC2: recipes.SpeechCollator(WAV2VEC2),
        WHISPER: recipes.SpeechCollator(WHISPER, language="english"),
    }


def row(text, seconds=1.0, rate=44_100):
    stereo = np.random.default_rng(0).normal(0, 0.1, (round(seconds * rate), 2))
    soundfile.write(file := io.BytesIO(), stereo, rate, format="WAV")
    return {"audio": {"bytes": file.getvalue(), "path": "clip.wav"}, "text": text}


def test_a_ctc_batch_has_both_paddings_and_no_mask_that_the_model_does_not_want(collators):
    batch = collators[WAV2VEC2]([row("No."), row("Oh, no [sic]", 0.5, 8000), row("")])
    assert list(batch) == ["input_values", "labels"]
    assert batch["input_values"].shape == (3, 16_000)
    assert batch["labels"].tolist() == [[9, 8, -100, -100, -100], [8, 11, 4, 9, 8], [-100] * 5]


def test_whispers_labels_have_one_end_and_no_start(collators):
    batch = collators[WHISPER]([row("No."), row("Thank you very much.")])
    assert batch["input_features"].shape == (2, 80, 3000)
    short, long = (labels[labels != -100].tolist() for labels in batch["labels"])
    tokenizer = collators[WHISPER].tokenizer
    assert tokenizer.decode(short) == "<|en|><|transcribe|><|notimestamps|>No.<|endoftext|>"
    assert len(short) < len(long) == batch["labels"].shape[1]


@pytest.mark.parametrize(
    ("checkpoint", "bad", "cause"),
    [
        (WAV2VEC2, ("folder 9",), "'FOLDER 9': it has characters that are not in the vocabulary"),
        (WAV2VEC2, ("hello", (400 + 4 * 320) / 16_000, 16_000), "too short"),
        (WHISPER, (None,), "clip.wav: it has no text"),
        (WAV2VEC2, ("empty", 0), "clip.wav. It holds no samples"),
        (WAV2VEC2, ("rock & roll",), "not in the vocabulary"),
        (WHISPER, ("long", 30.5, 8000), "too long for Whisper"),
        (WHISPER, ("word " * 500,), "too long for Whisper"),
    ],
)
def test_what_would_go_wrong_in_silence_is_refused(collators, checkpoint, bad, cause):
    collators[checkpoint]([row("hello", (400 + 5 * 320) / 16_000, 16_000)])
    with pytest.raises(ValueError, match=cause):
        collators[checkpoint]([row("fine"), row(*bad)])


def test_a_batch_of_silence_has_a_column_of_labels_and_an_apostrophe_may_be_curly(collators):
    assert collators[WAV2VEC2]([row("[noise]")])["labels"].tolist() == [[-100]]
    assert collators[WAV2VEC2].normalise("“Don\u2019t!”") == "DON'T"


@pytest.mark.parametrize("checkpoint", [WAV2VEC2, WHISPER])
def test_labels_read_back_as_their_text_and_a_row_may_hold_a_path(collators, checkpoint, tmp_path):
    (file := tmp_path / "memo.m4a").write_bytes(encoded_by_ffmpeg("ipod", "aac"))
    table = pd.DataFrame({"audio": [file, str(file)], "text": ["HELLO", "ALL GOOD"]}, index=[1, 0])
    (batch,) = recipes.resumable_loader(table, 2, shuffle=False, collate_fn=collators[checkpoint])
    assert collators[checkpoint].texts_of(batch["labels"]) == ["HELLO", "ALL GOOD"]


def test_word_errors_ignore_case_and_punctuation():
    assert recipes.word_errors(["Yes, I'm here.", "no"], ["yes I'M hear", "oh no"]) == (2, 4)
    assert recipes.word_errors([], []) == (0, 0)  # a rank may get no clip


def test_unusable_clips_are_all_named_before_training(collators, tmp_path, capsys):
    make(
        tmp_path,
        {"good.wav": tone(), "digit.wav": tone(), "cut.wav": tone()[:999], "mute.wav": tone()},
    )
    make(tmp_path, {"list.csv": "file,text\ngood.wav,yes\ndigit.wav,4\ncut.wav,no\nmute.wav,\n"})
    rows = recipes.load_splits(tmp_path)["train"]
    with pytest.raises(
        ValueError, match=r"(?s)3 of 4.*digit\.wav.*cut\.wav.*mute\.wav.*skip_unusable"
    ):
        recipes.usable_clips(rows, collators[WAV2VEC2])
    kept = recipes.usable_clips(rows, collators[WAV2VEC2], skip_unusable=True)
    assert (kept["text"][:], kept["seconds"][:]) == (["yes"], [1.0])
    frame = pd.DataFrame({"audio": [tmp_path / "good.wav"], "text": ["yes"]}, index=[7])
    assert recipes.usable_clips(frame, collators[WAV2VEC2])["seconds"][:] == [1.0]
    assert "digit.wav" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wav2vec2", "w2v-bert"])
@pytest.mark.parametrize("seconds", [0.15, 0.83])
def test_a_ctc_model_trains_on_a_short_clip_and_makes_the_frames_that_were_counted(
    kind, seconds, tmp_path
):
    model = tiny_models.ctc(tmp_path, kind).train()
    collator = recipes.SpeechCollator(str(tmp_path))
    result = model(**collator([row("no", seconds, 16_000)]))
    assert result.loss.isfinite()
    assert seconds < 0.2 or result.logits.shape[1] - collator.frames_of(
        round(seconds * 16_000)
    ) in (0, 1)


def test_whisper_needs_its_language(collators):
    with pytest.raises(ValueError, match="the `language`"):
        recipes.SpeechCollator(WHISPER)


@given(st.lists(st.integers(1, 80).map(lambda n: n / 4), min_size=1), st.integers(1, 40))
def test_batches_keep_to_the_budget_and_lose_nothing(seconds, budget):
    one, other = (list(recipes.BatchesBySeconds(seconds, budget)) for _ in range(2))
    assert one == other
    assert sorted(clip for batch in one for clip in batch) == list(range(len(seconds)))
    assert all(len(b) == 1 or len(b) * max(seconds[clip] for clip in b) <= budget for b in one)


def test_each_epoch_has_other_batches():
    sampler = recipes.BatchesBySeconds(torch.linspace(1, 2, 60).tolist(), 10)
    assert {*map(frozenset, sampler)} != {*map(frozenset, sampler)}


@pytest.mark.slow
def test_it_works_in_a_spawned_worker():
    collator = recipes.SpeechCollator(WAV2VEC2, str.upper)
    rows = [row("yes"), row("no", 0.5)]
    (batch,) = DataLoader(
        rows, 2, collate_fn=collator, num_workers=1, multiprocessing_context="spawn"
    )
    torch.testing.assert_close(batch, collator(rows))


@pytest.mark.slow
@pytest.mark.parametrize("checkpoint", [WAV2VEC2, WHISPER])
def test_diagnose_finds_no_fault(collators, checkpoint):
    rows = feedlab.load("prompts")["test"].filter(
        lambda text: "2" not in text, input_columns="text"
    )
    loader = DataLoader(rows, 4, shuffle=True, collate_fn=collators[checkpoint])
    assert feedlab.diagnose(loader, training=True).faults == []


@pytest.mark.heavy
def test_the_lesson_stays_true_on_longer_clips_in_a_folder(tmp_path):
    prompts, folder = feedlab.load("prompts")["train"], tmp_path / "my speech"
    folder.mkdir()
    with (folder / "metadata.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["file_name", "text"])
        for number, rows in enumerate(prompts.shuffle(seed=1).take(60).iter(3)):
            joined = torch.cat([feedlab.read_audio(clip, 8000) for clip in rows["audio"]])
            soundfile.write(folder / f"{number}.wav", resample(joined, 8000, 22_050), 22_050)
            table.writerow([f"{number}.wav", " ".join(rows["text"])])
    found = walks.problems("17", walks.run(walks.cells_of("17", folder), tmp_path), "ON_UNLIKE")
    assert not found, found
