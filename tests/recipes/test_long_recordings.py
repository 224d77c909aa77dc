"""Rows that are parts of a recording, windows for tagging, and augmentation that fits."""

import io
import tracemalloc

import datasets
import numpy as np
import pandas as pd
import pytest
import soundfile
import soxr
import torch

import feedlab
from feedlab import recipes
from sample_files import encoded_by_ffmpeg, make, tone

WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"
RATE = 16_000


def rumble(seconds, rate=RATE):
    """Noise that no shift resembles, and that a lossy codec keeps."""
    noise = np.random.default_rng(0).normal(0, 0.1, seconds * 200).astype(np.float32)
    return soxr.resample(noise, 200, rate)


def by_soundfile(kind, wave, **options):
    soundfile.write(file := io.BytesIO(), wave, RATE, format=kind, **options)
    return file.getvalue()


FORMATS = {
    "wav": lambda wave: by_soundfile("WAV", wave),
    "gsm.wav": lambda wave: by_soundfile("WAV", wave, subtype="GSM610"),
    "flac": lambda wave: by_soundfile("FLAC", wave),
    "ogg": lambda wave: by_soundfile("OGG", wave),
    "joined.ogg": lambda wave: b"".join(by_soundfile("OGG", half) for half in np.split(wave, 2)),
    "mp3": lambda wave: by_soundfile("MP3", wave),
    "bare.mp3": lambda wave: encoded_by_ffmpeg("mp3", "libmp3lame", wave=wave, rate=RATE, write_xing="0"),
    "m4a": lambda wave: encoded_by_ffmpeg("ipod", "aac", wave=wave, rate=RATE),
    "webm": lambda wave: encoded_by_ffmpeg("webm", "libopus", wave=wave, rate=RATE),
}  # fmt: skip


@pytest.mark.parametrize("kind", FORMATS)
def test_a_part_is_that_slice_of_the_whole(tmp_path, kind):
    content = FORMATS[kind](rumble(12))
    file = make(tmp_path, {f"talk.{kind}": content}) / f"talk.{kind}"
    whole, slack = recipes.read_audio(file), 0.4 if kind == "webm" else 0.02
    assert len(whole) / RATE == pytest.approx(12, abs=0.1)
    for source in (file, content):
        for start, end in [(0, 1), (1.5, 2.25), (5.013, 7), (9, 11.5)]:
            part = recipes.read_audio(source, start=start, end=end)
            wanted = whole[round(start * RATE) : round(end * RATE)]
            assert len(part) == len(wanted) and (part - wanted).norm() < slack * wanted.norm()
        assert recipes.seconds_of(source, start=9) == pytest.approx(len(whole) / RATE - 9, abs=0.1)
        for start, end in [(11, 13), (3000, 6000), (13, None)]:
            with pytest.raises(ValueError, match=f"from {start} s.*ends before that part"):
                recipes.read_audio(source, start=start, end=end)


@pytest.mark.parametrize("kind", ["wav", "flac", "mp3", "m4a"])
def test_a_part_takes_no_more_bytes_or_memory_from_a_longer_recording(tmp_path, kind, monkeypatch):
    counted = []

    class Counting(io.FileIO):
        def read(self, size=-1):
            counted.append(len(content := super().read(size)))
            return content

        def readinto(self, buffer):
            counted.append(size := super().readinto(buffer))
            return size

    file = make(tmp_path, {"talk": FORMATS[kind](rumble(240))}) / "talk"
    recipes.read_audio(file, start=50, end=51)  # an MP3 is scanned once
    monkeypatch.setattr("feedlab.recipes.audio.open_source", lambda path: Counting(str(path)))
    tracemalloc.start()
    recipes.read_audio(file, start=100, end=101)
    peak, _ = tracemalloc.get_traced_memory()[1], tracemalloc.stop()
    assert 0 < sum(counted) < file.stat().st_size / 2 and peak < 120 * RATE * 4 / 8


@pytest.mark.parametrize(
    ("times", "cause"),
    [((2, 1), "end after it starts"), ((0, -1), "no number of seconds"), (("soon", 2), "no number of seconds")],
)  # fmt: skip
def test_times_that_make_no_part_are_refused(times, cause):
    with pytest.raises(ValueError, match=cause):
        recipes.read_audio(tone(seconds=3), start=times[0], end=times[1])


@pytest.mark.parametrize(
    "table",
    [
        "file,start,end,transcription\ntalk.wav,0,1,one\ntalk.wav,1,3,two\ntalk.wav,3,,three\n",
        "file;Start Time;End Time;text\ntalk.wav;0,0;1,0;one\ntalk.wav;1;3;two\ntalk.wav;3;6;three\n",
        "file,Begin Time (s),end_sec,text\ntalk.wav,00:00:00,0:01,one\ntalk.wav,1,0:00:03.0,two\ntalk.wav,3,6,three\n",
        "audio_filepath,offset,duration,text\ntalk.wav,0,1,one\ntalk.wav,1,2,two\ntalk.wav,3,3,three\n",
        "filename\tonset\toffset\ttext\ntalk.wav\t0\t1\tone\ntalk.wav\t1\t3\ttwo\ntalk.wav\t3\t6\tthree\n",
    ],
)  # fmt: skip
@pytest.mark.parametrize("reader", [recipes.load_splits, feedlab.load])
def test_a_tables_parts_reach_the_batch(tmp_path, table, reader):
    feedlab.fetch(WAV2VEC2)
    rows = reader(make(tmp_path, {"talk.wav": tone(seconds=6), "metadata.csv": table}))["train"]
    collator = recipes.SpeechCollator(WAV2VEC2)
    clips = recipes.usable_clips(rows, collator)
    assert clips["seconds"][:] == [1, 2, 3]
    for given in (rows, clips):
        batch = collator(list(given))
        assert batch["input_values"].shape == (3, 3 * RATE)
        assert collator.texts_of(batch["labels"]) == ["ONE", "TWO", "THREE"]


def test_a_classifier_gets_the_part_and_recordings_are_held_out_whole(tmp_path):
    feedlab.fetch(WAV2VEC2)
    files = {f"{n}.wav": by_soundfile("WAV", rumble(4)) for n in range(5)}
    rows = "".join(f"{name},{n},{n + 1},{'ab'[n % 2]}\n" for name in files for n in range(4))
    splits = recipes.load_splits(
        make(tmp_path, {**files, "x.csv": f"file,start,end,label\n{rows}"})
    )
    train, validation = recipes.train_and_validation(splits)
    paths = [{row["audio"]["path"] for row in part} for part in (train, validation)]
    assert [*map(len, paths)] == [4, 1] and len(validation) == 4
    third = recipes.ProcessedAudio(train, WAV2VEC2, 1)[2]["input_values"]
    assert np.corrcoef(third, rumble(4)[2 * RATE : 3 * RATE])[0, 1] > 0.999


def test_parts_without_their_times_are_refused(tmp_path):
    feedlab.fetch(WAV2VEC2)
    collator, file = recipes.SpeechCollator(WAV2VEC2), make(tmp_path, {"a.wav": tone()}) / "a.wav"
    with pytest.raises(ValueError, match=r"\['start_time', 'End'\].*\"start\" and \"end\""):
        collator([{"audio": file, "text": "a", "start_time": 0, "End": 0.5}])
    with pytest.raises(ValueError, match=r"a\.wav has several texts"):
        recipes.usable_clips(pd.DataFrame({"audio": [file] * 2, "text": ["a", "b"]}), collator)


@pytest.fixture
def events(tmp_path):
    """In one recording, a sound adds its own constant to the samples. The other is short."""
    wave = np.zeros(10 * RATE, np.float32)
    marked = [("dog", 1, 2.5, 0.25), ("rain", 2, 7, 0.5), ("dog", 8, 8.0625, 0.25)]
    for _, start, end, level in marked:
        wave[int(start * RATE) : int(end * RATE)] += level
    make(tmp_path, {"long.wav": by_soundfile("WAV", wave), "quiet.wav": by_soundfile("WAV", wave[:RATE])})  # fmt: skip
    rows = [(tmp_path / "long.wav", *event[:3]) for event in marked]
    rows.append((tmp_path / "quiet.wav", None, None, None))
    return pd.DataFrame(rows, columns=["audio", "label", "start", "end"])


def test_a_window_has_the_labels_of_the_sounds_in_it(events):
    windows, starts = recipes.AudioWindows(events, 2, names=["dog", "rain"], least=0.001), set()
    for batch in (b for _ in range(8) for b in recipes.resumable_loader(windows, 1, seed=_)):
        levels = (batch["audio"][0] * 4).round().long()
        heard = [(levels & bit).count_nonzero() >= 16 for bit in (1, 2)]
        assert batch["labels"][0].tolist() == heard and len(levels) == 2 * RATE
        starts.add(int(levels.sum()))
    assert len(starts) > 12


def test_evaluation_windows_lie_end_to_end_and_a_row_may_have_several_labels(events):
    windows = recipes.AudioWindows(events, 4, names=["dog", "rain"], training=False)
    assert [w["labels"].tolist() for w in windows] == [[1, 1], [0, 1], [1, 0], [0, 0]]
    weak = [{"audio": events.audio[3], "label": ["rain", "dog"]}]
    assert recipes.AudioWindows(weak, 4, names=["dog", "rain"])[0]["labels"].tolist() == [1, 1]
    with pytest.raises(ValueError, match="the label 'rain'"):
        recipes.AudioWindows(events, 4, names=["dog"])
    with pytest.raises(ValueError, match=r"columns \['duration'\]"):
        recipes.AudioWindows(events.rename(columns={"end": "duration"}), 4, names=["dog", "rain"])
    with pytest.raises(ValueError, match="is no part of its 10 s"):
        recipes.AudioWindows(events.assign(end=events.end * 1000), 4, names=["dog", "rain"])


@pytest.mark.parametrize("noises", [[], [tone(seconds=0.3)], [tone(seconds=3)]], ids=range(3))
@pytest.mark.parametrize("level", [1, 0.01])
def test_noise_comes_at_the_stated_ratio(noises, level):
    clip = level * torch.from_numpy(rumble(1))
    noisy = recipes.AugmentClip(None, 12, None, None, noises=noises)(clip.numpy())
    assert 20 * (clip.norm() / (noisy - clip).norm()).log10() == pytest.approx(12, abs=0.01)


def test_speed_gain_and_masks_do_what_they_say():
    clip = recipes.read_audio(tone(RATE))
    quick = recipes.AugmentClip((1.1, 1.1), None, (-20, -20), masks=0)(clip)
    assert len(quick) == round(RATE / 1.1) and quick.std() == pytest.approx(
        clip.std().item() / 10, 0.01
    )
    assert torch.fft.rfft(quick).abs().argmax() * RATE / len(quick) == pytest.approx(484, abs=1)
    with recipes.seeded(0):
        silenced = [(recipes.mask_time(torch.ones(1000), 2, 0.05) == 0).sum() for _ in range(50)]
    assert 50 < max(silenced) <= 100
    assert recipes.AugmentClip()(torch.zeros(RATE)).abs().max() == 0


def test_a_change_of_speed_never_makes_a_clip_unfit():
    feedlab.fetch(WHISPER, whole=True)
    slower = recipes.AugmentClip(speed=(0.9, 0.9))
    options = {"language": "english", "transform": slower, "return_attention_mask": True}
    rows = [{"audio": tone(seconds=seconds), "text": "a"} for seconds in (9, 29)]
    frames = recipes.SpeechCollator(WHISPER, **options)(rows)["attention_mask"].sum(1)
    assert frames.tolist() == [1000, 2900]


@pytest.mark.parametrize("time_first", [False, True])
def test_spectrogram_masks_stay_within_each_clip(time_first):
    real = torch.arange(300) < torch.tensor([[40], [300]] * 50)
    features, stage = torch.rand(100, 80, 300), recipes.MaskSpectrograms(time_share=0.1)
    batch = {"input_features": features.mT if time_first else features, "attention_mask": real}
    (masked,) = recipes.OnDevice([batch], "cpu", stage, seed=0)
    changed = (masked["input_features"].mT if time_first else masked["input_features"]) != features
    assert not changed.any(1)[~real].any()
    in_time = changed.all(1).sum(1)
    assert 4 < in_time[::2].max() <= 8 and 30 < in_time[1::2].max() <= 60
    assert len(changed[1::2].all(2).unique(dim=0)) > 45
    assert next(iter(recipes.OnDevice([batch], "meta", stage)))["input_features"].is_meta
    with pytest.raises(ValueError, match="return_attention_mask=True"):
        stage({"input_features": features})


@pytest.mark.parametrize("reader", [recipes.load_splits, feedlab.load])
def test_a_lone_table_of_sentences_is_followed_and_a_blank_one_is_refused(tmp_path, reader):
    feedlab.fetch(WAV2VEC2)
    table = "path\tsentence\n" + "".join(f"{n}.wav\t{'yes' * bool(n)}\n" for n in range(5))
    make(tmp_path, {"validated.tsv": table} | {f"clips/{n}.wav": tone() for n in range(5)})
    both = datasets.concatenate_datasets(recipes.train_and_validation(reader(tmp_path), "text"))
    with pytest.raises(ValueError, match=r"(?s)1 of 5 .*0\.wav.*no text"):
        recipes.usable_clips(both, recipes.SpeechCollator(WAV2VEC2))
