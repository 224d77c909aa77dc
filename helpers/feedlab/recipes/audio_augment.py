"""Augment speech and sound: each clip before it is padded, or spectrograms within their lengths."""

import os
import random
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import soxr
import torch

from .audio import read_audio, seconds_of
from .file_names import files_in, kind_of
from .labels import as_list

Span = tuple[float, float] | float | None  # a range to draw from, one value, or no change


def mix_at_snr(clip: torch.Tensor, noise: torch.Tensor, decibels: float) -> torch.Tensor:
    """Add `noise`, scaled so that the clip's power is `decibels` above the noise's."""
    ratio = clip.square().mean() / noise.square().mean().clamp(min=1e-20)
    return clip + noise * (ratio / 10 ** (decibels / 10)).sqrt()


def change_speed(clip: torch.Tensor, factor: float) -> torch.Tensor:
    """Play the clip `factor` times as fast, which makes it shorter and higher."""
    return torch.from_numpy(soxr.resample(clip.numpy(), factor, 1))


def mask_time(clip: torch.Tensor, masks: int, share: float) -> torch.Tensor:
    """Silence `masks` random intervals, each at most `share` of this clip's own length."""
    masked = clip.clone()
    for _ in range(masks):
        width = random.randint(0, int(share * len(clip)))
        start = random.randint(0, len(clip) - width)
        masked[start : start + width] = 0
    return masked


def _drawn(span: Any) -> float:
    return random.uniform(*span) if isinstance(span, tuple | list) else span


@dataclass
class AugmentClip:
    """A `transform` for one mono clip. Each value is drawn from its range, and None leaves it out.

    `snr` and `gain` are in decibels. The noise is white, or else a random part of one of the
    recordings in `noises`, a list or a folder, which are read at `sampling_rate`.
    """

    speed: Span = (0.9, 1.1)
    snr: Span = (15, 35)
    gain: Span = (-6, 6)
    masks: int | None = 2
    mask_share: float = 0.05
    noises: Any = ()
    sampling_rate: int = 16000

    def __post_init__(self) -> None:
        files = self.noises
        if isinstance(files, str | os.PathLike):
            found = files_in(place := Path(files).expanduser())
            files = [file for file in found if kind_of(file) == "audio"] or [place]
        self.recordings = [(file, seconds_of(file)) for file in as_list(files)]

    def __call__(self, clip: Any) -> torch.Tensor:
        clip = torch.as_tensor(clip, dtype=torch.float32)
        if self.speed is not None:
            clip = change_speed(clip, _drawn(self.speed))
        if self.snr is not None:
            clip = mix_at_snr(clip, self.noise(len(clip)), _drawn(self.snr))
        if self.gain is not None:
            clip = clip * 10 ** (_drawn(self.gain) / 20)
        return mask_time(clip, self.masks or 0, self.mask_share)

    def noise(self, samples: int) -> torch.Tensor:
        if not self.recordings:
            return torch.randn(samples)
        file, length = random.choice(self.recordings)
        seconds = min(length, samples / self.sampling_rate)
        start = random.uniform(0, length - seconds)
        noise = read_audio(file, self.sampling_rate, start=start, end=start + seconds)
        return noise.repeat(samples // len(noise) + 1)[:samples]


@dataclass
class MaskSpectrograms:
    """SpecAugment as a stage for `OnDevice`, with every mask inside its own clip.

    Each clip gets `masks` intervals of at most `time_share` of its frames, and as many bands of at
    most `band_share` of the frequencies. They are filled with the clip's mean.
    """

    masks: int = 2
    time_share: float = 0.05
    band_share: float = 0.2

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        if not {"input_features", "attention_mask"} <= batch.keys():
            raise ValueError(
                f"The batch has {list(batch)}, and needs input_features with an attention_mask. "
                "Give Whisper's collator return_attention_mask=True. For a model that takes the "
                "samples themselves, such as wav2vec2, give it transform=AugmentClip()."
            )
        features, real = batch["input_features"], batch["attention_mask"].bool()
        if features.shape[2] == real.shape[1]:
            return {**batch, "input_features": self.masked(features, real)}
        return {**batch, "input_features": self.masked(features.mT, real).mT}  # time comes first

    def masked(self, features: torch.Tensor, real: torch.Tensor) -> torch.Tensor:
        """`features` is `(N, bands, frames)`, and `real` marks the frames that are no padding."""
        lengths, (_, bands, frames) = real.sum(1), features.shape
        in_time = self.intervals(lengths, frames, self.time_share)
        in_band = self.intervals(torch.full_like(lengths, bands), bands, self.band_share)
        means = (features.mean(1) * real).sum(1) / lengths
        hidden = (in_time[:, None] | in_band[:, :, None]) & real[:, None]
        return torch.where(hidden, means[:, None, None], features)

    def intervals(self, lengths: torch.Tensor, size: int, share: float) -> torch.Tensor:
        draws = torch.rand(2, len(lengths), self.masks, 1, device=lengths.device)
        widths = (draws[0] * share * lengths[:, None, None]).round()
        starts = (draws[1] * (lengths[:, None, None] - widths + 1)).floor()
        places = torch.arange(size, device=lengths.device)
        return ((starts <= places) & (places < starts + widths)).any(1)
