"""Whisper's features for a whole batch, without computing the spectrogram of its padding."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.nn.functional import pad
from torch.nn.utils.rnn import pad_sequence

SILENCE = -10  # the logarithm of the least energy
RANGE = 8  # powers of ten that are kept below each clip's loudest value


def quick_log_mel(clips: Sequence[Any], extractor: Any) -> torch.Tensor:
    """What Whisper's `extractor` makes of these arrays, which have 16,000 samples a second."""
    length = min(max(map(len, clips)) + 800, 480_000)  # the longest clip, and a little silence
    options = {"padding": "max_length", "max_length": length, "return_tensors": "pt"}
    features = extractor(clips, sampling_rate=16_000, **options)["input_features"]
    return torch.nn.functional.pad(features, (0, 3000 - features.shape[-1]), mode="replicate")


def padded_clips(clips: Sequence[Any]) -> torch.Tensor:
    """float32 (N, T), with silence after the shorter clips."""
    return pad_sequence([torch.as_tensor(clip).float() for clip in clips], batch_first=True)


class LogMel:
    """A stage for `OnDevice`: a batch's `audio` (N, T) becomes Whisper's `input_features`.

    `extractor` is a checkpoint's name or its feature extractor. The result is as long as `samples`
    would make it, by default 30 s.
    """

    def __init__(self, extractor: Any, samples: int | None = None) -> None:
        if isinstance(extractor, str):
            from transformers import AutoFeatureExtractor

            extractor = AutoFeatureExtractor.from_pretrained(extractor)
        if not self.suits(extractor):
            raise ValueError(
                f"LogMel is for Whisper with no dither, not {type(extractor).__name__}."
            )
        self.samples, self.hop = samples or extractor.n_samples, extractor.hop_length
        self.window = torch.hann_window(extractor.n_fft)
        self.filters = torch.tensor(extractor.mel_filters.T, dtype=torch.float32)

    @staticmethod
    def suits(extractor: Any) -> bool:
        is_whispers = type(extractor).__name__ == "WhisperFeatureExtractor"
        return is_whispers and not getattr(extractor, "dither", 0) and not extractor.padding_value

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if "audio" not in batch:
            raise ValueError(
                f"This stage needs `audio`, and the batch has {list(batch)}. Give the collator "
                "waveforms=True."
            )
        rest = {name: column for name, column in batch.items() if name != "audio"}
        return {"input_features": self.features(batch["audio"]), **rest}

    def features(self, audio: torch.Tensor) -> torch.Tensor:
        if audio.shape[1] > self.samples:
            raise ValueError(f"The clips are longer than {self.samples:,} samples. Split them.")
        # Kept on the device, since a copy makes the CPU wait.
        self.window, self.filters = self.window.to(audio.device), self.filters.to(audio.device)
        # One window's length after the longest clip, every frame is silent.
        size = len(self.window)
        audio = pad(audio.float(), (0, min(size, self.samples - audio.shape[1])))
        spectrum = torch.stft(audio, size, self.hop, window=self.window, return_complex=True)
        energy = self.filters @ torch.view_as_real(spectrum[..., :-1]).square().sum(-1)
        logs = energy.float().clamp(min=10**SILENCE).log10()
        floor = (logs.amax((1, 2), keepdim=True) - RANGE).clamp(min=SILENCE)
        heard, silent = (torch.maximum(logs, floor) + 4) / 4, (floor + 4) / 4
        rest = silent.expand(-1, len(self.filters), self.samples // self.hop - heard.shape[2])
        return torch.cat([heard, rest], dim=2)

    def of_clips(self, clips: Sequence[Any], *, with_mask: bool, waveforms: bool = False) -> dict:
        """A batch, as the extractor would make it. With `waveforms`, it is left for this stage."""
        batch = {"audio": padded_clips(clips)}
        if with_mask:
            lengths = torch.tensor([len(clip) for clip in clips])
            starts = torch.arange(self.samples // self.hop) * self.hop
            batch["attention_mask"] = (starts < lengths[:, None]).int()
        return batch if waveforms else self(batch)
