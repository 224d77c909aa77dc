"""600 WAV files at 8 kHz to the input of wav2vec2, and to Whisper's log-mel features."""

from pathlib import Path
from typing import Any

import soundfile
import torch
from datasets import Audio, Dataset
from torch.utils.data import DataLoader
from transformers import AutoFeatureExtractor

import feedlab
from feedlab import recipes
from harness import ROOT, Report, Skipped, drain, race

BATCH = 32
WAV2VEC2, WHISPER = "facebook/wav2vec2-base-960h", "openai/whisper-tiny"


def measure(scratch: Path) -> Report:
    lab = feedlab.setup()
    if not lab.has_ffmpeg:
        raise Skipped("the rival, datasets.Audio, needs FFmpeg")
    files = []
    for number, clip in enumerate(sorted(ROOT.glob("data/speech/*/*/*.flac"))):
        files.append(str(scratch / f"{number}.wav"))
        soundfile.write(files[-1], *soundfile.read(clip, dtype="int16"))
    rows = {"audio": [{"bytes": None, "path": file} for file in files], "label": [0] * len(files)}
    clips = Dataset.from_dict(rows).cast_column("audio", Audio(sampling_rate=16_000))

    def rivals(checkpoint: str, seconds: int) -> dict[str, Any]:
        extractor = AutoFeatureExtractor.from_pretrained(checkpoint)
        fit = {"max_length": 16_000 * seconds, "truncation": True, "padding": "max_length"}

        def extract(rows: dict[str, Any]) -> dict[str, Any]:
            arrays = [clip["array"] for clip in rows["audio"]]
            return dict(extractor(arrays, sampling_rate=16_000, return_tensors="pt", **fit))

        theirs = clips.with_transform(extract)
        return {
            "datasets.Audio": DataLoader(theirs, BATCH),
            "datasets.Audio, workers": DataLoader(
                theirs, BATCH, num_workers=lab.cores, persistent_workers=True
            ),
            "lesson 03's recipe": recipes.audio_loader(
                clips, checkpoint, seconds, batch_size=BATCH
            ),
        }

    mel_rivals = rivals(WHISPER, 30)
    return {
        **verified_race("600 WAVs to wav2vec2's input", rivals(WAV2VEC2, 1), "input_values"),
        **verified_race("600 WAVs to Whisper's log-mel", mel_rivals, "input_features"),
        **two_seconds(),
    }


def two_seconds() -> Report:
    """The features alone, of clips that are decoded already."""
    extractor = AutoFeatureExtractor.from_pretrained(WHISPER)
    clips, log_mel = list(torch.rand(BATCH, 32_000).numpy() - 0.5), recipes.LogMel(extractor)
    ways = {
        "the extractor": lambda: dict(extractor(clips, sampling_rate=16_000, return_tensors="pt")),
        "LogMel": lambda: log_mel.of_clips(clips, with_mask=False),
    }
    torch.testing.assert_close(*(way() for way in ways.values()), rtol=0, atol=1e-4)
    return race("32 clips of 2 s to Whisper's log-mel", ways, 9)


def verified_race(title: str, loaders: dict[str, Any], column: str) -> Report:
    wanted = next(iter(loaders["datasets.Audio"]))[column]
    for name, loader in loaders.items():
        error = (next(iter(loader))[column] - wanted).abs().mean().item()
        print(f"{name}: differs by {error:.4f} on average")
        assert error < 0.02  # FFmpeg and soxr resample with different filters
    epochs = {name: lambda loader=loader: drain(loader) for name, loader in loaders.items()}
    return race(title, epochs, 9 if column == "input_values" else 3)
